"""Excel workbooks (xlsx). Each visible sheet is a table of its own."""

import datetime
import itertools
import os
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.corpora import archives, side_by_side, tables
from data_gen.corpora.batch import Batch, Cells, Reading
from data_gen.corpora.columns import Selection
from data_gen.corpora.files import InputFile
from data_gen.storage.decompression import refuse_other_formats, reporting_damage

# The library holds a whole sheet in memory, with every empty cell between those that are used.
_MOST_BYTES = 500_000_000
_MOST_CELLS = 20_000_000
_USED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")
_SPLIT = re.compile(r"(?i)(?<![a-z])(train|dev|val|valid|validation|test)(ing)?(?![a-z])")


def read(file: InputFile, wanted: Selection) -> Reading:
    sheets = _sheets(file)
    samples = {name: sample for name, sheet in sheets.items() if (sample := tables.first_rows(_rows(sheet)))}
    if not samples:
        return Reading("it is empty", iter([]))
    chosen, readings = _choose(samples, file, wanted), []
    for name in chosen:
        place, rows = str(archives.Member(file.name, name)), _rows(sheets[name])  # type: ignore[arg-type]
        read_table = tables.read if wanted.side is None else side_by_side.read_table
        readings.append(read_table(samples[name], rows, place, wanted, "row"))
    how = "; ".join(f"in sheet {name!r}, {each.how}" for name, each in zip(chosen[:3], readings, strict=False))
    how += f"; and {len(chosen) - 3} more sheets" * (len(chosen) > 3)
    batches = itertools.chain.from_iterable(map(_within, chosen, readings))
    warnings = [warning for each in readings for warning in each.warnings]
    if others := ", ".join(repr(name) for name in samples if name not in chosen)[:200]:
        warnings.append(f"these sheets have no header with the two languages, and are not read: {others}.")
    return Reading(how, batches, warnings, readings[0].keyed, readings[0].swap)


def _choose(samples: dict[str, list[Cells]], file: InputFile, wanted: Selection) -> list[str]:
    """The sheets with a header for the languages, or else the only one that has several columns."""
    headed = [name for name in samples if wanted.side is None and tables.find_header(samples[name], file.name, wanted)]
    wide = [name for name in samples if sum(map(bool, tables.usual_rows(samples[name])[-1][1])) > 1]
    chosen = headed or (wanted.side is None and wide) or list(samples)
    if len(chosen) > 1 and (not headed or any(map(_SPLIT.search, chosen))):
        raise UserError(
            f"{file.name} has several sheets that could be meant: {', '.join(map(repr, chosen[:12]))}. "
            f"Name one, as in '{file.name}{archives.SEPARATOR}{chosen[0]}', and repeat the flag for others."
        )
    return chosen


def _within(sheet: str, reading: Reading) -> Iterator[Batch]:
    for batch in reading.batches:
        batch.within = f" of sheet {sheet!r}"
        yield batch


def _sheets(file: InputFile) -> dict[str, Any]:
    with file.seekable() as stream:
        with reporting_damage(file.name, *archives.DAMAGE):
            _check_size(file, stream)
        require("python_calamine", "formats", f"Reading {file.name}")
        import python_calamine as calamine

        stream.seek(0)
        with reporting_damage(file.name, calamine.CalamineError):
            book = calamine.CalamineWorkbook.from_filelike(stream)
            sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
            names = [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
            if file.sheet is not None and file.sheet not in book.sheet_names:
                listed = ", ".join(map(repr, book.sheet_names[:12]))
                raise UserError(f"{file.name} has no sheet {file.sheet!r}; there are: {listed}.")
            return {name: book.get_sheet_by_name(name) for name in (names if file.sheet is None else [file.sheet])}


def _check_size(file: InputFile, stream: IO[bytes]) -> None:
    with zipfile.ZipFile(stream) as book:
        if "xl/workbook.xml" not in book.namelist():
            refuse_other_formats(file.name, file.head)
        if archives.check_zip(file.name, book, os.fstat(stream.fileno()).st_size) > _MOST_BYTES:
            raise UserError(f"{file.name} unpacks to over {_MOST_BYTES // 10**6} MB. Save it as CSV.")
        cells = 0
        for entry in book.infolist():
            rows, columns = 0, {b"A"}
            with book.open(entry) as member:
                tail = b""
                while block := member.read(1 << 20):
                    if found := _USED_CELL.findall(tail + block):
                        letters, numbers = zip(*found, strict=True)
                        rows, columns = max(rows, *map(int, numbers)), columns.union(letters)
                    tail = block[-200:]
            cells += rows * max(map(_column_number, columns))
        if cells > _MOST_CELLS:
            raise UserError(
                f"{file.name} spans over {_MOST_CELLS:,} cells, counting the empty ones. "
                "Delete any stray cell far from the table (Ctrl+End finds it), or save the sheet as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _rows(sheet: Any) -> Iterator[Cells]:
    """The library leaves out the empty columns on the left, which count in --columns."""
    for number, row in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        yield number, [""] * sheet.start[1] + list(map(_shown, row))


def _shown(value: Any) -> str:
    """A cell as Excel shows it by default: 12 and TRUE, not 12.0 and True."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)
