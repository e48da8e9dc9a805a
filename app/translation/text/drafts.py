"""The ways in which the model may read a sentence that has spans, and what became of the spans in its translation."""

import dataclasses
import html
import re
from collections.abc import Collection, Iterator, Sequence

import regex

from app.translation.results import Translation
from app.translation.text import brackets
from app.translation.text.loops import without_loops
from app.translation.text.numerals import Numerals, ascii_digits
from app.translation.text.spans import LETTER, QUOTES, SPACELESS, Scanner, Unit, around
from app.translation.translator import Translator
from data_gen.text.segment import Kind, Segment

_NAMES = "John Tom Maria Martin Anna Paul David Peter Lisa Max Mario Miami Texas Toyota Nike Honda IBM NBA BMW DJ X Y Z"
# Not 11 or 12, which many languages write as words, nor 21 or 31, which some follow with a singular.
_NUMBERS = [str(number) for number in (*range(13, 21), *range(23, 30), 30, 32, 35, 36, 37, 38, 40, 45, 47, 48, 50)]
_COUNT = re.compile(r"#|\d.*|%[^a-zA-Z(]*(\(.*\)[^a-zA-Z]*)?[lhz]*[diuf].*|\{[^,]*,\s*number.*", re.DOTALL)
_IS_LETTER = regex.compile(LETTER, regex.V1)

# Costs in nats, to set against a translation's log-probability.
_NUMBER_FOR_NAME = 1.0
_FAULT = 5.0
_LEFT_OUT = 2.5


@dataclasses.dataclass(frozen=True)
class StandIns:
    """Words that a model is likely to copy, the likeliest first. One takes the place of a span that it cannot read."""

    names: list[str]
    numbers: list[str]

    @classmethod
    def of(cls, model: Translator, tag: str | None) -> "StandIns":
        pool = model.readable([*_NAMES.split(), *_NUMBERS]) or _NUMBERS
        scored = model.token_scores([[word] for word in pool], pool, tag)
        # Into another script, names are respelled, and numbers then serve for them too.
        cost = {
            word: round(2 * word.isdecimal() - float(scores.sum()), 1)
            for word, (_, scores) in zip(pool, scored, strict=True)
        }
        names = sorted(pool, key=cost.__getitem__)
        return cls(names, [word for word in names if word.isdecimal()])


@dataclasses.dataclass(frozen=True)
class Reading:
    """A sentence as the model gets it."""

    units: Sequence[Unit]
    shown: Sequence[str]  # For each unit; empty for one that is left out.
    cost: float = 0.0

    @classmethod
    def plain(cls, units: Sequence[Unit]) -> "Reading":
        """Without the spans that the model cannot read."""
        shown = [
            unit.shown or (_symbol(unit) if unit.kind is Kind.SYMBOL else "" if unit.is_mark else unit.text)
            for unit in units
        ]
        unread = unreadable(units)
        for index in unread:
            shown[index] = ""
        return cls(units, shown, _LEFT_OUT * len(unread))

    def text(self, without: Collection[int] = ()) -> str:
        parts: list[str] = []
        spaced = apart = False
        for index, (unit, shown) in enumerate(zip(self.units, self.shown, strict=True)):
            spaced = spaced or bool(unit.before) or unit.kind is Kind.SPACE
            apart = apart or unit.is_opaque or unit.kind is Kind.EMOJI or unit.tag_name == "br"
            if not shown or index in without:
                continue
            if parts and (spaced or (apart and would_merge(parts[-1], shown))):
                # The space before a word that was left out must not end up before a full stop.
                parts.append(" " if unit.before or shown not in ".,;:!?" else "")
            parts.append(shown)
            spaced, apart = False, unit.is_opaque
        return "".join(parts)

    def with_stand_ins(
        self, places: Sequence[int], stand_ins: StandIns, *, as_numbers: bool, skip: int = 0
    ) -> "Reading":
        shown, taken = list(self.shown), set(re.findall(r"[a-z]+|\d+", self.text().casefold()))
        names, numbers = (
            [word for word in pool if word.casefold() not in taken][skip:]
            for pool in (stand_ins.names, stand_ins.numbers)
        )
        cost = 0.0
        for index in places:
            is_count = bool(_COUNT.fullmatch(self.units[index].text))
            shown[index] = next(
                (word for word in (numbers if as_numbers or is_count else names) if word not in shown), ""
            )
            if as_numbers and not is_count:
                cost += _NUMBER_FOR_NAME
        return Reading(self.units, shown, cost)


