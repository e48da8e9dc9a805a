"""Splits lines into cells with the `csv` module, without letting a stray quote swallow the next rows."""

import collections
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

from data_gen.corpora.batch import Cells
from data_gen.text.lines import MAX_LINE_CHARACTERS

_MOST_ROW_LINES = 100
csv.field_size_limit(MAX_LINE_CHARACTERS)


@dataclasses.dataclass(frozen=True)
class Dialect:
    """Unless `quoted`, "Hello." is dialogue: only a row with a doubled quote or a quoted line break is unquoted."""

    mark: str
    quoted: bool

    def rows(self, lines: Iterable[tuple[int, str]], width: int | None = None) -> Iterator[Cells]:
        """Lines are joined only into a row of `width` cells."""
        lines = ((number, line.rstrip("\r").lstrip("\ufeff")) for number, line in lines)
        ahead: collections.deque[tuple[int, str]] = collections.deque()
        for number, line in iter(lambda: ahead.popleft() if ahead else next(lines, None), None):
            if self.mark == "|||":
                yield number, [cell.strip(" ") for cell in line.split("|||")]
            elif '"' not in line:
                yield number, line.split(self.mark)
            else:
                ahead.extend(itertools.islice(lines, _MOST_ROW_LINES - 1 - len(ahead)))
                yield number, self._unquoted(line, ahead, width) or self._with_stray_quotes(line)

    def _unquoted(self, line: str, ahead: collections.deque[tuple[int, str]], width: int | None) -> list[str]:
        """The cells of a valid row, whose further lines are taken from `ahead`. Nothing if there is no such row."""
        texts = (text.replace("\r", " ") + "\n" for _, text in itertools.chain([(0, line)], ahead))
        reader = csv.reader(texts, delimiter=self.mark, strict=True, skipinitialspace=True)
        try:
            cells, more = next(reader), reader.line_num - 1
        except csv.Error:
            return []
        if not self.quoted and (self.mark in "".join(cells) or not (more or '""' in line)):
            return []
        # If every line has the width of a row, these are rows between two stray quotes, not one cell.
        are_rows = more > 1 and all(ahead[index][1].count(self.mark) == len(cells) - 1 for index in range(more))
        if (more and len(cells) != (width or len(cells))) or (are_rows and sum("\n" in c for c in cells) == 1):
            return []
        for _ in range(more):
            ahead.popleft()
        return cells

    def _with_stray_quotes(self, line: str) -> list[str]:
        mark = re.escape(self.mark)
        found = re.findall(rf'(?: *"((?:[^"]|"")*+)" *|([^{mark}]*)){mark}', line + self.mark) if self.quoted else []
        return [bare or inside.replace('""', '"') for inside, bare in found] or line.split(self.mark)
