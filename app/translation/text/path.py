"""Segments in, segments out. Each step takes all of them, to fill batches.

1. Say what must survive. 2. Let the model try. 3. Check. 4. Where that fails, try other readings. 5. Only then repair.
"""

import dataclasses
import functools
import itertools
import re
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from app.config.decoding import TextOptions
from app.translation.results import Match, Repair, Translation, combined
from app.translation.text import guarantee
from app.translation.text.alignment import align
from app.translation.text.drafts import Draft
from app.translation.text.loops import without_loops
from app.translation.text.names import insist_on_names, is_ordinary, term_alone, with_lost_capitals, with_names
from app.translation.text.readings import Reading, StandIns, first_reading, other_readings
from app.translation.text.repair import Placement, needs_links
from app.translation.text.sentences import Sentence, rejoined, sentences
from app.translation.translator import Advance, Translator
from data_gen.options import DataOptions
from data_gen.text import accelerators, messages
from data_gen.text.accelerators import Accelerator
from data_gen.text.languages import Direction
from data_gen.text.lines import CONTROL
from data_gen.text.numerals import Numerals
from data_gen.text.segment import Kind, Segment
from data_gen.text.spans import Scanner, Span, Tokens, Unit, joined, with_letters, without_invisibles, words

_DEEPEST_CHOICE = 40  # A message whose choices are nested more deeply is not translated.
_SENTENCES_AT_ONCE = 4096
_BREAKS = re.compile("\r\n|[\v\f\r\x1c-\x1e\x85\u2028\u2029]")
_MONEY = {*"$€£¥"}
_HARMLESS = regex.compile(r"(?:[\p{L}\p{M}\d ,!?'’。，-]|\.(?!\S))++")

_Ranked = list[Translation[Segment]]


class Parsed(NamedTuple):
    segment: Segment  # Cleaned, and without its accelerator.
    accelerator: Accelerator | None
    spans: list[Span]


class _Text(NamedTuple):
    """A segment, or a branch of a message."""

    segment: Segment
    label: str  # Seeds its samples.
    scanner: Scanner
    match: Match | None = None
    banned: str = ""
    depth: int = 0
    plural_key: str = ""  # Of the innermost plural that it is in: one, other, =0.


class _Core(NamedTuple):
    """The part of a sentence that the model translates."""

    units: list[Unit]
    label: str
    text: _Text
    is_fragment: bool

    @property
    def has_spans(self) -> bool:
        return any(unit.kind is not Kind.TEXT for unit in self.units)


