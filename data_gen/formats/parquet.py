"""Parquet. A struct such as Hugging Face's `translation` is an inner object. Only the used columns are read."""

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from data_gen.base.extras import require
from data_gen.formats import Format, Unit
from data_gen.formats.file import File
from data_gen.formats.json_files import fields
from data_gen.storage.decompression import PARQUET, reporting_damage

_BATCH_ROWS = 500


class _Column:
    """The values of a column by row, read a batch at a time when they are asked for."""

    def __init__(self, source: Any, label: str, name: str) -> None:
        self._source, self._label, self._name = source, label, name
        self._rewind()

    def _rewind(self) -> None:
        self._start, self._values, self._ahead = 0, list[Any](), _batches(self._source, self._label, self._name)

    def __getitem__(self, row: int) -> Any:
        if row < self._start:
            self._rewind()
        while row >= self._start + len(self._values):
            self._start += len(self._values)
            self._values = next(self._ahead)
        return self._values[row - self._start]


class _Row(Sequence[Any]):
    """The texts of `columns`, and then those that the row's maps gave."""

    def __init__(self, columns: Sequence[_Column], number: int, mapped: Sequence[str | None]) -> None:
        self._columns, self._number, self._mapped = columns, number, mapped

    def __len__(self) -> int:
        return len(self._columns) + len(self._mapped)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        beyond = index - len(self._columns)
        return self._columns[index][self._number] if beyond < 0 else self._mapped[beyond]


def _read(file: File) -> Iterator[Unit]:
    require("pyarrow", "formats", f"Reading {file.name}")
    import pyarrow
    import pyarrow.parquet

    with contextlib.ExitStack() as stack, reporting_damage(file.name, pyarrow.ArrowException, ValueError):
        # With a buffer, a row group of any size is read piece by piece.
        stream = stack.enter_context(file.seekable())
        source = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        weakref.finalize(source, stack.pop_all().close)  # A row may be looked at after the last one was given.
        schema, count = _flat(source.schema_arrow.empty_table()).schema, source.metadata.num_rows
    maps = {each.name: _Column(source, each.name, file.name) for each in schema if pyarrow.types.is_map(each.type)}
    labels = tuple(name for name in schema.names if name not in maps)
    columns = [_Column(source, label, file.name) for label in labels]
    for row in range(count):
        keys, mapped = fields({name: column[row] for name, column in maps.items()}) if maps else ((), ())
        yield Unit(row + 1, labels + keys, _Row(columns, row, mapped))
        if not row % _BATCH_ROWS:
            file.report(min(_BATCH_ROWS, count - row) / count)


def _flat(table: Any) -> Any:
    import pyarrow

    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _batches(source: Any, label: str, name: str) -> Iterator[list[Any]]:
    import pyarrow

    with reporting_damage(name, pyarrow.ArrowException, ValueError):
        for batch in source.iter_batches(_BATCH_ROWS, columns=[label], use_threads=False):
            table = _flat(pyarrow.Table.from_batches([batch]))
            yield _values(table.column(table.column_names.index(label)))
        raise ValueError(f"{label} lacks some rows")


def _values(column: Any) -> list[Any]:
    """Text and numbers as strings, a map as a dict, and anything else as None."""
    import pyarrow

    if pyarrow.types.is_map(column.type):
        return [dict(pairs or []) for pairs in column.to_pylist()]
    try:
        return column.cast(pyarrow.large_string()).to_numpy().tolist()
    except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError):  # A list, or bytes that are not text.
        return [None] * len(column)


FORMAT = Format("Parquet", (".parquet",), _read, magic=PARQUET, noun="row", place="row")
