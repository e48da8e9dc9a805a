"""Tells which of some models' languages a text is in.

py3langid does it where it knows them all. Other languages are told apart by their sequences of letters, which are
counted in each run's dev and test sets.
"""

import collections
import functools
import math
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import regex

from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.checks.languages import identifier
from data_gen.storage.stored import read_stored
from data_gen.text.languages import Language

LETTERS_FILE = "letters.json"  # An export has no sets, so it holds `letter_counts` here.
_CHARACTERS_READ = 1000
_LINES_COUNTED = 1000  # Of each set.
_LONGEST_SEQUENCE = 3
_SEQUENCES_KEPT = 5000
_UNSEEN = 1e-6  # The share of a sequence that a language's sample lacks.


class Detector:
    def __init__(self, runs: Sequence[Run], languages: Sequence[Language]) -> None:
        self._runs, self._languages = runs, languages

    def ranked(self, text: str) -> list[tuple[Language, float]]:
        """Each language with its probability, the likeliest first."""
        text = text[:_CHARACTERS_READ].lower()
        if self._are_known:
            known = dict(identifier().rank(text))
            odds = [known[each.base] + sys.float_info.min for each in self._languages]
        elif unknown := [each for each in self._languages if each.tag not in self._shares]:
            raise UserError(f"{unknown[0]} cannot be detected, since its run has no dev or test set. Name the source.")
        else:
            found = list(_sequences([text]))
            shares = (self._shares[each.tag] for each in self._languages)
            scores = [sum(math.log(own.get(each, _UNSEEN)) for each in found) for own in shares]
            # The sequences overlap, so the raw scores would be far too sure.
            odds = [math.exp((score - max(scores)) / math.sqrt(len(text) or 1)) for score in scores]
        return sorted(zip(self._languages, (each / sum(odds) for each in odds), strict=True), key=lambda pair: -pair[1])

    def among(self, text: str, candidates: Sequence[Language]) -> tuple[Language, float]:
        """The likeliest of some languages. A lone one needs no detection, and has probability 0 where there is none."""
        try:
            return next(each for each in self.ranked(text) if each[0].tag in {own.tag for own in candidates})
        except UserError:
            if len(candidates) > 1:
                raise
            return candidates[0], 0

    @functools.cached_property
    def _are_known(self) -> bool:
        """Not if the identifier lacks a language, or would take two of them for one, as it does zh-Hans and zh-Hant."""
        bases, scripts = {each.base for each in self._languages}, {(each.base, each.script) for each in self._languages}
        return len(scripts) == len(bases) and bases <= {*identifier().nb_classes}

    @functools.cached_property
    def _shares(self) -> dict[str, dict[str, float]]:
        counts = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
        for run in self._runs:
            for tag, own in letter_counts(run).items():
                counts[tag].update(own)
        totals = {tag: own.total() for tag, own in counts.items()}
        return {tag: {each: n / totals[tag] + _UNSEEN for each, n in own.items()} for tag, own in counts.items()}


def letter_counts(run: Run) -> dict[str, dict[str, int]]:
    """By the tag of each language, how often its commonest sequences of letters occur."""
    if (file := run.path / LETTERS_FILE).exists():
        return read_stored(file, dict[str, dict[str, int]], "Export the run again.")
    counts = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    for each in run.sets("dev") + run.sets("test"):
        for language, lines in zip(each.direction, (each.sources, each.references[0]), strict=True):
            counts[language.tag].update(_sequences(lines[:_LINES_COUNTED]))
    return {tag: dict(own.most_common(_SEQUENCES_KEPT)) for tag, own in counts.items()}


def _sequences(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        for word in regex.findall(r"[\p{L}\p{M}'’]+", unicodedata.normalize("NFC", line).lower()):
            spaced = f" {word} "
            yield from word
            for length in range(2, _LONGEST_SEQUENCE + 1):
                yield from (spaced[start : start + length] for start in range(len(spaced) - length + 1))
