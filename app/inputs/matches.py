"""Puts the target of a pair's nearest match after its source, in a share of the passes."""

import dataclasses
import functools

import numpy as np

from app.config.run_options import RunOptions
from app.config.training import AugmentationOptions
from app.inputs.augmentation import Augmenter
from app.inputs.hashing import drawn, fraction
from data_gen.dataset import Dataset, TokenArray
from data_gen.dataset.arrays import EncodedText
from data_gen.matching.pairs import Numbering, end_to_end, matches_of, separator

_SAMPLE = 20_000


class Matcher:
    def __init__(self, dataset: Dataset, share: float, augmentation: AugmentationOptions) -> None:
        self._numbering, self._matches, self._share = Numbering(dataset), matches_of(dataset), share
        self._grades = np.array([separator(dataset.vocabulary, percent / 100)[-1] for percent in range(100)])
        # A pair with a match is joined to no other.
        self.augmenter = Augmenter.of(dataclasses.replace(augmentation, join_sentences=0), dataset.vocabulary)
        self.key = f"{share}/{self._matches.sha256}"

    @classmethod
    def of(cls, dataset: Dataset, options: RunOptions) -> "Matcher | None":
        share = options.matches.with_matches
        return cls(dataset, share, options.augmentation) if share else None

    def shown(self, corpus: int, pairs: np.ndarray, keys: np.ndarray, passes: int = 0) -> np.ndarray:
        """Which of a corpus's pairs get their match in a pass. A pair takes turns, so a short run also sees it bare."""
        has_match = self._matches.percents[self._numbering.starts[corpus] + pairs] > 0
        return has_match & ((fraction(keys) + passes * self._share) % 1 < self._share)

    def _targets(self, corpus: int, pairs: np.ndarray) -> EncodedText:
        return self._numbering.take(self._matches.nearest[self._numbering.starts[corpus] + pairs], "target")

    def added(self, corpus: int, pairs: np.ndarray) -> np.ndarray:
        """The source tokens that each pair gains in a typical pass."""
        return (self._targets(corpus, pairs).lengths + 1) * self.shown(corpus, pairs, drawn(np.uint64(0), pairs))

    @functools.cached_property
    def tokens(self) -> int:
        """About how many source tokens a pass over all corpora gains."""
        total = 0
        for corpus, size in enumerate(np.diff(self._numbering.starts).tolist()):
            sample = np.arange(0, size, 1 + size // _SAMPLE)
            total += size * int(self.added(corpus, sample).sum()) // len(sample)
        return total

    def attached(self, sources: EncodedText, corpus: int, pairs: np.ndarray, room: int) -> EncodedText:
        """Each source, whose EOS begins the separator, then the grade and the target of its match, if they fit."""
        grades = self._grades[self._matches.percents[self._numbering.starts[corpus] + pairs]]
        parts = (
            sources,
            EncodedText(grades.astype(sources.ids.dtype), np.ones(len(pairs), int)),
            self._targets(corpus, pairs),
        )
        together = TokenArray.of(end_to_end(parts))
        whole = np.sum([part.lengths for part in parts], axis=0)
        order = np.arange(3 * len(pairs)).reshape(3, -1).T
        kept = (whole <= room)[:, None] | [True, False, False]
        return EncodedText(together.take(order[kept]).ids, np.where(whole <= room, whole, sources.lengths))
