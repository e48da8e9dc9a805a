"""JSON Lines, and JSON documents: an array of records, one inside a wrapper, or a table as pandas writes it."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from data_gen.base.errors import UserError
from data_gen.formats import Format, State, Unit, keyed
from data_gen.formats.file import File
from data_gen.formats.headings import share_of_headings
from data_gen.text.lines import MAX_LINE_CHARACTERS, normalise

# Numbers stay as they were written, and raw tabs inside a string are let through.
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)
_INVALID = (ValueError, RecursionError)
_BETWEEN_RECORDS = re.compile(r"[\s,\]\ufeff]*")
_OPENS_ARRAY = re.compile(r"\[\s*[\[{\]\"]|\[\s*$")
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_MOST_MESSAGE_DEPTH = 20
_FEWEST_MESSAGES = 10


def _recognises(file: File) -> bool:
    """One sentence may begin with a brace, so without a suffix the next lines must look like JSON too."""
    others = [line.lstrip()[0] in '{}[]"' for line in file.start.splitlines()[1:20] if line.strip()]
    opens_record = re.match(r'[\s\[]*\{\s*"', file.start)
    return file.suffix in FORMAT.suffixes or bool(opens_record and 2 * sum(others) >= len(others))


def _is_lines(file: File) -> bool:
    """Whether there is a record on each line. One line alone may be a whole document."""
    first, *others = [line for line in re.split("[\r\n]", file.start) if line.strip()][:20] or [""]
    opens_document = re.match(r"\[\s*[{\[]", first) or first.rstrip().endswith(("[", "{"))
    return bool(others) and not opens_document and any(_parsed(line) is not None for line in [first, *others[:-1]])


def _read(file: File) -> Iterator[Unit]:
    if not _is_lines(file):
        yield from _Scanner(file).units()
        return
    for number, line in file.lines():
        keys, texts = fields(_parsed(line))
        if keys:
            yield Unit(number, keys, texts)
        elif normalise(line):
            yield Unit(number, (), [line], State.MALFORMED)


def _unit(line: int, record: Any, key: str = "") -> Unit:
    keys, texts = fields(record)
    return Unit(line, keys, texts, None if keys else State.MALFORMED, key)


def _parsed(line: str) -> Any:
    try:
        value, end = _DECODER.raw_decode(line := line.strip(" \t\r,\ufeff"))
    except _INVALID:
        return None
    return value if end == len(line) else None


def fields(record: Any, most_depth: int = 3) -> tuple[tuple[str, ...], list[str | None]]:
    """A record's keys and texts, with those of inner objects as `outer.inner`. An array's keys count from 1."""
    if not isinstance(record, dict):
        items = record if isinstance(record, list) else [record] if isinstance(record, str) else []
        return fields(dict(enumerate(items, 1)), most_depth=1)
    keys: list[str] = []
    texts: list[str | None] = []
    for key, value in record.items():
        if isinstance(value, dict) and most_depth > 1:
            inner_keys, inner_texts = fields(value, most_depth - 1)
            keys += [f"{key}.{inner}" for inner in inner_keys]
            texts += inner_texts
        else:
            keys.append(str(key))
            texts.append(value if isinstance(value, str) else None)
    return tuple(keys), texts


class _Scanner:
    """Takes one value at a time from a stream of text, so that an array may have any size."""

    def __init__(self, file: File) -> None:
        self._file, self._texts = file, file.texts()
        self._text, self._at, self._line = "", 0, 1

    def units(self) -> Iterator[Unit]:
        """Invalid JSON is an error, because the next record cannot be found."""
        self._skip_gap()
        self._fill(100)
        if _OPENS_ARRAY.match(self._text, self._at):
            self._move(self._at + 1)
        elif self._text.startswith("{", self._at):
            line, value = self._line, self._value()
            yield from [_unit(line, value)] if self._skip_gap() else _unwrapped(value, line, self._file)
        while self._skip_gap():
            line, value = self._line, self._value()
            is_batch = isinstance(value, list) and all(isinstance(each, dict) for each in value)
            yield from (_unit(line, each) for each in (value if is_batch else [value]))

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                self._move(end)
                return value
            except _INVALID as error:
                size, valid = len(self._text) - self._at, getattr(error, "pos", self._at) - self._at
            if size > MAX_LINE_CHARACTERS and valid >= size // 2:
                raise UserError(
                    f"{self._file.name}, line {self._line}: one JSON value has over {MAX_LINE_CHARACTERS:,} "
                    "characters. Write a record a line, as `jq -c '.data[]'` does, and pandas with `lines=True`."
                )
            if size > MAX_LINE_CHARACTERS or not self._fill(2 * size + 1):
                self._move(self._at + valid)
                raise UserError(
                    f"{self._file.name}, line {self._line}: this is not valid JSON. "
                    "Mend that line, or give plain text the suffix .txt."
                )

    def _fill(self, size: int) -> bool:
        """Reads until `size` characters are waiting. Returns whether there were any more."""
        pieces, waiting = [self._text[self._at :]], len(self._text) - self._at
        while waiting < size and (text := next(self._texts, None)) is not None:
            pieces.append(text)
            waiting += len(text)
        self._text, self._at = "".join(pieces), 0
        return waiting > len(pieces[0])

    def _move(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _skip_gap(self) -> bool:
        """Returns whether anything follows."""
        while found := _BETWEEN_RECORDS.match(self._text, self._at):
            self._move(found.end())
            if self._at < len(self._text) or not self._fill(1):
                break
        return self._at < len(self._text)


def _unwrapped(document: dict[str, Any], line: int, file: File) -> list[Unit]:
    """The units of a file that is one object: a wrapper, a table, one record, or an application's messages."""
    if (records := _records(document, file)) is not None:
        return [_unit(line, each) for each in records]
    if table := _table(document):
        return [_unit(line, row, key) for key, row in table.items()]
    keys = fields(document, _MOST_MESSAGE_DEPTH)[0]
    is_record = len(keys) < _FEWEST_MESSAGES and share_of_headings([key.rpartition(".")[2] for key in keys]) >= 0.5
    return [_unit(line, document)] if is_record or file.suffix in _LINES_SUFFIXES else keyed.json_units(document)


