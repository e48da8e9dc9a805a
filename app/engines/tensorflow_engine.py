"""The engine that runs Keras models, one or an ensemble. A batch's whole search is one graph."""

import copy
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from app.config.decoding import TUNED, SamplingOptions, SearchOptions
from app.engines.batches import TOKENS_PER_SENTENCE, Piece, by_length, score_in_pieces
from app.engines.beam import beam_search
from app.engines.engine import Hypothesis, Ids, TokenScores
from app.engines.sampling import likeliest, sampler, single_search
from app.engines.search import IMPOSSIBLE, Hypotheses, Penalties, Rules, StepFunction, discourage_repeats
from app.model.transformer import Tokens, Transformer
from app.runs.checkpoints import Arrays
from app.runs.directory import Run
from app.runtime.device_map import DeviceMap
from app.runtime.startup import cpu_batches
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary

_PADDED = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]


def load_model(run: Run, weights: Arrays | None, strategy: Any) -> Transformer:
    """With a copy on each of the strategy's devices. Weights that are not given are zero."""
    with strategy.scope():
        model = Transformer.of(run.options.model, run.vocabulary)
    if weights is not None:
        model.assign(weights)
    return model


class Steering(NamedTuple):
    """What a direction's search is told at run time, and so needs no graph of its own for."""

    alphas: Any  # [penalties]
    ratios: Any  # [penalties]
    patiences: Any  # [penalties]
    no_repeat: Any
    repetition_penalty: Any
    prefix: Any  # [tokens]: the target's.


