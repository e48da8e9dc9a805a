"""Segments in, segments out: the steps of the text path, in order. Each step takes all of them, to fill batches."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from app.config.decoding import TextOptions
from app.translation.results import Repair, Translation, combined
from app.translation.text import brackets, guarantee
from app.translation.text.alignment import align
from app.translation.text.capitals import in_capitals, recase
from app.translation.text.drafts import Draft, Reading, StandIns, unreadable
from app.translation.text.glossary import Glossary, term_alone
from app.translation.text.loops import without_loops
from app.translation.text.numerals import Numerals, writes_decimal_comma
from app.translation.text.placement import Placement, needs_links
from app.translation.text.sentences import Sentence, fused, loose_tags_as_words, rejoined, sentences
from app.translation.text.spans import Scanner, Unit, joined, without_invisibles, words
from app.translation.translator import Advance, Translator
from data_gen.options import DataOptions
from data_gen.text.languages import Direction
from data_gen.text.lines import CONTROL
from data_gen.text.segment import Kind, Segment

_DEEPEST_CHOICE = 8  # ICU plurals and selects that are nested more deeply stay as they are.
_SENTENCES_AT_ONCE = 4096
_BREAKS = re.compile("\r\n|[\v\f\r\x1c-\x1e\x85\u2028\u2029]")

_Ranked = list[Translation[Segment]]


@dataclasses.dataclass(frozen=True)
class _Text:
    """A segment, or a branch of an ICU message."""

    segment: Segment
    label: str  # Seeds its samples.
    depth: int = 0
    plural_key: str = ""  # Of the innermost plural that it is in: one, other, =0.

    @property
    def in_plural(self) -> bool:
        return bool(self.plural_key)


@dataclasses.dataclass(frozen=True)
class _Core:
    """The part of a sentence that the model translates."""

    units: list[Unit]
    label: str
    scanner: Scanner
    banned: str
    is_fragment: bool


class TextPath:
    """Making one reads the glossary. A segment's translation does not depend on the others."""

    def __init__(self, options: TextOptions, data: DataOptions, *, swapped: bool = False) -> None:
        """`data` has the model's languages, and the flags for reading the glossary. `swapped` turns both round."""
        self.options, self._data = options, data
        self.glossary = Glossary.read(options.glossary, data, swapped=swapped) if options.glossary else None
        self.direction = data.direction.reversed if swapped else data.direction
        self._source_lang, self._target_lang = (each.base for each in self.direction)
        self._numerals = Numerals(self._source_lang, self._target_lang)
        spaced = writes_decimal_comma(self._source_lang)
        self._scanners = [Scanner(spaced_numbers=spaced, in_plural=each) for each in (False, True)]
        self._stand_ins: dict[str | None, StandIns] = {}

    def towards(self, direction: Direction) -> "TextPath":
        """The path for one of a model's two directions."""
        return self if direction == self.direction else self._opposite

    @functools.cached_property
    def _opposite(self) -> "TextPath":
        return TextPath(self.options, self._data, swapped=True)

    def translate(
        self,
        model: Translator,
        segments: Sequence[Segment],
        tag: str | None = None,
        labels: Sequence[str] = (),
        advance: Advance = lambda _: None,
    ) -> list[_Ranked]:
        """The n best translations of each segment, with its own codes. Only `protect` can carry codes.

        The other arguments are those of `Translator.translate`.
        """
        labels = labels or [str(number) for number in range(len(segments))]
        if not self.options.protect and not self.options.split_sentences:
            return list(map(_as_segments, model.translate([each.text for each in segments], tag, labels, advance)))
        texts = [_Text(each.edited(self._cleaned), label) for each, label in zip(segments, labels, strict=True)]
        return self._lines(model, tag, texts, advance)

    def _cleaned(self, text: str) -> str:
        text = _BREAKS.sub(lambda match: "\n" if match[0] == "\r\n" else " ", text)
        return without_invisibles(text) if self.options.protect else CONTROL.sub("", text).lstrip("\ufeff")

    def _lines(self, model: Translator, tag: str | None, texts: Sequence[_Text], advance: Advance) -> list[_Ranked]:
        texts, branches = self._with_translated_branches(model, tag, texts)
        divided = [self._divided(text) for text in texts]
        cores = [
            _Core(
                part.core,
                f"{text.label}.{number}" if number else text.label,
                self._scanners[text.in_plural],
                banned,
                is_fragment=bool(text.depth or part.suffix or (number + 1 < len(parts) and parts[number + 1].cut)),
            )
            for text, parts, banned in zip(texts, divided, map(_banned, divided), strict=True)
            for number, part in enumerate(parts)
            if part.core
        ]
        if not cores:
            advance(len(texts))
        found = itertools.chain.from_iterable(
            self._sentences(
                model,
                tag,
                cores[first : first + _SENTENCES_AT_ONCE],
                lambda n: advance(n * len(texts) / len(cores)),
            )
            for first in range(0, len(cores), _SENTENCES_AT_ONCE)
        )
        return [
            self._joined(text, parts, [next(found) for part in parts if part.core], inner)
            for text, parts, inner in zip(texts, divided, branches, strict=True)
        ]

    def _with_translated_branches(
        self, model: Translator, tag: str | None, texts: Sequence[_Text]
    ) -> tuple[list[_Text], list[_Ranked]]:
        """Translates each branch of an ICU message by itself. To its sentence, the message is then a placeholder."""
        places = [
            list(self._scanners[text.in_plural].branches(text.segment))
            if self.options.protect and text.depth < _DEEPEST_CHOICE
            else []
            for text in texts
        ]
        inner = [
            _Text(text.segment[start:end], f"{text.label}:{start}", text.depth + 1, key or text.plural_key)
            for text, own in zip(texts, places, strict=True)
            for start, end, key in own
        ]
        found = iter(self._lines(model, tag, inner, lambda _: None) if inner else ())
        results, branches = [], []
        for text, own in zip(texts, places, strict=True):
            parts, position, translations = [], 0, [next(found)[0] for _ in own]
            for (start, end, _), translation in zip(own, translations, strict=True):
                body = text.segment.text[start:end]
                parts += [text.segment[position : end - len(body.lstrip())], translation.text]
                position = start + len(body.rstrip()) if body.strip() else end
            if own:
                text = dataclasses.replace(text, segment=Segment.of([*parts, text.segment[position:]]))
            results.append(text)
            branches.append(translations)
        return results, branches

    def _divided(self, text: _Text) -> list[Sentence]:
        protect, segment = self.options.protect, text.segment.strip()
        units = self._scanners[text.in_plural].units(segment) if protect else words(segment.text)
        if text.plural_key in ("one", "=1"):
            units = [dataclasses.replace(unit, shown="1") if unit.text == "#" else unit for unit in units]
        if self.glossary:
            units = self.glossary.marked(units)
        loose_tags_as_words(units)
        parts = sentences(fused(units), self._source_lang, split=self.options.split_sentences, protect=protect)
        for unit in (unit for part in parts for unit in (*part.prefix, *part.suffix) if unit.kind is Kind.TERM):
            unit.text = term_alone(unit, self._target_lang)
        return parts

    def _sentences(self, model: Translator, tag: str | None, cores: Sequence[_Core], advance: Advance) -> list[_Ranked]:
        """The n best translations of each sentence, with its spans in place."""
        if self.options.protect:
            recase([core.units for core in cores], self._source_lang, model.count_tokens)
        readings = [self._first_reading(model, tag, core.units) for core in cores]
        sources = [reading.text() for reading in readings]
        found = model.translate(sources, tag, [core.label for core in cores], advance)
        drafts = {
            number: self._drafts(core, readings[number], found[number])
            for number, core in enumerate(cores)
            if self.options.protect and not _is_finished(core, sources[number], found[number])
        }
        others = [
            (number, reading)
            for number, (best, *_) in drafts.items()
            if best.missing or best.faults or unreadable(best.reading.units)
            for reading in best.alternatives(self._stand_ins_of(model, tag))
        ]
        if others:
            labels = [cores[number].label for number, _ in others]
            again = model.translate([reading.text() for _, reading in others], tag, labels, lambda _: advance(0))
            for (number, reading), ranked in zip(others, again, strict=True):
                rivals = drafts[number], self._drafts(cores[number], reading, ranked)
                drafts[number] = min(rivals, key=lambda each: each[0].cost)
        unplaced = [draft for ranked in drafts.values() for draft in ranked if needs_links(draft)]
        links = dict(zip(unplaced, align(unplaced, model, tag), strict=True))
        results = list(map(_as_segments, found))
        for number, own in drafts.items():
            results[number] = [self._placed(cores[number], draft, links.get(draft)) for draft in own]
        return results

    def _first_reading(self, model: Translator, tag: str | None, units: Sequence[Unit]) -> Reading:
        """Numbers and terms are left as they are, since the model translates best what it has seen in training."""
        opaque = unreadable(units)
        plain = Reading.plain(units)
        return plain.with_stand_ins(opaque, self._stand_ins_of(model, tag), as_numbers=False) if opaque else plain

    def _stand_ins_of(self, model: Translator, tag: str | None) -> StandIns:
        if tag not in self._stand_ins:
            self._stand_ins[tag] = StandIns.of(model, tag)
        return self._stand_ins[tag]

    def _drafts(self, core: _Core, reading: Reading, ranked: Sequence[Translation[str]]) -> list[Draft]:
        return [Draft(reading, each, core.scanner, self._numerals, core.banned) for each in ranked]

    def _placed(self, core: _Core, draft: Draft, links: np.ndarray | None) -> Translation[Segment]:
        """Tries ever blunter remedies. The last is the source itself, which cannot fail."""
        source = _with_terms(core.units)
        placement = Placement(draft, links, self._target_lang, is_fragment=core.is_fragment)
        for remedy in (lambda: None, placement.keep_source_order, placement.keep_apart):
            remedy()
            if (placed := placement.segment()) and guarantee.holds(source, placed, core.scanner, self._numerals):
                return dataclasses.replace(combined(placed, [draft.translation]), repairs=tuple(placement.repairs))
        return _untranslated(source, draft.translation)

    def _joined(self, text: _Text, parts: Sequence[Sentence], found: Sequence[_Ranked], branches: _Ranked) -> _Ranked:
        """The line's k-th translation is made of the k-th translation of each of its sentences."""
        results, cuts = [], sum(part.cut and bool(part.core) for part in parts)
        is_assembled = self.options.protect and (len(parts) > 1 or any(part.prefix or part.suffix for part in parts))
        source = rejoined(parts, [_with_terms(part.core) for part in parts]) if is_assembled else None
        for chosen in zip(*found, strict=False) if found else [()]:
            texts = (each.text for each in chosen)
            line = rejoined(parts, [next(texts) if part.core else Segment("") for part in parts])
            if (text.depth or branches) and "'" not in text.segment.text:
                # In an ICU message, ' before a brace or # would make plain text of it.
                line = line.edited(lambda written: written.replace("'", "’"))
            result = combined(line, [*chosen, *branches])
            result = dataclasses.replace(result, pieces=result.pieces + cuts)
            # Sentences that pass the check one by one may still fail it together.
            if source and not guarantee.holds(source, line, self._scanners[text.in_plural], self._numerals):
                result = _untranslated(source, result)
            results.append(result)
        return results


