"""Rows in bulk, as they travel from a reader to the processes that clean and encode them."""

import array
import bisect
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from data_gen.formats import State

BATCH_ROWS = 5000
_BATCH_CHARACTERS = 2_000_000

TITLE = State.TITLE
# The file itself marks these as no translation, so even a set that is scored leaves them out.
UNFINISHED = State.UNTRANSLATED, State.FUZZY, State.OBSOLETE, State.MACHINE


@dataclasses.dataclass(frozen=True)
class Fault:
    """Stands in for a row that holds no pair."""

    reason: str
    text: str


# A row's number in its file, the source and its translations, and its key if it has one.
Row = tuple[int, Sequence[str] | Fault, str]


@dataclasses.dataclass
class Batch:
    """`columns` are the sources, then each translation. They are blank at the indices of `faults`."""

    lines: Sequence[int]
    columns: list[list[str]]
    faults: dict[int, Fault] = dataclasses.field(default_factory=dict)
    # What `lines` count, and within what: a line or a record, a row of some sheet, a line of some file of a glob.
    unit: str = "line"
    within: str = ""
    keys: Sequence[str] = ()  # What pairs the rows of one side. A whole pair has its context here.

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, line: int) -> str:
        """Where a user finds the row of one of `lines`."""
        return f"{self.unit} {line}{self.within}"

    def part(self, start: int, stop: int | None = None) -> "Batch":
        kept = range(len(self))[start:stop]
        faults = {index - start: fault for index, fault in self.faults.items() if index in kept}
        columns = [column[start:stop] for column in self.columns]
        return Batch(self.lines[start:stop], columns, faults, self.unit, self.within, self.keys[start:stop])

    def rows(self) -> Iterator[Row]:
        for index, (line, *cells) in enumerate(zip(self.lines, *self.columns, strict=True)):
            yield line, self.faults.get(index, cells), self.keys[index] if self.keys else ""


@dataclasses.dataclass
class Reading:
    """What was decided about a file, and its rows. `how` and `warnings` name no path, because a manifest has none."""

    how: str
    batches: Iterator[Batch]
    warnings: list[str] = dataclasses.field(default_factory=list)
    keyed: bool = False  # Whether the rows have keys, by which those of several files are paired.
    numbered: bool = False  # Whether those keys are a column of ids, which each language may count in its own way.


class Places:
    """Where each row of a corpus is in its files. Rows count from 1, and are lines until a batch says otherwise."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._batches: list[Batch] = []

    def add(self, batch: Batch) -> None:
        self._starts.append(self._starts[-1] + len(self._batches[-1]) if self._starts else 1)
        first, last = batch.lines[0], batch.lines[-1]
        is_run = isinstance(batch.lines, range) or batch.lines == list(range(first, first + len(batch)))
        lines = range(first, last + 1) if is_run else array.array("L", batch.lines)
        self._batches.append(Batch(lines, [], unit=batch.unit, within=batch.within))

    def _find(self, row: int) -> tuple[Batch, int]:
        if not self._starts:
            return Batch([], []), row
        index = max(0, bisect.bisect(self._starts, row) - 1)
        batch = self._batches[index]
        return batch, batch.lines[max(0, min(row - self._starts[index], len(batch) - 1))]

    def at(self, row: int) -> str:
        batch, line = self._find(row)
        return batch.place(line)

    def between(self, first: int, last: int) -> str:
        (one, start), (other, end) = self._find(first), self._find(last)
        if one.within != other.within:
            return f"the rows from {one.place(start)} to {other.place(end)}"
        return f"{one.unit}s {start}-{end}{one.within}"


def gather(rows: Iterable[Row], width: int, unit: str = "line", within: str = "") -> Iterator[Batch]:
    """`width` is the number of texts in a row."""
    rows = iter(rows)
    while True:
        # One flat list of texts, because the garbage collector would visit an object for each row again and again.
        lines, texts, keys, faults, characters = list[int](), list[str](), list[str](), dict[int, Fault](), 0
        for line, row, key in itertools.islice(rows, BATCH_ROWS):
            if isinstance(row, Fault):
                faults[len(lines)], characters, row = row, characters + len(row.text), [""] * width
            lines.append(line)
            keys.append(key)
            texts += row
            characters += len("".join(row))
            if characters > _BATCH_CHARACTERS:
                break
        if not lines:
            return
        assert len(texts) == width * len(lines), "A row of another width would shift all later texts."
        columns = [texts[index::width] for index in range(width)]
        yield Batch(lines, columns, faults, unit, within, keys if any(keys) else ())
