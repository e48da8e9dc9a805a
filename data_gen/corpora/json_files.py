"""JSON Lines, and JSON documents: an array of records, one inside a wrapper, or a table as pandas writes it."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from data_gen.base.errors import UserError
from data_gen.corpora import records
from data_gen.corpora.batch import MALFORMED, Fault, Reading
from data_gen.corpora.columns import ANY_SIDE, Selection, closeness, split_label
from data_gen.corpora.files import InputFile
from data_gen.text.lines import MAX_LINE_CHARACTERS, normalise

# Numbers stay as they were written, and raw tabs inside a string are let through.
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)
_INVALID = (ValueError, RecursionError)
_BETWEEN_RECORDS = re.compile(r"[\s,\]\ufeff\x1e]*")
_OPENS_ARRAY = re.compile(r"\[\s*[\[{\]\"]|\[\s*$")
_OPENS_WRAPPER = re.compile(r'"(?:data|rows|records|items|examples|pairs)"\s*:\s*(?=\[\s*\{)')
_MOST_MESSAGE_DEPTH = 20
_FEWEST_MESSAGES = 10


def is_lines(start: str) -> bool:
    """Whether there is a record on each line. One line alone may be a whole document."""
    first, *others = [line for line in re.split("[\r\n]", start) if line.strip()][:20] or [""]
    opens_document = re.match(r"\[\s*[{\[]", first) or first.rstrip().endswith(("[", "{"))
    return bool(others) and not opens_document and any(_parsed(line) is not None for line in [first, *others[:-1]])


def read_lines(file: InputFile, wanted: Selection) -> Reading:
    values = ((number, _parsed(line), line) for number, line in file.lines() if normalise(line))
    return records.read(_records(values, file.name), file.name, wanted, "record")


def read_document(file: InputFile, wanted: Selection) -> Reading:
    values = ((number, value, "") for number, value in _Scanner(file, wanted).values())
    return records.read(_records(values, file.name), file.name, wanted, "record")


def _parsed(line: str) -> Any:
    try:
        return _DECODER.decode(line.strip(" \r,\ufeff\x1e"))
    except _INVALID:
        return None


def _records(values: Iterator[tuple[int, Any, str]], name: str) -> Iterator[records.Record]:
    count, is_json = 0, False
    for count, (number, value, text) in enumerate(values, 1):  # noqa: B007
        keys, found = fields(value)
        is_json = is_json or bool(keys)
        yield number, keys, found if keys else Fault(MALFORMED, text)
    if count and not is_json:
        raise UserError(f'{name} is not JSON Lines. Each line must be a record such as {{"en": "...", "de": "..."}}.')


def fields(record: Any, most_depth: int = 3) -> tuple[tuple[str, ...], list[Any]]:
    """A record's keys and values, with those of inner objects as `outer.inner`. An array's keys count from 1."""
    if not isinstance(record, dict):
        values = record if isinstance(record, list) else [record] if isinstance(record, str) else []
        return tuple(map(str, range(1, len(values) + 1))), values
    keys, values = [], []
    for key, value in record.items():
        if isinstance(value, dict) and most_depth > 1:
            inner_keys, inner_values = fields(value, most_depth - 1)
            keys += [f"{key}.{inner}" for inner in inner_keys]
            values += inner_values
        else:
            keys.append(str(key))
            values.append(value)
    return tuple(keys), values


class _Scanner:
    """Takes one value at a time from a stream of text, so that an array may have any size."""

    def __init__(self, file: InputFile, wanted: Selection) -> None:
        self._name, self._wanted, self._texts = file.name, wanted, file.texts()
        self._text, self._at, self._line = "", 0, 1

    def values(self) -> Iterator[tuple[int, Any]]:
        """Yields each record with its line. Invalid JSON is an error, because the next record cannot be found."""
        self._skip_gap()
        self._fill(100)
        if _OPENS_ARRAY.match(self._text, self._at):
            self._move(self._at + 1)
        elif self._text.startswith("{", self._at):
            line, value = self._line, self._value(may_enter=True)
            if value is None:
                yield from self._in_wrapper()
                return
            self._skip_gap()
            is_alone = self._at == len(self._text)
            yield from ((line, each) for each in (_unwrapped(value, self._name, self._wanted) if is_alone else [value]))
        while self._skip_gap():
            line, value = self._line, self._value()
            is_batch = isinstance(value, list) and all(isinstance(each, dict) for each in value)
            yield from ((line, each) for each in (value if is_batch else [value]))

    def _in_wrapper(self) -> Iterator[tuple[int, Any]]:
        """The records of an array that is too large to parse with its wrapper."""
        while self._skip_gap(re.compile(r"[\s,]*")) and self._text[self._at] != "]":
            yield self._line, self._value()
        self._fill(MAX_LINE_CHARACTERS)
        if re.compile(r"\[\s*\{").search(self._text, self._at):
            raise UserError(f"{self._name} has several lists of records. Write one out, as `jq -c '.data[]'` does.")

    def _value(self, may_enter: bool = False) -> Any:
        """With `may_enter`, None means that the value is a large wrapper, and that its array comes next."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                self._move(end)
                return value
            except _INVALID as error:
                size, valid = len(self._text) - self._at, getattr(error, "pos", self._at) - self._at
                if size <= MAX_LINE_CHARACTERS and self._fill(2 * size + 1):
                    continue
                if size <= MAX_LINE_CHARACTERS or valid < size // 2:
                    self._move(self._at + valid)
                    raise UserError(
                        f"{self._name}, line {self._line}: this is not valid JSON. Mend that line."
                    ) from None
            if may_enter and (wrapper := _OPENS_WRAPPER.search(self._text, self._at, self._at + 100_000)):
                self._move(wrapper.end() + 1)
                return None
            raise UserError(
                f"{self._name}, line {self._line}: one JSON value has over {MAX_LINE_CHARACTERS:,} characters. "
                "Write a record a line: pandas does with `to_json(orient='records', lines=True)`."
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

    def _skip_gap(self, gap: re.Pattern[str] = _BETWEEN_RECORDS) -> bool:
        """Returns whether anything follows."""
        while found := gap.match(self._text, self._at):
            self._move(found.end())
            if self._at < len(self._text) or not self._fill(1):
                break
        return self._at < len(self._text)


def _unwrapped(document: dict[str, Any], name: str, wanted: Selection) -> list[Any]:
    """The records of a file that is one object."""
    values = list(document.values())
    if wanted.side is not None and (messages := _messages(document, wanted)):
        return messages
    if isinstance(names := document.get("columns"), list) and isinstance(rows := document.get("data"), list):
        return [dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows]
    if any(isinstance(value, str) and _names_text(key, wanted) for key, value in document.items()):
        return [document]
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    if nested := {key: value for key, value in lists.items() if isinstance(value[0], dict | list)}:
        fitting = [key for key, value in nested.items() if any(_names_text(k, wanted) for k in fields(value[0])[0])]
        if len(choices := fitting or list(nested)) > 1:
            raise UserError(
                f"{name} has several lists of records: {', '.join(repr(key[:30]) for key in choices[:12])}. "
                f"Write one out, as `jq -c '.{normalise(choices[0][:30])}[]'` does."
            )
        return nested[choices[0]]
    if lists and (len(lists) == len(document) or any(_names_text(key, wanted) for key in lists)):
        if len(sizes := {len(value) for value in lists.values()}) > 1:
            raise UserError(f"{name}: its lists have {min(sizes):,} to {max(sizes):,} items, so they do not pair up.")
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if not values or not all(isinstance(value, dict) and value for value in values):
        return [document]
    inner = dict.fromkeys(itertools.chain.from_iterable(values))
    has_labels = any(_names_text(key, wanted) for key in values[0])
    if all(map(str.isdecimal, inner)) or (not has_labels and any(_names_text(key, wanted) for key in document)):
        return [{column: cells.get(key) for column, cells in document.items()} for key in inner]
    return values if len(values) > 1 and not any(_names_text(key, wanted) for key in document) else [document]


def _messages(document: dict[str, Any], wanted: Selection) -> list[dict[str, str]]:
    """An application's texts in one language, by key. Nothing if the object is one record, or holds other values."""
    keys, values = fields(document, most_depth=_MOST_MESSAGE_DEPTH)
    is_record = len(keys) < _FEWEST_MESSAGES and any(_names_text(key, wanted) for key in keys)
    is_table = any(isinstance(value, dict) and _names_text(key, wanted) for key, value in document.items()) or all(
        isinstance(value, dict) and any(_names_text(key, wanted) for key in value) for value in document.values()
    )
    if is_record or is_table or not all(isinstance(value, str) for value in values):
        return []
    return [{"id": key, "text": value} for key, value in zip(keys, values, strict=True)]


def _names_text(key: str, wanted: Selection) -> bool:
    """Whether a key names a wanted column, a role or plain `text`."""
    role, rest = split_label(key := key.rpartition(".")[2])
    is_role = role is not None and not rest and (role != ANY_SIDE or "lang" not in key.casefold())
    return is_role or any(closeness(key, label) for label in wanted.labels)
