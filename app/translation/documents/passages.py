"""Text with markup in it, as lines for the model and back."""

import collections
import dataclasses
import enum
import html
import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Sequence

from data_gen.text.languages import Language

# Not before punctuation that French sets off with a space, nor inside a tag or a placeholder.
_PLACES_TO_BREAK = re.compile(r"<[^<>]*>|\{[^{}]*\}+|(?P<place> (?![:;?!»])|(?<=[぀-鿿，。、])(?=[ぁ-鿿]))")


class Role(enum.Enum):
    WORD = enum.auto()  # Stands for a word of the sentence, as a variable does.
    MARK = enum.auto()  # Lies between words, as a comment does.
    SYMBOL = enum.auto()  # A character reference such as &copy;, which the model's text path knows.
    OPEN = enum.auto()
    CLOSE = enum.auto()
    WRAP = enum.auto()  # A line break within a sentence, which moves to suit the translation.
    BORDER = enum.auto()  # No sentence goes across it.


@dataclasses.dataclass(frozen=True)
class Code:
    """A piece of a document that is not text."""

    markup: str
    role: Role
    pair: Hashable = None  # The same for an opening code and the one that closes it.


Part = str | Code


class Broken(Exception):
    """A document that cannot be translated. The message has the cause and the remedy."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


@dataclasses.dataclass
class Rewriter:
    """What a format needs to translate a document, and what it has to tell the user."""

    source_lang: str
    target_lang: str
    translate_line: Callable[[str], str]
    kept: int = 0  # Entries that had a translation already.
    spoilt: int = 0  # Translations that were not used, because they would have damaged the document.
    warnings: list[str] = dataclasses.field(default_factory=list)

    def is_source(self, language: str) -> bool:
        return Language(language.partition("@")[0]).base == Language(self.source_lang).base

    def is_target(self, language: str) -> bool:
        return Language(self.target_lang).closeness(language.partition("@")[0]) > 0

    @property
    def target_tag(self) -> str:
        """The target language as HTML and XML write it."""
        return self.target_lang.replace("_", "-")

    def translate(self, parts: Iterable[Part], *, escaped: bool = False) -> str:
        """The parts joined, with their text translated. `escaped` text has the character references of HTML and XML."""
        groups = itertools.groupby(parts, lambda part: isinstance(part, Code) and part.role is Role.BORDER)
        return "".join(joined(group) if border else self._passage(_merged(group), escaped) for border, group in groups)

    def _passage(self, parts: list[Part], escaped: bool) -> str:
        partners = _partners(parts)
        start, end = _core(parts, partners)
        line = _Line(parts, range(start, end), partners, html.unescape if escaped else str)
        if not line.has_letters or (translation := self.translate_line(line.text)) == line.text:
            return joined(parts)
        restored = line.restore(translation, (lambda text: html.escape(text, quote=False)) if escaped else str)
        self.spoilt += restored is None
        return joined(parts) if restored is None else joined([*parts[:start], restored, *parts[end:]])


def joined(parts: Iterable[Part]) -> str:
    return "".join(part if isinstance(part, str) else part.markup for part in parts)


def runs_on(before: str, after: str) -> bool:
    """Whether a line break between these texts lies within a sentence."""
    return after[:1].islower() and (before[-1:].isalnum() or before.endswith((",", ";", ")", "'", '"')))


def with_breaks(text: str) -> list[Part]:
    """Text in which line breaks, tabs and gaps between columns are meant."""
    pieces = re.split(r"((?<!\s)(?:\s*[\n\t]\s*| {3,}))", text)
    parts: list[Part] = [pieces[0]]
    for before, gap, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        wraps = gap.strip(" ") == "\n" and runs_on(before, after)
        parts += [Code(gap, Role.WRAP if wraps else Role.BORDER), after]
    return parts


def _merged(parts: Iterable[Part]) -> list[Part]:
    """Joins neighbouring texts, and neighbouring words. White space at the edge of a text becomes a part of its own."""
    merged: list[Part] = []
    for kind, group in itertools.groupby(filter(None, parts), lambda part: getattr(part, "role", None)):
        if kind is None:
            text = joined(group)
            merged += filter(None, text.partition(text.strip()) if text.strip() else [text])
        elif kind is Role.WORD:
            merged.append(Code(joined(group), kind))
        else:
            merged += group
    return merged


def _partners(parts: Sequence[Part]) -> dict[int, int]:
    """The place of each code's partner, for the pairs that nest."""
    partners: dict[int, int] = {}
    opened: list[tuple[Hashable, int]] = []
    for place, part in enumerate(parts):
        if isinstance(part, Code) and part.role is Role.OPEN:
            opened.append((part.pair, place))
        elif isinstance(part, Code) and part.role is Role.CLOSE and opened and opened[-1][0] == part.pair:
            partners[place] = other = opened.pop()[1]
            partners[other] = place
    return partners


