"""Step 3: the check that every output passes. It trusts nothing about how the output was made."""

import collections
import functools
from collections.abc import Iterable, Sequence

import regex

from app.translation.text import brackets
from data_gen.text.numerals import Numerals
from data_gen.text.segment import Kind, Segment
from data_gen.text.spans import LETTER, QUOTES, Scanner, Unit, blanked, joined, tag_pairs, with_codes

_IS_LETTER = regex.compile(LETTER, regex.V1)


def holds(source: Sequence[Unit], output: Segment, scanner: Scanner) -> bool:
    """Whether `output` has every span of the source, and no other syntax, in an order that is still valid.

    Numbers may be added, since "twelve" may become 12.
    """
    return keeps_syntax(source, output, scanner) and _has_spans(source, output.text, scanner.numerals)


def keeps_syntax(source: Sequence[Unit], output: Segment, scanner: Scanner) -> bool:
    """The part of the check that sentences may pass one by one, and yet fail together."""
    expected = joined([Unit(unit.targets[0], unit.before) if unit.targets else unit for unit in source]).strip()
    (before, old_marks), (after, new_marks) = _syntax(expected, scanner), _syntax(output, scanner)
    old, new = ([unit.segment for unit in side] for side in (before, after))
    return (
        collections.Counter(old) == collections.Counter(new)
        and [unit.segment for unit in before if unit.is_ordered] == [unit.segment for unit in after if unit.is_ordered]
        and _nest_alike(before, after)
        and len(brackets.paired(new_marks)[1]) <= len(brackets.paired(old_marks)[1])
        and sum(mark.text in QUOTES for mark in new_marks) >= sum(mark.text in QUOTES for mark in old_marks)
        and output.text.count("\ufffd") <= expected.text.count("\ufffd")
    )


def _syntax(segment: Segment, scanner: Scanner) -> tuple[list[Unit], list[Unit]]:
    """Its syntax, and the brackets outside that."""
    spans = scanner.syntax(segment)
    units = with_codes([Unit(segment.text[start:end], kind=kind) for start, end, kind in spans], segment)
    return units, list(map(Unit, brackets.ANY.findall(blanked(segment.text, spans))))


def _nest_alike(before: Sequence[Unit], after: Sequence[Unit]) -> bool:
    """Tags that all have partners may change places. If one has none, its partner is elsewhere, and none may."""
    old, new = ([unit for unit in side if unit.kind in (Kind.OPEN, Kind.CLOSE)] for side in (before, after))
    if [unit.segment for unit in old] == [unit.segment for unit in new]:
        return True
    return 2 * len(tag_pairs(old)) == len(old) == 2 * len(tag_pairs(new))


def _has_spans(source: Sequence[Unit], rest: str, numerals: Numerals) -> bool:
    texts = [unit.text for unit in source]
    for index in longest_first(source, texts, (i for i, unit in enumerate(source) if unit.kind is not Kind.TEXT)):
        if not (place := find(source, index, texts[index], rest, numerals)):
            return False
        rest = rest[: place[0]] + "\0" + rest[place[1] :]
    return True


def longest_first(units: Sequence[Unit], shown: Sequence[str], indices: Iterable[int]) -> list[int]:
    """The order in which to look for spans, so that none is found inside another."""
    return sorted(indices, key=lambda at: (units[at].kind is Kind.NUMBER and shown[at][0] != "%", -len(shown[at])))


def find(units: Sequence[Unit], index: int, shown: str, text: str, numerals: Numerals) -> tuple[int, int] | None:
    """Where the text first has the unit, which was written as `shown`."""
    unit = units[index]
    if unit.kind is Kind.NUMBER and shown == unit.text:
        return numerals.place(shown, joined(units[index + 1 : index + 6]).text, text)
    if unit.kind is Kind.TERM and shown in (unit.text, unit.shown, unit.targets[0]):
        found = _term_pattern(unit.targets).search(text)
        return found.span() if found else None
    for form in QUOTES if unit.kind is Kind.SYMBOL and shown in QUOTES else [shown]:
        start = -1
        while (start := text.find(form, start + 1)) >= 0:
            left, right = text[max(0, start - 2) : start], text[start + len(form) :][:2]
            takes_ending = unit.kind is Kind.NUMBER  # As in 1990er.
            if form == "&" and right[:1].isalpha() and unit.before:  # It would start an entity or an accelerator.
                continue
            if unit.is_mark or not (_runs_on(form[0], left[::-1], False) or _runs_on(form[-1], right, takes_ending)):
                return start, start + len(form)
    return None


def _runs_on(edge: str, beyond: str, takes_ending: bool) -> bool:
    """Whether a span that ends in `edge` is only a part of a longer word or number."""
    if not (edge.isdecimal() or _IS_LETTER.match(edge)):
        return False
    is_digit = beyond[:1].isdecimal() or (edge.isdecimal() and beyond[:1] in ".," and beyond[1:].isdecimal())
    return is_digit or (not takes_ending and bool(_IS_LETTER.match(beyond)))


@functools.lru_cache(maxsize=1024)
def _term_pattern(terms: tuple[str, ...]) -> regex.Pattern[str]:
    """A term may take an ending, and a long one may be part of a compound."""
    patterns = []
    for term in terms:
        before = rf"(?<!{LETTER})" if len(term) < 5 and _IS_LETTER.match(term[0]) else ""
        after = rf"(?!{LETTER}{{{len(term) if len(term) > 2 else 1}}})" if before else ""
        patterns.append(before + regex.escape(term, literal_spaces=True) + after)
    return regex.compile("|".join(patterns), regex.V1 | regex.IGNORECASE)