class TextPath:
    """Making one reads the glossary. A segment's translation does not depend on the others."""

    def __init__(self, options: TextOptions, data: DataOptions, direction: Direction | None = None) -> None:
        """`data` has the glossary's languages and the flags for reading it. `direction` is by default its first."""
        self.options, self.direction = options, direction or data.direction
        self.numerals = Numerals(*self.direction)
        self._scanner = Scanner(self.numerals, options.placeholder)
        self.glossary = None
        if options.glossary:
            from app.translation.text.glossary import Glossary  # It imports every format.

            self.glossary = Glossary.read(options.glossary, data, self.direction, self._scanner)
        self._stand_ins = weakref.WeakKeyDictionary[Translator, StandIns]()

    def translate(
        self,
        model: Translator,
        segments: Sequence[Segment],
        labels: Sequence[str] = (),
        advance: Advance = lambda _: None,
        matches: Sequence[Match | None] = (),
    ) -> list[_Ranked]:
        """The n best translations of each segment, with its own codes. Only `protect` can carry codes.

        The other arguments are those of `Translator.translate`. What a `model` can copy is remembered, so one whose
        weights have changed needs a new `Translator`.
        """
        labels = labels or [str(number) for number in range(len(segments))]
        if not self.options.protect and not self.options.split_sentences:
            lines = [each.text for each in segments]
            return list(map(_as_segments, model.translate(lines, labels, advance, matches)))
        texts, closings = [], []
        for segment, label, match in zip(segments, labels, matches or [None] * len(segments), strict=True):
            bare, accelerator = self._without_accelerator(segment, model.tokens)
            opened, close = messages.opened(bare) if self.options.protect else (bare, None)
            scanner = self._scanner.declaring(segment.declared.syntaxes)
            texts.append(_Text(opened, label, scanner, match))
            closings.append(functools.partial(self._closed, segment, close, accelerator))
        found = self._lines(model, texts, advance)
        return [list(map(closed, ranked)) for closed, ranked in zip(closings, found, strict=True)]

    def parse(self, segment: Segment) -> Parsed:
        """What must survive in a segment, as far as that is known without a model."""
        bare, accelerator = self._without_accelerator(segment, lambda _: 1)
        return Parsed(bare, accelerator, self._scanner.declaring(segment.declared.syntaxes).spans(bare))

    def with_accelerator(self, translation: Segment, accelerator: Accelerator | None) -> Segment:
        if not accelerator:
            return translation
        spans = [(start, end) for start, end, kind in self._scanner.spans(translation) if kind is not Kind.NUMBER]
        return translation.edited(lambda text: accelerators.put(text, accelerator, spans))

    def _without_accelerator(self, segment: Segment, tokens: Tokens) -> tuple[Segment, Accelerator | None]:
        text = _BREAKS.sub(lambda match: "\n" if match[0] == "\r\n" else " ", segment.text)
        if not self.options.protect:
            return segment.edited(lambda _: CONTROL.sub("", text).lstrip("\ufeff")), None

        def is_word(head: str, tail: str) -> bool:
            is_compound = min(len(head), len(tail)) > 2 and tokens(head) == tokens(tail) == 1
            return not is_compound and tokens(head + tail) <= tokens(head) + tokens(tail) - 2

        mark = self.options.accelerator or segment.declared.accelerator
        text = with_letters(without_invisibles(text))
        bare, accelerator = accelerators.split(text, "" if mark == "none" else mark, is_word)
        if accelerator and any(
            len(re.sub(own, "", text)) - len(re.sub(own, "", bare)) < 1 for own in self.options.placeholder
        ):
            bare, accelerator = text, None  # The mark is part of one of the user's placeholders.
        return (segment if bare == segment.text else segment.edited(lambda _: bare)), accelerator

    def _closed(
        self,
        source: Segment,
        close: Callable[[Segment], Segment] | None,
        accelerator: Accelerator | None,
        found: Translation[Segment],
    ) -> Translation[Segment]:
        if not close and not accelerator:
            return found
        text = close(found.text) if close else found.text
        if any(repair.kind == "untranslated" for repair in found.repairs):
            return dataclasses.replace(found, text=source)
        if accelerator and accelerator.mark == "&" and " & " not in source.text:
            text = text.edited(lambda written: written.replace(" & ", " && "))
        return dataclasses.replace(found, text=self.with_accelerator(text, accelerator))

    def _lines(self, model: Translator, texts: Sequence[_Text], advance: Advance) -> list[_Ranked]:
        texts, branches = self._with_translated_branches(model, texts, lambda _: advance(0))
        divided, cores = [self._divided(text, model.tokens) for text in texts], []
        for text, parts in zip(texts, divided, strict=True):
            own = text._replace(banned=text.banned + _banned(parts), match=text.match if len(parts) == 1 else None)
            for number, part in enumerate(parts):
                is_fragment = bool(text.depth or part.suffix or (number + 1 < len(parts) and parts[number + 1].cut))
                if part.core:
                    cores.append(_Core(part.core, f"{text.label}.{number}" if number else text.label, own, is_fragment))
        if not cores:
            advance(len(texts))
        found = itertools.chain.from_iterable(
            self._sentences(model, cores[at : at + _SENTENCES_AT_ONCE], lambda n: advance(n * len(texts) / len(cores)))
            for at in range(0, len(cores), _SENTENCES_AT_ONCE)
        )
        return [
            self._joined(text, parts, [next(found) for part in parts if part.core], inner)
            for text, parts, inner in zip(texts, divided, branches, strict=True)
        ]

    def _with_translated_branches(
        self, model: Translator, texts: Sequence[_Text], advance: Advance
    ) -> tuple[list[_Text], list[_Ranked]]:
        """Translates each branch of a choice by itself. To its sentence, the choice is then a placeholder."""
        places = [list(messages.branches(text.segment.text)) if self.options.protect else [] for text in texts]
        inner = [
            _Text(
                text.segment[start:end],
                f"{text.label}:{start}",
                text.scanner.declaring(["plural"] if key and not text.plural_key else []),
                banned="|",
                depth=text.depth + 1,
                plural_key=key or text.plural_key,
            )
            for text, own in zip(texts, places, strict=True)
            for start, end, key in own
        ]
        if inner and inner[0].depth > _DEEPEST_CHOICE:
            found = iter([[_untranslated(each.segment.strip(), Translation(""))] for each in inner])
        else:
            found = iter(self._lines(model, inner, advance) if inner else ())
        results, branches = [], []
        for text, own in zip(texts, places, strict=True):
            parts, position, translations = [], 0, [next(found)[0] for _ in own]
            for (start, end, _), translation in zip(own, translations, strict=True):
                body = text.segment.text[start:end]
                parts += [text.segment[position : end - len(body.lstrip())], translation.text]
                position = start + len(body.rstrip()) if body.strip() else end
            if own:
                text = text._replace(segment=Segment.of([*parts, text.segment[position:]]), match=None)
            results.append(text)
            branches.append(translations)
        return results, branches

    def _divided(self, text: _Text, tokens: Tokens) -> list[Sentence]:
        protect, segment, language = self.options.protect, text.segment.strip(), self.direction.source
        if not (self.glossary or text.scanner.patterns or text.depth) and is_ordinary(segment.text, language, tokens):
            return [Sentence("", [], [Unit(segment.text)], [])]
        units = text.scanner.units(segment, tokens) if protect else words(segment.text)
        if text.plural_key in ("one", "=1"):
            units = [dataclasses.replace(unit, shown="1") if unit.text == "#" else unit for unit in units]
        if self.glossary:
            units = self.glossary.marked(units)
        named = functools.partial(with_names, language=language, tokens=tokens) if protect else None
        parts = sentences(units, language.base, named, split=self.options.split_sentences, whole=bool(text.match))
        for unit in (unit for part in parts for unit in (*part.prefix, *part.suffix)):
            if unit.kind is Kind.TERM:
                unit.text = term_alone(unit, self.direction.target.base)
            elif unit.kind is Kind.NUMBER:
                unit.text = self.numerals.respelt(unit.text)
        return parts

    def _sentences(self, model: Translator, cores: Sequence[_Core], advance: Advance) -> list[_Ranked]:
        """The n best translations of each sentence, with its spans in place."""
        stand_ins = functools.partial(self._stand_ins_of, model, lambda _: advance(0))
        readings = [
            first_reading(core.units, stand_ins(), model.tokens) if core.has_spans else Reading.plain(core.units)
            for core in cores
        ]
        # The share of the work that is left after the first search. A mark that the model is not shown costs most.
        later = sum(3 * (not all(each.shown)) + core.has_spans for core, each in zip(cores, readings, strict=True))
        first = len(cores) / (len(cores) + later)

        def search(tries: Sequence[tuple[int, Reading]], advance: Advance) -> list[list[Translation[str]]]:
            labels, matches = [cores[at].label for at, _ in tries], [self._shown(cores[at], own) for at, own in tries]
            texts = [reading.text() for _, reading in tries]
            return model.translate(texts, labels, advance, matches, every_letter=self.options.protect)

        def drafted(at: int, reading: Reading, ranked: Sequence[Translation[str]]) -> list[Draft]:
            spelt = (with_lost_capitals(each, self.direction.target, model.tokens) for each in ranked)
            return [Draft(reading, each, cores[at].text.scanner, "{}<>" + cores[at].text.banned) for each in spelt]

        found = search(list(enumerate(readings)), lambda done: advance(first * done))
        for core, (best, *_) in zip(cores, found, strict=True):
            if self.options.protect and len(core.units) > 1:
                insist_on_names(core.units, best.text, self.direction.target)
        drafts = {
            at: drafted(at, readings[at], ranked)
            for at, ranked in enumerate(found)
            if self.options.protect and not _is_finished(cores[at], readings[at].text(), ranked)
        }
        left = (1 - first) * len(cores)
        untried = {
            at: other_readings(best.reading, best.missing, stand_ins())
            for at, (best, *_) in drafts.items()
            if not best.is_clean
        }
        while tries := [(at, own.pop(0)) for at, own in untried.items() if own and not drafts[at][0].is_clean]:
            left /= 2
            for (at, reading), ranked in zip(tries, search(tries, _spread(advance, left, tries)), strict=True):
                drafts[at] = min(drafts[at], drafted(at, reading, ranked), key=lambda each: each[0].cost)
        unplaced = [draft for ranked in drafts.values() for draft in ranked if needs_links(draft)]
        links = dict(zip(unplaced, align(unplaced, model, _spread(advance, left, unplaced)), strict=True))
        return [
            [_placed(cores[at], draft, links.get(draft)) for draft in drafts[at]]
            if at in drafts
            else _as_segments(ranked)
            for at, ranked in enumerate(found)
        ]

    def _stand_ins_of(self, model: Translator, advance: Advance) -> StandIns:
        if model not in self._stand_ins:
            self._stand_ins[model] = StandIns.of(model, advance)
        return self._stand_ins[model]

    def _shown(self, core: _Core, reading: Reading) -> Match | None:
        """The sentence's match, with its target written as the reading writes the source."""
        if not (match := core.text.match) or not self.options.protect:
            return match
        target = accelerators.without_accelerators(match.source, without_invisibles(match.target))[1]
        return dataclasses.replace(match, target=reading.applied_to(core.text.scanner.units(Segment(target))))

    def _joined(self, text: _Text, parts: Sequence[Sentence], found: Sequence[_Ranked], branches: _Ranked) -> _Ranked:
        """The line's k-th translation is made of the k-th translation of each of its sentences."""
        is_assembled = len(parts) != 1 or bool(parts[0].prefix or parts[0].suffix or parts[0].core[0].before)
        if not is_assembled and not branches and not text.match:
            return found[0]
        results, cuts = [], sum(part.cut and bool(part.core) for part in parts)
        source = [unit for part in parts for unit in (Unit("", part.gap), *part.prefix, *part.core, *part.suffix)]
        for chosen in zip(*found, strict=False) if found else [()]:
            texts = (each.text for each in chosen)
            line = rejoined(parts, [next(texts) if part.core else Segment("") for part in parts])
            result = combined(line, [*chosen, *branches])
            result = dataclasses.replace(result, pieces=result.pieces + cuts, match=result.match and text.match)
            if self.options.protect and is_assembled and not guarantee.keeps_syntax(source, line, text.scanner):
                result = _untranslated(text.segment.strip(), result)
            results.append(result)
        return results