def _records(document: dict[str, Any], file: File) -> list[Any] | None:
    """Those that an object has in lists."""
    if isinstance(names := document.get("columns"), list) and isinstance(rows := document.get("data"), list):
        return [dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows]
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    nested = [key for key, value in lists.items() if isinstance(value[0], dict | list)]
    with_text = [key for key in nested if share_of_headings(fields(lists[key][0])[0])]
    if file.suffix in _LINES_SUFFIXES and share_of_headings(fields(document)[0]):
        return [document]
    if not with_text and sum(map(bool, fields(document, _MOST_MESSAGE_DEPTH)[1])) >= _FEWEST_MESSAGES:
        return None  # Messages, of which a few are in lists.
    if len(choices := with_text or nested) > 1:
        raise UserError(
            f"{file.name} has several lists of records: {', '.join(repr(key[:30]) for key in choices[:12])}. "
            f"Write one out, as `jq -c '.{normalise(choices[0][:30])}[]'` does."
        )
    if choices:
        return lists[choices[0]]
    if lists and (len(lists) == len(document) or share_of_headings(lists) > 0.5):
        if len(sizes := {len(value) for value in lists.values()}) > 1:
            raise UserError(f"{file.name}: its lists have {min(sizes):,} to {max(sizes):,} items, so they do not pair.")
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return None


def _table(document: dict[str, Any]) -> dict[str, Any]:
    """The rows of an object of objects that share their keys. The level that has the headings gives the columns."""
    values = list(document.values())
    if not values or not all(isinstance(value, dict) for value in values):
        return {}
    inner = dict.fromkeys(itertools.chain.from_iterable(values))
    # If pandas has numbered the columns too, the rows are the longer level.
    is_numbered = all(map(str.isdecimal, inner)) and (len(inner) >= len(values) or not "".join(document).isdecimal())
    is_shared = sum(map(len, values)) >= 1.5 * len(inner)
    if is_numbered or (is_shared and share_of_headings(document) > share_of_headings(inner)):
        return {key: {column: cells.get(key) for column, cells in document.items()} for key in inner}
    has_rows = all(map(str.isdecimal, document)) or share_of_headings(inner) > share_of_headings(document)
    return document if is_shared and has_rows else {}


FORMAT = Format(
    "JSON",
    (*_LINES_SUFFIXES, ".json"),
    _read,
    recognises=_recognises,
    describe=lambda file: "JSON Lines" if _is_lines(file) else "JSON",
    noun="record",
    document=keyed.JSON_DOCUMENT,
)