class TensorFlowEngine:
    """Each call uses the weights that the models then hold."""

    def __init__(
        self,
        models: Sequence[Transformer],
        vocabulary: Vocabulary,
        devices: Sequence[str],
        options: SearchOptions,
        sampling: SamplingOptions | None = None,
        n_best: int = 1,
    ) -> None:
        self.models, self.vocabulary, self.options = models, vocabulary, options
        self._sampling, self._n_best, self._devices = sampling or SamplingOptions(), n_best, devices
        self._rivals: Sequence[SearchOptions] = ()
        self._searches: dict[Hashable, DeviceMap] = {}
        self._score = DeviceMap(self._score_batch, _PADDED + _PADDED, devices)
        # One call spreads its batches over the GPUs. On a CPU, a search is a chain of small operations on one core.
        self.lanes = cpu_batches() if "CPU" in devices[0] else 1

    def towards(self, vocabulary: Vocabulary, options: SearchOptions) -> Self:
        other = copy.copy(self)
        other.vocabulary, other.options = vocabulary, options
        return other

    def with_rivals(self, rivals: Sequence[SearchOptions]) -> Self:
        """They differ from its own search in penalty and patience. One search then gives the best under each."""
        other = copy.copy(self)
        other._rivals = rivals
        return other

    @property
    def steering(self) -> Steering:
        searches = [self.options, *self._rivals]
        return Steering(
            np.array([each.alpha for each in searches], np.float32),
            np.array([each.penalty_ratio or math.inf for each in searches], np.float32),
            np.array([each.beam_patience for each in searches], np.int32),
            np.array(self.options.no_repeat, np.int32),
            np.array((self.options.repetition_penalty or 1) if self._beams > 1 else 1, np.float32),
            np.array(self.vocabulary.target.prefix, np.int32),
        )

    @property
    def _beams(self) -> int:
        return 1 if self._sampling.sampling else self.options.beam_size

    def _search(self) -> DeviceMap:
        """Tracing takes seconds, so all searches share a graph that differ only in their steering's values."""
        steering = [tf.TensorSpec(part.shape, part.dtype) for part in self.steering]
        fixed = (value for name, value in vars(self.options).items() if name not in TUNED)
        new = DeviceMap(self.search_batch, [*_PADDED, tf.TensorSpec([None], tf.int64), *steering], self._devices)
        return self._searches.setdefault((*fixed, *steering), new)

    def search(
        self, sources: Sequence[Ids], seeds: Sequence[int], advance: Callable[[int], None]
    ) -> list[list[Hypothesis]]:
        rows, size = list(map(self._source_row, sources)), self.options.decode_batch_size
        batches = by_length(list(map(len, rows)), size, size * TOKENS_PER_SENTENCE)
        inputs = [(*_pad([rows[i] for i in batch]), [seeds[i] for i in batch], *self.steering) for batch in batches]
        results: list[list[Hypothesis]] = [[] for _ in sources]
        for batch, found in zip(batches, self._search()(inputs, lambda n: advance(len(batches[n]))), strict=True):
            for index, *ranked in zip(batch, *(part.tolist() for part in found), strict=True):
                for ids, length, log_probability, score, ended in zip(*ranked, strict=True):
                    if score > IMPOSSIBLE / 2 or not results[index]:
                        results[index].append(Hypothesis(ids[:length], score, log_probability, bool(ended)))
        return results

    def score(
        self, sources: Sequence[Ids], targets: Sequence[Ids], advance: Callable[[int], None]
    ) -> list[TokenScores]:
        forced = self.vocabulary.target.prefix

        def score(batches: list[list[Piece]]) -> list[list[TokenScores]]:
            inputs = [
                (
                    *_pad([self._source_row(each.source) for each in batch]),
                    *_pad([[*forced, *each.target] for each in batch]),
                )
                for batch in batches
            ]
            scored = zip(batches, self._score(inputs, lambda n: advance(len(batches[n]))), strict=True)
            return [
                [
                    TokenScores(*(values[row, len(forced) :][: len(each.target)] for values in found))
                    for row, each in enumerate(batch)
                ]
                for batch, found in scored
            ]

        return score_in_pieces(sources, targets, self.vocabulary.eos_id, score)

    def _source_row(self, ids: Ids) -> Ids:
        return [*self.vocabulary.source.prefix, *ids, self.vocabulary.eos_id]

    def search_batch(self, ids: tf.Tensor, lengths: tf.Tensor, keys: tf.Tensor, *steering: tf.Tensor) -> Hypotheses:
        """The graph. ids is [sentences, length], with EOS; lengths and the keys that seed sampling are [sentences]."""
        search, source = self.options, Tokens.padded(ids, lengths)
        alphas, ratios, patiences, no_repeat, repetition_penalty, prefix = steering
        encoded, caches = map(list, zip(*(model.start(source, self._beams) for model in self.models), strict=True))
        kernels = [model.output_kernel() for model in self.models]
        # The target's prefix is read before the search, and is no part of a hypothesis or its score.
        hypotheses = tf.size(lengths) * self._beams
        advance = functools.partial(self._advance, kernels, repetition_penalty)
        past = caches, tf.zeros([hypotheses, 0], tf.int32)  # And the tokens that the decoder has read.
        for position, token in enumerate([0, *tf.unstack(prefix)][:-1]):
            _, past = advance(tf.fill([hypotheses], token), tf.constant(position), encoded, past)
        # What follows a source's first EOS, such as a near match, is not to be translated.
        own = tf.cast(tf.argmax(tf.cast(ids == self.vocabulary.eos_id, tf.int32), axis=1) + 1, tf.float32)
        limits = tf.cast(own * search.max_length_ratio, tf.int32) + search.extra_length
        limits = tf.maximum(limits, search.min_length + 1)
        texts = self.vocabulary.target.decode([[token] for token in range(self.vocabulary.target.size)])
        visible = [token != self.vocabulary.eos_id and bool(normalise(text)) for token, text in enumerate(texts)]
        rules = Rules(
            self.vocabulary.eos_id, tf.constant(visible), search.min_length, alphas[0], no_repeat, patiences[0]
        )
        step = functools.partial(self._step, advance, prefix)
        if self._beams > 1:
            penalties = Penalties(alphas, own[:, None] * ratios, patiences)
            return beam_search(step, encoded, past, limits, rules, self._beams, self._n_best, penalties)
        choose = sampler(self._sampling, keys) if self._sampling.sampling else likeliest
        return single_search(step, encoded, past, limits, rules, choose)

    def _step(
        self, advance: StepFunction, prefix: tf.Tensor, previous: tf.Tensor, position: tf.Tensor, *state: Any
    ) -> tuple[tf.Tensor, Any]:
        if length := prefix.shape[0]:
            previous, position = tf.where(position > 0, previous, prefix[-1]), position + length
        log_probabilities, past = advance(previous, position, *state)
        if banned := self.vocabulary.banned_ids:
            is_banned = np.isin(np.arange(self.vocabulary.target.size), banned)
            log_probabilities = tf.where(is_banned, IMPOSSIBLE, log_probabilities)
        return log_probabilities, past

    def _advance(
        self, kernels: Any, penalty: tf.Tensor, previous: tf.Tensor, position: tf.Tensor, encoded: Any, past: Any
    ) -> tuple[tf.Tensor, Any]:
        caches, read = past[0], tf.concat([past[1], previous[:, None]], axis=1)
        outputs = [
            model.step(previous, position, *own)
            for model, *own in zip(self.models, encoded, caches, kernels, strict=True)
        ]
        logits = [discourage_repeats(own, read[:, 1:], penalty) for own, _ in outputs]
        return _ensemble(logits), ([cache for _, cache in outputs], read)

    def _score_batch(
        self, source: tf.Tensor, source_lengths: tf.Tensor, target: tf.Tensor, target_lengths: tf.Tensor
    ) -> list[tf.Tensor]:
        """The fields of `TokenScores`, each [sentences, length]."""
        sides = Tokens.padded(source, source_lengths), Tokens.padded(target, target_lengths)
        log_probabilities = _ensemble([model.logits(model(*sides)) for model in self.models])
        ids = tf.reshape(target, [-1])
        values = (
            tf.gather(log_probabilities, ids, batch_dims=1),
            ids,
            tf.reduce_mean(log_probabilities, axis=-1),
            tf.math.in_top_k(ids, log_probabilities, 5),
            tf.argmax(log_probabilities, axis=-1, output_type=tf.int32),
        )
        return [tf.reshape(part, tf.shape(target)) for part in values]


def _ensemble(logits: Sequence[tf.Tensor]) -> tf.Tensor:
    """The log of the mean of the models' probabilities."""
    each = [tf.nn.log_softmax(part) for part in logits]
    return each[0] if len(each) == 1 else tf.reduce_logsumexp(each, axis=0) - math.log(len(each))


def _pad(sentences: Sequence[Ids]) -> tuple[np.ndarray, np.ndarray]:
    """Ids [sentences, longest] and lengths [sentences]."""
    lengths = np.array([len(ids) for ids in sentences], np.int32)
    padded = np.zeros((len(sentences), lengths.max()), np.int32)
    for row, ids in zip(padded, sentences, strict=True):
        row[: len(ids)] = ids
    return padded, lengths
