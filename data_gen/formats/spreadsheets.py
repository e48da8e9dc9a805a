"""Excel workbooks (xlsx). Each visible sheet is a table of its own."""

import datetime
import os
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.formats import Format, Unit
from data_gen.formats.file import File
from data_gen.storage import archives
from data_gen.storage.decompression import ZIP, refuse_other_formats, reporting_damage

# The library holds a whole sheet in memory, with every empty cell between those that are used.
_MOST_BYTES = 500_000_000
_MOST_CELLS = 20_000_000
_USED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")


def _read(file: File) -> dict[str, Iterator[Unit]]:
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
            chosen = names if file.sheet is None else [file.sheet]
            return {name: _rows(book.get_sheet_by_name(name)) for name in chosen}


def _check_size(file: File, stream: IO[bytes]) -> None:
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


def _rows(sheet: Any) -> Iterator[Unit]:
    """The library leaves out the empty columns on the left, which count in --columns."""
    for number, row in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        yield Unit(number, (), [""] * sheet.start[1] + list(map(_shown, row)))


def _shown(value: Any) -> str:
    """A cell as Excel shows it by default: 12 and TRUE, not 12.0 and True."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


FORMAT = Format("xlsx", (".xlsx",), _read, magic=ZIP, noun="row", place="row", is_table=True)
