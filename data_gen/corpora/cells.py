"""Splits lines into cells. Unlike the `csv` module, it never lets a stray quote swallow the next rows."""

import collections
import re
from collections.abc import Iterable, Iterator

from data_gen.base.lines import MAX_LINE_CHARACTERS

MAX_RECORD_LINES = 100

_INSIDE_QUOTES = r'(?:[^"]++|"")*+'
_UNCLOSED = re.compile(rf' *"{_INSIDE_QUOTES}')


class Dialect:
    """How one file separates and quotes its cells.

    Most TSV files have no quoting, and "Hello." is dialogue. With `keep_quotes`, a cell loses its quotes
    only if it needed them: if it holds a doubled quote or a line break.
    """

    def __init__(self, delimiter: str, keep_quotes: bool = False) -> None:
        self.delimiter = delimiter
        self._keep_quotes = keep_quotes
        inside = r'(?:[^"\t]++|"")*+' if keep_quotes else _INSIDE_QUOTES
        mark = re.escape(delimiter)
        self._cell = re.compile(rf'( *"({inside})" *)(?={mark}|\Z)|([^{mark}]*)')

    def split(self, text: str) -> tuple[list[str], bool]:
        """The cells of a record, and whether one of them opens a quote that nothing closes."""
        if '"' not in text:
            return text.split(self.delimiter), False
        cells, position, unclosed = [], 0, False
        while position <= len(text) and (match := self._cell.match(text, position)):
            whole, quoted, bare = match.groups()
            if bare is not None:
                unclosed |= "\n" in bare or bool(_UNCLOSED.fullmatch(bare))
                cells.append(bare)
            elif self._keep_quotes and '""' not in quoted and "\n" not in quoted:
                cells.append(whole)
            else:
                cells.append(quoted.replace('""', '"'))
            position = match.end() + 1
        return cells, unclosed

    def records(self, lines: Iterable[tuple[int, str]], width: int | None) -> Iterator[tuple[int, list[str]]]:
        """Yields each record with its first line's number. Lines are joined only into `width` cells."""
        lines = ((number, line.rstrip("\r").lstrip("\ufeff")) for number, line in lines)
        ahead: collections.deque[tuple[int, str]] = collections.deque()
        while entry := ahead.popleft() if ahead else next(lines, None):
            cells, unclosed = self.split(entry[1])
            if unclosed:
                size = sum(len(line) for _, line in ahead)
                while len(ahead) < MAX_RECORD_LINES - 1 and size < MAX_LINE_CHARACTERS:
                    if not (following := next(lines, None)):
                        break
                    ahead.append(following)
                    size += len(following[1])
                cells, used = self._continued(entry[1], (line for _, line in ahead), width) or (cells, 0)
                for _ in range(used):
                    ahead.popleft()
            yield entry[0], cells

    def _continued(self, first: str, others: Iterator[str], width: int | None) -> tuple[list[str], int] | None:
        """The cells of a record with quoted line breaks, and how many more lines it takes."""
        lines, quotes = [first], first.count('"')
        for line in others:
            lines.append(line)
            quotes += line.count('"')
            if quotes % 2 == 0:
                break
        cells, unclosed = self.split("\n".join(lines))
        if len(lines) == 1 or unclosed or (width is not None and len(cells) != width):
            return None
        # If every line has the width of a row, these are rows between two stray quotes, not one cell.
        is_one_cell = sum("\n" in cell for cell in cells) == 1
        if len(lines) > 2 and is_one_cell and all(len(self.split(line)[0]) == len(cells) for line in lines):
            return None
        return cells, len(lines) - 1
