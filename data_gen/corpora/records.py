"""Rows that carry their own labels: the records of JSON and Parquet, and the units of TMX, TBX, XLIFF and PO."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from data_gen.base.errors import UserError
from data_gen.corpora import one_side
from data_gen.corpora.batch import MISSING_SIDE, Batch, Fault, Reading, Row, gather
from data_gen.corpora.columns import Choice, Selection, choose, choose_by_content, closeness, kinds_of
from data_gen.text.lines import normalise

SAMPLE_ROWS = 500
# The keys of a unit that states its two languages, or leaves them blank.
UNIT_KEYS = ("source_lang", "target_lang", "source", "target")
_MOST_OBJECTS = 20
MOST_COLUMNS = 1000

# A line or row number, with keys and their values, or with a fault. `outer.inner` is a key of an inner object.
Record = tuple[int, tuple[str, ...], Sequence[Any] | Fault]


def read(records: Iterator[Record], name: str, wanted: Selection, what: str, unit: str = "line") -> Reading:
    """`what` is the format's word for its records, such as "TMX unit"."""
    sample = list(itertools.islice(records, SAMPLE_ROWS))
    records = itertools.chain(sample, records)
    if 2 * len({number for number, _, _ in sample}) < len(sample):  # A line with many records locates none.
        records, unit = ((number, *record[1:]) for number, record in enumerate(records, 1)), what.split()[-1]
    examples: dict[tuple[str, ...], list[list[str]]] = {}
    for _, keys, values in sample:
        if not isinstance(values, Fault):
            examples.setdefault(keys, []).append([value if isinstance(value, str) else "" for value in values])
    by_label = functools.lru_cache(maxsize=256)(lambda keys: _choose(keys, examples.get(keys, []), wanted, name))
    usual = sorted(examples, key=lambda keys: -len(examples[keys]))
    keys = next((keys for keys in usual if by_label(keys)), usual[0] if usual else ())
    first = by_label(keys) or _choose_unlabelled(keys, examples.get(keys, []), wanted)
    width = len(first.texts) if first else 1 if wanted.side is not None else len(wanted.labels)

    def rows() -> Iterator[Row]:
        matched, refusal = False, None
        for number, own_keys, values in records:
            choice = first if own_keys == keys else by_label(own_keys)
            row = values if isinstance(values, Fault) else _row(choice, values, wanted, width)
            yield number, row
            if not (matched := matched or not isinstance(row, Fault)) and not isinstance(values, Fault):
                refusal = refusal or _refusal(f"{name}, {unit} {number}", what, own_keys, values, choice, wanted)
        if refusal and not matched:
            raise refusal

    batches = gather(rows(), width, unit)
    return described(batches, first, keys, examples[keys][0], wanted) if first else Reading("by language", batches)


def _row(choice: Choice | None, values: Sequence[Any], wanted: Selection, width: int) -> Sequence[str] | Fault:
    if choice:
        for index in choice.texts:
            if not isinstance(values[index], str):
                break
        else:
            cells = [value if isinstance(value, str) else "" for value in values] if choice.said else values
            row = choice.pick(cells, wanted)
            # Of one side, some records may lack the id that others have.
            return row if isinstance(row, Fault) or len(row) == width else [*row, ""][:width]
    return Fault(MISSING_SIDE, " ".join(value for value in values if isinstance(value, str)))


def _choose(keys: tuple[str, ...], rows: list[list[str]], wanted: Selection, name: str) -> Choice | None:
    if len(keys) > MOST_COLUMNS:
        return None
    objects, inner = ([key.rpartition(".")[part] for key in keys] for part in (0, 2))
    if wanted.side is not None:
        return one_side.choose_column(keys, rows, wanted, name) or one_side.choose_column(inner, rows, wanted, name)
    if (numbers := wanted.numbers) is not None:
        return Choice(numbers) if all(0 <= number < len(keys) for number in numbers) else None
    # Prefer an object that holds both languages to an `id` or `source` key elsewhere in the record.
    for outer in list(dict.fromkeys(["", *objects]))[:_MOST_OBJECTS]:
        labels = [label if owner == outer else "" for owner, label in zip(objects, inner, strict=True)]
        if Selection(wanted.labels, True, wanted.corpus).find(labels, name) and (
            found := choose(labels, rows, wanted, name)
        ):
            return found
    return choose(keys, rows, wanted, name) or choose(inner, rows, wanted, name)


def _choose_unlabelled(keys: tuple[str, ...], rows: list[list[str]], wanted: Selection) -> Choice | None:
    """Keys that name nothing are passed over only if they are positions, or if cells say the languages."""
    if not rows or len(keys) > MOST_COLUMNS:
        return None
    if wanted.side is not None:
        return one_side.only_text(keys, rows, wanted)
    choice = None if wanted.explicit else choose_by_content(rows, wanted)
    return choice if choice and (choice.said or all(map(str.isdecimal, keys))) else None


def _refusal(
    place: str, what: str, keys: Sequence[str], values: Sequence[Any], choice: Choice | None, wanted: Selection
) -> UserError:
    cells = [value if isinstance(value, str) else "" for value in values]
    if choice and not choice.direction(cells, wanted):
        said = " to ".join(normalise(cells[index][:30]) or "?" for index in choice.said if index is not None)
        return UserError(
            f"{place}: the text is {said}, and no {what} is {' to '.join(wanted.labels)}. Check --source_lang and "
            f"--target_lang, or read it as it is with {wanted.flag(*(keys[index] for index in choice.texts))}."
        )
    texts = [key for key, kind in zip(keys, kinds_of([cells]), strict=True) if kind == "text"]
    if wanted.side is not None:
        return one_side.unsettled(place, f"{what}s", keys, texts, wanted)
    if len(texts) == 1 == len([cell for cell in cells if any(map(str.isalpha, cell))]):
        return UserError(
            f"{place}: each {what} holds text only under {normalise(texts[0][:30])!r}, so the file has one language. "
            "Give it with its translation, as SOURCE,TARGET."
        )
    return wanted.not_found(place, f"{what} with text", keys, texts if len(texts) > 1 else keys)


def described(
    batches: Iterator[Batch], choice: Choice, labels: Sequence[str], row: Sequence[str], wanted: Selection
) -> Reading:
    """Says which column is which. `labels` are empty for a table without a header, and `row` is any row."""
    names = [repr(normalise(labels[index][:30])) if labels else f"column {index + 1}" for index in choice.texts]
    if wanted.side is not None:
        return Reading(f"the text is {names[0]}", batches, keyed=len(names) > 1)
    row, opposite = [*row, *[""] * len(labels)], dataclasses.replace(wanted, labels=wanted.labels[::-1])
    is_said = (step := choice.direction(row, wanted)) != 1 or choice.direction(row, opposite) != 1
    source, *targets = names[:: step or 1]
    how = f"the source is {source} and the target {', '.join(targets)}"
    if is_said:
        return Reading(f"{how}, by the languages that the file states for each pair", batches)
    if wanted.explicit or (
        labels and any(map(closeness, (labels[i].rpartition(".")[2] for i in choice.texts), wanted.labels))
    ):
        return Reading(how, batches)
    return Reading(how, batches, swap=wanted.flag(*(labels[i] if labels else i + 1 for i in choice.texts[::-1])))


def with_header(reading: Reading, place: object) -> Reading:
    """Adds where a table's header is, if it has one."""
    return dataclasses.replace(reading, how=f"{f'the header is {place}' if place else 'no header'}; {reading.how}")
