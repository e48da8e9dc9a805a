"""Excel workbooks (xlsx). Each visible sheet is a table of its own."""

import datetime
import functools
import itertools
import os
import posixpath
import zipfile
from collections.abc import Callable, Iterator
from typing import Any
from xml.parsers import expat

from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.formats import Format, State, Unit
from data_gen.formats.file import File
from data_gen.storage import archives
from data_gen.storage.decompression import ZIP, refuse_other_formats, reporting_damage

# The library holds a whole sheet in memory, with every empty cell between those that are used, and with a copy of a
# shared text for each cell that has it.
_MOST_BYTES = 500_000_000
_MOST_CELLS = 20_000_000
_MOST_TEXT_RATIO, _TEXT_FLOOR = 100, 100_000_000

_Attributes = dict[str, str]


class _Survey:
    """Refuses sheets that the library could not hold, and finds the cells that it would wrongly show as empty."""

    def __init__(self, book: zipfile.ZipFile, name: str, packed: int) -> None:
        self._book, self._name, self._paths = book, name, {each.lower(): each for each in book.namelist()}
        self._most_text = min(_MOST_BYTES, max(_TEXT_FLOOR, _MOST_TEXT_RATIO * packed))
        self._cells, self._text, self._shared = 0, 0, [0]  # The lengths of the shared texts, from index 1.

        def measure(text: str) -> None:
            self._shared[-1] += len(text.encode())

        for path in filter(lambda path: path.endswith("sharedstrings.xml"), self._paths):
            self._scan(path, lambda tag, _: self._shared.append(0) if tag == "si" else None, measure)
        targets = {each.get("Id"): each.get("Target", "") for each in self._attributes("xl/_rels/workbook.xml.rels")}
        self._sheets = {
            each["name"]: posixpath.normpath(posixpath.join("/xl", targets.get(value, "").removeprefix("xl/")))[1:]
            for each in self._attributes("xl/workbook.xml")
            for key, value in each.items()
            if key.endswith(":id") and "name" in each
        }

    def _attributes(self, path: str) -> list[_Attributes]:
        found: list[_Attributes] = []
        self._scan(path, lambda tag, each: found.append(each) if tag in ("sheet", "Relationship") else None)
        return found

    def _scan(self, path: str, on_tag: Callable[[str, _Attributes], None], on_text: Any = None) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text, parser.CharacterDataHandler = True, on_text
        parser.StartElementHandler = lambda tag, attributes: on_tag(tag.rpartition(":")[2], attributes)
        with self._book.open(self._paths[path.lower()]) as member:
            parser.ParseFile(member)

    def without_value(self, sheet: str) -> set[tuple[int, int]]:
        """The row and column, from 1, of each formula whose result was never stored, or is an error."""
        found, cells_before = set[tuple[int, int]](), self._cells
        row = column = height = width = 0
        kind = within = ""

        def on_tag(tag: str, attributes: _Attributes) -> None:
            nonlocal row, column, height, width, kind, within
            within = tag
            if tag == "row":
                row, column = int(attributes.get("r") or row + 1), 0
            elif tag == "c":
                letters = (place := attributes.get("r", "")).rstrip("0123456789")
                row, column = int(place[len(letters) :] or row), _column_number(letters[:9]) or column + 1
                kind = attributes.get("t", "")
            elif tag in ("v", "f", "is"):
                if kind == "e" or tag == "f":
                    found.add((row, column))
                elif kind in ("str", "inlineStr"):  # An empty text is a result too.
                    found.discard((row, column))
                height, width = max(height, row), max(width, column)
                self._cells = cells_before + height * width
                self._check()

        def on_text(text: str) -> None:
            if within == "v" and kind != "e" and text.strip():
                found.discard((row, column))
                self._text += self._shared[int(text) + 1] if kind == "s" else 0

        self._scan(self._sheets[sheet], on_tag, on_text)
        return found

    def _check(self) -> None:
        if self._cells > _MOST_CELLS:
            raise UserError(
                f"{self._name} spans over {_MOST_CELLS:,} cells, counting the empty ones. "
                "Delete any stray cell far from the table (Ctrl+End finds it), or save the sheet as CSV."
            )
        if self._text > self._most_text:
            raise UserError(
                f"{self._name} has over {self._most_text // 10**6} MB of text in its cells, since many repeat a long "
                "one. Delete the column that has it, or save the sheet as CSV."
            )


def _read(file: File) -> dict[str, Iterator[Unit]]:
    damage = (*archives.DAMAGE, expat.ExpatError, LookupError, ValueError)
    with file.seekable() as stream, reporting_damage(file.name, *damage), zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            refuse_other_formats(file.name, file.head)
        if archives.check_zip(file.name, archive, packed := os.fstat(stream.fileno()).st_size) > _MOST_BYTES:
            raise UserError(f"{file.name} unpacks to over {_MOST_BYTES // 10**6} MB. Save it as CSV.")
        require("python_calamine", "formats", f"Reading {file.name}")
        import python_calamine as calamine

        survey = _Survey(archive, file.name, packed)
        stream.seek(0)
        with reporting_damage(file.name, calamine.CalamineError):
            book = calamine.CalamineWorkbook.from_filelike(stream)
            sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
            names = [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
            if file.sheet is not None and file.sheet not in book.sheet_names:
                listed = ", ".join(map(repr, book.sheet_names[:12]))
                raise UserError(f"{file.name} has no sheet {file.sheet!r}; there are: {listed}.")
            unknown = {name: survey.without_value(name) for name in (names if file.sheet is None else [file.sheet])}
            return {name: _rows(book.get_sheet_by_name(name), cells) for name, cells in unknown.items()}


@functools.lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _rows(sheet: Any, unknown: set[tuple[int, int]]) -> Iterator[Unit]:
    """The library leaves out the columns on the left, which count in --columns, and all edges that look empty."""
    left, rows = ([""] * sheet.start[1], sheet.iter_rows()) if sheet.start else ([], ())
    height, width = map(max, zip(*unknown, [each + 1 for each in sheet.end or (-1, -1)], strict=True))
    for number, row in zip(range(1, height + 1), itertools.chain(rows, itertools.repeat(())), strict=False):
        cells: list[str | None] = [*left, *map(_shown, row)]
        cells += [""] * (width - len(cells))
        if unknown:
            cells = [None if (number, column) in unknown else cell for column, cell in enumerate(cells, 1)]
        yield Unit(number, (), cells)


def _shown(value: Any) -> str:
    """A cell as Excel shows it by default: 12 and TRUE, not 12.0 and True."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


FORMAT = Format("xlsx", (".xlsx",), _read, magic=ZIP, noun="row", place="row", is_table=True, incomplete=State.NO_VALUE)
