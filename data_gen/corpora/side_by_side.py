"""Files whose lines correspond one to one."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from data_gen.base.lines import normalise
from data_gen.corpora.batch import BATCH_ROWS, Batch
from data_gen.errors import UserError


def read(paths: Sequence[Path], files: Sequence[Iterator[list[str]]]) -> Iterator[Batch]:
    """`files` yield the lines of each path, some at a time."""
    waiting: list[list[str]] = [[] for _ in files]
    done = 0
    while True:
        waiting = [lines or next(file, []) for lines, file in zip(waiting, files, strict=True)]
        count = min(BATCH_ROWS, *map(len, waiting))
        if not count:
            break
        yield Batch(range(done + 1, done + count + 1), [lines[:count] for lines in waiting])
        waiting = [lines[count:] for lines in waiting]
        done += count
    surplus = [
        _up_to_last_text(itertools.chain(lines, itertools.chain.from_iterable(file)))
        for lines, file in zip(waiting, files, strict=True)
    ]
    if any(surplus):
        shortest, longest = waiting.index([]), surplus.index(max(surplus))
        (first, one), (second, other) = sorted([(shortest, done), (longest, done + surplus[longest])])
        raise UserError(
            f"{paths[first]} has {one:,} lines but {paths[second]} has {other:,}. "
            "Line N of one must translate line N of the other: find the missing or extra lines."
        )


def _up_to_last_text(lines: Iterable[str]) -> int:
    """Counts lines, without the blank ones at the end."""
    return max((number for number, line in enumerate(lines, 1) if normalise(line).strip()), default=0)
