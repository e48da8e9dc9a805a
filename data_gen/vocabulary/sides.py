"""A vocabulary has a source side and a target side. Most have the same for both."""

from collections.abc import Sequence
from typing import Protocol, Self

from data_gen.text.languages import Direction


class Side(Protocol):
    size: int
    prefix: Sequence[int]  # What the model needs before every sentence: a task's words, or a language token.
    unknown_id: int | None  # What stands for a character that a pretrained vocabulary lacks.

    def pieces(self) -> list[str]:
        """The piece of each id."""

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each normalised text, without the prefix and without EOS."""

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        """The text of each row of ids. A row may start with the prefix, which is left out."""


class JointVocabulary:
    """The base of a vocabulary that is itself both of its sides, and needs no token but EOS."""

    prefix: Sequence[int] = ()
    unknown_id: int | None = None
    start_id: int | None = None
    banned_ids: Sequence[int] = ()

    @property
    def source(self) -> Self:
        return self

    @property
    def target(self) -> Self:
        return self

    def towards(self, direction: Direction) -> Self:
        return self
