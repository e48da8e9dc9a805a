"""The bands of similarity by which translators' tools count and price matches."""

import collections
from collections.abc import Iterable

import regex

from app.translation.results import Translation
from data_gen.text.segment import Segment

_LEAST = {"100%": 1.0, "95-99%": 0.95, "85-94%": 0.85, "75-84%": 0.75, "50-74%": 0.5}
_NO_MATCH = "no match"
BANDS = (*_LEAST, _NO_MATCH)
# A character of Chinese or Japanese counts as a word.
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\w[^\s\p{Han}\p{Hiragana}\p{Katakana}]*")


def band_of(similarity: float | None) -> str:
    return next((name for name, least in _LEAST.items() if (similarity or 0) >= least), _NO_MATCH)


def summary(units: Iterable[tuple[Segment, Translation[Segment], int]]) -> list[str]:
    """A table by band, from each source, its translation and how often it occurs."""
    counts, words = collections.Counter[str](), collections.Counter[str]()
    for segment, translation, repeats in units:
        band = band_of(translation.match.similarity if translation.match else None)
        counts[band] += repeats
        words[band] += repeats * len(_WORD.findall(segment.text))
    rows = [f"{band:<9}{counts[band]:>9,}{words[band]:>9,}" for band in BANDS if counts[band]]
    return [f"{'Match':<9}{'Units':>9}{'Words':>9}", *rows]
