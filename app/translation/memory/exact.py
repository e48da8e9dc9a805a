"""Makes the translation of a string from an entry that differs at most in its spans and its accelerator."""

import contextlib
import re
from collections.abc import Sequence

from app.translation.memory.entries import Entry, cleaned
from app.translation.text.path import TextPath
from data_gen.text.accelerators import without_accelerators
from data_gen.text.languages import Direction
from data_gen.text.lines import normalise
from data_gen.text.segment import Kind, Segment

_Change = tuple[str, Segment]  # A text of the entry, and what takes its place.


def carried_over(entry: Entry, segment: Segment, path: TextPath) -> Segment | None:
    """The entry's target with the segment's codes, spans and accelerator, or None where that cannot be done surely."""
    text, own_codes = str(segment), [(code.markup, Segment.of([code])) for code in segment.codes]
    if "\n" in text.strip():  # The target's line breaks fit only the very same lines.
        return _replaced(entry.target.strip(), own_codes) if entry.source.strip() == text.strip() else None
    if entry.source == text and len(f"{entry.target}.".splitlines()) == 1:
        return _replaced(entry.target, own_codes)
    source, target = cleaned(entry.source), normalise(entry.target)
    if source == cleaned(text):
        return _replaced(target, own_codes)

    new, old = path.parse(segment.edited(cleaned)), path.parse(Segment(source, declared=segment.declared))
    if _between(old.segment, old.spans) != _between(new.segment, new.spans):
        # The entry may have another mark than the segment declares, or one that only its target shows to be a mark.
        old = path.parse(Segment(without_accelerators(source, target)[0]))
        if _between(old.segment, old.spans) != _between(new.segment, new.spans):
            return None
    changes: list[_Change] = []
    for (start, end, kind), (first, last, new_kind) in zip(old.spans, new.spans, strict=True):
        before, after = old.segment.text[start:end], new.segment[first:last]
        if before != str(after) and (kind is not new_kind or kind is Kind.TERM):
            return None
        if kind is Kind.NUMBER and before != str(after):
            if _may_inflect(before, str(after), old.segment.text[end:], path.direction):
                return None
            before, after = _as_written(before, str(after), target, path)
        changes.append((before, after))
    changed = {before for before, after in changes if after.codes or before != after.text}
    keeps_mark = old.accelerator == new.accelerator and old.segment.text != source
    target = target if keeps_mark else without_accelerators(source, target)[1]
    result = _replaced(target, [change for change in changes if change[0] in changed])
    return path.with_accelerator(result, new.accelerator) if result and new.accelerator and not keeps_mark else result


def _between(segment: Segment, spans: Sequence[tuple[int, int, Kind]]) -> list[str]:
    edges = [0, *(edge for start, end, _ in spans for edge in (start, end)), len(segment)]
    return [segment.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _as_written(old: str, new: str, target: str, path: TextPath) -> _Change:
    """The old number as the target has it, and the new one. The entry may show that 2.5 is a decimal and no version."""
    before, after = path.numerals.respelt(old), path.numerals.respelt(new)
    if before == old and old not in target and old.count(".") == 1:
        return old.replace(".", ","), Segment(new.replace(".", ",") if re.fullmatch(r"\d+\.\d+", new) else after)
    return before, Segment(after)


def _may_inflect(old: str, new: str, following: str, direction: Direction) -> bool:
    """Whether only the target's next word may change with the number, as 2 pliki and 5 plików do and files does not."""
    in_source, in_target = (_plural_form(old, each.base) != _plural_form(new, each.base) for each in direction)
    return in_target and not in_source and following.lstrip()[:1].isalpha()


def _plural_form(number: str, language: str) -> str:
    import babel

    with contextlib.suppress(ValueError, babel.UnknownLocaleError):
        return babel.Locale.parse(language).plural_form(int(number))
    return "other"


def _replaced(target: str, changes: Sequence[_Change]) -> Segment | None:
    """None unless the target has each text as often as it is changed, and it is clear which becomes what."""
    waiting: dict[str, list[Segment]] = {}
    for before, after in changes:
        waiting.setdefault(before, []).append(after)
    if "" in waiting or any(len(set(map(str, own))) > 1 for own in waiting.values()):
        return None
    if not waiting:
        return Segment(target)
    pieces = re.split(f"({'|'.join(map(_whole, sorted(waiting, key=len, reverse=True)))})", target)
    if sorted(pieces[1::2]) != sorted(before for before, _ in changes):
        return None
    return Segment.of(waiting[piece].pop(0) if place % 2 else piece for place, piece in enumerate(pieces))


def _whole(text: str) -> str:
    """A pattern for the text, but not as a part of a longer number or name."""
    start = r"(?<![A-Za-z0-9])(?<!\d[.,])" if text[0].isalnum() else ""
    end = r"(?![A-Za-z0-9]|[.,]\d)" if text[-1].isalnum() else ""
    return start + re.escape(text) + end