def _as_segments(ranked: Sequence[Translation[str]]) -> _Ranked:
    return [combined(Segment(each.text), [each]) for each in ranked]


def _banned(parts: Sequence[Sentence]) -> str:
    """A lone % would break a line that is a format string, and a lone & one that is markup."""
    units = [unit for part in parts for unit in (*part.prefix, *part.core, *part.suffix)]
    spans, risky = [unit for unit in units if unit.kind is not Kind.TEXT], ""
    if any("%" in span.text for span in spans):
        risky += "%"
    if any(span.text[0] in "<&" or span.first_code not in (None, Kind.PLACEHOLDER) for span in spans):
        risky += "&"
    return "{}<>" + "".join(mark for mark in risky if all(unit.text != mark for unit in units))


def _is_finished(core: _Core, source: str, ranked: Sequence[Translation[str]]) -> bool:
    """Whether it is an ordinary sentence, to whose translations the model has added no span, loop or lone bracket."""
    if core.is_fragment or any(unit.kind is not Kind.TEXT or unit.shown for unit in core.units):
        return False
    return not (source.isupper() and in_capitals(core.units)) and not any(
        without_loops(source, each.text)[1]
        or brackets.paired(brackets.ANY.findall(each.text))[1]
        or any(character in each.text for character in core.banned)
        or any(kind is not Kind.NUMBER for *_, kind in core.scanner.spans(Segment(each.text)))
        for each in ranked
    )


def _with_terms(units: Sequence[Unit]) -> Segment:
    return joined([Unit(unit.targets[0], unit.before) if unit.targets else unit for unit in units]).strip()


def _untranslated(source: Segment, attempt: Translation[Any]) -> Translation[Segment]:
    return dataclasses.replace(attempt, text=source, repairs=(Repair("untranslated", str(source)),))
