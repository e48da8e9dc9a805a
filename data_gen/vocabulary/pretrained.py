"""The vocabulary of a pretrained model: SentencePiece splits the text, and a list of pieces gives the ids.

A `Definition` names every token by its piece and never by its id. So pieces can be added, removed or renumbered by
changing a table's `pieces`, and its SentencePiece `model` if the text is to be split differently.
"""

import copy
import hashlib
import re
from collections.abc import Sequence
from typing import Literal

import msgspec
import sentencepiece

from data_gen.base.errors import UserError
from data_gen.storage.stored import INVALID
from data_gen.text.languages import Direction, closest_direction

FIRST_BYTES = b'{"tokenizer":'
# OPUS-MT and NLLB were trained on text in which such punctuation had been made plain, so they have no pieces for it.
_PLAIN = {
    "'": "‘’‚‛‹›′",
    '"': "“”„‟«»《》「」『』",
    "-": "‐‑‒–―−━",
    " - ": "—",
    "...": "…",
    ". ": "。．",
    ",": "、，",
    ":": "∶：",
    **dict(zip("?!;()[]<>%~", "？！；（）【】〈〉％～", strict=True)),
}


class Table(msgspec.Struct, frozen=True):
    """The tokens of one side, or of both."""

    model: bytes  # A SentencePiece model. Its own ids are not used.
    pieces: list[str]  # By id, one for each row of the embedding. No piece comes twice.
    special: list[str]  # The pieces that are not text: no text is encoded as one, and they are decoded as nothing.


class Definition(msgspec.Struct, frozen=True):
    """What the file holds, as JSON."""

    tokenizer: Literal["t5", "marian", "m2m_100", "nllb"]
    eos: str
    unknown: str
    padding: str
    start: str  # What the decoder reads first.
    source: Table
    target: Table | None = None  # If it is not the source's.
    banned: list[str] = []  # What no search may choose.
    # Words and special pieces, with spaces between them.
    source_prefix: str = ""
    target_prefix: str = ""
    # Of a model with several directions: each one's source, target and two prefixes. The first has those above.
    prefixes: list[tuple[str, str, str, str]] | msgspec.UnsetType = msgspec.UNSET


def filler(number: int) -> str:
    """The special piece that names a row of the embedding for which the tokenizer has no token."""
    return f"<unused_row_{number}>"


def is_filler(piece: str) -> bool:
    return bool(re.fullmatch(r"<unused_row_[0-9]+>", piece))


class _Codec:
    """A table, ready for use."""

    def __init__(self, table: Table) -> None:
        self.processor = sentencepiece.SentencePieceProcessor()
        try:
            self.processor.LoadFromSerializedProto(table.model)
            self.processor.encode("a", out_type=str)
        except (RuntimeError, ValueError):
            raise ValueError("its SentencePiece model is damaged") from None
        self.pieces, self.special = table.pieces, frozenset(table.special)
        self.ids = {piece: token for token, piece in enumerate(table.pieces)}
        if len(self.ids) < len(table.pieces):
            raise ValueError("a piece comes twice")
        self.text_ids = {piece: token for piece, token in self.ids.items() if piece not in self.special}

    def spells(self, text: str) -> bool:
        is_known = self.processor.unk_id() not in self.processor.encode(text)
        return is_known and self.text_ids.keys() >= set(self.processor.encode(text, out_type=str))

    def id_of(self, piece: str) -> int:
        if piece not in self.ids:
            raise ValueError(f"it lacks the token {piece}")
        return self.ids[piece]