def unreadable(units: Sequence[Unit]) -> list[int]:
    """The units that need a stand-in."""
    return [index for index, unit in enumerate(units) if unit.is_opaque and not unit.shown]


def _symbol(unit: Unit) -> str:
    character = html.unescape(str(unit.segment))
    return character if len(character) == 1 and character.isprintable() else ""


def would_merge(left: str, right: str) -> bool:
    """Whether two texts need a space between them to stay two words."""
    return all(edge.isalnum() and not SPACELESS.match(edge) for edge in (left[-1:], right[:1]))


@dataclasses.dataclass(slots=True, eq=False)
class Piece:
    """A unit of a translation."""

    text: str
    before: str = ""
    start: int = 0  # In the draft's text.
    origin: int | None = None  # The index of the source's span that it is.
    is_stray: bool = False  # The model made it up or wrote it twice, and it must go.
    is_number: bool = False  # A number that the source does not have.


class Draft:
    """One translation of one reading, cut into pieces, with the spans that the model kept.

    `banned` are the characters that the model must not write, beside the spans that `scanner` finds.
    """

    def __init__(
        self, reading: Reading, translation: Translation[str], scanner: Scanner, numerals: Numerals, banned: str
    ) -> None:
        self.reading, self.translation = reading, translation
        self.text, self.loops = without_loops(reading.text(), translation.text)
        self._scanner, self.numerals = scanner, numerals
        self.pieces = list(self._cut(self._claims(), banned))
        kept = {piece.origin for piece in self.pieces}
        self.missing = [
            index
            for index, unit in enumerate(reading.units)
            if unit.kind is not Kind.TEXT and not unit.is_mark and index not in kept
        ]
        self.breaks_brackets = self._breaks_brackets()

    @property
    def faults(self) -> int:
        """How many repairs it needs, not counting spans that the model was not shown."""
        ordered = [piece.origin for piece in self.pieces if piece.origin is not None]
        ordered = [index for index in ordered if self.reading.units[index].is_ordered]
        lost = sum(bool(self.reading.shown[index]) for index in self.missing)
        strays = sum(piece.is_stray for piece in self.pieces)
        return lost + strays + (ordered != sorted(ordered)) + len(self.loops) + self.breaks_brackets

    @property
    def cost(self) -> float:
        return round(self.reading.cost + _FAULT * self.faults - self.translation.log_probability, 2)

    def alternatives(self, stand_ins: StandIns) -> list[Reading]:
        """Other readings that may do better than this one, which was the first."""
        reading, units = self.reading, self.reading.units
        opaque = unreadable(units)
        numbers = [index for index in self.missing if units[index].kind is Kind.NUMBER]
        shown = list(Reading.plain(units).shown)
        for index in self.missing:
            if units[index].kind is Kind.TERM:  # A model often copies a word of the target language.
                shown[index] = units[index].targets[0]
        base = Reading(units, shown)
        found = [base.with_stand_ins([*opaque, *numbers], stand_ins, as_numbers=each) for each in (False, True)]
        if self.faults:
            found.append(base.with_stand_ins([*opaque, *numbers], stand_ins, as_numbers=False, skip=1))
        if opaque:
            found.append(Reading.plain(units))
        distinct = {each.text(): each for each in reversed(found)}
        return [each for text, each in distinct.items() if text != reading.text()]

    def _breaks_brackets(self) -> bool:
        """Whether a bracket lacks its partner, or a pair around a span is gone. "file(s)" may become "Dateien"."""
        units = self.reading.units
        (pairs, lone_before), (found, lone) = (
            brackets.paired([each.text for each in side]) for side in (units, self.pieces)
        )
        needed = sum(any(unit.is_opaque for unit in units[start:end]) for start, end in pairs.items())
        return not lone_before and (bool(lone) or len(found) < needed)

    def _claims(self) -> list[tuple[int, int, int | None]]:
        """(start, end, the source's index) of each span in the text. A second copy has no index."""
        text, units = ascii_digits(self.text), self.reading.units
        shown = self.reading.shown
        spans = [i for i, unit in enumerate(units) if unit.kind is not Kind.TEXT and shown[i]]
        # Longer spans go first, so that a short one is not found inside them.
        spans.sort(key=lambda index: -len((units[index].targets or [shown[index]])[0]))
        patterns = {index: self._pattern(units[index], shown[index]) for index in spans}
        rescaled = self.numerals.rescaled(self.reading.text(), text)
        claims: list[tuple[int, int, int | None]] = []

        def unclaimed(index: int) -> Iterator[tuple[int, int]]:
            places = [match.span() for match in patterns[index].finditer(text)]
            if shown[index] == units[index].text and (place := rescaled.get(shown[index])):
                places.append(place)
            for first, last in places:
                if all(last <= start or first >= end for start, end, _ in claims):
                    yield first, last

        for index in spans:
            if place := next(unclaimed(index), None):
                claims.append((*place, index))
        for index in spans:
            if units[index].is_opaque or units[index].kind is Kind.NUMBER:
                # "May 5" has two fives in Chinese, Japanese and Korean.
                claims.extend((*at, None) for at in unclaimed(index) if not text.startswith(("月", "월"), at[1]))
        return sorted(claims, key=lambda claim: claim[0])

    def _pattern(self, unit: Unit, shown: str) -> regex.Pattern[str]:
        if unit.kind is Kind.TERM:
            return regex.compile("|".join(map(_term_pattern, unit.targets)), regex.V1 | regex.IGNORECASE)
        if unit.kind is Kind.SYMBOL:
            return regex.compile(f"[{QUOTES}]" if shown in QUOTES else regex.escape(shown))
        if shown != unit.text:  # A stand-in, which is of no use as part of a longer word.
            ending = "" if unit.kind is Kind.NUMBER and shown.isdecimal() else f"{LETTER}|"  # As in 1990er.
            return regex.compile(rf"(?<!{LETTER}|\d[.,]?){shown}(?!{ending}[.,]?\d)", regex.V1)
        spellings = "|".join(map(regex.escape, sorted(self.numerals.spellings(shown), key=len, reverse=True)))
        return regex.compile(rf"(?<!\d|\d[.,:/])(?:{spellings})(?!\d|[.,:/]\d)")

    def _cut(self, claims: Sequence[tuple[int, int, int | None]], banned: str) -> Iterator[Piece]:
        text, units, position = self.text, self.reading.units, 0
        made_up = list(self._scanner.spans(Segment(text)))
        for number, (start, end, origin) in enumerate([*claims, (len(text), len(text), None)]):
            if origin is not None and units[origin].kind is Kind.TERM:  # The whole word, with its ending.
                limit = claims[number + 1][0] if number + 1 < len(claims) else len(text)
                while start > position and _IS_LETTER.match(text[start - 1]):
                    start -= 1
                while end < limit and _IS_LETTER.match(text[end]):
                    end += 1
            spans = [span for span in made_up if position <= span[0] and span[1] <= start]
            for unit in around(spans, text, position, start):
                position += len(unit.before)
                is_number = unit.kind is Kind.NUMBER
                is_stray = unit.text[0] in banned or not (is_number or unit.kind is Kind.TEXT)
                yield Piece(unit.text, unit.before, position, None, is_stray, is_number)
                position += len(unit.text)
            if end > start:
                yield Piece(text[start:end], text[position:start], start, origin, is_stray=origin is None)
            position = end


def _term_pattern(term: str) -> str:
    """A term may take an ending, and a long one may be part of a compound."""
    letters = regex.escape(ascii_digits(term), literal_spaces=True)
    if len(term) >= 5:
        return letters
    ending = max(0, len(term) - 1) if len(term) > 2 else 0
    before = rf"(?<!{LETTER})" if _IS_LETTER.match(term[0]) else ""
    after = rf"(?!{LETTER}{{{ending + 1}}})" if _IS_LETTER.match(term[-1]) else ""
    return before + letters + after
