"""Text with inline codes. A format makes segments, the text path translates them, and the format writes them."""

import dataclasses
import enum
from collections.abc import Callable, Iterable, Iterator

# Holds a code's place among the characters. No valid text has a lone surrogate, so no text can pass for a code.
SLOT = "\ud800"


class Kind(enum.Enum):
    """What a format declares a code to be, or the text path finds a piece of plain text to be."""

    TEXT = enum.auto()  # A word or a punctuation mark. The other kinds are spans, which a translation must keep.
    NUMBER = enum.auto()
    TERM = enum.auto()  # Of the glossary.
    SYMBOL = enum.auto()  # An entity such as &copy;, or a bracket that belongs to no tag or placeholder.
    PLACEHOLDER = enum.auto()  # Stands for a word of the sentence, as a variable does.
    VERBATIM = enum.auto()  # An address or a piece of code.
    OPEN = enum.auto()
    CLOSE = enum.auto()
    TAG = enum.auto()  # One that has no partner, or a comment.
    EMOJI = enum.auto()
    SPACE = enum.auto()  # White space that is spelled out: &nbsp; or \n.
    # The layout of a document, which never reaches the text path.
    WRAP = enum.auto()  # A line break within a sentence, which moves to suit the translation.
    BORDER = enum.auto()  # No sentence goes across it.


TAGS = (Kind.OPEN, Kind.CLOSE, Kind.TAG)
MARKS = (*TAGS, Kind.EMOJI, Kind.SPACE)  # These stand between the words of a sentence without being one.

# Training teaches a model these, and the text path shows them in place of tags and placeholders that it does not know.
TAUGHT_TAGS = ("a", "b", "i", "u")


def mask(number: int) -> str:
    return f"%{number}"


@dataclasses.dataclass(frozen=True, slots=True)
class Code:
    """A piece of a document that is not text. Its markup is carried along, and never scanned."""

    markup: str
    kind: Kind
    pair: str = ""  # The same for an opening code and the one that closes it.


Part = str | Code


@dataclasses.dataclass(frozen=True, slots=True)
class Declared:
    """What a catalogue says about one of its strings."""

    context: str = ""  # What tells it from another string with the same text.
    accelerator: str | None = None  # The character that marks a menu's key. "" says that there is none.
    syntaxes: tuple[str, ...] = ()  # Of its placeholders, by gettext's and Weblate's names: c-format, java-format.
    has_all_placeholders: bool = False  # No other segment of the string has one, so %s may become %2$s.


@dataclasses.dataclass(frozen=True, slots=True)
class Segment:
    """`Segment(line)` is plain text, and `Segment.of(parts)` may have codes. A code counts as one character."""

    text: str  # With a SLOT for each code.
    codes: tuple[Code, ...] = ()
    declared: Declared = dataclasses.field(default=Declared(), compare=False)  # Only a whole source has this.

    @classmethod
    def of(cls, parts: Iterable["Part | Segment"]) -> "Segment":
        texts: list[str] = []
        codes: list[Code] = []
        for part in parts:
            if isinstance(part, str):
                texts.append(part)
            elif isinstance(part, Code):
                texts.append(SLOT)
                codes.append(part)
            else:
                texts.append(part.text)
                codes += part.codes
        return cls("".join(texts), tuple(codes))

    def parts(self) -> Iterator[Part]:
        first, *others = self.text.split(SLOT)
        yield first
        for code, text in zip(self.codes, others, strict=True):
            yield from (code, text)

    def edited(self, change: Callable[[str], str]) -> "Segment":
        """With other text around the same codes. `change` must leave each SLOT as it is."""
        return Segment(change(self.text), self.codes, self.declared)

    def strip(self) -> "Segment":
        return self.edited(str.strip)

    def __str__(self) -> str:
        """With the markup of each code."""
        return "".join(part if isinstance(part, str) else part.markup for part in self.parts())

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, characters: slice) -> "Segment":
        text = self.text[characters]
        first = self.text.count(SLOT, 0, characters.start or 0) if self.codes else 0
        return Segment(text, self.codes[first : first + text.count(SLOT)])
