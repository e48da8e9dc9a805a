"""gettext catalogues. The header's `Language` says which side the translations are."""

import gettext
import re
from collections.abc import Callable, Iterator
from typing import Any

from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.corpora import labels as languages
from data_gen.corpora import records
from data_gen.corpora.batch import BATCH_ROWS, FUZZY, NOT_TRANSLATED, OBSOLETE, Fault, Reading
from data_gen.corpora.columns import Selection
from data_gen.corpora.files import InputFile
from data_gen.corpora.xml_units import MARK
from data_gen.text.lines import UNDECODABLE

# msgid and msgid_plural are paired with the forms for these numbers. The form for 2 may be a dual, with no number.
_COUNTS = (1, 3)


def read(file: InputFile, wanted: Selection) -> Reading:
    require("translate", "formats", f"Reading {file.name}")
    reading = records.read(_records(file), file.name, wanted, "PO entry")
    reading.how = reading.how.replace("'source'", "msgid").replace("'target'", "msgstr")
    return reading


def _records(file: InputFile) -> Iterator[records.Record]:
    stated, form_of = ["", ""], _plural_rule("")
    for line, unit in _units(file):
        if unit.isheader():
            header = dict(re.findall(r"(?m)^([\w-]+): *(.*)", unit.target))
            named = (header.get(key, "").strip() for key in ("X-Source-Language", "Language"))
            stated = [each if languages.could_be_language(each) else "" for each in named]
            form_of = _plural_rule(header.get("Plural-Forms", ""))
        elif unit.source:
            sources, forms = (
                [str(text).replace(MARK, UNDECODABLE) for text in getattr(each, "strings", [each or ""])]
                for each in (unit.source, unit.target)
            )
            for source, count in zip(sources, _COUNTS, strict=False):
                target = forms[min(form_of(count), len(forms) - 1)]
                reason = OBSOLETE if unit.isobsolete() else FUZZY if unit.isfuzzy() else None
                if reason or not target.strip():
                    yield line, (), Fault(reason or NOT_TRANSLATED, source)
                else:
                    yield line, records.UNIT_KEYS, [*stated, source, target]


def _plural_rule(header: str) -> Callable[[int], int]:
    try:
        rule = gettext.c2py(header.partition("plural=")[2].partition(";")[0])
        return {count: max(0, rule(count)) for count in _COUNTS}.__getitem__
    except (ValueError, ArithmeticError):
        return lambda count: int(count != 1)


def _units(file: InputFile) -> Iterator[tuple[int, Any]]:
    """The library parses a whole text at once, so a large file is given to it in parts that end at a blank line."""
    part: list[str] = []
    before = 0
    for number, line in file.lines():
        part.append(line.strip())
        if len(part) > BATCH_ROWS and not part[-1]:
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
