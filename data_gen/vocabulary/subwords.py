"""tensor2tensor's `.subwords` vocabularies: one quoted subword a line. They can spell any text."""

import hashlib
import re
from collections.abc import Sequence

# `[^\W_]` is a letter or a number: Unicode's categories L and N.
_WORDS = re.compile(r"[^\W_]+|[\W_]+")
_ESCAPES = re.compile(r"\\(u|\\|[0-9]+;)")
_ESCAPE_CHARACTERS = "\\_u;0123456789"
_NOT_A_CHARACTER = "〓"  # What tensor2tensor prints for a bad escape.
_CACHED_WORDS = 200_000
_LONGEST_CACHED = 40


class SubwordVocabulary:
    kind = "subwords"
    filename = "vocab.subwords"
    eos_id = 1

    def __init__(self, lines: Sequence[str]) -> None:
        """Raises `ValueError` with a message that starts with the line at fault."""
        self._pieces = _unquoted(lines)
        self._ids = {piece: number for number, piece in enumerate(self._pieces) if number > self.eos_id}
        if missing := [character for character in _ESCAPE_CHARACTERS if character not in self._ids]:
            raise ValueError(
                f"line {len(lines)}: the vocabulary ends without the subword '{missing[0]}', which every "
                ".subwords file has. It may be cut short: copy it again"
            )
        self._longest = max(map(len, self._pieces))
        self._cache: dict[str, list[int]] = {}
        # As tensor2tensor writes it, so that a copy with other line ends is the same vocabulary.
        self.content = "".join(f"'{piece}'\n" for piece in self._pieces).encode()
        self.sha256 = hashlib.sha256(self.content).hexdigest()
        self.size = len(self._pieces)

    def pieces(self) -> list[str]:
        return list(self._pieces)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[token for word in _words(text) for token in self._word_ids(word)] for text in texts]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [self._text(row) for row in ids]

    def _word_ids(self, word: str) -> list[int]:
        if word in self._cache:
            return self._cache[word]
        plain = word.replace("\\", "\\\\").replace("_", "\\u")
        spelling = "".join(each if each in self._ids else f"\\{ord(each)};" for each in plain) + "_"
        ids, start = [], 0
        while start < len(spelling):
            piece = spelling[start : start + self._longest]
            while piece not in self._ids:
                piece = piece[:-1]
            ids.append(self._ids[piece])
            start += len(piece)
        if len(self._cache) >= _CACHED_WORDS:
            self._cache.clear()
        if len(word) <= _LONGEST_CACHED:
            self._cache[word] = ids
        return ids

    def _text(self, ids: Sequence[int]) -> str:
        parts: list[str] = []
        for spelling in filter(None, "".join(self._pieces[token] for token in ids).split("_")):
            word = _ESCAPES.sub(_unescape, spelling)
            if parts and parts[-1][0].isalnum() and word[0].isalnum():
                parts.append(" ")
            parts.append(word)
        return "".join(parts)


def _unquoted(lines: Sequence[str]) -> list[str]:
    if lines[0][0] not in "'\"":  # tensor2tensor can also write the file without quotes.
        return list(lines)
    for number, line in enumerate(lines, start=1):
        if len(line) < 2 or line[0] not in "'\"" or line[-1] != line[0]:
            raise ValueError(
                f"line {number}: {line[:40]!r} is not a subword in quotes. "
                "A subword's id is its line number, so restore the original file"
            )
    return [line[1:-1] for line in lines]


def _words(text: str) -> list[str]:
    """Runs of letters and numbers, and runs of anything else. A lone space between two is implied."""
    words = _WORDS.findall(text)
    return [word for place, word in enumerate(words) if word != " " or place in (0, len(words) - 1)]


def _unescape(match: re.Match[str]) -> str:
    if not match[1].endswith(";"):
        return "_" if match[1] == "u" else "\\"
    try:
        # A model may write any number. Encoding rules out halves of surrogate pairs.
        return chr(int(match[1][:-1])).encode().decode()
    except (ValueError, OverflowError):
        return _NOT_A_CHARACTER
