"""Opens the files of one part of a corpus, whatever their formats."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora import side_by_side
from data_gen.corpora.batch import Reading, gather
from data_gen.corpora.columns import Selection
from data_gen.corpora.files import InputFile, Source
from data_gen.corpora.pairs import Picker
from data_gen.corpora.tables import Table, choose_sheets
from data_gen.formats import Format, Unit, delimited, recognise
from data_gen.formats.headings import Role
from data_gen.storage.archives import SEPARATOR, Member
from data_gen.text.lines import normalise


def open_part(
    part: Sequence[Source],
    selection: Selection,
    encoding: str | None,
    lenient: bool = False,
    on_read: Callable[[int], None] | None = None,
) -> Reading:
    """Opens one bilingual file, or a source file and its translations. `lenient` marks invalid bytes and goes on."""
    files = [InputFile(source, encoding, lenient, on_read) for source in part]
    first, *others = formats = list(map(recognise, files))
    if not others:
        reading = _read(files[0], first, selection)
    elif first and first.align and others == [first]:
        reading = Picker(iter(first.align(*files)), files[0], first, Selection(selection.direction)).reading()
        reading = Reading(f"{first.name}; paired by {first.aligned_by}", reading.batches)
    else:
        sides = [dataclasses.replace(selection, side=role) for role in [Role.SOURCE] + [Role.TARGET] * len(others)]
        reading = side_by_side.joined([file.name for file in files], list(map(_read, files, formats, sides)), selection)
    if members := [normalise(each.name[-80:]) for each in part if isinstance(each, Member) and not each.is_sheet]:
        reading.how += f"; from the archive's {' and '.join(members)}"
    return reading


def format_of(file: InputFile) -> str | None:
    """None for a table or plain text."""
    found = recognise(file)
    return found.name if found and found is not delimited.FORMAT else None


def _read(file: InputFile, format_: Format | None, selection: Selection) -> Reading:
    """Lines of no known format are plain text if the file is one side, and otherwise a table."""
    if not format_ and selection.side is not None:
        if cells := delimited.quoted_column(file):
            return Reading("one column, as a spreadsheet quotes it", gather(((c.line, c.texts, "") for c in cells), 1))
        return side_by_side.read_plain(file)
    format_ = format_ or delimited.FORMAT
    if format_.align:
        raise UserError(
            f"{file.name} holds {format_.name}, which are paired by {format_.aligned_by} and not by line. "
            f"Give two files of {format_.name} as SOURCE,TARGET, or give plain text."
        )
    name, units = format_.describe(file) if format_.describe else format_.name, format_.read(file)
    if isinstance(units, dict):
        reading = _read_sheets(units, file, format_, selection)
    elif format_.is_table:
        reading = _read_table(Table(units, file.name, selection, format_.place), file, format_, selection)
    else:
        reading = Picker(units, file, format_, selection).reading()
    return dataclasses.replace(reading, how=f"{name}; {reading.how}")


def _read_table(table: Table, file: InputFile, format_: Format, selection: Selection, within: str = "") -> Reading:
    warnings = table.warnings
    reading = Picker(table.units(), file, format_, selection).reading(within)
    return dataclasses.replace(reading, how=f"{table.how}; {reading.how}", warnings=warnings + reading.warnings)


def _read_sheets(sheets: dict[str, Iterator[Unit]], file: InputFile, format_: Format, selection: Selection) -> Reading:
    tables = {
        name: Table(rows, f"{file.name}{SEPARATOR}{name}", selection, format_.place) for name, rows in sheets.items()
    }
    if not (tables := {name: table for name, table in tables.items() if table.sample}):
        return Reading("it is empty", iter([]))
    chosen = choose_sheets(tables, file.name, selection)
    readings = [_read_table(tables[name], file, format_, selection, f" of sheet {name!r}") for name in chosen]
    how = f"in sheet {chosen[0]!r}, {readings[0].how}"
    if len(chosen) > 1:
        how += f"; {len(chosen)} sheets are read, each by its own header"
    warnings = list(dict.fromkeys(warning for reading in readings for warning in reading.warnings))
    if others := ", ".join(repr(name) for name in tables if name not in chosen)[:200]:
        warnings.append(f"these sheets have no header with the two languages, and are not read: {others}.")
    batches = itertools.chain.from_iterable(reading.batches for reading in readings)
    return Reading(how, batches, warnings, readings[0].keyed, readings[0].numbered)
