"""Files that each hold one side, and whose lines or records correspond one to one."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora import one_side, records, tables
from data_gen.corpora.batch import BATCH_ROWS, MALFORMED, Batch, Cells, Fault, Reading, Row, gather
from data_gen.corpora.columns import Selection
from data_gen.corpora.files import InputFile
from data_gen.text.lines import normalise

PLAIN = "plain text"
# Up to this many rows are held in memory, so that they can be paired by id in any order.
_MOST_REORDERED = 100_000


def read_plain(file: InputFile) -> Reading:
    def batches() -> Iterator[Batch]:
        done = 0
        for lines in file.line_blocks():
            yield Batch(range(done + 1, done + len(lines) + 1), [lines])
            done += len(lines)

    return Reading(PLAIN, batches())


def read_table(sample: list[Cells], rows: Iterable[Cells], name: str, wanted: Selection, unit: str = "line") -> Reading:
    """A table's one column of text. A blank row keeps its place if there is no other column."""
    usual = tables.usual_rows(sample)
    # A title that a spreadsheet has padded has one cell of text.
    usual = usual[
        next((i for i, (_, cells) in enumerate(usual[:10]) if sum(map(bool, cells)) > 1 or not cells[0]), 0) :
    ]
    (start, first), others = usual[0], [cells for _, cells in usual[1:]]
    # Numbers in --columns would choose a column of any row.
    by_name = dataclasses.replace(wanted, explicit=wanted.explicit and not wanted.numbers)
    named = one_side.choose_column(first, others, by_name, name)
    # A language that comes again in the next row is no heading, but that row's language.
    is_named = named and not (others and others[0][named.texts[0]] == first[named.texts[0]])
    is_from_pandas = not first[0] and all(row[0].isdecimal() for row in others)  # Its index has no heading.
    is_headed = is_named or (len(first) > 1 and (is_from_pandas or tables.has_unknown_header(usual)))
    keys = tuple(first) if is_headed else tuple(map(str, range(1, len(first) + 1)))
    found: Iterator[records.Record] = (
        (line, keys, cells if len(cells) == len(keys) else Fault(MALFORMED, " ".join(cells)))
        for line, cells in rows
        if not (is_headed and line <= start) and (len(keys) == 1 or any(map(normalise, cells)))
    )
    return records.with_header(records.read(found, name, wanted, "row", unit), is_headed and f"{unit} {start}")


def joined(names: Sequence[str], sides: Sequence[Reading], wanted: Selection) -> Reading:
    """The first side gives the source, and each of the others all its texts."""
    ways = list(dict.fromkeys(side.how for side in sides))
    is_plain = ways == [PLAIN]
    how = f"{len(sides)} files, the source first: {' | '.join(side.how for side in sides) if ways[1:] else ways[0]}"
    warnings = [warning for side in sides for warning in side.warnings]
    return Reading(how, _zipped(names, sides, wanted, "lines" if is_plain else "sentences"), warnings)


def in_one_order(sides: Sequence[Reading]) -> list[int]:
    """Puts the rows of files with the same ids in the order of the first. Returns the sides that share ids."""
    keyed = [index for index, side in enumerate(sides) if side.keyed]
    if len(keyed) < 2:
        return []
    heads = {index: _head(sides[index]) for index in keyed}
    ids = {index: [row[-1] for _, row in heads[index][1] if not isinstance(row, Fault)] for index in keyed}
    first = ids[keyed[0]]
    for index in keyed[1:]:
        batch, rows = heads[index]
        if batch and ids[index] != first and sorted(ids[index]) == sorted(set(first)) and len(rows) == len(first):
            by_id = dict(zip(ids[index], rows, strict=True))
            sides[index].batches = gather([by_id[key] for key in first], len(batch.columns), batch.unit, batch.within)
    # Each language may number its sentences in its own way.
    return [index for index in keyed if 2 * len(set(first) & set(ids[index])) > len(first)]


def _head(side: Reading) -> tuple[Batch | None, list[Row]]:
    """Some rows, which the side still yields. If they are all it has, one of their batches."""
    batches = list(itertools.islice(side.batches, _MOST_REORDERED // BATCH_ROWS + 1))
    side.batches = itertools.chain(batches, side.batches)
    is_whole = 0 < len(batches) <= _MOST_REORDERED // BATCH_ROWS
    return batches[0] if is_whole else None, [row for batch in batches for row in batch.rows()]


def _zipped(names: Sequence[str], sides: Sequence[Reading], wanted: Selection, noun: str) -> Iterator[Batch]:
    keyed = in_one_order(sides)
    empty, done = Batch([], [[]]), 0
    waiting = [empty] * len(sides)
    while True:
        waiting = [batch or next(side.batches, empty) for batch, side in zip(waiting, sides, strict=True)]
        if not (count := min(BATCH_ROWS, *map(len, waiting))):
            break
        parts = [batch.part(0, count) for batch in waiting]
        faults = {index: fault for part in parts for index, fault in part.faults.items()}
        for index in keyed[1:]:
            check_ids((names[keyed[0]], names[index]), (parts[keyed[0]], parts[index]), wanted)
        texts = [part.columns[: -1 if side.keyed else None] for part, side in zip(parts, sides, strict=True)]
        columns = [texts[0][0], *itertools.chain.from_iterable(texts[1:])]
        for column, index in itertools.product(columns if faults else (), faults):
            column[index] = ""
        yield dataclasses.replace(parts[0], columns=columns, faults=faults)
        waiting = [batch.part(count) for batch in waiting]
        done += count
    surplus = [
        _up_to_last_text(itertools.chain([batch], side.batches)) for batch, side in zip(waiting, sides, strict=True)
    ]
    if any(surplus):
        shortest, longest = list(map(len, waiting)).index(0), surplus.index(max(surplus))
        (first, one), (second, other) = sorted([(shortest, done), (longest, done + surplus[longest])])
        raise UserError(
            f"{names[first]} has {one:,} {noun} but {names[second]} has {other:,}. "
            f"{noun[:-1].capitalize()} N of one must translate {noun[:-1]} N of the other: "
            f"find the missing or extra {noun}."
        )


def check_ids(names: tuple[str, str], batches: tuple[Batch, Batch], wanted: Selection) -> None:
    for index, (one, other) in enumerate(zip(batches[0].columns[-1], batches[1].columns[-1], strict=False)):
        if one != other and one and other:
            first, second = (
                f"{name}, {each.place(each.lines[index])}" for name, each in zip(names, batches, strict=True)
            )
            raise UserError(
                f"{first} has the id {one[:60]!r}, but {second} has {other[:60]!r}. Give both files the same ids, "
                f"or pair their rows by position by naming the text of each: {wanted.flag()}."
            )


def _up_to_last_text(batches: Iterable[Batch]) -> int:
    """Counts rows, without the blank ones at the end."""
    texts = itertools.chain.from_iterable(batch.columns[0] for batch in batches)
    return max((number for number, text in enumerate(texts, 1) if normalise(text).strip()), default=0)
