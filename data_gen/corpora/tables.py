"""Gives the rows of a table their labels: those of its header, which the first rows decide, or else their positions."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora.columns import Selection, kinds_of
from data_gen.formats import State, Unit
from data_gen.formats.delimited import MOST_TITLE_ROWS, usual_width
from data_gen.formats.headings import heading_of, is_language
from data_gen.storage.archives import SEPARATOR
from data_gen.text.languages import Language
from data_gen.text.lines import normalise

SAMPLE_ROWS = 500
_MOST_BLANK_ROWS = 100_000
_SPLIT = re.compile(r"(?i)(?<![a-z])(train|dev|val|valid|validation|test)(ing)?(?![a-z])")


class Table:
    """`place` is what the rows' numbers count: lines, or rows."""

    def __init__(self, rows: Iterator[Unit], name: str, selection: Selection, place: str) -> None:
        self.name, self._selection, self._place = name, selection, place
        ahead, self._rows = itertools.tee(rows)
        filled = filter(_filled, map(_as_shown, itertools.islice(ahead, _MOST_BLANK_ROWS)))
        self.sample = list(itertools.islice(filled, SAMPLE_ROWS))
        self.named_header = self._named_header()
        titles = self._titles()
        self.header = self.named_header or self._other_header(self._usual(self.sample[len(titles) :]))
        self._start = self.header.line if self.header else titles[-1].line if titles else 0

    @property
    def is_wide(self) -> bool:
        return _filled(self._usual(self.sample)[-1]) > 1

    @staticmethod
    def _usual(rows: Sequence[Unit]) -> list[Unit]:
        width = usual_width(row.texts for row in rows)
        return [row for row in rows if len(row.texts) == width]

    def _named_header(self) -> Unit | None:
        """The first row whose cells name the columns that are to be read."""
        selection = self._selection
        for index, row in enumerate(self.sample[: MOST_TITLE_ROWS + 1]):
            cells = row.texts
            below = [each.texts for each in self.sample[index + 1 : index + 50] if len(each.texts) >= len(cells)]
            choice = selection.by_label(cells, below, f"{self.name}, {self._place} {row.line}")
            is_numbered = bool(choice and selection.numbers == choice.texts)
            if not choice or (is_numbered and not self._are_headings([cells[i] for i in choice.texts])):
                continue
            kinds = kinds_of([cells, *below])
            are_codes = {kinds[i] for i in choice.texts} == {"language"} and kinds.count("text") >= len(choice.texts)
            if are_codes or any(each != cells and all(each[i] == cells[i] for i in choice.texts) for each in below):
                return None  # These cells only say what languages their own row is in.
            could_be_text = is_numbered or selection.side is not None or _are_names(cells)
            is_below_text = any(_is_pair(each) or _filled(row) == 1 for each in self.sample[:index])
            return None if could_be_text and is_below_text else row
        return None

    def _other_header(self, rows: Sequence[Unit]) -> Unit | None:
        """The first row, if it names other languages, or has a word above a column of numbers, or is pandas' own."""
        if not rows:
            return None
        first, tops, kinds = rows[0].texts, kinds_of([rows[0].texts]), kinds_of([row.texts for row in rows[1:]])
        above_text = [cell for cell, kind in zip(first, kinds, strict=False) if kind == "text" or len(first) == 2]
        if len(above_text) > 1 and self._are_headings(above_text):
            return rows[0]
        if "text" in kinds and list(first) == list(map(str, range(len(first)))):
            return rows[0]
        if len(first) <= (2 if self._selection.side is None else 1):
            return None
        has_word = any(kind == "number" and top in ("text", "language") for top, kind in zip(tops, kinds, strict=False))
        return rows[0] if (has_word and len(rows) > 3) or (tops[0], kinds[:1]) == ("blank", ["number"]) else None

    def _are_headings(self, cells: Sequence[str]) -> bool:
        """Whether each cell is a language or a role. Two that mean the same, as No and No do, are a pair."""
        headings, own = list(map(heading_of, cells)), list(map(Language, self._selection.direction))
        languages = [each.rest for each in headings if each.rest]
        meanings = {Language(each.rest).base if each.rest else each.role for each in headings}
        return len(meanings - {None}) == len(cells) and all(
            is_language(name) or any(language.closeness(name) for language in own) for name in languages
        )

    def _titles(self) -> list[Unit]:
        """Without a header, a title is a lone cell. If it is padded like a pair, an empty row must follow it."""
        titles = list(itertools.takewhile(lambda row: _filled(row) == 1, self.sample))
        if not 0 < len(titles) < min(len(self.sample), MOST_TITLE_ROWS + 1):
            return []
        is_apart = self.sample[len(titles)].line > titles[-1].line + 1
        return titles if is_apart or all(len(row.texts) == 1 for row in titles) else []

    @property
    def how(self) -> str:
        return f"the header is {self._place} {self.header.line}" if self.header else "no header"

    @property
    def _may_recur(self) -> bool:
        """Whether a row that repeats the header is text."""
        return bool(self.header and self._selection.scored and _are_names(self.header.texts))

    @property
    def warnings(self) -> list[str]:
        for row in self.sample if self._may_recur or not self.header else ():
            if row.line > self._start and _are_names(row.texts) and self._selection.find(row.texts, self.name):
                return [
                    f"{self._place} {row.line} could be a header, but is read as a pair. If it is one, put it first."
                ]
        return []

    def units(self) -> Iterator[Unit]:
        """Every row but the headers and the blank ones. In a table of one column, those keep their place."""
        header, start = self.header.texts if self.header else [], self._start
        body = self._usual([row for row in self.sample if row.line > start or row is self.header])
        filled = (
            at for row in ([self.header] if self.header else body) for at, x in enumerate(row.texts, 1) if normalise(x)
        )
        usual = len(body[0].texts) if body else 0
        width = max([min(2, usual), *filled])
        labels = tuple(header[:width] or map(str, range(1, width + 1)))
        # Some programs leave out the empty cells at the end of a row.
        fewest, may_recur = min(width, usual), self._may_recur or width == 1
        for row in self._rows:
            is_whole = None not in row.texts
            cells = row.texts if is_whole else _as_shown(row).texts
            if header and cells[0] in header and sorted(cells) == sorted(header):
                if row.line == start or (cells == header and not may_recur):
                    continue
                if not may_recur:
                    raise UserError(
                        f"{self.name}, {self._place} {row.line}: the header comes again in another order, so the "
                        "columns change places here. Give the parts as separate files."
                    )
            is_blank = not cells[0][:1].isalnum() and not any(map(normalise, cells))  # The first test is for speed.
            if is_blank and is_whole and (width != 1 or row.line < start):
                continue
            if row.line <= start:
                row.state = State.ABOVE_HEADER if self._selection.scored and _is_pair(row) else State.TITLE
            elif len(cells) == width:
                row.labels = labels
            elif len(cells) < fewest or any(map(normalise, cells[width:])):
                row.state = State.MALFORMED
            else:
                row.labels, row.texts = labels, [*row.texts, *[None] * width][:width]
            yield row


