"""What translating a line or a segment returns."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from data_gen.text.segment import Segment

Text = TypeVar("Text", str, Segment)


@dataclasses.dataclass(frozen=True)
class Repair:
    """A change to the model's output."""

    kind: str  # inserted, replaced, removed, loop, short, unmatched or untranslated
    text: str


@dataclasses.dataclass(frozen=True)
class Match:
    """The entry of a translation memory that a translation was made from."""

    source: str
    target: str
    similarity: float  # From 0 to 1.


@dataclasses.dataclass(frozen=True)
class Translation(Generic[Text]):
    text: Text
    score: float = 0.0  # The log-probability over the length penalty.
    log_probability: float = 0.0
    tokens: int = 0  # With EOS.
    cut_off: bool = False  # It reached the length limit.
    pieces: int = 1  # One more than the cuts that were made because a sentence was too long to translate whole.
    sentences: int = 1
    repairs: tuple[Repair, ...] = ()
    match: Match | None = None
    confidence: float | None = None  # The expected sentence chrF, from 0 to 1. None where the run has no fit.

    @property
    def failed(self) -> bool:
        """Whether the text is not a translation: it is the source, or it stops short."""
        return self.cut_off or any(repair.kind == "untranslated" for repair in self.repairs)


def combined(text: Text, parts: Sequence[Translation[Any]]) -> Translation[Text]:
    """`text`, with the totals of the translations that it was made from."""
    return Translation(
        text,
        sum((part.score for part in parts), 0.0),
        sum((part.log_probability for part in parts), 0.0),
        sum(part.tokens for part in parts),
        any(part.cut_off for part in parts),
        1 + sum(part.pieces - 1 for part in parts),
        sum(part.sentences for part in parts),
        tuple(repair for part in parts for repair in part.repairs),
        next((part.match for part in parts if part.match), None),
        min((part.confidence for part in parts if part.confidence is not None), default=None),
    )
