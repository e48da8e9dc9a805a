"""Teacher forcing: what a model makes of given translations, token by token."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from app.engines.decoder import by_length, ensemble_log_probabilities, pad
from app.model.transformer import Tokens, Transformer
from app.runtime.device_map import DeviceMap
from data_gen.vocabulary import Vocabulary

_BATCH_TOKENS = 1024
_LONGEST = 1024  # Attention's memory grows with the square of this.


class TokenScores(NamedTuple):
    """One value for each token of a target, EOS included."""

    log_probabilities: np.ndarray
    mean_log_probabilities: np.ndarray  # Over the whole vocabulary: what label smoothing adds to the loss.
    in_top5: np.ndarray
    predictions: np.ndarray
    targets: np.ndarray


class PairScorer:
    def __init__(self, models: Sequence[Transformer], vocabulary: Vocabulary, devices: Sequence[str]) -> None:
        self._models, self._eos_id = models, vocabulary.eos_id
        self._prefixes = vocabulary.source.prefix, vocabulary.target.prefix
        side = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]
        self._score = DeviceMap(self._score_batch, side + side, devices)

    def score(
        self,
        sources: Sequence[Sequence[int]],
        targets: Sequence[Sequence[int]],
        check: Callable[[], None] = lambda: None,
    ) -> list[TokenScores]:
        """Takes ids without prefix or EOS. A very long pair is scored in matching pieces; every token counts once."""
        source_prefix, forced = self._prefixes
        pieces: list[tuple[int, list[int], list[int]]] = []
        for number, (source, target) in enumerate(zip(sources, targets, strict=True)):
            count = math.ceil((max(len(source), len(target)) + 1) / _LONGEST)
            for left, right in zip(_cut(source, count), _cut([*target, self._eos_id], count), strict=True):
                if right:
                    pieces.append((number, [*source_prefix, *left, self._eos_id], [*forced, *right]))
        batches = by_length([max(len(left), len(right)) for _, left, right in pieces], _BATCH_TOKENS, _BATCH_TOKENS)
        inputs = [(*pad([pieces[i][1] for i in batch]), *pad([pieces[i][2] for i in batch])) for batch in batches]
        scored = {}
        for batch, found in zip(batches, self._score(inputs, lambda _: check()), strict=True):
            for row, index in enumerate(batch):
                scored[index] = [values[row, len(forced) : len(pieces[index][2])] for values in found]
        by_pair: list[list[list[np.ndarray]]] = [[] for _ in sources]
        for index, (number, _, _) in enumerate(pieces):
            by_pair[number].append(scored[index])
        return [TokenScores(*map(np.concatenate, zip(*parts, strict=True))) for parts in by_pair]

    def _score_batch(
        self, source: tf.Tensor, source_lengths: tf.Tensor, target: tf.Tensor, target_lengths: tf.Tensor
    ) -> list[tf.Tensor]:
        sides = Tokens.padded(source, source_lengths), Tokens.padded(target, target_lengths)
        log_probabilities = ensemble_log_probabilities([model.logits(model(*sides)) for model in self._models])
        ids = tf.reshape(target, [-1])
        values = (
            tf.gather(log_probabilities, ids, batch_dims=1),
            tf.reduce_mean(log_probabilities, axis=-1),
            tf.math.in_top_k(ids, log_probabilities, 5),
            tf.argmax(log_probabilities, axis=-1, output_type=tf.int32),
            ids,
        )
        return [tf.reshape(part, tf.shape(target)) for part in values]


def _cut(ids: Sequence[int], count: int) -> list[list[int]]:
    return [list(ids[len(ids) * part // count : len(ids) * (part + 1) // count]) for part in range(count)]
