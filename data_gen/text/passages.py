"""Cuts a document's text and codes into segments, and puts their translations back. Every format writes with this."""

import collections
import dataclasses
import html
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from data_gen.base.errors import UserError
from data_gen.text.languages import Direction, Language
from data_gen.text.segment import Code, Kind, Part, Segment

# Not before punctuation that French sets off with a space, nor inside a tag or a placeholder.
_PLACES_TO_BREAK = re.compile(r"<[^<>]*>|\{[^{}]*\}+|(?P<place> (?![:;?!»])|(?<=[぀-鿿，。、])(?=[ぁ-鿿]))")


@dataclasses.dataclass
class Rewriter:
    """What a format needs to translate a document, and what it has to tell the user."""

    direction: Direction
    translate_segment: Callable[[Segment], Segment]
    name: str = ""  # Of the document.
    kept: int = 0  # Entries that had a translation already.
    rejected: int = 0  # Translations that were not used, because they would have damaged the document.
    warnings: list[str] = dataclasses.field(default_factory=list)

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.name}, line {line}: {message}")

    def is_source(self, language: str) -> bool:
        return Language(language).base == self.direction.source.base

    def is_target(self, language: str) -> bool:
        return self.direction.target.closeness(language.partition("@")[0]) > 0

    def translate(self, parts: Iterable[Part], *, escaped: bool = False) -> str:
        """The parts joined, with their text translated. `escaped` text has the character references of HTML and XML."""
        written: list[Part] = []
        for border, group in itertools.groupby(parts, is_border):
            some = list(group)
            written += some if border else self._passage(_merged(some), escaped)
        return str(Segment.of(written))

    def _passage(self, parts: list[Part], escaped: bool) -> list[Part]:
        partners = _partners(parts)
        start, end = _core(parts, partners)
        inner: list[Part] = []
        wraps = []
        for place, part in enumerate(parts[start:end], start):
            if isinstance(part, str):
                inner.append(html.unescape(part) if escaped else part)
            elif part.kind is Kind.WRAP:
                inner.append(" ")
                wraps.append(part)
            elif part.kind in (Kind.OPEN, Kind.CLOSE) and place not in partners:
                inner.append(Code(part.markup, Kind.TAG))
            else:
                inner.append(part)
        source = Segment.of(inner).edited(lambda text: re.sub(r"[ \t\n]+", " ", text))
        if not any(map(str.isalpha, source.text)) or (translation := self.translate_segment(source)) == source:
            return parts
        if not translation or not _same_codes(source.codes, translation.codes):
            self.rejected += 1
            return parts
        translation = _wrapped(translation, wraps)
        if escaped:
            translation = translation.edited(lambda text: html.escape(text, quote=False))
        return [*parts[:start], *translation.parts(), *parts[end:]]


def is_border(part: Part) -> bool:
    return isinstance(part, Code) and part.kind is Kind.BORDER


def _runs_on(before: str, after: str) -> bool:
    """Whether a line break between these texts lies within a sentence."""
    return after[:1].islower() and (before[-1:].isalnum() or before.endswith((",", ";", ")", "'", '"')))


def with_breaks(text: str) -> list[Part]:
    """Text in which line breaks, tabs and gaps between columns are meant."""
    pieces = re.split(r"((?<!\s)(?:\s*[\n\t]\s*| {3,}))", text)
    parts: list[Part] = [pieces[0]]
    for before, gap, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        wraps = gap.strip(" ") == "\n" and _runs_on(before, after)
        parts += [Code(gap, Kind.WRAP if wraps else Kind.BORDER), after]
    return parts


def _merged(parts: Iterable[Part]) -> list[Part]:
    """Joins neighbouring texts, and neighbouring placeholders. White space at a text's edge becomes a part."""
    merged: list[Part] = []
    for kind, group in itertools.groupby(filter(None, parts), lambda part: getattr(part, "kind", None)):
        if kind is None:
            text = str(Segment.of(group))
            merged += filter(None, text.partition(text.strip()) if text.strip() else [text])
        elif kind is Kind.PLACEHOLDER:
            merged.append(Code(str(Segment.of(group)), kind))
        else:
            merged += group
    return merged


def _partners(parts: Sequence[Part]) -> dict[int, int]:
    """The place of each code's partner, for the pairs that nest."""
    partners: dict[int, int] = {}
    opened: list[tuple[str, int]] = []
    for place, part in enumerate(parts):
        if isinstance(part, Code) and part.kind is Kind.OPEN:
            opened.append((part.pair, place))
        elif isinstance(part, Code) and part.kind is Kind.CLOSE and opened and opened[-1][0] == part.pair:
            partners[place] = other = opened.pop()[1]
            partners[other] = place
    return partners


def _core(parts: Sequence[Part], partners: dict[int, int]) -> tuple[int, int]:
    """The range of parts that is left without the white space and the codes around the whole text."""
    seen = (Kind.PLACEHOLDER, Kind.SYMBOL, Kind.SPACE)
    needed = [at for at, part in enumerate(parts) if (part.strip() if isinstance(part, str) else part.kind in seen)]
    if not needed:
        return 0, 0
    reached = [partners.get(place, place) for place in range(needed[0], needed[-1] + 1)]
    return min(reached), max(reached) + 1


def _same_codes(before: Sequence[Code], after: Sequence[Code]) -> bool:
    """Whether each code is there once, and the pairs still nest. A glossary's term may take a symbol's place."""
    own, found = collections.Counter(before), collections.Counter(after)
    kept = found <= own and all(code.kind is Kind.SYMBOL for code in own - found)
    return kept and len(_partners(before)) == len(_partners(after))


def _wrapped(rest: Segment, wraps: Sequence[Code]) -> Segment:
    """Puts in the line breaks, or as many as there is room for, so that the lines are about equally long."""
    lines: list[Segment | Code] = []
    for done, wrap in enumerate(wraps):
        if not (places := [found.span() for found in _PLACES_TO_BREAK.finditer(rest.text) if found.lastgroup]):
            break
        width = len(rest) / (len(wraps) + 1 - done)
        _, start, end = min((abs(start - width), start, end) for start, end in places)
        lines += [rest[:start], wrap]
        rest = rest[end:]
    return Segment.of([*lines, rest])
