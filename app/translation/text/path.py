"""Lines in, lines out: the steps of the text path, in order. Each step takes all the lines, to fill batches."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence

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
from app.translation.text.sentences import Segment, fused, loose_tags_as_words, rejoined, segments
from app.translation.text.spans import Kind, Scanner, Unit, without_invisibles, words
from app.translation.translator import Advance, Translator
from data_gen.options import DataOptions
from data_gen.text.languages import Direction
from data_gen.text.lines import CONTROL

_DEEPEST_CHOICE = 8  # ICU plurals and selects that are nested more deeply stay as they are.
_SENTENCES_AT_ONCE = 4096
_BREAKS = re.compile("\r\n|[\v\f\r\x1c-\x1e\x85\u2028\u2029]")


@dataclasses.dataclass(frozen=True)
class _Text:
    """A line, or a branch of an ICU message."""

    text: str
    label: str  # Seeds its samples.
    depth: int = 0
    plural_key: str = ""  # Of the innermost plural that it is in: one, other, =0.

    @property
    def in_plural(self) -> bool:
        return bool(self.plural_key)


@dataclasses.dataclass(frozen=True)
class _Sentence:
    units: list[Unit]
    label: str
    scanner: Scanner
    banned: str
    is_fragment: bool


class TextPath:
    """Making one reads the glossary. A line's translation does not depend on the other lines."""

    def __init__(self, options: TextOptions, data: DataOptions, *, swapped: bool = False) -> None:
        """`data` has the model's languages, and the flags for reading the glossary. `swapped` turns both round."""
        self.options, self._data = options, data
        self.glossary = Glossary.read(options.glossary, data, swapped=swapped) if options.glossary else None
        direction = Direction.of(data.source_lang, data.target_lang)
        self.direction = direction.reversed if swapped else direction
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
        lines: Sequence[str],
        tag: str | None = None,
        labels: Sequence[str] = (),
        advance: Advance = lambda _: None,
    ) -> list[list[Translation]]:
        """The n best translations of each line. The other arguments are those of `Translator.translate`."""
        labels = labels or [str(number) for number in range(len(lines))]
        if not self.options.protect and not self.options.split_sentences:
            return model.translate(lines, tag, labels, advance)
        clean = without_invisibles if self.options.protect else lambda line: CONTROL.sub("", line).lstrip("\ufeff")
        texts = [_Text(clean(_BREAKS.sub(_break, line)), label) for line, label in zip(lines, labels, strict=True)]
        return self._lines(model, tag, texts, advance)

    def _lines(
        self, model: Translator, tag: str | None, texts: Sequence[_Text], advance: Advance
    ) -> list[list[Translation]]:
        texts, branches = self._with_translated_branches(model, tag, texts)
        divided = [self._segments(text) for text in texts]
        sentences = [
            _Sentence(
                part.sentence,
                f"{text.label}.{number}" if number else text.label,
                self._scanners[text.in_plural],
                banned,
                is_fragment=bool(text.depth or part.suffix or (number + 1 < len(parts) and parts[number + 1].cut)),
            )
            for text, parts, banned in zip(texts, divided, map(_banned, divided), strict=True)
            for number, part in enumerate(parts)
            if part.sentence
        ]
        if not sentences:
            advance(len(texts))
        found = itertools.chain.from_iterable(
            self._sentences(
                model,
                tag,
                sentences[first : first + _SENTENCES_AT_ONCE],
                lambda n: advance(n * len(texts) / len(sentences)),
            )
            for first in range(0, len(sentences), _SENTENCES_AT_ONCE)
        )
        return [
            self._joined(text, parts, [next(found) for part in parts if part.sentence], inner)
            for text, parts, inner in zip(texts, divided, branches, strict=True)
        ]

    def _with_translated_branches(
        self, model: Translator, tag: str | None, texts: Sequence[_Text]
    ) -> tuple[list[_Text], list[list[Translation]]]:
        """Translates each branch of an ICU message by itself. To its sentence, the message is then a placeholder."""
        places = [
            list(self._scanners[text.in_plural].branches(text.text))
            if self.options.protect and text.depth < _DEEPEST_CHOICE
            else []
            for text in texts
        ]
        inner = [
            _Text(text.text[start:end], f"{text.label}:{start}", text.depth + 1, key or text.plural_key)
            for text, own in zip(texts, places, strict=True)
            for start, end, key in own
        ]
        found = iter(self._lines(model, tag, inner, lambda _: None) if inner else ())
        results, branches = [], []
        for text, own in zip(texts, places, strict=True):
            parts, position, translations = [], 0, [next(found)[0] for _ in own]
            for (start, end, _), translation in zip(own, translations, strict=True):
                body = text.text[start:end]
                parts += [text.text[position : end - len(body.lstrip())], translation.text]
                position = start + len(body.rstrip()) if body.strip() else end
            results.append(dataclasses.replace(text, text="".join([*parts, text.text[position:]])) if own else text)
            branches.append(translations)
        return results, branches

    def _segments(self, text: _Text) -> list[Segment]:
        protect = self.options.protect
        units = self._scanners[text.in_plural].units(text.text.strip()) if protect else words(text.text.strip())
        if text.plural_key in ("one", "=1"):
            units = [dataclasses.replace(unit, shown="1") if unit.text == "#" else unit for unit in units]
        if self.glossary:
            units = self.glossary.marked(units)
        loose_tags_as_words(units)
        parts = segments(fused(units), self._source_lang, split=self.options.split_sentences, protect=protect)
        for unit in (unit for part in parts for unit in (*part.prefix, *part.suffix) if unit.kind is Kind.TERM):
            unit.text = term_alone(unit, self._target_lang)
        return parts

    def _sentences(
        self, model: Translator, tag: str | None, sentences: Sequence[_Sentence], advance: Advance
    ) -> list[list[Translation]]:
        """The n best translations of each sentence, with its spans in place."""
        if self.options.protect:
            recase([each.units for each in sentences], self._source_lang, model.count_tokens)
        readings = [self._first_reading(model, tag, each.units) for each in sentences]
        sources = [reading.text() for reading in readings]
        found = model.translate(sources, tag, [each.label for each in sentences], advance)
        drafts = {
            number: self._drafts(sentence, readings[number], found[number])
            for number, sentence in enumerate(sentences)
            if self.options.protect and not _is_finished(sentence, sources[number], found[number])
        }
        others = [
            (number, reading)
            for number, (best, *_) in drafts.items()
            if best.missing or best.faults or unreadable(best.reading.units)
            for reading in best.alternatives(self._stand_ins_of(model, tag))
        ]
        if others:
            labels = [sentences[number].label for number, _ in others]
            again = model.translate([reading.text() for _, reading in others], tag, labels, lambda _: advance(0))
            for (number, reading), ranked in zip(others, again, strict=True):
                rivals = drafts[number], self._drafts(sentences[number], reading, ranked)
                drafts[number] = min(rivals, key=lambda each: each[0].cost)
        unplaced = [draft for ranked in drafts.values() for draft in ranked if needs_links(draft)]
        links = dict(zip(unplaced, align(unplaced, model, tag), strict=True))
        for number, own in drafts.items():
            is_fragment = sentences[number].is_fragment
            found[number] = [
                self._checked(
                    sentences[number],
                    draft,
                    Placement(draft, links.get(draft), self._target_lang, is_fragment=is_fragment),
                )
                for draft in own
            ]
        return found

    def _first_reading(self, model: Translator, tag: str | None, units: Sequence[Unit]) -> Reading:
        """Numbers and terms are left as they are, since the model translates best what it has seen in training."""
        opaque = unreadable(units)
        plain = Reading.plain(units)
        return plain.with_stand_ins(opaque, self._stand_ins_of(model, tag), as_numbers=False) if opaque else plain

    def _stand_ins_of(self, model: Translator, tag: str | None) -> StandIns:
        if tag not in self._stand_ins:
            self._stand_ins[tag] = StandIns.of(model, tag)
        return self._stand_ins[tag]

    def _drafts(self, sentence: _Sentence, reading: Reading, ranked: Sequence[Translation]) -> list[Draft]:
        return [Draft(reading, each, sentence.scanner, self._numerals, sentence.banned) for each in ranked]

    def _checked(self, sentence: _Sentence, draft: Draft, placement: Placement) -> Translation:
        """Tries ever blunter remedies. The last is the source itself, which cannot fail."""
        source = _with_terms(sentence.units).strip()
        for remedy in (lambda: None, placement.keep_source_order, placement.keep_apart):
            remedy()
            if (text := placement.text()) and guarantee.holds(source, text, sentence.scanner, self._numerals):
                return dataclasses.replace(draft.translation, text=text, repairs=tuple(placement.repairs))
        return dataclasses.replace(draft.translation, text=source, repairs=(Repair("untranslated", source),))

    def _joined(
        self, text: _Text, parts: Sequence[Segment], found: Sequence[list[Translation]], branches: list[Translation]
    ) -> list[Translation]:
        """The line's k-th translation is made of the k-th translation of each of its sentences."""
        results, cuts = [], sum(part.cut and bool(part.sentence) for part in parts)
        is_assembled = self.options.protect and (len(parts) > 1 or any(part.prefix or part.suffix for part in parts))
        source = rejoined(parts, [_with_terms(part.sentence).strip() for part in parts]) if is_assembled else ""
        for chosen in zip(*found, strict=False) if found else [()]:
            texts = (each.text for each in chosen)
            line = rejoined(parts, [next(texts) if part.sentence else "" for part in parts])
            if (text.depth or branches) and "'" not in text.text:
                line = line.replace("'", "’")  # In an ICU message, ' before a brace or # would make plain text of it.
            result = combined(line, [*chosen, *branches])
            result = dataclasses.replace(result, pieces=result.pieces + cuts)
            # Sentences that pass the check one by one may still fail it together.
            if source and not guarantee.holds(source, line, self._scanners[text.in_plural], self._numerals):
                result = dataclasses.replace(result, text=source, repairs=(Repair("untranslated", source),))
            results.append(result)
        return results


