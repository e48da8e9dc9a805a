"""The engine that runs an export with CTranslate2. It finds what TensorFlow's engine finds."""

import copy
import functools
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

import ctranslate2
import numpy as np

from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions
from app.engines.batches import TOKENS_PER_SENTENCE, Piece, by_length, score_in_pieces
from app.engines.engine import Hypothesis, Ids, TokenScores, length_penalty
from app.runs.exported import Export
from data_gen.base.errors import UserError
from data_gen.base.machine import available_cores
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary
from data_gen.vocabulary.sides import Side

T = TypeVar("T")
Batch = TypeVar("Batch", bound=Sequence[Any])

_MOST_LANES = 8  # Each needs memory of its own.
_WIDTH_PER_THREAD = 256  # Threads that share a narrower product only wait for each other.
_SEEDING = threading.Lock()  # The library has one seed for the whole process.


def piece_names(side: Side) -> list[str]:
    """CTranslate2 knows a token by its text, so a piece that a vocabulary repeats is told apart by its id."""
    pieces = side.pieces()
    used = {piece: token for token, piece in enumerate(pieces)}
    return [piece if used[piece] == token else f"{piece}<{token}>" for token, piece in enumerate(pieces)]


def patience_for(search: SearchOptions) -> int:
    """CTranslate2 lacks tensor2tensor's search. Its best is nearly always among so many beams of hypotheses."""
    return search.beam_patience or (8 if search.alpha > 1.5 else 2)


