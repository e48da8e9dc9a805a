"""Lines of text as arrays, so that the filter never visits a word in Python."""

import functools
import operator
import unicodedata
from collections.abc import Sequence

import numpy as np

TRIGRAMS = 1 << 16
STEM = 5  # So many letters stand for a word, which joins most of its inflected forms.

_IGNORED, _SPACE, _LETTER, _SIGN, _SYLLABLE = range(5)
_MOST_CHARACTERS = 2000
_MIX = np.uint32(0x9E3779B1)


@functools.cache
def _alphabet() -> tuple[np.ndarray, np.ndarray]:
    """By code point: the character without its case and accents, and its kind. The last stands for all beyond it."""
    folded, kinds = np.arange(0x20000, dtype=np.uint32), np.full(0x20000, _SIGN, np.uint8)
    for code in range(len(folded)):
        category = unicodedata.category(character := chr(code))
        if character.isspace() or category == "Cc":
            folded[code], kinds[code] = ord(" "), _SPACE
        elif category == "Cf" or 0x300 <= code < 0x370 or character in "_~&":  # Those three mark accelerators.
            kinds[code] = _IGNORED
        elif category == "Lo" and unicodedata.east_asian_width(character) == "W":  # Han, kana and Hangul.
            kinds[code] = _SYLLABLE
        elif category != "Cn":
            plain = unicodedata.normalize("NFKD", character)[0].lower()[0]
            folded[code] = ord(str(unicodedata.decimal(plain, plain)))
            kinds[code] = _LETTER if category[0] in "LMN" else _SIGN
    kinds[ord("\n")], folded[ord("\n")] = _SPACE, ord("\n")
    return folded, kinds


class Letters:
    """The characters of some normalised lines, end to end. Each line is followed by a line feed."""

    def __init__(self, lines: Sequence[str]) -> None:
        text = "\n".join([*map(operator.itemgetter(slice(_MOST_CHARACTERS)), lines), ""])
        codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
        folded, kinds = (table.take(codes, mode="clip") for table in _alphabet())
        counted = kinds != _IGNORED
        self._codes, self._kinds = folded[counted], kinds[counted]
        self.ends = np.flatnonzero(self._codes == ord("\n"))
        self.sizes = np.diff(self.ends, prepend=-1)
        self.starts = self.ends + 1 - self.sizes

    def __len__(self) -> int:
        return len(self.ends)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Each line's sum of a value for each character."""
        return np.add.reduceat(values, self.starts, dtype=np.float32)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """A syllable says about as much as three letters."""
        return self.sizes + 2 * self.total(self._kinds == _SYLLABLE)

    @property
    def ends_in_sign(self) -> np.ndarray:
        return self._kinds[self.ends - 1] == _SIGN

    @functools.cached_property
    def trigrams(self) -> np.ndarray:
        """A hash of each character with its two neighbours, or 0 at a space or a sign."""
        in_word = (self._kinds == _LETTER) | (self._kinds == _SYLLABLE)
        codes = self._codes * in_word
        hashes = ((np.roll(codes, 1) * _MIX + codes) * _MIX + np.roll(codes, -1)) * _MIX >> 16
        return (hashes * in_word).astype(np.uint16)

    @functools.cached_property
    def trigram_counts(self) -> np.ndarray:
        return self.total(self.trigrams > 0)

    def stems(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At each character: a hash of the stem from there on, whether a word starts, and whether one might.

        A run of signs is a word, and so is a syllable. Others hide in compounds, after prefixes, and in scripts
        without spaces.
        """
        is_letter = np.pad(self._kinds == _LETTER, (3, STEM))
        codes, size = np.pad(self._codes, (0, STEM)), len(self._codes)
        hashes, unbroken = self._codes * _MIX, is_letter[3 : 3 + size].copy()
        for ahead in range(1, STEM):
            unbroken &= is_letter[3 + ahead :][:size]
            hashes = (hashes + codes[ahead:][:size] * unbroken) * _MIX
        after_letter = is_letter[2 : 2 + size]
        starts = (self._kinds == _SYLLABLE) | (self._kinds > _SPACE) & (self._kinds != np.roll(self._kinds, 1))
        return hashes, starts, unbroken & after_letter & is_letter[1 : 1 + size]

    def word_stems(self) -> tuple[np.ndarray, np.ndarray]:
        """The stem of each word that is no sign, and its line."""
        hashes, starts, _ = self.stems()
        places = np.flatnonzero(starts & (self._kinds != _SIGN))
        return hashes[places], np.searchsorted(self.ends, places)
