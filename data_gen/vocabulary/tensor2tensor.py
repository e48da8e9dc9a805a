"""tensor2tensor's two kinds of vocabulary. Both are text files with one piece a line, after padding and EOS."""

import hashlib
import re
from collections.abc import Sequence

from data_gen.base.errors import UserError
from data_gen.text.lines import UNDECODABLE
from data_gen.vocabulary.sides import JointVocabulary

_UNKNOWN_NAMES = ("UNK", "<UNK>", "<unk>", "<OOV>")
# `[^\W_]` is a letter or a number: Unicode's categories L and N.
_WORDS = re.compile(r"[^\W_]+|[\W_]+")
_ESCAPES = re.compile(r"\\(u|\\|[0-9]+;)")
_ESCAPE_CHARACTERS = "\\_u;0123456789"
_NOT_A_CHARACTER = "〓"  # What tensor2tensor prints for a bad escape.
_CACHED_WORDS = 200_000
_LONGEST_CACHED = 40


class _PieceList(JointVocabulary):
    eos_id = 1

    def __init__(self, pieces: Sequence[str], quote: str = "") -> None:
        self._pieces, self.size = list(pieces), len(pieces)
        # Padding and EOS are left out, so that no text can end a sentence early.
        self._ids = {piece: number for number, piece in enumerate(pieces) if number > self.eos_id}
        # As tensor2tensor writes it, so that a copy with other line ends is the same vocabulary.
        self.content = "".join(f"{quote}{piece}{quote}\n" for piece in pieces).encode()
        self.sha256 = hashlib.sha256(self.content).hexdigest()

    def pieces(self) -> list[str]:
        return list(self._pieces)


class TokenListVocabulary(_PieceList):
    """Whole tokens, for text that is already split, as by BPE (`@@ `)."""

    kind = "tokens"
    filename = "vocab.tokens"

    def __init__(self, lines: Sequence[str]) -> None:
        for number, line in enumerate(lines, start=1):
            if " " in line or "\t" in line:  # Real vocabularies do hold no-break spaces.
                raise ValueError(f"line {number}: {line[:40]!r} is not one token. Write one a line, without counts")
        super().__init__(lines)
        self._unknown = next((self._ids[name] for name in _UNKNOWN_NAMES if name in self._ids), None)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self._id(token) for token in text.split()] for text in texts]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [" ".join(self._pieces[token] for token in row) for row in ids]

    def _id(self, token: str) -> int:
        if (found := self._ids.get(token, self._unknown)) is None:
            raise UserError(
                f"The vocabulary has neither {token[:40]!r} nor a line UNK to stand for it. "
                "Split the text as the vocabulary's own text was split, or add that line before training."
            )
        return found


class SubwordVocabulary(_PieceList):
    """Quoted subwords, which can spell any text."""

    kind = "subwords"
    filename = "vocab.subwords"

    def __init__(self, lines: Sequence[str]) -> None:
        super().__init__(_unquoted(lines), quote="'")
        if missing := [character for character in _ESCAPE_CHARACTERS if character not in self._ids]:
            raise ValueError(
                f"line {len(lines)}: the vocabulary ends without the subword '{missing[0]}', which every "
                ".subwords file has. It may be cut short: copy it again"
            )
        self._longest = max(map(len, self._pieces))
        self._cache: dict[str, list[int]] = {}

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


def from_lines(lines: list[str]) -> TokenListVocabulary | SubwordVocabulary:
    """Raises `ValueError`, as both classes do, with a message that starts with the line at fault."""
    while lines and not lines[-1]:
        lines.pop()
    if not lines:
        raise ValueError("line 1: the file is empty, so it is not a SentencePiece model or any other. Copy it again")
    for number, reserved in enumerate(("<pad>", "<EOS>"), start=1):
        if len(lines) < number or lines[number - 1].strip("'\"_") != reserved:
            raise ValueError(
                f"line {number}: a tensor2tensor vocabulary has {reserved} here, and this is not a SentencePiece "
                "model either. Give the .model file (not .vocab), a .subwords file, or one token a line after "
                "the lines <pad> and <EOS>"
            )
    for number, line in enumerate(lines, start=1):
        if UNDECODABLE in line:
            raise ValueError(f"line {number}: the text is not valid UTF-8. Restore the file, or save it as UTF-8")
    return TokenListVocabulary(lines) if lines[0] == "<pad>" else SubwordVocabulary(lines)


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