def _as_segments(ranked: Sequence[Translation[str]]) -> _Ranked:
    return [Translation(**vars(each) | {"text": Segment(each.text)}) for each in ranked]  # type: ignore[arg-type]


def _spread(advance: Advance, amount: float, items: Sequence[object]) -> Advance:
    """Reports the amount as the items are done, or at once if there are none."""
    advance(0 if items else amount)
    return lambda done: advance(amount * done / len(items))


def _banned(parts: Sequence[Sentence]) -> str:
    """A lone % would break a format string, a lone & markup, and a | a list of forms. Nor may a currency change."""
    units = [unit for part in parts for unit in (*part.prefix, *part.core, *part.suffix)]
    if not (spans := "".join(str(unit.segment) for unit in units if unit.kind is not Kind.TEXT)):
        return ""
    texts = {unit.text for unit in units if unit.kind is Kind.TEXT}
    risky = {*spans} & {*"%&|*`"} | ({"&"} if "<" in spans else set()) | (_MONEY if texts & _MONEY else set())
    return "".join(sorted(risky - texts))


def _is_finished(core: _Core, source: str, ranked: Sequence[Translation[str]]) -> bool:
    """Whether it is an ordinary sentence, to whose translations the model has added no span, loop or bracket."""
    return (
        not (core.is_fragment or core.has_spans or any(unit.shown for unit in core.units) or source.isupper())
        and all(_HARMLESS.fullmatch(text) for text in (source, *(each.text for each in ranked)))
        and not any(without_loops(source, each.text)[1] for each in ranked)
    )


def _placed(core: _Core, draft: Draft, links: np.ndarray | None) -> Translation[Segment]:
    if not draft.is_hopeless:
        placement = Placement(draft, links, is_fragment=core.is_fragment)
        for apart in (False, True):
            if (placed := placement.segment(apart=apart)) and guarantee.holds(core.units, placed, draft.scanner):
                return dataclasses.replace(combined(placed, [draft.translation]), repairs=tuple(placement.repairs))
    return _untranslated(joined(core.units).strip(), draft.translation)


def _untranslated(source: Segment, attempt: Translation[Any]) -> Translation[Segment]:
    return dataclasses.replace(attempt, text=source, repairs=(Repair("untranslated", str(source)),))
