"""What turns text into token ids and back."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from data_gen.errors import UserError
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary


class Vocabulary(Protocol):
    """One vocabulary for both languages, held in one file."""

    kind: str
    filename: str
    content: bytes
    sha256: str
    size: int
    eos_id: int

    def pieces(self) -> list[str]:
        """The piece of each id."""

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each normalised text, without EOS."""

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        """The text of each row of ids."""


def load_vocabulary(path: Path) -> Vocabulary:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the vocabulary {path}: {error.strerror}. Check the path.") from None
    try:
        return SentencePieceVocabulary(content)
    except ValueError as error:
        raise UserError(f"{path} cannot serve as a vocabulary: {error}.") from None


def tag_token(tag: str) -> str:
    """How a tag is written in text. `bt` and `<bt>` are the same tag."""
    return f"<{tag.strip('<>')}>"


def add_tag(tag: str | None, text: str) -> str:
    """Puts a tag before a source sentence. A blank stays blank."""
    return f"{tag_token(tag)} {text}" if tag and text else text
