"""Parquet, read a batch of rows at a time. A struct such as Hugging Face's `translation` is an inner object."""

from collections.abc import Iterator
from typing import Any

from data_gen.base.extras import require
from data_gen.formats import Format, Unit
from data_gen.formats.file import File
from data_gen.formats.json_files import fields
from data_gen.storage.decompression import PARQUET, reporting_damage

_BATCH_ROWS = 5000


def _read(file: File) -> Iterator[Unit]:
    require("pyarrow", "formats", f"Reading {file.name}")
    import pyarrow
    import pyarrow.parquet

    with file.seekable() as stream, reporting_damage(file.name, pyarrow.ArrowException, ValueError):
        # With a buffer, a row group of any size is read piece by piece.
        source = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        done = 0
        for batch in source.iter_batches(_BATCH_ROWS, use_threads=False):
            table = pyarrow.Table.from_batches([batch])
            while any(map(pyarrow.types.is_struct, table.schema.types)):
                table = table.flatten()
            keys, rows = tuple(table.column_names), zip(*map(_values, table.columns), strict=True)
            has_maps = any(map(pyarrow.types.is_map, table.schema.types))
            for number, values in enumerate(rows, done + 1):
                yield Unit(number, *(fields(dict(zip(keys, values, strict=True))) if has_maps else (keys, values)))
            done += len(table)
            file.report(len(table) / source.metadata.num_rows)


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
