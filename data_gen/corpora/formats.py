"""Names the format of each file, once, and opens it with that format's reader."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora import (
    json_files,
    parquet,
    po,
    side_by_side,
    spreadsheets,
    subtitles,
    tables,
    tbx,
    tmx,
    wmt,
    xliff,
)
from data_gen.corpora import labels as languages
from data_gen.corpora.archives import Member
from data_gen.corpora.batch import Reading
from data_gen.corpora.cells import Dialect
from data_gen.corpora.columns import SOURCE, TARGET, Selection
from data_gen.corpora.files import InputFile, Source
from data_gen.storage.decompression import PARQUET, ZIP
from data_gen.text.languages import Language
from data_gen.text.lines import normalise

_READERS: dict[str, Callable[[InputFile, Selection], Reading]] = {
    "Parquet": parquet.read,
    "xlsx": spreadsheets.read,
    "JSON Lines": json_files.read_lines,
    "JSON": json_files.read_document,
    "TMX": tmx.read,
    "XLIFF": xliff.read,
    "TBX": tbx.read,
    "PO": po.read,
    "WMT test set": wmt.read,
}
_TABLES = (".tsv", ".tab", ".csv")
_JSON = (".jsonl", ".ndjson", ".json")
_SEPARATED = {"\t": "TSV", ",": "CSV", ";": "CSV with semicolons", "|||": "text with ||| between the sides"}

_ROOT = re.compile(
    r"((?:<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>\s*)*+)<(?:\w+:)?([\w-]+)", re.I | re.S
)
_BY_ROOT = {"tmx": "TMX", "xliff": "XLIFF", "martif": "TBX", "tbx": "TBX"}
_WMT_ROOTS = ("dataset", "mteval", "srcset", "refset", "tstset", "doc", "seg")
_PO = re.compile(r'(?:#.*+\s*+)*+(?:msgctxt|msgid)\s+"')
_SUBTITLES = re.compile(rf"WEBVTT|\d*{subtitles.TIMING.pattern}")
_OTHER_SUBTITLES = re.compile(
    r"\[Script Info\]|\{\d+\}\{\d+\}.*\s+\{\d+\}\{\d+\}|\d+:\d\d:\d\d\.\d+,\d+:\d\d:\d\d\.\d+\s*\n"
)
# One sentence may begin with a brace. Two records, or one with a key for its text, are JSON.
_JSON_SIDE = re.compile(
    r'[\s\[]*\{\s*"(.*\}\s*\{"|(.*")?(text|sentence|translation|id)"\s*:(?!.*\}[ \w.]*\w[ .]*\r?\n))'
)
_ID_HEADER = re.compile(r'"?(id|idx|index|key)"?[,;\t]"?\w', re.IGNORECASE)


def open_part(
    part: Sequence[Source],
    wanted: Selection,
    encoding: str | None,
    lenient: bool = False,
    on_read: Callable[[int], None] | None = None,
) -> Reading:
    """Opens one bilingual file, or a source file and its translations. `lenient` marks invalid bytes and goes on."""
    files = [InputFile(source, encoding, lenient, on_read) for source in part]
    kinds = [format_of(file, wanted.side is not None or len(files) > 1) for file in files]
    if len(files) == 1:
        reading = _read(files[0], kinds[0], wanted)
        reading.warnings += warning_of_name(files[0], wanted, reading.swap) if reading.swap else []
    elif kinds == ["subtitles"] * 2:
        reading = subtitles.read(files)
    else:
        sides = [dataclasses.replace(wanted, side=TARGET if index else SOURCE) for index in range(len(files))]
        reading = side_by_side.joined([file.name for file in files], list(map(_read, files, kinds, sides)), wanted)
    if members := [normalise(each.name[-80:]) for each in part if isinstance(each, Member) and not each.is_sheet]:
        reading.how += f"; from the archive's {' and '.join(members)}"
    return reading


def warning_of_name(file: InputFile, wanted: Selection, swap: str) -> list[str]:
    """For a file that does not say which side is which language. `swap` is the flag that exchanges them."""
    source, target = wanted.labels[:2]
    if languages.direction_in(file.plain_name.name, source, target) >= 0:
        return []
    return [
        f"the file's name has {target} before {source}, but nothing in it says which side is which, and its first "
        f"side is read as {source}. If that is {target}, pass {swap}."
    ]


def format_of(file: InputFile, is_side: bool = False) -> str | None:
    """None for a table or plain text. A side is plain text unless its content says otherwise."""
    if re.match(PARQUET, file.head):
        return "Parquet"
    if re.match(ZIP, file.head):
        return "xlsx"
    start = file.start
    if file.suffix in _TABLES:
        return None
    if (root := _ROOT.match(start)) or (file.suffix == ".tmx" and not is_side):
        prolog, name = (root[1], root[2].lower()) if root else ("", "tmx")
        if name in _BY_ROOT:
            return _BY_ROOT[name]
        if name in _WMT_ROOTS and re.search(r"(?i)<seg[\s>]", start):
            return "WMT test set"
        if (prolog or file.suffix == ".tmx") and re.search(r"(?i)<tuv[\s>]", start):
            return "TMX"
        if re.search(r"(?i)<\?|<!DOCTYPE", prolog) or file.suffix in (".tmx", ".xml", ".html", ".htm", ".sgm", ".sgml"):
            kind = (
                "a web page, perhaps from a failed download" if name == "html" else f"XML with the root <{name[:30]}>"
            )
            raise UserError(f"{file.name} is {kind}. Of markup, only TMX, XLIFF, TBX and WMT's test sets are read.")
    if _PO.match(start) or (file.suffix in (".po", ".pot") and not is_side):
        return "PO"
    if _SUBTITLES.match(start):
        return "subtitles"
    if _OTHER_SUBTITLES.match(start):
        raise UserError(f"{file.name} holds subtitles in a format that is not read. Convert them to SRT or WebVTT.")
    if file.suffix in _JSON:
        is_json = not is_side or bool(re.match(r'[{["]|(.*\n){1,3}\{\s*"', start))
    else:
        is_json = bool(_JSON_SIDE.match(start) if is_side else re.match(r'[\s\[]*\{\s*"', start))
    return None if not is_json else "JSON Lines" if json_files.is_lines(start) else "JSON"


def _read(file: InputFile, kind: str | None, wanted: Selection) -> Reading:
    if kind == "subtitles":
        raise UserError(
            f"{file.name} holds subtitles, which are paired by time and not by line. "
            "Give two files of subtitles as SOURCE,TARGET, or give plain text."
        )
    if kind is None:
        return _read_text(file, wanted)
    reading = _READERS[kind](file, wanted)
    reading.how = f"{kind}; {reading.how}"
    return reading


def _read_text(file: InputFile, wanted: Selection) -> Reading:
    head, is_side = file.first_lines(), wanted.side is not None
    if not head:
        return side_by_side.read_plain(file) if is_side else Reading("an empty file", iter([]))
    if is_side and file.suffix not in _TABLES and not _has_ids([line for _, line in head]):
        return side_by_side.read_plain(file)
    lines = file.lines()
    if declared := re.fullmatch(r'"?sep=([^\w"\r])"?[,;\t]*\r?', head[0][1], re.IGNORECASE):
        lines, head = itertools.islice(lines, head[0][0], None), head[1:]
        dialect: Dialect | None = Dialect(declared[1], quoted=declared[1] != "\t")
    else:
        suffix = ".csv" if is_side and file.suffix not in _TABLES and "\t" not in head[0][1] else file.suffix
        # A column of ids shows that this is a table, so a space may follow each separator as in a bilingual file.
        is_table = _ID_HEADER.match(head[0][1].replace(" ", ""))
        dialect = tables.choose_dialect(
            head, file.name, dataclasses.replace(wanted, side=None) if is_table else wanted, suffix
        )
    if not dialect and is_side:
        if file.suffix not in _TABLES:
            return side_by_side.read_plain(file)
        # One column: it is CSV if each line is one cell, and otherwise each line is a sentence.
        is_csv = file.suffix == ".csv" and all(len(cells) == 1 for _, cells in Dialect(",", True).rows(head))
        dialect = Dialect("\x1f", quoted=is_csv)
    if not dialect:
        raise _one_language(file, wanted)
    if not (sample := tables.first_rows(dialect.rows(head))):
        return Reading("an empty file", iter([]))
    if not is_side and len(tables.usual_rows(sample)[0][1]) == 1:
        raise _one_language(file, wanted)
    read = functools.partial(side_by_side.read_table if is_side else tables.read, sample)
    reading = read(dialect.rows(lines, len(tables.usual_rows(sample)[0][1])), file.name, wanted)
    kind = "one column" if dialect.mark == "\x1f" else _SEPARATED.get(dialect.mark, f"CSV with {dialect.mark!r}")
    reading.how = f"{kind}; {reading.how}"
    return reading


def _has_ids(lines: list[str]) -> bool:
    numbered = len(lines) > 2 and all(re.match(r"\d+\t", line) or not line.strip() for line in lines)
    return numbered or bool(_ID_HEADER.match(lines[0]))


def _one_language(file: InputFile, wanted: Selection) -> UserError:
    name = file.plain_name
    is_named = any(Language(label).closeness(name.suffix[1:]) for label in wanted.labels)
    return UserError(
        f"{file.name} is text in one language: it has only one column, and no translations. Give it together with "
        f"its translation, as SOURCE,TARGET{f' or by their prefix {name.stem}' * is_named}. To train on text that has "
        "no translation, use `backtranslate` first."
    )
