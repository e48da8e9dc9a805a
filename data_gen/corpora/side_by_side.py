"""Files that each hold one side. Their rows are paired by key if they have keys, and otherwise by position."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora.batch import BATCH_ROWS, Batch, Fault, Reading, Row, gather
from data_gen.corpora.columns import Selection
from data_gen.formats import State
from data_gen.formats.file import File
from data_gen.text.lines import normalise

PLAIN = "plain text"
# Up to this many rows are held in memory, so that they can be paired by key in any order.
_MOST_REORDERED = 100_000

_Key = tuple[str, int]  # A key, and how often it has occurred.


def read_plain(file: File) -> Reading:
    """Most corpora are plain text, so its lines stay in blocks and are never made units."""

    def batches() -> Iterator[Batch]:
        done = 0
        for lines in file.line_blocks:
            yield Batch(range(done + 1, done + len(lines) + 1), [lines])
            done += len(lines)

    return Reading(PLAIN, batches())


def joined(names: Sequence[str], sides: Sequence[Reading], selection: Selection) -> Reading:
    """The first side gives the source, and each of the others all its texts."""
    ways = [side.how for side in sides]
    how = f"{len(sides)} files, the source first: {' | '.join(ways) if len(set(ways)) > 1 else ways[0]}"
    warnings = [warning for side in sides for warning in side.warnings]
    return Reading(how, _zipped(names, sides, selection, "line" if set(ways) == {PLAIN} else "sentence"), warnings)


def in_one_order(sides: Sequence[Reading], scored: bool = True) -> list[int]:
    """Puts the rows of files with keys in the order of the first. Returns the sides that are paired by key.

    A key that a file lacks gives it a row that is not translated. But the ids of a set must all agree, and so must
    plain numbers, since one file may count from 0 and the other from 1.
    """
    keyed = [index for index, side in enumerate(sides) if side.keyed]
    if len(keyed) < 2:
        return keyed
    heads = {index: list(itertools.islice(sides[index].batches, _MOST_REORDERED // BATCH_ROWS + 1)) for index in keyed}
    rows = {index: _by_key(head) for index, head in heads.items()}
    first, is_whole = rows[keyed[0]], all(sum(map(len, head)) <= _MOST_REORDERED for head in heads.values())
    for index in keyed[1:]:
        if sides[index].numbered and sides[keyed[0]].numbered and first.keys().isdisjoint(rows[index]):
            keyed.remove(index)  # Each language numbers its sentences in its own way.
    order = dict.fromkeys(key for index in keyed for key in rows[index])
    are_ids = all(sides[index].numbered for index in keyed)
    must_agree = are_ids and (scored or all(key.isdecimal() for key, _ in order if key))
    is_same = all(len(rows[index]) == len(order) for index in keyed)
    is_shared = all(not first.keys().isdisjoint(rows[index]) for index in keyed)
    for index, head in heads.items():
        if index in keyed and is_whole and is_shared and (is_same or not must_agree):
            found = (rows[index].get(key) or _absent(key, first, rows[index]) for key in order)
            head = list(gather(found, len(head[0].columns), head[0].unit, head[0].within))
        sides[index].batches = itertools.chain(head, sides[index].batches)
    return keyed


def _by_key(batches: Iterable[Batch]) -> dict[_Key, Row]:
    seen = collections.Counter[str]()
    found = {}
    for row in (row for batch in batches for row in batch.rows()):
        is_obsolete = (
            isinstance(row[1], Fault) and row[1].reason == State.OBSOLETE
        )  # It must not take a live key's place.
        seen[name := "" if is_obsolete else row[2]] += 1
        found[name, seen[name]] = row
    return found


def _absent(key: _Key, first: dict[_Key, Row], own: dict[_Key, Row]) -> Row:
    """Places are those of the first file, so a key that it lacks is counted at its end."""
    line = (first.get(key) or next(reversed(first.values())))[0]
    return line, Fault(State.OBSOLETE if own is first else State.UNTRANSLATED, key[0]), key[0]


def _zipped(names: Sequence[str], sides: Sequence[Reading], selection: Selection, noun: str) -> Iterator[Batch]:
    keyed = in_one_order(sides, selection.scored)
    empty, done = Batch([], [[]]), 0
    waiting = [empty] * len(sides)
    while True:
        waiting = [batch or next(side.batches, empty) for batch, side in zip(waiting, sides, strict=True)]
        if not (count := min(BATCH_ROWS, *map(len, waiting))):
            break
        parts = [batch.part(0, count) for batch in waiting]
        for index in keyed[1:]:
            _check_keys((names[keyed[0]], names[index]), (parts[keyed[0]], parts[index]), selection)
        faults = {index: fault for part in parts for index, fault in part.faults.items()}
        columns = [parts[0].columns[0], *(column for part in parts[1:] for column in part.columns)]
        for column, index in itertools.product(columns, faults):
            column[index] = ""
        is_named = len(keyed) > 1 and not sides[keyed[0]].numbered
        yield dataclasses.replace(
            parts[0], columns=columns, faults=faults, keys=parts[keyed[0]].keys if is_named else ()
        )
        waiting = [batch.part(count) for batch in waiting]
        done += count
    surplus = [
        _up_to_last_text(itertools.chain([batch], side.batches)) for batch, side in zip(waiting, sides, strict=True)
    ]
    if any(surplus):
        shortest, longest = list(map(len, waiting)).index(0), surplus.index(max(surplus))
        (first, one), (second, other) = sorted([(shortest, done), (longest, done + surplus[longest])])
        raise UserError(
            f"{names[first]} has {one:,} {noun}s but {names[second]} has {other:,}. "
            f"{noun.capitalize()} N of one must translate {noun} N of the other: find the missing or extra {noun}s."
        )


def _check_keys(names: tuple[str, str], batches: tuple[Batch, Batch], selection: Selection) -> None:
    for index, (one, other) in enumerate(zip(batches[0].keys, batches[1].keys, strict=False)):
        if one != other and one and other:
            first, second = (
                f"{name}, {each.place(each.lines[index])}" for name, each in zip(names, batches, strict=True)
            )
            raise UserError(
                f"{first} has the id {one[:60]!r}, but {second} has {other[:60]!r}. Give both files the same ids, "
                f"or pair their rows by position by naming the text of each: {selection.flag()}."
            )


def _up_to_last_text(batches: Iterable[Batch]) -> int:
    """Counts rows, without the blank ones at the end."""
    texts = itertools.chain.from_iterable(batch.columns[0] for batch in batches)
    return max((number for number, text in enumerate(texts, 1) if normalise(text).strip()), default=0)