class PretrainedSide:
    def __init__(self, codec: _Codec, unknown: str, prefix: str) -> None:
        self._codec, self.size = codec, len(codec.pieces)
        self._unknown = codec.id_of(unknown)
        self.unknown_id: int | None = self._unknown
        self._plain = {
            ord(mark): plain
            for plain, marks in _PLAIN.items()
            for mark in marks
            if not codec.spells(mark) and codec.spells(plain)
        }
        self.prefix: Sequence[int] = self._ids_of(prefix)

    def _ids_of(self, prefix: str) -> list[int]:
        codec = self._codec
        words = ([codec.id_of(word)] if word in codec.special else self.encode([word])[0] for word in prefix.split())
        return [token for ids in words for token in ids]

    def with_prefix(self, prefix: str) -> "PretrainedSide":
        other = copy.copy(self)
        other.prefix = self._ids_of(prefix)
        return other

    def pieces(self) -> list[str]:
        return list(self._codec.pieces)

    def plain(self, texts: Sequence[str]) -> list[str]:
        """As they are encoded: with plain punctuation in place of what the vocabulary lacks."""
        return [text if text.isascii() else text.translate(self._plain) for text in texts]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        # As pieces, because Marian's list may have a character that only the other side's model knows.
        rows = self._codec.processor.encode(self.plain(texts), out_type=str, num_threads=1)
        find, unknown = self._codec.text_ids.get, self._unknown
        return [[find(piece, unknown) for piece in row] for row in rows]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [self._text(list(row)) for row in ids]

    def _text(self, ids: list[int]) -> str:
        codec, skipped = self._codec, len(self.prefix)
        pieces = (codec.pieces[token] for token in (ids[skipped:] if ids[:skipped] == self.prefix else ids))
        # SentencePiece passes a piece that it lacks through as it is, with its mark for a space.
        text = codec.processor.decode_pieces([piece for piece in pieces if piece not in codec.special])
        return text.replace("▁", " ").strip()


class PretrainedVocabulary:
    kind = "pretrained"
    filename = "vocab.pretrained"

    def __init__(self, definition: Definition) -> None:
        """Raises `ValueError` with the reason why the definition cannot serve."""
        self.definition = definition
        source = _Codec(definition.source)
        target = _Codec(definition.target) if definition.target else source
        self.prefixes = definition.source_prefix, definition.target_prefix
        self.source = PretrainedSide(source, definition.unknown, definition.source_prefix)
        self.target = PretrainedSide(target, definition.unknown, definition.target_prefix)
        self.prefix, self.unknown_id = self.target.prefix, self.target.unknown_id
        self._prefixes = {Direction.of(*each[:2]): each[2:] for each in definition.prefixes or ()}
        for source_prefix, target_prefix in self._prefixes.values():
            self.source.with_prefix(source_prefix), self.target.with_prefix(target_prefix)  # Checks their tokens.
        self.size = max(self.source.size, self.target.size)
        self.eos_id = target.id_of(definition.eos)
        if source.id_of(definition.eos) != self.eos_id:
            raise ValueError(f"its two sides give {definition.eos} different ids")
        self.padding_id = target.id_of(definition.padding)
        self.start_id: int | None = target.id_of(definition.start)
        self.banned_ids: Sequence[int] = [target.id_of(piece) for piece in definition.banned]
        self.content = msgspec.json.encode(definition)
        self.sha256 = hashlib.sha256(self.content).hexdigest()

    @classmethod
    def parse(cls, content: bytes) -> "PretrainedVocabulary":
        try:
            definition = msgspec.json.decode(content, type=Definition)
        except INVALID as error:
            raise ValueError(f"it is damaged ({error})") from None
        return cls(definition)

    def pieces(self) -> list[str]:
        return self.target.pieces()

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self.target.encode(texts)

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return self.target.decode(ids)

    def towards(self, direction: Direction) -> "PretrainedVocabulary":
        if not self._prefixes:
            return self
        if not (own := direction if direction in self._prefixes else closest_direction(self._prefixes, *direction)):
            raise UserError(f"the vocabulary has no prefixes for {direction}. Give its model as --warm_start_from.")
        other = object.__new__(type(self))  # `copy` would go through `__reduce__`, and read the tables again.
        vars(other).update(vars(self), prefixes=self._prefixes[own])
        other.source, other.target = map(PretrainedSide.with_prefix, (self.source, self.target), other.prefixes)
        other.prefix = other.target.prefix
        return other

    def __reduce__(self) -> tuple[type, tuple[Definition]]:
        """Processes that build a dataset get the definition alone."""
        return type(self), (self.definition,)
