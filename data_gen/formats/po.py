"""gettext catalogues. The header's `Language` says which side the translations are."""

import gettext
import re
from collections.abc import Callable, Iterator
from typing import Any

from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.formats import BILINGUAL, Format, State, Unit
from data_gen.formats.file import File
from data_gen.formats.headings import could_be_language
from data_gen.formats.xml_units import MARK
from data_gen.text.lines import UNDECODABLE

# msgid and msgid_plural are paired with the forms for these numbers. The form for 2 may be a dual, with no number.
_COUNTS = (1, 3)
_PART_LINES = 5000
_START = re.compile(r'\s*+(?:#.*+\s*+)*+(?:msgctxt|msgid)\s+"')


def _recognises(file: File) -> bool:
    """The suffix alone is not enough: some give it to plain text in Polish or Portuguese."""
    return bool(_START.match(file.start)) or (file.suffix in FORMAT.suffixes and "msgid" in file.start)


def _declared_encoding(head: bytes) -> str | None:
    """The library tells the charset only once it has parsed a whole catalogue, which may not fit in memory."""
    text = head.decode("latin-1")
    found = _START.match(text) and re.search(r'(?m)^\s*"Content-Type:.*charset=\s*([\w.-]+)', text)
    return found[1] if found else None


def _read(file: File) -> Iterator[Unit]:
    require("translate", "formats", f"Reading {file.name}")
    languages, form_of = ["", ""], _plural_rule("")
    for line, entry in _entries(file):
        if entry.isheader():
            header = dict(re.findall(r"(?m)^([\w-]+): *(.*)", entry.target))
            named = (header.get(key, "").strip() for key in ("X-Source-Language", "Language"))
            languages = [each if could_be_language(each) else "" for each in named]
            form_of = _plural_rule(header.get("Plural-Forms", ""))
        elif entry.source:
            sources, forms = (
                [str(text).replace(MARK, UNDECODABLE) for text in getattr(each, "strings", [each or ""])]
                for each in (entry.source, entry.target)
            )
            context = entry.getcontext()
            marked = State.OBSOLETE if entry.isobsolete() else State.FUZZY if entry.isfuzzy() else None
            for source, count in zip(sources, _COUNTS, strict=False):
                target = forms[min(form_of(count), len(forms) - 1)]
                state = marked or (None if target.strip() else State.UNTRANSLATED)
                key = f"{context}: {source}" if context else source
                yield Unit(line, BILINGUAL, [*languages, source, target], state, key, context)


def _plural_rule(header: str) -> Callable[[int], int]:
    try:
        rule = gettext.c2py(header.partition("plural=")[2].partition(";")[0])
        return {count: max(0, rule(count)) for count in _COUNTS}.__getitem__
    except (ValueError, ArithmeticError):
        return lambda count: int(count != 1)


def _entries(file: File) -> Iterator[tuple[int, Any]]:
    """The library parses a whole text at once, so a large file is given to it in parts that end at a blank line."""
    part: list[str] = []
    before = 0
    for number, line in file.lines():
        part.append(line.strip())
        if len(part) > _PART_LINES and not part[-1]:
            yield from _parsed(part, before, file.name)
            part, before = [], number
    yield from _parsed(part, before, file.name)


def _parsed(lines: list[str], before: int, name: str) -> list[tuple[int, Any]]:
    from translate.storage.pypo import pofile

    # The library takes the encoding from the first entry, so this one stands before the file's own.
    text = "\n".join(['msgid ""', 'msgstr "charset=UTF-8"', "", *lines, ""]).replace(UNDECODABLE, MARK)
    try:
        units = pofile.parsestring(text.encode()).units[1:]
    except (ValueError, IndexError) as error:
        line = f", line {before + state.lineno - 3}" if (state := getattr(error, "parse_state", None)) else ""
        raise UserError(f"{name}{line}: this is not valid PO. Mend it; `msgfmt --check` says how.") from None
    return [(before + unit.line_number - 3, unit) for unit in units]


FORMAT = Format(
    "PO", (".po", ".pot"), _read, recognises=_recognises, declared_encoding=_declared_encoding, noun="entry"
)
