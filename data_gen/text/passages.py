"""Cuts a document's text and codes into segments, and puts their translations back. Every format writes with this."""

import bisect
import collections
import dataclasses
import html
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from data_gen.base.errors import UserError
from data_gen.text.languages import Direction, Language
from data_gen.text.segment import SLOT, Code, Declared, Kind, Part, Segment

# Not before punctuation that French sets off with a space, nor inside a tag or a placeholder.
_PLACES_TO_BREAK = re.compile(r"<[^<>]*>|\{[^{}]*\}+|(?P<place> (?![:;?!»])|(?<=[぀-鿿，。、])(?=[ぁ-鿿]))")
# ICU's plurals and choices, Java's choices, and Fluent's selectors.
_MESSAGE = re.compile(r"\{\s*[\w.-]+\s*,\s*(?:plural|select|selectordinal|choice)\s*,|\{[^{}\n]{1,100}->")
_UNDECLARED = Declared()

Text = TypeVar("Text", str, Segment)
Other = TypeVar("Other", str, Segment)
Figure = TypeVar("Figure", float, "Precedent")


class Precedent(NamedTuple):
    """The entry of a memory that a translation was made from."""

    percent: int  # Only an exact match has 100.
    source: str
    target: str


@dataclasses.dataclass(frozen=True)
class Outcome(Generic[Text]):
    """What became of a passage or a unit, and what its reviewer should know."""

    text: Text | None  # None if it stays untranslated.
    remarks: tuple[str, ...] = ()
    confidence: float | None = None
    match: Precedent | None = None

    @classmethod
    def refused(cls, cause: str) -> "Outcome[Text]":
        return cls(None, (f"not translated: {cause}",))

    def with_text(self, text: Other | None) -> "Outcome[Other]":
        return Outcome(text, self.remarks, self.confidence, self.match)


def weakest(text: Text, outcomes: Sequence[Outcome[Text]]) -> Outcome[Text]:
    """The outcome of a unit that was made from these. It fails if one did, and has their lowest figures."""
    failed = [each for each in outcomes if each.text is None]
    remarks = tuple(dict.fromkeys(remark for each in failed or outcomes for remark in each.remarks))
    if failed:
        return Outcome(None, remarks)
    return Outcome(text, remarks, _lowest([e.confidence for e in outcomes]), _lowest([e.match for e in outcomes]))


def _lowest(figures: Sequence[Figure | None]) -> Figure | None:
    return None if None in figures else min((each for each in figures if each is not None), default=None)


@dataclasses.dataclass
class Rewriter:
    """What a format needs to translate a document, and what it has to tell the user."""

    direction: Direction
    translate_segment: Callable[[Segment], Outcome[Segment]]
    name: str = ""  # Of the document.
    recall: Callable[[Segment], Outcome[Segment] | None] = lambda _: None  # Gives a memory's exact match.
    kept: int = 0  # Units that had a translation already.
    noted: int = 0  # Units whose remarks the format wrote into the document.
    untranslated: int = 0  # Those of them that stay without a translation.
    finished: list[tuple[Segment, Segment]] = dataclasses.field(default_factory=list)  # For a memory.
    suggested: list[tuple[Segment, Segment]] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.name}, line {line}: {message}")

    def warn(self, line: int, message: str) -> None:
        self.warnings.append(f"line {line}: {message}")

    def count(self, outcome: Outcome[str]) -> None:
        """For a format that writes a unit's remarks into the document."""
        self.noted += bool(outcome.remarks)
        self.untranslated += outcome.text is None

    def is_source(self, language: str) -> bool:
        return Language(language).base == self.direction.source.base

    def is_target(self, language: str) -> bool:
        return self.direction.target.closeness(language) > 0

    def translate(
        self,
        parts: Iterable[Part],
        line: int = 1,
        *,
        escaped: bool = False,
        escape: Callable[[str], str] = str,
        declared: Declared = _UNDECLARED,
    ) -> str:
        """The parts joined, with their text translated. A passage that fails stays, and remarks become warnings.

        `line` is where the parts begin. `escaped` text has the character references of HTML and XML. `escape` is
        given the text of a translation, with a SLOT for each code, to write it as another format demands.
        """
        written = []
        for passage, outcome in self._passages(parts, escaped, escape, declared):
            source = str(passage)
            for remark in outcome.remarks if outcome else ():
                self.warn(line + source.count("\n", 0, len(source) - len(source.lstrip())), remark)
            written.append(source if not outcome or outcome.text is None else str(outcome.text))
            line += source.count("\n")
        return "".join(written)

    def attempt(
        self,
        parts: Iterable[Part],
        *,
        escaped: bool = False,
        escape: Callable[[str], str] = str,
        declared: Declared = _UNDECLARED,
    ) -> Outcome[Segment]:
        """As `translate`, for a unit that is translated whole or not at all. The format reports the outcome."""
        passages = list(self._passages(parts, escaped, escape, declared))
        text = Segment.of((outcome.text or "") if outcome else source for source, outcome in passages)
        return weakest(text, [outcome for _, outcome in passages if outcome])

    def _passages(
        self, parts: Iterable[Part], escaped: bool, escape: Callable[[str], str], declared: Declared
    ) -> Iterator[tuple[Segment, Outcome[Segment] | None]]:
        """Each passage as it is written, with its outcome if it has words."""
        groups = [(border, list(group)) for border, group in itertools.groupby(parts, is_border)]
        with_percent = ["%" in str(Segment.of(group)) for _, group in groups]
        alone = dataclasses.replace(declared, has_all_placeholders=bool(declared.syntaxes) and sum(with_percent) == 1)
        for (border, group), has_percent in zip(groups, with_percent, strict=True):
            if not border and (passage := _Passage(group, escaped)).has_words:
                yield Segment.of(group), self._outcome(passage, escape, alone if has_percent else declared)
            else:
                yield Segment.of(group), None

    def _outcome(self, passage: "_Passage", escape: Callable[[str], str], declared: Declared) -> Outcome[Segment]:
        found = self.translate_segment(dataclasses.replace(passage.segment, declared=declared))
        if found.text is None:
            return found
        if not found.text or not _same_codes(passage.segment.codes, found.text.codes):
            return Outcome.refused("the translation did not keep the tags or placeholders")
        return found.with_text(passage.written(found.text, escape))


