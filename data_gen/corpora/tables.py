"""TSV and CSV. The first lines decide the separator, the header and the width for the whole file."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator

from data_gen.base.lines import normalise
from data_gen.corpora.batch import MALFORMED, TITLE, Fault, Row
from data_gen.corpora.cells import Dialect
from data_gen.corpora.columns import Wanted, is_heading
from data_gen.errors import UserError

_SAMPLE_LINES = 500
_SAMPLE_CHARACTERS = 1_000_000
_MOST_TITLE_ROWS = 10
_MOST_COLUMNS = 1000

_Records = list[tuple[int, list[str]]]


@dataclasses.dataclass(frozen=True)
class _Layout:
    columns: list[int]
    # A row has at least `fewest` cells, and nothing in those after the first `most`.
    fewest: int
    most: int
    first_line: int
    header: list[str] | None


def read(lines: Iterator[tuple[int, str]], name: str, wanted: Wanted, suffix: str) -> Iterator[Row]:
    head = _first_lines(lines)
    if not any(normalise(line) for _, line in head):
        return
    if declared := re.fullmatch(r'"?sep=([^\w"])"?[,;\t]*\r?', head[0][1], re.IGNORECASE):
        head = head[1:]
    delimiter = declared[1] if declared else _choose_delimiter(head, name, wanted, suffix)
    dialect = Dialect(delimiter, keep_quotes=delimiter == "\t" and not _always_quoted(head))
    sample = _sample(dialect, head)
    layout = _lay_out(sample, name, wanted)
    width = _usual([len(cells) for _, cells in sample])
    for number, cells in dialect.records(itertools.chain(head, lines), width):
        if cells == layout.header or _is_blank(cells):
            continue
        if layout.header and cells[0] in layout.header and sorted(cells) == sorted(layout.header):
            # Files were joined, and the next has its columns in another order.
            raise UserError(
                f"{name}, line {number}: the header comes again in another order, so the columns change places "
                "here. Give the parts as separate files."
            )
        if number < layout.first_line:
            yield number, Fault(TITLE, delimiter.join(cells))
        elif len(cells) < layout.fewest or (len(cells) > layout.most and not _is_blank(cells[layout.most :])):
            yield number, Fault(MALFORMED, delimiter.join(cells))
        else:
            yield number, [cells[index] for index in layout.columns]


def _first_lines(lines: Iterator[tuple[int, str]]) -> list[tuple[int, str]]:
    head: list[tuple[int, str]] = []
    characters = 0
    for number, line in itertools.islice(
        itertools.dropwhile(lambda each: not normalise(each[1]), lines), _SAMPLE_LINES
    ):
        head.append((number, line))
        characters += len(line)
        if characters > _SAMPLE_CHARACTERS and len(head) > _MOST_TITLE_ROWS:
            break
    return head


def _is_blank(cells: list[str]) -> bool:
    return not any(map(normalise, cells))


def _filled(cells: list[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if normalise(cell)]


def _sample(dialect: Dialect, head: list[tuple[int, str]]) -> _Records:
    return [(number, cells) for number, cells in dialect.records(head, None) if not _is_blank(cells)]


def _usual(widths: list[int]) -> int:
    """The commonest width that can hold a pair, and the narrowest of those that tie."""
    counts = collections.Counter(width for width in widths if width > 1)
    return min(counts, key=lambda width: (-counts[width], width), default=1)


def _always_quoted(head: list[tuple[int, str]]) -> bool:
    """Whether a TSV file quotes all its text, as R and some spreadsheets do."""
    quoted = [re.fullmatch(r'(?:(?:"(?:[^"]|"")*+"|[\d.]*+)(?:\t|\r?\Z))++', line) for _, line in head]
    return sum('"' in match[0] for match in quoted if match) > max(1, 0.8 * len(head))


def _choose_delimiter(head: list[tuple[int, str]], name: str, wanted: Wanted, suffix: str) -> str:
    expected = "," if suffix == ".csv" else "\t"
    merits = {}
    for delimiter in dict.fromkeys([expected, "\t", ",", ";", "|"]):
        sample = _sample(Dialect(delimiter, keep_quotes=delimiter == "\t"), head)
        if _find_header(_possible_headers(head, delimiter), name, wanted):
            return delimiter
        width = _usual([len(cells) for _, cells in sample])
        rows = [cells for _, cells in sample if len(cells) == width > 1]
        share = len(rows) / max(1, len(sample))
        # Punctuation is followed by a space, and a separator seldom is.
        tight = sum(not cells[1].startswith(" ") for cells in rows) / max(1, len(sample))
        if delimiter == "\t" and share > 0.5:
            share = tight = 1
        is_clear = min(share, tight) > 0.5
        if suffix in (".csv", ".tsv"):
            is_possible = is_clear or (delimiter == expected and bool(rows)) or (delimiter in ";|" and share > 0.7)
        else:  # Plain text with a stray tab, or with a comma in every line, is no table.
            is_possible = is_clear and delimiter == expected
        if is_possible:
            merits[delimiter] = share + tight
    if not merits:
        raise UserError(
            f"{name} has only one column, so it is not a bilingual file. Give two files as SOURCE,TARGET "
            "or by their prefix, or separate the columns with tabs."
        )
    return max(merits, key=merits.__getitem__)


def _possible_headers(head: list[tuple[int, str]], delimiter: str) -> _Records:
    """The sample, with rows emptied if they hold a likelier delimiter: "English, German" may be in a sentence."""
    stronger = {"\t": "", ",": "\t;"}.get(delimiter, "\t")
    return [
        (number, [] if any(mark in "".join(cells) for mark in stronger) else cells)
        for number, cells in _sample(Dialect(delimiter), head)
    ]


def _find_header(sample: _Records, name: str, wanted: Wanted) -> tuple[int, list[int]] | None:
    """The header's index in the sample, and the wanted columns."""
    numbers = wanted.numbers
    for index, (number, cells) in enumerate(sample[: _MOST_TITLE_ROWS + 1]):
        if len(cells) > _MOST_COLUMNS:
            continue
        if numbers is None:
            columns = wanted.find(cells, f"{name}, line {number}")
        else:
            headed = all(0 <= column < len(cells) and is_heading(cells[column]) for column in numbers)
            columns = numbers if headed else None
        if columns:
            # Rows above a header are titles. If they outnumber the rows below, this row is itself a pair.
            pairs_above = sum(len(_filled(row)) >= len(_filled(cells)) for _, row in sample[:index])
            # With numbered columns any language name passes for a heading, so fewer rows may stand above it.
            rows_below = len(sample) - index - 1 if numbers is None else 0
            return (index, columns) if pairs_above <= max(rows_below, 2 * (len(cells[columns[0]]) <= 5)) else None
    return None