def choose_sheets(sheets: dict[str, Table], name: str, selection: Selection) -> list[str]:
    """The sheets with a header for the languages, or else the only one that has several columns."""
    is_pair = selection.side is None
    headed = [sheet for sheet, table in sheets.items() if is_pair and table.named_header]
    chosen = headed or [sheet for sheet, table in sheets.items() if is_pair and table.is_wide] or list(sheets)
    if len(chosen) > 1 and (not headed or any(map(_SPLIT.search, chosen))):
        raise UserError(
            f"{name} has several sheets that could be meant: {', '.join(map(repr, chosen[:12]))}. "
            f"Name one, as in '{name}{SEPARATOR}{chosen[0]}', and repeat the flag for others."
        )
    return chosen


def _as_shown(row: Unit) -> Unit:
    """A cell whose value the file lacks is None, and looks blank."""
    return dataclasses.replace(row, texts=[cell or "" for cell in row.texts])


def _filled(row: Unit) -> int:
    return sum(bool(normalise(cell)) for cell in row.texts)


def _is_pair(row: Unit) -> bool:
    """Whether a row could be a pair. A title that was split at its own comma has a space after that."""
    return sum(not cell.startswith(" ") and any(map(str.isalpha, cell)) for cell in row.texts) > 1


def _are_names(cells: Sequence[str]) -> bool:
    """Whether a header could also be a pair, as English and Deutsch could. Two codes could not."""
    return len(cells) == 2 and all(is_language(cell) and not Language(cell).is_code for cell in cells)
