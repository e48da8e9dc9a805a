"""Source ids to target ids: batches of like length, and a search over one model or an ensemble, in the graph."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from app.config.decoding import SamplingOptions, SearchOptions
from app.engines.beam import beam_search
from app.engines.sampling import likeliest, sampler, single_search
from app.engines.search import IMPOSSIBLE, Hypotheses, Penalties, Rules
from app.model.transformer import Tokens, Transformer
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary


def by_length(lengths: Sequence[int], most_sentences: int, most_tokens: int) -> list[list[int]]:
    """Batches of indices, longest first, so that too little memory shows at once."""
    batches: list[list[int]] = []
    room = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not room:
            room = max(1, min(most_sentences, most_tokens // lengths[index]))
            batches.append([])
        batches[-1].append(index)
        room -= 1
    return batches


def pad(sentences: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Ids [sentences, longest] and lengths [sentences]."""
    lengths = np.array([len(ids) for ids in sentences], np.int32)
    padded = np.zeros((len(sentences), lengths.max()), np.int32)
    for row, ids in zip(padded, sentences, strict=True):
        row[: len(ids)] = ids
    return padded, lengths


def ensemble_log_probabilities(logits: Sequence[tf.Tensor]) -> tf.Tensor:
    """The log of the mean of the models' probabilities."""
    each = [tf.nn.log_softmax(part) for part in logits]
    return each[0] if len(each) == 1 else tf.reduce_logsumexp(each, axis=0) - math.log(len(each))


@dataclasses.dataclass(frozen=True)
class Decoder:
    models: Sequence[Transformer]
    vocabulary: Vocabulary
    search: SearchOptions
    sampling: SamplingOptions
    n_best: int
    tried: Sequence[tuple[float, float | None]] = ()  # Alphas and penalty ratios. Each then gets its best hypothesis.

    @property
    def beams(self) -> int:
        return 1 if self.sampling.sampling else self.search.beam_size

    def __call__(self, ids: tf.Tensor, lengths: tf.Tensor, keys: tf.Tensor) -> Hypotheses:
        """ids is [sentences, length], with EOS; lengths and the keys that seed sampling are [sentences]."""
        search, source = self.search, Tokens.padded(ids, lengths)
        encoded, caches = (list(part) for part in zip(*(m.start(source, self.beams) for m in self.models), strict=True))
        kernels = [model.output_kernel() for model in self.models]
        # The target's prefix is read before the search, and is no part of a hypothesis or its score.
        for position, token in enumerate([0, *self.vocabulary.target.prefix][:-1]):
            previous = tf.fill([tf.size(lengths) * self.beams], token)
            _, caches = self._advance(kernels, previous, tf.constant(position), encoded, caches)
        limits = tf.cast(tf.cast(lengths, tf.float32) * search.max_length_ratio, tf.int32) + search.extra_length
        limits = tf.maximum(limits, search.min_length + 1)
        texts = self.vocabulary.target.decode([[token] for token in range(self.vocabulary.target.size)])
        visible = [token != self.vocabulary.eos_id and bool(normalise(text)) for token, text in enumerate(texts)]
        rules = Rules(self.vocabulary.eos_id, tf.constant(visible), search.min_length, search.alpha, search.no_repeat)
        step = functools.partial(self._step, kernels)
        if self.beams > 1:
            alphas, ratios = zip(*self.tried or [(search.alpha, search.penalty_ratio)], strict=True)
            most_tokens = tf.cast(lengths, tf.float32)[:, None] * [ratio or math.inf for ratio in ratios]
            penalties = Penalties(tf.constant(alphas, tf.float32), most_tokens)
            return beam_search(step, encoded, caches, limits, rules, self.beams, self.n_best, penalties)
        choose = sampler(self.sampling, keys) if self.sampling.sampling else likeliest
        return single_search(step, encoded, caches, limits, rules, choose)

    def _step(
        self, kernels: Any, previous: tf.Tensor, position: tf.Tensor, encoded: Any, caches: Any
    ) -> tuple[tf.Tensor, Any]:
        if prefix := self.vocabulary.target.prefix:
            previous, position = tf.where(position > 0, previous, prefix[-1]), position + len(prefix)
        log_probabilities, caches = self._advance(kernels, previous, position, encoded, caches)
        if banned := self.vocabulary.banned_ids:
            is_banned = np.isin(np.arange(self.vocabulary.target.size), banned)
            log_probabilities = tf.where(is_banned, IMPOSSIBLE, log_probabilities)
        return log_probabilities, caches

    def _advance(
        self, kernels: Any, previous: tf.Tensor, position: tf.Tensor, encoded: Any, caches: Any
    ) -> tuple[tf.Tensor, Any]:
        outputs = [
            model.step(previous, position, *own)
            for model, *own in zip(self.models, encoded, caches, kernels, strict=True)
        ]
        return ensemble_log_probabilities([logits for logits, _ in outputs]), [cache for _, cache in outputs]