class CTranslate2Engine:
    def __init__(
        self,
        export: Export,
        devices: DeviceOptions,
        options: SearchOptions,
        sampling: SamplingOptions | None = None,
        n_best: int = 1,
    ) -> None:
        self._vocabulary, self._positions = export.vocabulary, export.contents.positions
        self._options, self._sampling, self._n_best = options, sampling or SamplingOptions(), n_best
        source, target = self._vocabulary.source, self._vocabulary.target
        self._targets = piece_names(target)
        self._sources = self._targets if source is target else piece_names(source)
        self._ids = {piece: token for token, piece in enumerate(self._targets)}
        cores, gpus = available_cores(), devices.gpu_numbers
        threads = min(cores, max(1, export.options.model.hidden_size // _WIDTH_PER_THREAD))
        self.lanes = len(gpus) or min(cores // threads, _MOST_LANES)
        # One call keeps `lanes` workers busy, so a short call finds another that is free.
        workers = {"device": "cuda", "device_index": gpus} if gpus else {"inter_threads": 2 * self.lanes}
        try:
            self._model = ctranslate2.Translator(str(export.path), intra_threads=threads, **workers)
        except (RuntimeError, ValueError) as error:
            remedy = "Give --device=cpu." if gpus else "Upgrade ctranslate2, or export the run again."
            raise UserError(f"CTranslate2 cannot load the export in {export.path}: {error}. {remedy}") from None

    def towards(self, vocabulary: Vocabulary, options: SearchOptions) -> Self:
        other = copy.copy(self)
        other._vocabulary, other._options = vocabulary, options
        return other

    @property
    def _beams(self) -> int:
        return 1 if self._sampling.sampling else self._options.beam_size

    def search(
        self, sources: Sequence[Ids], seeds: Sequence[int], advance: Callable[[int], None]
    ) -> list[list[Hypothesis]]:
        def search(batch: list[int]) -> list[list[Hypothesis]]:
            if not self._sampling.sampling:
                return self._search_batch([sources[index] for index in batch])
            with _SEEDING:
                return [self._search_batch([sources[index]], seeds[index])[0] for index in batch]

        size = self._options.decode_batch_size
        batches = by_length([len(ids) + 1 for ids in sources], size, size * TOKENS_PER_SENTENCE)
        results: dict[int, list[Hypothesis]] = {}
        for batch, found in zip(batches, self._map(search, batches, advance), strict=True):
            results.update(zip(batch, found, strict=True))
        return [results[index] for index in range(len(sources))]

    def score(
        self, sources: Sequence[Ids], targets: Sequence[Ids], advance: Callable[[int], None]
    ) -> list[TokenScores]:
        forced = self._vocabulary.target.prefix

        def score(batch: list[Piece]) -> list[TokenScores]:
            results = self._model.score_batch(
                [self._source_row(each.source) for each in batch],
                [[self._targets[token] for token in (*forced, *each.target)] for each in batch],
                max_input_length=0,
            )
            # It scores an EOS of its own after each target.
            values = (np.array(result.log_probs[len(forced) : -1], np.float32) for result in results)
            return [TokenScores(own, np.array(each.target)) for own, each in zip(values, batch, strict=True)]

        return score_in_pieces(sources, targets, self._vocabulary.eos_id, lambda each: self._map(score, each, advance))

    def _map(self, function: Callable[[Batch], T], batches: list[Batch], advance: Callable[[int], None]) -> list[T]:
        pool, results = ThreadPoolExecutor(self.lanes), []
        try:
            for batch, result in zip(batches, pool.map(function, batches), strict=True):
                results.append(result)
                advance(len(batch))
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def _source_row(self, ids: Ids) -> list[str]:
        """CTranslate2 adds the EOS."""
        return [self._sources[token] for token in (*self._vocabulary.source.prefix, *ids)]

    def _source_length(self, ids: Ids) -> int:
        eos = self._vocabulary.eos_id
        return len(self._vocabulary.source.prefix) + [*ids, eos].index(eos) + 1

    def _limit(self, source: Ids) -> int:
        options, room = self._options, self._positions - len(self._vocabulary.target.prefix)
        limit = int(self._source_length(source) * options.max_length_ratio) + options.extra_length
        return min(max(limit, options.min_length + 1), room)

    def _search_batch(self, sources: list[Ids], seed: int | None = None) -> list[list[Hypothesis]]:
        """A call has one length limit, and counts blank tokens. The few sources that this affects go again alone."""
        patience, longest, results = patience_for(self._options), max(map(self._limit, sources)), []
        for source, found in zip(sources, self._translate(sources, longest, patience, seed), strict=True):
            limit, banned = self._limit(source), []
            if self._options.min_length and not all(map(self._is_visible, found)):
                banned = [token for token in self._blank_ids if token != self._vocabulary.eos_id]
            # A search that reaches the limit finds no more with more patience, but has room to return it all.
            at_limit = any(len(each.ids) >= limit for each in found) and (self._beams > 1 or limit < longest)
            if banned or at_limit:
                (found,) = self._translate([source], limit, patience + at_limit, seed, banned, ended_first=True)
            results.append(found)
        return results

    def _translate(
        self,
        sources: list[Ids],
        limit: int,
        patience: int,
        seed: int | None,
        banned: Sequence[int] = (),
        ended_first: bool = False,
    ) -> list[list[Hypothesis]]:
        options, sampling = self._options, self._sampling
        forced = [self._targets[token] for token in self._vocabulary.target.prefix]
        # The library drops its worst if too many end at once. Under a large power those are the short ones.
        power = options.alpha if options.beam_patience and not options.penalty_ratio else 1.0
        if seed is not None:
            ctranslate2.set_random_seed(seed >> 1)  # The highest value would stand for no seed.
        results = self._model.translate_batch(
            list(map(self._source_row, sources)),
            target_prefix=[forced] * len(sources) if forced else None,
            beam_size=self._beams,
            patience=patience,
            num_hypotheses=self._beams * patience if self._beams > 1 else 1,
            length_penalty=power,
            no_repeat_ngram_size=options.no_repeat if self._beams > 1 else 0,
            repetition_penalty=(options.repetition_penalty or 1) if self._beams > 1 else 1,
            suppress_sequences=[[self._targets[token]] for token in (*self._vocabulary.banned_ids, *banned)],
            max_input_length=0,
            max_decoding_length=limit + len(forced),
            min_decoding_length=min(options.min_length, limit - 1) + len(forced),
            return_scores=True,
            return_end_token=True,
            sampling_topk=min(sampling.top_k, len(self._targets)) if sampling.sampling else 1,
            sampling_temperature=sampling.temperature,
        )
        return [self._best(source, each, power, ended_first) for source, each in zip(sources, results, strict=True)]

    def _best(self, source: Ids, result: Any, power: float, ended_first: bool) -> list[Hypothesis]:
        """Ranks CTranslate2's hypotheses by the run's own penalty."""
        options, forced, ranked = self._options, len(self._vocabulary.target.prefix), []
        most_tokens = self._source_length(source) * (options.penalty_ratio or math.inf)
        for pieces, score in zip(result.hypotheses, result.scores, strict=True):
            ended, total = pieces[-1] == self._targets[self._vocabulary.eos_id], score * len(pieces) ** power
            penalty = length_penalty(min(len(pieces) - forced, most_tokens), options.alpha, options.beam_patience)
            ids = [self._ids[piece] for piece in pieces[forced : len(pieces) - ended]]
            ranked.append(Hypothesis(ids, total / penalty, total, ended))
        ranked.sort(key=lambda each: (ended_first and each.ended, each.score), reverse=True)
        return ranked[: self._n_best]

    def _is_visible(self, found: Hypothesis) -> bool:
        return bool(normalise(self._vocabulary.target.decode([found.ids])[0]))

    @functools.cached_property
    def _blank_ids(self) -> list[int]:
        texts = self._vocabulary.target.decode([[token] for token in range(len(self._targets))])
        return [token for token, text in enumerate(texts) if not normalise(text)]
