"""Divides a line into sentences for the model, and what lies between them."""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import regex
import sentencex

from app.translation.text import brackets
from data_gen.text.segment import TAGS, Kind, Segment
from data_gen.text.spans import SPACELESS, Unit, joined, tag_pairs

# Placing spans takes time and memory that grow faster than a sentence does, so it is cut at these sizes.
_MOST_SPANS = 24
_MOST_UNITS = 200
_MOST_CHARACTERS = 2000

_BLOCKS = re.compile("p|div|li|[uod]l|d[dt]|t[rdh]|table|h[1-6r]|blockquote|pre|title|option|section")
_ORDINAL_DOT = frozenset(["cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "nb", "no", "sk", "sl", "sr", "tr"])
_TERMINAL = regex.compile(r"[\p{Sentence_Terminal}…;]")
_NO_BRACKETS = str.maketrans(brackets.MARKS, " " * len(brackets.MARKS))
_BULLETS = frozenset("-–—*•·‣◦#>|")


@dataclasses.dataclass
class Sentence:
    """A sentence, with the white space before it and the units at its edges that the model need not see."""

    gap: str
    prefix: list[Unit]
    core: list[Unit]  # Empty if there is nothing to translate.
    suffix: list[Unit]
    cut: bool = False  # It continues a sentence that was too long.


def sentences(
    units: list[Unit], language: str, named: Callable[[list[Unit]], list[Unit]] | None, *, split: bool, whole: bool
) -> list[Sentence]:
    """`named` finds the spans that depend on their sentence, and is None if nothing is protected.

    A `whole` line is cut only at its blocks, and keeps its edges.
    """
    _loose_tags_as_words(units)
    starts = {0, *(_sentence_starts(units, language) if split and not whole else ()), *_block_edges(units), len(units)}
    found = []
    for start, end in itertools.pairwise(sorted(starts)):
        for number, part in enumerate(_bounded(named(units[start:end])) if named else [units[start:end]]):
            gap, part[0].before = part[0].before, ""
            first, last = _core(part) if named else (0, len(part))
            first, last = (0, len(part)) if whole and first < last else (first, last)
            found.append(Sentence(gap, part[:first], part[first:last], part[last:], cut=number > 0))
    return found


def rejoined(parts: Sequence[Sentence], translations: Sequence[Segment]) -> Segment:
    """The line, with its own white space, except where only one of the languages puts a space after a sentence."""
    texts: list[str | Segment] = []
    source_end = target_end = ""
    for part, translation in zip(parts, translations, strict=True):
        gap = part.gap
        if target_end and translation:
            was_wide, is_wide = bool(SPACELESS.match(source_end)), bool(SPACELESS.match(target_end))
            if was_wide and not is_wide:
                gap = gap.replace("\u3000", " ") or " "
            elif is_wide and not was_wide and gap == " " and _TERMINAL.match(target_end):
                gap = ""
        lead = part.core[0].before if part.core else ""
        texts += [gap, joined(part.prefix), lead, translation, joined(part.suffix)]
        source_end, target_end = part.core[-1].text[-1] if part.core else "", translation.text[-1:]
    return Segment.of(texts)


def _sentence_starts(units: Sequence[Unit], language: str) -> Iterator[int]:
    yield from (index for index, unit in enumerate(units) if unit.before.count("\n") > 1 or "   " in unit.before)
    visible = [index for index, unit in enumerate(units) if not unit.is_mark]
    if not any(_TERMINAL.match(units[index].text) for index in visible[:-1]):
        return
    texts = []
    for previous, index in itertools.pairwise([-1, *visible]):
        spaced = any(unit.before or unit.is_mark for unit in units[previous + 1 : index + 1])
        word = "Name" if units[index].is_opaque else str(units[index].segment)
        texts.append(f" {word}" if spaced else word)
    text, ends = "".join(texts), list(itertools.accumulate(map(len, texts)))

    def starts(text: str) -> set[int]:
        offsets = (each["start_index"] for each in sentencex.get_sentence_boundaries(language, text))
        return {bisect.bisect_right(ends, offset) for offset in offsets} - {0, len(texts)}

    places = starts(text)
    if (bare := text.translate(_NO_BRACKETS)) != text:  # The library never splits a quotation, however long.
        inner = (at for at in starts(bare) if _TERMINAL.match(texts[at - 1].strip()))
        places.update(at for at in inner if not texts[at].strip()[0].islower())
    for at in places:
        last, word = texts[at - 1], texts[max(0, at - 2)].strip()
        is_ordinal = last == "." and language in _ORDINAL_DOT and word.isdecimal() and len(word) < 3
        is_gap = (last.strip() == "…" or last == word == ".") and not units[visible[at]].text.istitle()
        if not is_ordinal and not is_gap and not (last.isascii() and texts[at][0] != " "):
            between = range(visible[at - 1] + 1, visible[at])
            yield next((index for index in between if units[index].kind is Kind.OPEN), visible[at])


def _block_edges(units: Sequence[Unit]) -> Iterator[int]:
    """A block is never part of a sentence. A line break is, if a small letter follows it."""
    for index, unit in enumerate(units):
        if unit.is_mark:
            name, following = unit.tag_name, units[index + 1].text if index + 1 < len(units) else ""
            is_break = (name == "br" or unit.text[0] == "\\") and not following[:1].islower()
            if is_break or unit.kind is Kind.BORDER or _BLOCKS.fullmatch(name):
                yield from (index, index + 1)


def _bounded(units: list[Unit]) -> Iterator[list[Unit]]:
    """Cuts after a comma if one comes late enough, or else at a space."""
    start = spans = characters = 0
    for index, unit in enumerate(units):
        size = max(spans / _MOST_SPANS, (index - start) / _MOST_UNITS, characters / _MOST_CHARACTERS)
        if size >= 1 or (unit.before and size > (0.75 if units[index - 1].text in ",;:" else 0.95)):
            yield units[start:index]
            start, spans, characters = index, 0, 0
        spans += unit.kind is not Kind.TEXT
        characters += len(unit.text) if unit.kind is Kind.TEXT else 0
    yield units[start:]


def _core(units: Sequence[Unit]) -> tuple[int, int]:
    """The bounds of what the model must translate."""
    is_phrase = sum(unit.kind is Kind.TERM for unit in units) > 1
    kinds = (Kind.TEXT, Kind.NUMBER, Kind.TERM) if is_phrase else (Kind.TEXT, Kind.NUMBER)  # As in 3 million.
    worded = [index for index, unit in enumerate(units) if unit.kind in kinds and any(map(str.isalpha, unit.text))]
    if not worded:
        return len(units), len(units)
    first, last = 0, len(units)
    enclosed, lone = brackets.paired(units)
    for index in lone:  # Its partner is in another sentence, or it has none.
        units[index].kind = Kind.SYMBOL
    while first < worded[0] and (
        units[first].is_mark or first in lone or (units[first].text in _BULLETS and units[first + 1].before)
    ):
        first += 1
    while last > worded[-1] + 1 and (units[last - 1].is_mark or last - 1 in lone):
        last -= 1
    if enclosed.get(first) == last - 1:
        first, last = first + 1, last - 1
    # A value beside a label, as in "File: %s", is no part of the grammar.
    colons = [i for i in range(first, last - 1) if units[i].text == ":" and units[i + 1].before]
    first = max([first, *(i + 1 for i in colons if i < worded[0])])
    last = min([last, *(i for i in colons if i > worded[-1])])
    for start, end in sorted((enclosed | tag_pairs(units)).items(), reverse=True):
        if start < first <= end < last:
            first = start
        elif first <= start < last <= end:
            last = end + 1
    return first, last


def _loose_tags_as_words(units: Sequence[Unit]) -> None:
    """A tag without a partner that is spaced like a word, as in "<x1/> is ready", stands for one."""
    if all(unit.kind not in TAGS for unit in units):
        return
    paired = tag_pairs(units)
    for index, unit in enumerate(units):
        name, following = unit.tag_name, units[index + 1] if index + 1 < len(units) else Unit(".")
        is_loose = (
            name
            and index not in paired
            and unit.kind is not Kind.CLOSE
            and name != "br"
            and not _BLOCKS.fullmatch(name)
        )
        if is_loose and (unit.before or not index) and (following.before or following.text in ".,;:!?'’"):
            unit.kind = Kind.VERBATIM
