"""The check that every output passes. It reads only the two texts, and trusts nothing about how they were made."""

import collections
from collections.abc import Collection, Sequence

from app.translation.text.numerals import Numerals, ascii_digits
from app.translation.text.spans import Scanner, Unit, tag_pairs, with_codes
from data_gen.text.segment import Kind, Segment


def holds(source: Segment, output: Segment, scanner: Scanner, numerals: Numerals) -> bool:
    """Whether `output` has the spans of `source` and no others, in an order that is still valid.

    Other numbers may be added, since "twelve" may become 12.
    """
    before, after = _spans(source, scanner), _spans(output, scanner)
    if not before and not after:
        return True
    fixed = [collections.Counter(u.segment for u in side if u.kind is not Kind.NUMBER) for side in (before, after)]
    ordered = [[unit.segment for unit in side if unit.is_ordered] for side in (before, after)]
    return (
        fixed[0] == fixed[1]
        and ordered[0] == ordered[1]
        and _nest_alike(before, after)
        and _has_numbers(before, after, output.text, numerals, numerals.rescaled(source.text, output.text))
    )


def _spans(segment: Segment, scanner: Scanner) -> list[Unit]:
    units = [Unit(segment.text[start:end], kind=kind) for start, end, kind in scanner.spans(segment)]
    return with_codes(units, segment)


def _nest_alike(before: Sequence[Unit], after: Sequence[Unit]) -> bool:
    """Tags that all have partners may change places. If one has none, its partner is elsewhere, and none may."""
    old, new = ([unit for unit in side if unit.kind in (Kind.OPEN, Kind.CLOSE)] for side in (before, after))
    if [unit.segment for unit in old] == [unit.segment for unit in new]:
        return True
    return 2 * len(tag_pairs(old)) == len(old) == 2 * len(tag_pairs(new))


def _has_numbers(
    before: Sequence[Unit], after: Sequence[Unit], output: str, numerals: Numerals, rescaled: Collection[str]
) -> bool:
    found = collections.Counter(ascii_digits(unit.text) for unit in after if unit.kind is Kind.NUMBER)
    # Only the target language tells whether "1 000" is one number or two, so both readings count.
    found.update(ascii_digits(number) for number in numerals.spaced(output))
    found.update(part for number in list(found.elements()) if " " in number for part in number.split(" "))
    required = [
        numerals.spellings(unit.text) for unit in before if unit.kind is Kind.NUMBER and unit.text not in rescaled
    ]
    for spellings in required:
        if not (spelling := next((each for each in spellings if found[each]), None)):
            return False
        found[spelling] -= 1
    return True
