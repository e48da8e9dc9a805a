"""One module a format. Each `Format` in it says how a file is recognised, reads its units, and may rewrite it.

A reader knows nothing of the languages that are wanted, of flags or of batches: `data_gen.corpora` makes the pairs.
"""

import dataclasses
import enum
import functools
import importlib
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from data_gen.base.errors import UserError
from data_gen.formats import xml_units
from data_gen.formats.file import File
from data_gen.text.passages import Rewriter

_OTHER_SUBTITLES = re.compile(
    r"\[Script Info\]|\{\d+\}\{\d+\}.*\s+\{\d+\}\{\d+\}|\d+:\d\d:\d\d\.\d+,\d+:\d\d:\d\d\.\d+\s*\n"
)


class State(enum.StrEnum):
    """Why a unit holds no translation. Its value is the reason under which such units are counted."""

    FUZZY = "fuzzy"
    UNTRANSLATED = "not_translated"
    OBSOLETE = "obsolete"
    MACHINE = "machine_translated"
    TITLE = "title_row"
    ABOVE_HEADER = "pair_above_header"
    MALFORMED = "malformed_row"
    INCOMPLETE = "missing_language"
    NO_VALUE = "formula_without_value"
    UNPAIRED = "cue_without_counterpart"


@dataclasses.dataclass(slots=True)
class Unit:
    """An entry, a record or a row: one thing that a file says, in any number of languages."""

    line: int
    labels: tuple[str, ...]  # A language, a heading or a key for each text. `outer.inner` is a key of an inner object.
    texts: Sequence[Any]  # Each is a str, or None where the unit has no text for a label.
    state: State | None = None
    key: str = ""  # What the same unit is called in the file of another language.
    context: str = ""  # What tells it from another unit with the same source.
    further: Mapping[str, Sequence[str | None]] | None = None  # More references by label, equally many in each unit.
    marked: Sequence[str] | None = None  # `texts` with the markup of their inline codes, if they have any.


# The labels of a unit with two sides, whose file may state their languages. The source is None where it is only a key.
BILINGUAL = ("source_lang", "target_lang", "source", "target")


@dataclasses.dataclass(frozen=True)
class DocumentFormat:
    """How a file is written back with its text translated, and every other character as it was."""

    name: str  # Its value of --input_format.
    suffixes: tuple[str, ...]
    # Runs twice: to collect the segments, which also finds a broken file before any work, and to put in translations.
    rewrite: Callable[[str, Rewriter], str]
    declared_encoding: Callable[[bytes], str | None] = lambda _head: None
    allows_bom: bool = True  # gettext refuses the mark.
    most_bytes: int = 64 << 20  # A document is held in memory whole.


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...] = ()  # Of a corpus. A format that is only a document has none, and no `read`.
    # A workbook gives its sheets, by name.
    read: Callable[[File], Iterator[Unit] | dict[str, Iterator[Unit]]] = lambda _file: iter(())
    magic: bytes = b""  # A pattern for the first bytes of a binary format.
    recognises: Callable[[File], object] | None = None  # With neither this nor `magic`, the suffix decides.
    declared_encoding: Callable[[bytes], str | None] = lambda _head: None
    describe: Callable[[File], str] | None = None  # A closer name, for a format that has dialects.
    noun: str = "unit"  # Its own word for a unit.
    place: str = "line"  # What `Unit.line` counts.
    is_table: bool = False  # Its units have no labels, and one of the first may be a header.
    incomplete: State = State.INCOMPLETE  # What it means that a unit lacks a language.
    align: Callable[[File, File], list[Unit]] | None = None  # Pairs two files, where neither keys nor positions do.
    aligned_by: str = "time"
    document: DocumentFormat | None = None
    is_unmistakable: bool = False  # No line of plain text is ever taken for its start.


@functools.cache
def all_formats() -> list[Format]:
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return [each for module in modules for each in vars(module).values() if isinstance(each, Format)]


def declared_encoding(head: bytes) -> str | None:
    return next(filter(None, (each.declared_encoding(head) for each in all_formats())), None)


def recognise(file: File) -> Format | None:
    """The content decides, and the suffix among formats that it fits. None is for plain text."""
    for each in all_formats():
        if each.magic and re.match(each.magic, file.head):
            return each
    fitting = [each for each in all_formats() if _fits(each, file)]
    if fitting:
        return max(fitting, key=lambda each: file.suffix in each.suffixes)
    xml_units.refuse_other_markup(file)
    if _OTHER_SUBTITLES.match(file.start):
        raise UserError(f"{file.name} holds subtitles in a format that is not read. Convert them to SRT or WebVTT.")
    return None


def _fits(candidate: Format, file: File) -> bool:
    if candidate.recognises:
        return bool(candidate.recognises(file))
    return not candidate.magic and file.suffix in candidate.suffixes