def _core(parts: Sequence[Part], partners: dict[int, int]) -> tuple[int, int]:
    """The range of parts that is left without the white space and the codes around the whole text."""
    seen = (Role.WORD, Role.SYMBOL)
    needed = [at for at, part in enumerate(parts) if (part.strip() if isinstance(part, str) else part.role in seen)]
    if not needed:
        return 0, 0
    reached = [partners.get(place, place) for place in range(needed[0], needed[-1] + 1)]
    return min(reached), max(reached) + 1


class _Line:
    """A passage as one line, in which simple tags and numbered placeholders stand for the codes."""

    def __init__(
        self, parts: Sequence[Part], places: range, partners: dict[int, int], unescape: Callable[[str], str]
    ) -> None:
        self._codes: dict[str, str] = {}
        self._expected: collections.Counter[str] = collections.Counter()
        self._wraps: list[str] = []
        texts = {place: unescape(part) for place in places if isinstance(part := parts[place], str)}
        self.has_letters = any(letter.isalpha() for text in texts.values() for letter in text)
        taken = set(re.findall(r"(?:</?[gx]|\{)(\d+)", "".join(texts.values())))
        free = (number for number in map(str, itertools.count(1)) if number not in taken)
        numbers: dict[int, str] = {}
        for place in places:
            if isinstance(part := parts[place], str):
                continue
            if part.role is Role.WRAP:
                self._wraps.append(part.markup)
                texts[place] = " "
                continue
            partner = partners.get(place, place)
            numbers[place] = number = numbers.get(partner) or next(free)
            tag = f"<x{number}/>" if partner == place else f"<{'/' * (partner < place)}g{number}>"
            texts[place] = stand_in = {Role.WORD: f"{{{number}}}", Role.SYMBOL: part.markup}.get(part.role, tag)
            self._codes[stand_in] = part.markup
            self._expected[stand_in] += 1
        self.text = re.sub(r"[ \t\n]+", " ", "".join(texts[place] for place in places))

    def restore(self, translation: str, escape: Callable[[str], str]) -> str | None:
        """The translation with the codes in it, or None unless it has each of them once, and well nested."""
        pieces = re.split(r"(</?g\d+>|<x\d+/>|\{\d+\}|&#?\w+;|\n)", _broken(translation, len(self._wraps)))
        tags = [piece for piece in pieces if piece in self._codes]
        if not translation or collections.Counter(tags) != self._expected or not _nest(tags):
            return None
        wraps = iter(self._wraps)
        return "".join(next(wraps) if piece == "\n" else self._codes.get(piece) or escape(piece) for piece in pieces)


def _nest(tags: Iterable[str]) -> bool:
    opened = []
    for tag in tags:
        if tag.startswith("<g"):
            opened.append(tag.replace("<", "</"))
        elif tag.startswith("</") and (not opened or opened.pop() != tag):
            return False
    return True


def _broken(text: str, breaks: int) -> str:
    """Puts in that many line breaks, or as many as there is room for, so that the lines are about equally long."""
    lines = []
    for left in range(breaks + 1, 1, -1):
        if not (places := [found for found in _PLACES_TO_BREAK.finditer(text) if found["place"] is not None]):
            break
        middle = len(text) / left
        best = min((abs(found.start() - middle), found.start(), found.end()) for found in places)
        lines.append(text[: best[1]])
        text = text[best[2] :]
    return "\n".join([*lines, text])
