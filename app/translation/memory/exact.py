"""Makes the translation of a string from an entry that has the same words, without a model."""

import contextlib
import re
from collections.abc import Sequence

from app.translation.memory.entries import Entry, cleaned
from app.translation.text.path import TextPath
from data_gen.matching.index import without_marks
from data_gen.text.accelerators import without_accelerators
from data_gen.text.languages import Direction
from data_gen.text.lines import normalise
from data_gen.text.segment import Kind, Segment
from data_gen.text.spans import Span, Unit

_Change = tuple[str, Segment]  # A text of the entry, and what takes its place.

# Tags around the whole text, and a label's colon or ellipsis.
_FRAME = re.compile(r"(?P<open>(?:<[^<>]+>)*+)(?P<core>.*?)(?P<end>\s?[:：…]|\s?\.\.\.|)(?P<close>(?:</[^<>]+>)*+)")
_OTHER_ENDINGS = ("fr", "ja", "zh")  # These languages put a space before a colon, or have a colon of their own.
_OF_A_TIME = re.compile(r"\d[:/-]\d|\d ?[ap]\.?m\b", re.IGNORECASE)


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
    placeholders: list[_Change] = []
    for (start, end, kind), (first, last, new_kind) in zip(old.spans, new.spans, strict=True):
        before, after = old.segment.text[start:end], new.segment[first:last]
        if before != str(after) and kind is not new_kind:
            return None
        if before != str(after) and kind is Kind.NUMBER:
            around, following = old.segment.text[max(0, start - 2) : end + 6], old.segment.text[end:]
            if _OF_A_TIME.search(around) or _may_inflect(before, str(after), following, path.direction):
                return None
            if not (written := _as_written(before, str(after), target)):
                return None
            before, after = written
        changes.append((before, after))
        placeholders += changes[-1:] if kind is Kind.PLACEHOLDER else []
    if not _keeps_order(placeholders, target):
        return None
    changed = {before for before, after in changes if after.codes or before != after.text}
    keeps_mark = old.accelerator == new.accelerator and old.segment.text != source
    target = target if keeps_mark else without_accelerators(source, target)[1]
    result = _replaced(target, [change for change in changes if change[0] in changed])
    return path.with_accelerator(result, new.accelerator) if result and new.accelerator and not keeps_mark else result


def reframed(entry: Entry, segment: Segment, direction: Direction) -> Entry | None:
    """The entry with the segment's enclosing tags, colon or ellipsis, and English Title Case, if any differs."""
    frames = [_framed(text) for text in (cleaned(str(segment)), cleaned(entry.source), normalise(entry.target))]
    (opening, core, end, closing), old, target = frames
    if (old[0], old[3]) != (target[0], target[3]) or (old[2] and not target[2]):
        return None
    if end != old[2] and end and direction.target.base in _OTHER_ENDINGS:
        return None
    new_words, old_words = without_marks(core), without_marks(old[1])
    is_recased = (
        direction.source.base == "en" and new_words != old_words and _untitled(new_words) == _untitled(old_words)
    )
    if not is_recased and (opening, end, closing) == (old[0], *old[2:]):
        return None
    source = opening + (new_words if is_recased else old[1]) + end + closing
    return Entry(source, opening + target[1] + (target[2] if end == old[2] else end) + closing, entry.context)


def _framed(text: str) -> tuple[str, str, str, str]:
    """Its opening tags, its core, its ending and its closing tags. Tags that do not enclose it all are in the core."""
    frame = _FRAME.fullmatch(text)
    if not frame or re.match(r"[^<]*</|.*<\w[^<>]*(?<!/)>[^<]*\Z", frame["core"]):
        return "", text, "", ""
    return frame["open"], frame["core"], frame["end"], frame["close"]


def _untitled(text: str) -> str:
    return re.sub(r"(?<=[ -])[A-Z](?=[a-z])", lambda letter: letter[0].lower(), text)


def _between(segment: Segment, spans: Sequence[Span]) -> list[str]:
    edges = [0, *(edge for start, end, _ in spans for edge in (start, end)), len(segment)]
    return [segment.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _as_written(old: str, new: str, target: str) -> _Change | None:
    """Whole numbers, and decimals of which the entry shows how they are written. Other notations may differ."""
    if old.isdecimal() and new.isdecimal():
        return old, Segment(new)
    if not all(re.fullmatch(r"\d+\.(\d\d?|\d{4,})", number) for number in (old, new)):
        return None
    point = "." if old in target else ","
    return old.replace(".", point), Segment(new.replace(".", point))


def _may_inflect(old: str, new: str, following: str, direction: Direction) -> bool:
    """Whether only the target's next word may change with the number, as 2 pliki and 5 plików do and files does not."""
    in_source, in_target = (_plural_form(old, each.base) != _plural_form(new, each.base) for each in direction)
    return in_target and not in_source and following.lstrip()[:1].isalpha()


def _plural_form(number: str, language: str) -> str:
    import babel

    with contextlib.suppress(ValueError, babel.UnknownLocaleError):
        return babel.Locale.parse(language).plural_form(int(number))
    return "other"


def _keeps_order(placeholders: Sequence[_Change], target: str) -> bool:
    """Placeholders such as %s get their values by position, so they can replace others only in the source's order."""
    olds, news = [before for before, _ in placeholders], [str(after) for _, after in placeholders]
    if olds == news or not any(Unit(text, kind=Kind.PLACEHOLDER).is_ordered for text in news):
        return True
    return _cut(target, olds)[1::2] == olds


def _replaced(target: str, changes: Sequence[_Change]) -> Segment | None:
    """None unless the target has each text as often as it is changed, and it is clear which becomes what."""
    waiting: dict[str, list[Segment]] = {}
    for before, after in changes:
        waiting.setdefault(before, []).append(after)
    if "" in waiting or any(len(set(map(str, own))) > 1 for own in waiting.values()):
        return None
    pieces = _cut(target, list(waiting))
    if sorted(pieces[1::2]) != sorted(before for before, _ in changes):
        return None
    return Segment.of(waiting[piece].pop(0) if place % 2 else piece for place, piece in enumerate(pieces))


def _cut(target: str, texts: Sequence[str]) -> list[str]:
    """In pieces, of which every second is one of the texts, and not a part of a longer number or name."""

    def whole(text: str) -> str:
        start = r"(?<![A-Za-z0-9])(?<!\d[.,])" if text[0].isalnum() else ""
        return start + re.escape(text) + (r"(?![A-Za-z0-9]|[.,]\d)" if text[-1].isalnum() else "")

    return re.split(f"({'|'.join(map(whole, sorted(texts, key=len, reverse=True)))})", target) if texts else [target]