def _break(match: re.Match[str]) -> str:
    return "\n" if match[0] == "\r\n" else " "


def _banned(parts: Sequence[Segment]) -> str:
    """A lone % would break a line that is a format string, and a lone & one that is markup."""
    units = [unit for part in parts for unit in (*part.prefix, *part.sentence, *part.suffix)]
    spans = [unit.text for unit in units if unit.kind is not Kind.TEXT]
    risky = "%" * any("%" in span for span in spans) + "&" * any(span[0] in "<&" for span in spans)
    return "{}<>" + "".join(mark for mark in risky if all(unit.text != mark for unit in units))


def _is_finished(sentence: _Sentence, source: str, ranked: Sequence[Translation]) -> bool:
    """Whether it is an ordinary sentence, to whose translations the model has added no span, loop or lone bracket."""
    if sentence.is_fragment or any(unit.kind is not Kind.TEXT or unit.shown for unit in sentence.units):
        return False
    return not (source.isupper() and in_capitals(sentence.units)) and not any(
        without_loops(source, each.text)[1]
        or brackets.paired(brackets.ANY.findall(each.text))[1]
        or any(character in each.text for character in sentence.banned)
        or any(kind is not Kind.NUMBER for *_, kind in sentence.scanner.spans(each.text))
        for each in ranked
    )


def _with_terms(units: Sequence[Unit]) -> str:
    return "".join(unit.before + (unit.targets or [unit.text])[0] for unit in units)
