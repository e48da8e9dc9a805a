"""Finds lines in another language than the rest of their side, whether or not any identifier knows either.

The lines are split in two by their letter trigrams. Subjects split a corpus too, but less far, and on both sides alike.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from babel import localedata

from data_gen.checks.filter.letters import TRIGRAMS, Letters
from data_gen.checks.languages import identified, is_language
from data_gen.text.languages import Language

_MOST_LANGUAGES = 3
_LEAST_LINES = 10
_ROUNDS = 5
_PRIOR = 200  # Each group is given so many trigrams of the whole side.
# How far two groups of lines are apart, in nats a trigram.
_APART = 1.3  # Any two languages are, and so are some subjects.
_FAR_APART = 2.5  # No two subjects are.
_ONE_SIDED = 0.8  # So much more than on the other side.
_ONE_LANGUAGE = 0.2  # Of the words of a dialect or another spelling, at least so many are in the rest too.
_SURE = 15.0  # Nats, for a line to be dropped.


class Intruder(NamedTuple):
    """Another language."""

    weights: np.ndarray  # By trigram: the log of how much likelier it is in that language.
    usual: float  # Their mean in a line of it.

    def wrote(self, letters: Letters) -> np.ndarray:
        totals = letters.total(self.weights.take(letters.trigrams))
        return (totals > _SURE) & (totals > 0.45 * self.usual * letters.trigram_counts)


class _Trigrams:
    """How often each of some lines has each trigram."""

    def __init__(self, letters: Letters) -> None:
        from scipy.sparse import csr_array

        cells = (letters.trigrams > 0).astype(np.float32), letters.trigrams, np.append(0, letters.ends + 1)
        self._all, self._sizes = csr_array(cells, (len(letters), TRIGRAMS)), letters.trigram_counts
        self._met = self._all[:, np.flatnonzero(self._all.sum(axis=0))].tocsc()
        self._met.sum_duplicates()

    def weights(self, members: np.ndarray) -> np.ndarray:
        return _contrast(np.array([members, ~members]) @ self._all) * (np.arange(TRIGRAMS) > 0)

    def held_out(self, members: np.ndarray) -> np.ndarray:
        """How like the members each line is, for each of its trigrams. Odd lines judge the even ones, and so back."""
        odd = np.arange(len(members)) % 2 == 1
        groups = np.array([members & odd, ~members & odd, members & ~odd, ~members & ~odd])
        counts = (self._met.T @ groups.T).T.copy()
        by_odd, by_even = (self._met @ _contrast(half) for half in (counts[:2], counts[2:]))
        return np.where(odd, by_even, by_odd) / (self._sizes + 5)


def _contrast(counts: np.ndarray) -> np.ndarray:
    """From [2, trigrams], the log of how much likelier each is in the first group."""
    first, second = counts
    prior = _PRIOR * (first + second + 0.01) / (counts.sum() + 0.01 * TRIGRAMS)
    return np.log((first + prior) / (second + prior) * (second.sum() + _PRIOR) / (first.sum() + _PRIOR)).clip(-4, 4)


def intruders(texts: Sequence[str], others: Sequence[str], language: Language | None) -> Iterator[Intruder]:
    """`texts` are some lines of a side, in their order, `others` their translations, and `language` the stated one."""
    for _ in range(_MOST_LANGUAGES):
        if len(texts) < 10 * _LEAST_LINES or not (found := _intruder(texts, others, language)):
            return
        intruder, members = found
        yield intruder
        texts, others = ([lines[n] for n in np.flatnonzero(~members).tolist()] for lines in (texts, others))


def _intruder(
    texts: Sequence[str], others: Sequence[str], language: Language | None
) -> tuple[Intruder, np.ndarray] | None:
    letters = Letters(texts)
    own, translations = _Trigrams(letters), _Trigrams(Letters(others))
    groups = [_settled(own, seed) for seed in _seeds(letters, own)]
    for apart, members in sorted(((_distance(own, each), each) for each in groups), key=lambda each: -each[0]):
        if apart < _APART or (apart < _FAR_APART and apart - _distance(translations, members) < _ONE_SIDED):
            continue
        members = members if members.mean() < 0.5 else ~members
        few, many = (identified([texts[n] for n in np.flatnonzero(group).tolist()]) for group in (members, ~members))
        if few == many if few else apart < _FAR_APART or _shared_words(letters, members) > _ONE_LANGUAGE:
            continue
        if few and language and is_language(few, language):  # Most of the side goes only if it is surely foreign.
            if not many or _is_other_script(Language(many).script, Language(few).script, language):
                continue
            members = ~members
        return Intruder(own.weights(members), float(np.median(own.held_out(members)[members]))), members
    return None


def _is_other_script(script: str, usual: str, language: Language) -> bool:
    """An identifier takes Serbian in Latin letters for Croatian."""
    return script != usual and localedata.exists(f"{language.base}_{script}")


def _seeds(letters: Letters, trigrams: _Trigrams) -> list[np.ndarray]:
    """A rare language has unusual trigrams, and one with few letters has common ones. A large one splits the side."""
    logs = np.log1p(np.bincount(letters.trigrams, minlength=TRIGRAMS), dtype=np.float32)
    logs[0] = logs[letters.trigrams[letters.trigrams > 0]].sum() / (letters.trigram_counts.sum() + 1)
    usual = letters.total((logs - logs[0]).take(letters.trigrams)) / np.sqrt(letters.trigram_counts + 5)
    half = usual < np.median(usual)
    for _ in range(_ROUNDS):
        half = (scores := trigrams.held_out(half)) > np.median(scores)
    rare, unusual, common = np.quantile(usual, [0.02, 0.15, 0.95])
    return [usual <= rare, usual <= unusual, usual >= common, half]


def _settled(trigrams: _Trigrams, members: np.ndarray) -> np.ndarray:
    for _ in range(_ROUNDS):
        if members.any():
            scores = trigrams.held_out(members)
            members, before = scores > max(0.2, 0.35 * np.median(scores[members])), members
            if np.array_equal(members, before):
                break
    return members


def _distance(trigrams: _Trigrams, members: np.ndarray) -> float:
    if min(members.sum(), (~members).sum()) < _LEAST_LINES:
        return 0.0
    scores = trigrams.held_out(members)
    return float(np.median(scores[members]) - np.median(scores[~members]))


def _shared_words(letters: Letters, members: np.ndarray) -> float:
    stems, lines = letters.word_stems()
    common, counts = np.unique(stems[~members[lines]], return_counts=True)
    return float(np.isin(stems[members[lines]], common[counts > 2]).mean())
