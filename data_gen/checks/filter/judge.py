"""Learns from a sample of a corpus, and then gives a verdict on any of its pairs."""

import operator
import re
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from data_gen.checks.filter import bad_pairs
from data_gen.checks.filter.bad_pairs import INCOMPLETE, MISALIGNED, Pair
from data_gen.checks.filter.evidence import Evidence
from data_gen.checks.filter.foreign import Intruder, intruders
from data_gen.checks.filter.letters import Letters
from data_gen.checks.filter.lexicon import BAND, OwnWords
from data_gen.checks.filter.mixture import Mixture
from data_gen.text.languages import Language

UNTRANSLATED, SHIFTED, WRONG_LANGUAGE = "untranslated", "shifted", "wrong_language"
# A verdict is a place in this list. The first keeps the pair.
VERDICTS = ("", UNTRANSLATED, SHIFTED, WRONG_LANGUAGE, MISALIGNED, INCOMPLETE)
_KINDS = np.array([VERDICTS.index(kind) for kind in bad_pairs.KINDS])

LEAST_PAIRS = 500
_MOST_LINKS = 6_000_000  # Bounds the time and the memory of learning.
_LANGUAGE_LINES, _REAL_PAIRS, _MADE_PAIRS = 4000, 8000, 3000
_BATCH = 2000
_DIRTY = 0.2
_WANTED = 0.1
_LANGUAGE_TAG = re.compile(r"(<2[\w-]+>|>>[\w-]+<<|__[\w-]+__) ")  # It starts the sources of a multilingual corpus.
# Nothing tells a wrong entry of a word list from a right one in rare words. So only longer pairs show how much is bad.
_TELLING_LENGTH, _LEAST_TELLING = 20, 200
# Of the misaligned pairs, at most this share may look as good as the best quarter of the corpus.
_MOST_ALIKE = 0.06


