"""JSON Lines: a record a line, with a key for each language, at the top or inside `translation`."""

import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from data_gen.base.lines import MAX_LINE_CHARACTERS, normalise
from data_gen.corpora.batch import MALFORMED, MISSING_SIDE, Fault, Row
from data_gen.corpora.columns import Wanted
from data_gen.errors import UserError

# A file is refused once this many records at its start have held no pair.
_MOST_RECORDS_WITHOUT_PAIR = 10_000
_MOST_OBJECTS = 20
# Numbers stay as they were written, and raw tabs inside a string are let through.
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


def read(lines: Iterator[tuple[int, str]], name: str, wanted: Wanted) -> Iterator[Row]:
    @functools.lru_cache(maxsize=256)
    def choose(keys: tuple[str, ...]) -> list[int] | None:
        if (numbers := wanted.numbers) is not None:
            return numbers if all(0 <= number < len(keys) for number in numbers) else None
        objects, inner = ([key.rpartition(".")[part] for key in keys] for part in (0, 2))
        # Prefer an object that holds both languages to an `id` or `source` key elsewhere in the record.
        for outer in list(dict.fromkeys(["", *objects]))[:_MOST_OBJECTS]:
            labels = [label if owner == outer else "" for owner, label in zip(objects, inner, strict=True)]
            if found := Wanted(wanted.labels, explicit=True).find(labels, name):
                return found
        return wanted.find(keys, name) or wanted.find(inner, name)

    seen: dict[str, None] = {}
    count, matched = 0, False
    for count, (number, record, text) in enumerate(_records(lines, name), 1):
        fields = _fields(record)
        columns = choose(tuple(fields))
        values = list(fields.values())
        if columns and all(isinstance(values[index], str) for index in columns):
            matched = True
            yield number, [values[index] for index in columns]
            continue
        yield number, Fault(MISSING_SIDE if fields else MALFORMED, text)
        if not matched:
            seen = seen or dict.fromkeys(fields)
            if count == _MOST_RECORDS_WITHOUT_PAIR:
                break
    if count and not matched:
        if not seen:
            raise UserError(
                f'{name} is not JSON Lines. Each line must be a record such as {{"en": "...", "de": "..."}}.'
            )
        raise wanted.not_found(name, "keys with text", list(seen))


def _fields(record: Any) -> dict[str, Any]:
    """A record's values by key, with those of inner objects as `outer.inner`."""
    fields: dict[str, Any] = {}
    for key, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, dict):
            fields.update((f"{key}.{inner}", text) for inner, text in value.items())
        else:
            fields[key] = value
    return fields


def _records(lines: Iterable[tuple[int, str]], name: str) -> Iterator[tuple[int, Any, str]]:
    """Yields the line number, value (None if it is not JSON) and text of each record."""
    lines = itertools.dropwhile(lambda each: not normalise(each[1]), lines)
    for first in itertools.islice(lines, 1):
        lines = itertools.chain([first], lines)
        if re.match(r"\s*(\[\s*(\{|$)|\{\s*$)", first[1]):
            yield from _records_across_lines(first[0], (line for _, line in lines), name)
    for number, line in lines:
        try:
            yield number, _DECODER.decode(line.strip(" \r,\ufeff\x1e")), line
        except (ValueError, RecursionError):
            if normalise(line):
                yield number, None, line


def _records_across_lines(number: int, lines: Iterator[str], name: str) -> Iterator[tuple[int, Any, str]]:
    """One JSON array, or indented records. Invalid JSON is an error, because the next record cannot be found."""
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        if (size := size + len(line) + 1) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"{name} is one JSON document of over {MAX_LINE_CHARACTERS:,} characters. "
                "Write a record a line, as `jq -c '.[]'` does."
            )
    text, counted, end, first = "\n".join(kept), 0, 0, number
    while (gap := _BETWEEN_RECORDS.match(text, end)) and (start := gap.end()) < len(text):
        number, counted = number + text.count("\n", counted, start), start
        try:
            record, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            at = first + error.lineno - 1 if isinstance(error, json.JSONDecodeError) else number
            raise UserError(f"{name}, line {at}: this is not valid JSON. Mend that line.") from None
        yield number, record, text[start:end]