def segments_of(parts: Iterable[Part]) -> list[Segment]:
    """Those that a rewriter would ask for."""
    passages = (_Passage(group, False) for border, group in itertools.groupby(parts, is_border) if not border)
    return [passage.segment for passage in passages if passage.has_words]


class _Passage:
    """The parts between two borders. Its `segment` lacks the white space and the codes around the whole text."""

    def __init__(self, parts: Iterable[Part], escaped: bool) -> None:
        self._parts, self._escaped = _merged(parts), escaped
        partners = _partners(self._parts)
        self._start, self._end = _core(self._parts, partners)
        self._wraps: list[Code] = []
        inner: list[Part] = []
        for place, part in enumerate(self._parts[self._start : self._end], self._start):
            if isinstance(part, str):
                inner.append(html.unescape(part) if escaped else part)
            elif part.kind is Kind.WRAP:
                inner.append(" ")
                self._wraps.append(part)
            elif part.kind in (Kind.OPEN, Kind.CLOSE) and place not in partners:
                inner.append(Code(part.markup, Kind.TAG))
            else:
                inner.append(part)
        self.segment = Segment.of(inner).edited(_single_spaced)
        self.has_words = any(map(str.isalpha, self.segment.text))

    def written(self, translation: Segment, escape: Callable[[str], str]) -> Segment:
        if (translation.text, translation.codes) == (self.segment.text, self.segment.codes):
            return Segment.of(self._parts)
        translation = _wrapped(translation, self._wraps).edited(escape)
        if self._escaped:
            translation = translation.edited(lambda text: html.escape(text, quote=False))
        return Segment.of([*self._parts[: self._start], translation, *self._parts[self._end :]])


def is_border(part: Part) -> bool:
    return isinstance(part, Code) and part.kind is Kind.BORDER


def between_messages(text: str) -> list[str]:
    """Text and messages in turn. A message has branches in braces, and is neither cut nor laid out anew."""
    opened: list[int] = []
    spans: list[tuple[int, int]] = []
    for brace in re.finditer("[{}]", text) if "{" in text else ():
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened and _MESSAGE.match(text, start := opened.pop()):
            while spans and spans[-1][0] > start:
                spans.pop()
            spans.append((start, brace.end()))
    return [text[a:b] for a, b in itertools.pairwise([0, *itertools.chain.from_iterable(spans), len(text)])]


def _single_spaced(text: str) -> str:
    return "".join(each if n % 2 else re.sub(r"[ \t\n]+", " ", each) for n, each in enumerate(between_messages(text)))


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


def fits(source: Segment, translation: Segment) -> bool:
    """Whether a memory's translation of a whole unit has its codes, and has not lost its lines."""
    return _same_codes(source.codes, translation.codes) and ("\n" in translation.text or "\n" not in source.text)


def _wrapped(whole: Segment, wraps: Sequence[Code]) -> Segment:
    """Puts in the line breaks, or as many as there is room for, so that the lines are about equally long."""
    places = [found.span() for found in _PLACES_TO_BREAK.finditer(whole.text) if found.lastgroup] if wraps else []
    codes, lines, position, first = iter(whole.codes), list[Segment | Code](), 0, 0

    def line(text: str) -> Segment:
        return Segment(text, tuple(itertools.islice(codes, text.count(SLOT))))

    for done, wrap in enumerate(wraps):
        aim = position + (len(whole) - position) / (len(wraps) + 1 - done)
        after = bisect.bisect(places, (aim,), first)
        near = range(max(first, after - 1), min(after + 1, len(places)))
        if not near:
            break
        _, chosen = min((abs(places[index][0] - aim), index) for index in near)
        lines += [line(whole.text[position : places[chosen][0]]), wrap]
        position, first = places[chosen][1], chosen + 1
    return Segment.of([*lines, line(whole.text[position:])])
