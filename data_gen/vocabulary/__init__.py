"""What turns text into token ids and back."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from data_gen.base.errors import UserError
from data_gen.text.languages import Direction
from data_gen.text.lines import decode, split_lines
from data_gen.vocabulary import pretrained
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary
from data_gen.vocabulary.sides import Side
from data_gen.vocabulary.tensor2tensor import from_lines

# In protobuf's wire format: the first piece, its length, and the tag of its text.
_SENTENCEPIECE_START = re.compile(rb"\n.\n", re.DOTALL)


class Vocabulary(Side, Protocol):
    """The vocabulary of both languages, held in one file.

    Only a pretrained model's has sides that differ. As a `Side` it is its target side, but for its `size`, the larger.
    """

    kind: str
    filename: str
    content: bytes
    sha256: str
    eos_id: int
    start_id: int | None  # What the decoder reads first, if that is a token.
    banned_ids: Sequence[int]  # What no search may choose.

    @property
    def source(self) -> Side: ...

    @property
    def target(self) -> Side: ...

    def towards(self, direction: Direction) -> "Vocabulary":
        """With the prefixes of that direction. Its content is the same."""


def load_vocabulary(path: Path) -> Vocabulary:
    """Reads a SentencePiece model, a pretrained vocabulary or one of tensor2tensor's. The content tells which."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the vocabulary {path}: {error.strerror}. Check the path.") from None
    try:
        if _SENTENCEPIECE_START.match(content):
            return SentencePieceVocabulary(content)
        if content.startswith(pretrained.FIRST_BYTES):
            return pretrained.PretrainedVocabulary.parse(content)
    except ValueError as error:
        raise UserError(f"{path} cannot serve as a vocabulary: {error}.") from None
    blocks = split_lines(decode([content], str(path), None, lenient=True), str(path))
    try:
        return from_lines([line.strip() for block in blocks for line in block])
    except ValueError as error:
        raise UserError(f"{path}, {error}.") from None


def tag_token(tag: str) -> str:
    """How a tag, or each of several, is written in text. `bt` and `<bt>` are the same tag."""
    return " ".join(f"<{each.strip('<>')}>" for each in tag.split())


def add_tag(tag: str | None, text: str) -> str:
    """Puts a tag before a source sentence. A blank stays blank."""
    return f"{tag_token(tag)} {text}" if tag and text else text