class Judge:
    """It uses no --seed, so that one text has one set of verdicts."""

    def __init__(
        self,
        pairs: Sequence[Pair],
        languages: Sequence[Language | None],
        wanted: Sequence[Pair] = (),
        learns: bool = True,
    ) -> None:
        """`pairs` are normalised, and in their order. Without `learns`, only copies are judged.

        A language that the `wanted` pairs have too is meant to be in the corpus.
        """
        self.bad_share = 0.0  # Of the pairs that differ, as estimated.
        self._intruders: list[list[Intruder]] = [[], []]
        self._model: tuple[Evidence, Mixture] | None = None
        different = list(dict.fromkeys(pair for pair in pairs if all(pair) and pair[0] != pair[1]))
        self._own_words = OwnWords(*_letters(_spread(different, 20_000))) if len(different) >= LEAST_PAIRS else None
        if learns and len(different) >= LEAST_PAIRS:
            with threadpool_limits(1, "blas"):  # On such small matrices, more threads only wait for each other.
                self._learn(_affordable(different), languages, wanted)

    def _learn(self, pairs: list[Pair], languages: Sequence[Language | None], wanted: Sequence[Pair]) -> None:
        texts = list(zip(*_spread(pairs, _LANGUAGE_LINES), strict=True))
        if 2 * sum(bool(_LANGUAGE_TAG.match(source)) for source in texts[0]) < len(texts[0]):
            for side, own in enumerate(_letters(wanted)):
                found = intruders(texts[side], texts[1 - side], languages[side])
                self._intruders[side] = [each for each in found if each.wrote(own).sum() <= _WANTED * len(own)]
        if any(self._intruders):
            foreign = self._foreign(*_letters(pairs))
            pairs, self.bad_share = [pairs[n] for n in np.flatnonzero(~foreign)], float(foreign.mean())
        self._model = _fitted(pairs, pairs)
        if self._model and self._model[1].shares.sum() > _DIRTY:  # The words are learnt better without the bad pairs.
            verdicts, _ = self.judge(*zip(*pairs, strict=True))
            self._model = _fitted(pairs, [pairs[n] for n in np.flatnonzero(verdicts == 0)]) or self._model
        if self._model:
            self.bad_share += (1 - self.bad_share) * float(self._model[1].shares.sum())

    @property
    def misaligned_share(self) -> float | None:
        """None if nothing was learnt."""
        return float(self._model[1].shares[np.equal(bad_pairs.KINDS, MISALIGNED)].sum()) if self._model else None

    def judge(self, sources: Sequence[str], targets: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's verdict, and [pairs, 3] what shows a shifted range.

        That is the length of each side, and the log of how much likelier they are to be translations than unrelated.
        """
        verdicts, signs = np.zeros(len(sources), np.uint8), np.zeros((len(sources), 3), np.float32)
        copies = np.fromiter(map(operator.eq, sources, targets), bool, len(sources))
        for start in range(0, len(sources), _BATCH):
            rows = slice(start, start + _BATCH)
            sides = Letters(sources[rows]), Letters(targets[rows])
            signs[rows, 0], signs[rows, 1] = (side.lengths - 1 for side in sides)
            if self._model:
                evidence, mixture = self._model
                odds = mixture.odds(features := evidence.measure(*sides))
                verdicts[rows] = _KINDS[odds.argmax(axis=1)] * (odds.sum(axis=1) > mixture.threshold)
                signs[rows, 2] = -np.log(mixture.ratios(features)[:, bad_pairs.RANDOM])
            verdicts[rows][self._foreign(*sides)] = VERDICTS.index(WRONG_LANGUAGE)
        verdicts[copies] = VERDICTS.index(UNTRANSLATED) * self._untranslated(
            [sources[n] for n in np.flatnonzero(copies).tolist()]
        )
        return verdicts, signs

    def _foreign(self, *sides: Letters) -> np.ndarray:
        found = [each.wrote(side) for side, own in zip(sides, self._intruders, strict=True) for each in own]
        return np.any([np.zeros(len(sides[0]), bool), *found], axis=0)

    def _untranslated(self, copies: list[str]) -> np.ndarray:
        """A name or a formula is rightly the same on both sides, but it takes many other pairs to tell one."""
        return self._own_words.mostly_in(Letters(copies)) if self._own_words and copies else np.ones(len(copies), bool)


def _fitted(pairs: list[Pair], trusted: list[Pair]) -> tuple[Evidence, Mixture] | None:
    """Learns the words from the trusted pairs. None if that leaves too little evidence to judge by."""
    rng, sources = np.random.default_rng(0), Letters([source for source, _ in pairs])
    chosen = rng.permutation(len(pairs))[:_REAL_PAIRS]
    telling = sources.lengths[chosen] >= _TELLING_LENGTH
    if telling.sum() < _LEAST_TELLING or len(trusted) < _LEAST_TELLING:
        return None
    evidence = Evidence(*_letters(trusted))
    made = [
        (_measured(evidence, list(filter(None, kind))), np.flatnonzero(list(map(bool, kind))))
        for kind in bad_pairs.spoilt(pairs, evidence.lexicon.folds(sources), chosen[:_MADE_PAIRS], rng)
    ]
    mixture = Mixture.fit(real := _measured(evidence, [pairs[n] for n in chosen]), made, telling)
    own, misaligned = (mixture.ratios(each)[:, bad_pairs.AS_LONG] for each in (real, made[bad_pairs.AS_LONG][0]))
    return (evidence, mixture) if np.sum(misaligned <= np.quantile(own, 0.25)) < _MOST_ALIKE * len(misaligned) else None


def _letters(pairs: Sequence[Pair]) -> tuple[Letters, Letters]:
    return Letters([pair[0] for pair in pairs]), Letters([pair[1] for pair in pairs])


def _measured(evidence: Evidence, pairs: list[Pair]) -> np.ndarray:
    starts = range(0, max(len(pairs), 1), _BATCH)
    return np.concatenate([evidence.measure(*_letters(pairs[start : start + _BATCH])) for start in starts])


def _spread(pairs: list[Pair], count: int) -> list[Pair]:
    """About so many, in runs of neighbours from all over."""
    run, rng = 8, np.random.default_rng(0)
    taken = np.repeat(rng.random(len(pairs) // run + 1) * len(pairs) < count, run)[: len(pairs)]
    return [pairs[n] for n in np.flatnonzero(taken)]


def _affordable(pairs: list[Pair]) -> list[Pair]:
    sources, targets = (side.total(side.stems[1]) for side in _letters(_spread(pairs, _BATCH)))
    return _spread(pairs, int(_MOST_LINKS / (1 + (np.minimum(sources, BAND) * targets).mean())))
