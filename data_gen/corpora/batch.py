"""Rows in bulk, as they travel from a reader to the processes that clean and encode them."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

BATCH_ROWS = 5000
_BATCH_CHARACTERS = 2_000_000

TITLE = "title_row"
MALFORMED = "malformed_row"
MISSING_SIDE = "missing_language"


@dataclasses.dataclass(frozen=True)
class Fault:
    """Stands in for a row that holds no pair."""

    reason: str
    text: str


# A line number, with the source and its translations.
Row = tuple[int, Sequence[str] | Fault]


@dataclasses.dataclass
class Batch:
    """`columns` are the sources, then each translation. They are blank at the indices of `faults`."""

    lines: Sequence[int]
    columns: list[list[str]]
    faults: dict[int, Fault] = dataclasses.field(default_factory=dict)
    # Which file of a glob the lines belong to, from 1; 0 when there is only one.
    file: int = 0

    def __len__(self) -> int:
        return len(self.lines)

    def first(self, count: int) -> "Batch":
        faults = {index: fault for index, fault in self.faults.items() if index < count}
        return Batch(self.lines[:count], [column[:count] for column in self.columns], faults, self.file)


def gather(rows: Iterable[Row]) -> Iterator[Batch]:
    waiting: list[Row] = []
    characters = 0
    for row in rows:
        waiting.append(row)
        characters += len(row[1].text) if isinstance(row[1], Fault) else sum(map(len, row[1]))
        if len(waiting) == BATCH_ROWS or characters > _BATCH_CHARACTERS:
            yield _as_batch(waiting)
            waiting, characters = [], 0
    if waiting:
        yield _as_batch(waiting)


def _as_batch(rows: list[Row]) -> Batch:
    faults = {index: cells for index, (_, cells) in enumerate(rows) if isinstance(cells, Fault)}
    blank = [""] * next((len(cells) for _, cells in rows if not isinstance(cells, Fault)), 2)
    columns = zip(*(blank if isinstance(cells, Fault) else cells for _, cells in rows), strict=True)
    return Batch([line for line, _ in rows], list(map(list, columns)), faults)
