"""What there is to see in a pair: its words' counterparts, the spelling that its sides share, and their lengths."""

import numpy as np

from data_gen.checks.filter.letters import TRIGRAMS, Letters
from data_gen.checks.filter.lexicon import Lexicon, Words

_SPELLING_BITS = 4096


class Evidence:
    def __init__(self, sources: Letters, targets: Letters) -> None:
        self.lexicon = Lexicon(sources, targets)
        self._usual_ratio = np.median(np.log(targets.lengths / sources.lengths))
        # A trigram that both sides have counts by how rare it is on the other.
        shares = np.bincount(targets.trigrams, minlength=TRIGRAMS) / len(targets)
        self._rarity = np.clip(-np.log(shares + 1e-9) - 3, 0, 4).astype(np.float32)

    def measure(self, sources: Letters, targets: Letters) -> np.ndarray:
        """[pairs, features]"""
        sides = self.lexicon.words(sources, targets)
        columns = [np.ones(len(sources))]
        for words, (lifts, sureness) in zip(sides, self.lexicon.explain(*sides), strict=True):
            columns += _of_words(words, lifts, sureness)
        columns += _shared_spelling(sources, targets, self._rarity)
        ratio = np.log(targets.lengths / sources.lengths) - self._usual_ratio
        size = np.log(np.maximum(sources.lengths, targets.lengths))
        for excess in (ratio, ratio * np.exp(size / 2) / 8):
            columns += [excess.clip(0, 1.5), excess.clip(-1.5, 0), excess.clip(0, 0.3), excess.clip(-0.3, 0)]
        closed = sources.ends_in_sign, targets.ends_in_sign
        columns += [size - 4, closed[0] & ~closed[1], closed[1] & ~closed[0], closed[0] & closed[1]]
        return np.column_stack(columns).astype(np.float32)


def _of_words(words: Words, lifts: np.ndarray, sureness: np.ndarray) -> list[np.ndarray]:
    scores = np.log(1 - sureness + sureness * lifts)
    found, missed = scores.clip(min=0), scores.clip(max=0)
    root = np.sqrt(words.counts + 1)
    late = words.places**2
    early = (1 - words.places) ** 2
    columns = [words.total(values) / root for values in (found, missed, found.clip(max=1), sureness, np.log1p(lifts))]
    columns += [
        words.total(values * weights) / root for values in (found.clip(max=2), missed) for weights in (early, late)
    ]
    return [*columns, np.log(root), words.total(found) / root**2, words.total(missed) / root**2]


def _shared_spelling(sources: Letters, targets: Letters, rarity: np.ndarray) -> list[np.ndarray]:
    """Names, numbers and related words need no lexicon."""
    cells = [
        np.repeat(np.arange(len(side)) * _SPELLING_BITS, side.sizes) + (side.trigrams & _SPELLING_BITS - 1)
        for side in (sources, targets)
    ]
    present = np.zeros(len(sources) * _SPELLING_BITS, bool)
    present[cells[1]] = True
    weights = rarity.take(sources.trigrams)
    shared = sources.total(weights * present.take(cells[0]))
    return [np.log1p(shared / 4), shared / (sources.total(weights) + 8)]
