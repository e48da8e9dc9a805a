"""Turns the units of any format into rows: a source and its translations, or the texts of one side."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora.batch import Fault, Reading, Row, gather
from data_gen.corpora.columns import Choice, Rows, Selection, closeness, key_column, kinds_of
from data_gen.corpora.files import InputFile
from data_gen.corpora.labels import UNKNOWN, direction_in
from data_gen.corpora.tables import SAMPLE_ROWS
from data_gen.formats import BILINGUAL, Format, State, Unit
from data_gen.formats.catalogue import are_keys
from data_gen.text.languages import Direction, Language
from data_gen.text.lines import normalise

OTHER_LANGUAGES = "other_languages"


class Picker:
    """The first units decide which texts are read. A unit with other labels than theirs is chosen from by its own."""

    def __init__(self, units: Iterator[Unit], file: InputFile, format_: Format, selection: Selection) -> None:
        self._file, self._format, self._selection, self._place = file, format_, selection, format_.place
        if selection.with_codes:
            units = (dataclasses.replace(unit, texts=unit.marked) if unit.marked else unit for unit in units)
        if selection.side is not None and not set(selection.columns) & set(BILINGUAL):
            units = (_one_side(unit, selection) if unit.labels == BILINGUAL else unit for unit in units)
        sample = list(itertools.islice(units, SAMPLE_ROWS))
        self._units: Iterator[Unit] = itertools.chain(sample, units)
        if 2 * len({unit.line for unit in sample}) < len(sample):  # A line with many units locates none.
            self._units = (dataclasses.replace(unit, line=number) for number, unit in enumerate(self._units, 1))
            self._place = format_.noun
        self._examples: dict[tuple[str, ...], list[Sequence[str | None]]] = {}
        for unit in filter(lambda unit: unit.labels, sample):
            self._examples.setdefault(unit.labels, []).append(unit.texts)
        self._by_label = functools.lru_cache(maxsize=256)(
            lambda labels: selection.by_label(labels, self._examples.get(labels, []), file.name)
        )
        usual = sorted(self._examples, key=lambda labels: -len(self._examples[labels]))
        self._labels = next(filter(self._by_label, usual), usual[0] if usual else ())
        rows: Rows = self._examples.get(self._labels, [])
        self._choice = self._by_label(self._labels) or selection.by_content(self._labels, rows)
        if format_.is_table and rows and not self._choice:  # No later row has other labels.
            raise self._refusal(next(unit for unit in sample if unit.labels), None)
        if self._choice and not self._choice.is_named and self._labels != BILINGUAL and selection.side is None:
            self._refuse_keys([[row[index] or "" for index in self._choice.texts] for row in rows])
        self._width = len(selection.labels) if selection.side is None else 1
        if self._choice:
            last = self._labels[self._choice.texts[-1]]
            self._width += max((len(unit.further[last]) for unit in sample if unit.further), default=0)
        is_keyed = selection.side is not None and self._choice and not self._choice.is_named
        self._key = key_column(self._labels, rows, self._choice) if self._choice and is_keyed else None
        self._is_keyed = bool(is_keyed and (self._key is not None or any(unit.key for unit in sample)))
        ids = [row[self._key] or "0" for row in rows] if self._key is not None else [unit.key for unit in sample]
        is_named = any(unit.context for unit in sample) or (
            self._key is not None and self._labels[self._key].casefold() == "key"
        )
        self._is_numbered = not is_named and all(any(map(str.isdecimal, each or "0")) for each in ids)

    def reading(self, within: str = "") -> Reading:
        batches = gather(self._rows(), self._width, self._place, within)
        if not (choice := self._choice):
            return Reading("by language" if self._examples else "it is empty", batches)
        selection, row = self._selection, self._examples[self._labels][0]
        names = [self._name(index) for index in choice.texts][:: selection.step(choice, row) or 1]
        if selection.side is not None:
            name = names[selection.position if choice.languages else 0]
            how = "by key" if self._is_keyed and not self._is_numbered and name == "'text'" else f"the text is {name}"
            return Reading(how, batches, keyed=self._is_keyed, numbered=self._is_numbered)
        how = f"the source is {names[0]} and the target {', '.join(names[1:])}"
        opposite = Selection(Direction(*selection.direction).reversed)
        if selection.step(choice, row) != 1 or opposite.step(choice, row) != 1:
            return Reading(f"{how}, by the languages that the file states for each pair", batches)
        chosen = self._chosen
        if not choice.is_named and not any(map(closeness, chosen, selection.direction)):
            check_name(self._file, selection, chosen)
        return Reading(how, batches)

    def _refuse_keys(self, rows: list[list[str]]) -> None:
        """A term that is the same in both languages is no sign of a key."""
        rows = [row for row in rows if row[0] != row[1]]
        for column in zip(*rows, strict=True):
            if are_keys(column):
                raise self._has_keys(column[-1], f", or if they are text, {self._selection.flag(*self._chosen)}")

    @property
    def _chosen(self) -> list[str]:
        return [self._labels[index] for index in self._choice.texts] if self._choice else []

    def _has_keys(self, example: str, other_remedy: str = "") -> UserError:
        return UserError(
            f"{self._file.name} is text in one language, with keys such as {normalise(example[:60])!r} in place of "
            f"the other. Give the catalogues of both languages as SOURCE,TARGET{other_remedy}."
        )

    def _name(self, index: int) -> str:
        label = self._labels[index]
        return f"column {label}" if label == str(index + 1) else repr(normalise(label[:30]))

    def _rows(self) -> Iterator[Row]:
        has_pair, refusal = False, None
        # Nearly every unit of a large corpus only needs its two texts taken out, so that has a short cut.
        is_simple = self._choice and not self._choice.languages and len(self._choice.texts) == self._width == 2
        take = operator.itemgetter(*self._choice.texts) if self._choice and is_simple else None
        for unit in self._units:
            is_usual = unit.labels == self._labels
            if take and is_usual and not unit.state and None not in (pair := take(unit.texts)):
                has_pair = True
                yield unit.line, pair, unit.context
                continue
            choice = self._choice if is_usual else self._by_label(unit.labels)
            key = unit.texts[self._key] or "" if is_usual and self._key is not None else unit.key
            key = unit.context if self._selection.side is None else key
            texts = self._texts(unit, choice)
            if not isinstance(texts, Fault):
                has_pair = True
            elif not (has_pair or refusal or unit.state):
                refusal = self._refusal(unit, choice)
            yield unit.line, texts, key
        if refusal and not has_pair:
            raise refusal

    def _texts(self, unit: Unit, choice: Choice | None) -> Sequence[str] | Fault:
        chosen = choice.texts if choice else []
        reason: str | None = unit.state
        if choice and choice.languages and not reason:
            step, side = self._selection.step(choice, unit.texts), self._selection.position
            reason, chosen = None if step else OTHER_LANGUAGES, chosen[:: step or 1]
            chosen = chosen if self._selection.side is None else chosen[side : side + 1]
        texts = [unit.texts[index] for index in chosen]
        if reason or not texts or None in texts:
            return Fault(str(reason or self._format.incomplete), " ".join(filter(None, texts or unit.texts)))
        if unit.further:
            texts += unit.further[unit.labels[chosen[-1]]]
        return texts

    def _refusal(self, unit: Unit, choice: Choice | None) -> UserError:
        """Why the file gives no pair, by one of its units."""
        selection, labels, noun = self._selection, unit.labels, self._format.noun
        place, flag = f"{self._file.name}, {self._place} {unit.line}", selection.flag
        if choice and self._format.incomplete is State.NO_VALUE and None in (unit.texts[i] for i in choice.texts):
            return UserError(
                f"{place}: a formula has no stored value. "
                "Open the workbook in Excel or LibreOffice, mend any errors, and save it."
            )
        if labels == BILINGUAL and selection.side is None and unit.texts[2] is None:
            return self._has_keys(unit.key)
        if labels == BILINGUAL and selection.side is not None and not selection.columns:
            return UserError(
                f"{place}: the text is in {normalise(unit.texts[1][:30])}, but this file is to give "
                f"{selection.direction[selection.position]}. Give SOURCE,TARGET in that order, and check "
                "--source_lang and --target_lang."
            )
        if choice and not selection.step(choice, unit.texts):
            stated = [normalise((unit.texts[i] or "?")[:30]) for i in choice.languages if i is not None]
            return UserError(
                f"{place}: the text is {' to '.join(stated)}, and no {noun} is {' to '.join(selection.direction)}. "
                "Check --source_lang and --target_lang, or read it as it is with "
                f"{flag(*(labels[index] for index in choice.texts))}."
            )
        kinds = kinds_of(self._examples.get(labels) or [unit.texts])
        texts = [label for label, kind in zip(labels, kinds, strict=False) if kind == "text"]
        seen = unit.texts if all(map(str.isdecimal, labels)) else labels
        shown = ", ".join(repr(normalise((each or "")[:30])) for each in seen[:12]) or "none"
        if selection.side is not None:
            return UserError(
                f"{place}: this file is to give one language, but it has {shown}. Give a bilingual file by itself, "
                f"give plain text the suffix .txt, or name the text of each file, as in {flag(*texts[:1], *texts[:1])}."
            )
        if len(labels) == 1 or len(texts) == 1 == sum(any(map(str.isalpha, each or "")) for each in unit.texts):
            return UserError(
                f"{self._file.name} is text in one language: only one column or key has text. Give it with its "
                "translation, as SOURCE,TARGET or by their prefix, or make one with `backtranslate`. If it is a table, "
                "give it the suffix .csv and a first line that names its separator, such as sep=,"
            )
        return UserError(
            f"{place}: found no {'columns' if self._format.is_table else f'{noun} with text'} for "
            f"{' and '.join(selection.labels)}; there are: {shown}. Check --source_lang and --target_lang, or choose "
            f"the source and the target, as in {flag(*(texts if len(texts) > 1 else labels))}."
        )


def _one_side(unit: Unit, selection: Selection) -> Unit:
    """The text that a catalogue's unit has in the language of one side. It stays as it is if it has none."""
    (source_language, target_language, source, target), own = (
        unit.texts,
        Language(selection.direction[selection.position]),
    )
    in_source = source is not None and (own.closeness(source_language) if source_language else not selection.position)
    in_target = (
        own == UNKNOWN or own.closeness(target_language) if target_language else not (in_source and source_language)
    )
    state = unit.state or (None if target else State.UNTRANSLATED)
    if in_source and not (in_target and state is not State.UNTRANSLATED):
        target, state = source, State.OBSOLETE if state is State.OBSOLETE else None
    elif not in_target:
        return unit
    return Unit(unit.line, ("text",), [target or ""], state, unit.key, unit.context or unit.key)


def check_name(file: InputFile, selection: Selection, columns: Sequence[object]) -> None:
    """For a file that does not say which of its `columns` is which language. Its name must fit their order."""
    source, target = selection.direction
    if direction_in(file.plain_name.name, source, target) < 0:
        raise UserError(
            f"{file.name}: its name has {target} before {source}, but nothing in it says which side is which. Give "
            f"{selection.flag(*columns[::-1])} if its first side is {target}, "
            f"or {selection.flag(*columns)} if it is {source}."
        )