def _lay_out(sample: _Records, name: str, wanted: Wanted) -> _Layout:
    if found := _find_header(sample, name, wanted):
        index, columns = found
        number, header = sample[index]
        most = _filled(header)[-1] + 1
        # Some programs leave out the empty cells at the end of a row.
        usual = _usual([len(cells) for _, cells in sample[index:]])
        return _Layout(columns, max(max(columns) + 1, min(most, usual)), most, number, header)
    width = _usual([len(cells) for _, cells in sample])
    rows = [(number, cells) for number, cells in sample if len(cells) == width]
    if not rows:
        raise UserError(f"{name} has no row with two cells. Give a source and a target on each line.")
    number, first = rows[0]
    used = sorted({index for _, cells in rows for index in _filled(cells)})
    place = f"{name}, line {number}"
    if wanted.numbers is not None:
        columns = wanted.numbers
        if not all(0 <= column < width for column in columns):
            raise UserError(f"--columns={','.join(wanted.labels)}: {name} has columns 1 to {width}.")
    elif wanted.explicit or (width > 2 and len(used) != 2) or all(is_heading(first[index]) for index in used):
        raise wanted.not_found(place, "columns", first)
    else:
        columns = used if width > 2 else [0, 1]
    most = max(*used, *columns) + 1
    return _Layout(columns, most, most, _line_after_title(sample), None)


def _line_after_title(sample: _Records) -> int:
    """Without a header, a title is a lone cell. If it is padded like a pair, an empty row must follow it."""
    title = list(itertools.takewhile(lambda record: len(_filled(record[1])) == 1, sample))
    if not 0 < len(title) < min(len(sample), _MOST_TITLE_ROWS):
        return 0
    (last_line, _), (next_line, _) = sample[len(title) - 1 : len(title) + 1]
    return next_line if next_line > last_line + 1 or all(len(cells) == 1 for _, cells in title) else 0
