"""Lines of text as arrays, so that the filter never visits a word in Python."""

import functools
import operator
import sys
import unicodedata
from collections.abc import Sequence

import numpy as np

TRIGRAMS = 1 << 16
STEM = 5  # So many letters stand for a word, which joins most of its inflected forms.

_IGNORED, _SPACE, _LETTER, _SIGN, _SYLLABLE = range(5)
_MOST_CHARACTERS = 2000
_MIX = np.uint32(0x9E3779B1)


# By code point, for those met so far: the character without its case and accents, and above that its kind.
_alphabet = np.zeros(sys.maxunicode + 1, np.uint32)


def _entry(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace() or category == "Cc":
        kind, character = _SPACE, "\n" if character == "\n" else " "
    elif category == "Cf" or "\u0300" <= character < "\u0370" or character in "_~&":  # Those three mark accelerators.
        kind = _IGNORED
    elif category == "Lo" and unicodedata.east_asian_width(character) == "W":  # Han, kana and Hangul.
        kind = _SYLLABLE
    else:
        plain = unicodedata.normalize("NFKD", character)[0].lower()[0]
        kind, character = _LETTER if category[0] in "LMN" else _SIGN, str(unicodedata.decimal(plain, plain))
    return kind << 24 | ord(character)


class Letters:
    """The characters of some normalised lines, end to end. Each line is followed by a line feed."""

    def __init__(self, lines: Sequence[str]) -> None:
        text = "\n".join([*map(operator.itemgetter(slice(_MOST_CHARACTERS)), lines), ""])
        codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
        if not (entries := _alphabet.take(codes)).all():
            new = np.flatnonzero(np.bincount(codes[entries == 0]))
            _alphabet[new] = [_entry(chr(code)) for code in new]
            entries = _alphabet.take(codes)
        entries = entries if (counted := entries >= _SPACE << 24).all() else entries[counted]
        self._codes, self._kinds = entries & 0xFFFFFF, (entries >> 24).astype(np.uint8)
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

    @functools.cached_property
    def stems(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At each character: a hash of the stem from there on, whether a word starts, and whether one might.

        A run of signs is a word, and so is a syllable. Others hide in compounds, after prefixes, and in scripts
        without spaces.
        """
        size = len(self._codes)
        is_letter, codes = np.zeros(3 + size + STEM, bool), np.zeros(size + STEM, np.uint32)
        is_letter[3:-STEM], codes[:size] = self._kinds == _LETTER, self._codes
        hashes, unbroken = self._codes * _MIX, is_letter[3 : 3 + size].copy()
        for ahead in range(1, STEM):
            unbroken &= is_letter[3 + ahead :][:size]
            hashes = (hashes + codes[ahead:][:size] * unbroken) * _MIX
        after_letter = is_letter[2 : 2 + size]
        starts = (self._kinds == _SYLLABLE) | (self._kinds > _SPACE) & (self._kinds != np.roll(self._kinds, 1))
        return hashes, starts, unbroken & after_letter & is_letter[1 : 1 + size]

    def word_stems(self) -> tuple[np.ndarray, np.ndarray]:
        """The stem of each word that is no sign, and its line."""
        hashes, starts, _ = self.stems
        places = np.flatnonzero(starts & (self._kinds != _SIGN))
        return hashes[places], np.searchsorted(self.ends, places)
