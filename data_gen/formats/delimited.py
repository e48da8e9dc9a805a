"""TSV, CSV and the like. The `csv` module splits the cells, but no stray quote may swallow the next rows."""

import collections
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from data_gen.formats import Format, Unit
from data_gen.formats.file import File
from data_gen.formats.headings import could_be_language, is_language, share_of_headings
from data_gen.text.lines import MAX_LINE_CHARACTERS, normalise

MOST_TITLE_ROWS = 10
_MOST_ROW_LINES = 100
_SUFFIXES = (".tsv", ".tab", ".csv")
_NO_MARK = "\x1f"
_NAMES = {"\t": "TSV", "|||": "text with ||| between the sides", ",": "CSV", ";": "CSV with semicolons"}
_DECLARED = re.compile(r'"?sep=([^\w"\r])"?[,;\t]*\r?', re.IGNORECASE)
_ID_HEADER = re.compile(r'"?(id|idx|index|key)"?[,;\t]"?\w', re.IGNORECASE)

csv.field_size_limit(MAX_LINE_CHARACTERS)

_Lines = Iterable[tuple[int, str]]


@dataclasses.dataclass(frozen=True)
class _Dialect:
    """Unless `quoted`, "Hello." is dialogue, and a row is unquoted only if a cell needed its quotes."""

    mark: str
    quoted: bool
    needs_quotes: str = ""  # Beside a quote and a line break.

    def rows(self, lines: _Lines, width: int | None = None) -> Iterator[Unit]:
        """Lines are joined only into a row of `width` cells."""
        lines, mark = iter(lines), self.mark
        ahead: collections.deque[tuple[int, str]] = collections.deque()
        while numbered := ahead.popleft() if ahead else next(lines, None):
            line = numbered[1].rstrip("\r").lstrip("\ufeff")
            cells = line.split(mark)
            if mark == "|||":
                cells = [cell.strip(" ") for cell in cells]
            elif '"' in line:
                ahead.extend(itertools.islice(lines, _MOST_ROW_LINES - 1 - len(ahead)))
                cells = self._unquoted(line, ahead, width) or self._loosely_unquoted(line) or cells
            yield Unit(numbered[0], (), cells)

    def _unquoted(self, line: str, ahead: collections.deque[tuple[int, str]], width: int | None) -> list[str]:
        """The cells of a valid row, whose further lines are taken from `ahead`. Nothing if there is no such row."""
        texts = (text.rstrip("\r").replace("\r", " ") + "\n" for _, text in itertools.chain([(0, line)], ahead))
        reader = csv.reader(texts, delimiter=self.mark, strict=True, skipinitialspace=True)
        try:
            cells, more = next(reader), reader.line_num - 1
        except csv.Error:
            return []
        is_needed = more or '""' in line or re.search(rf'"[^"\t]*[\n{self.needs_quotes}]', line)
        if not self.quoted and (self.mark in "".join(cells) or not is_needed):
            return []
        # If every line has the width of a row, these are rows between two stray quotes, not one cell.
        are_rows = more > 1 and all(ahead[index][1].count(self.mark) == len(cells) - 1 for index in range(more))
        if (more and len(cells) != (width or len(cells))) or (are_rows and sum("\n" in c for c in cells) == 1):
            return []
        for _ in range(more):
            ahead.popleft()
        return cells

    def _loosely_unquoted(self, line: str) -> list[str]:
        """For a typed row that is not valid CSV: "a" , "b". A cell that is wholly in quotes loses them."""
        mark = re.escape(self.mark)
        found = re.findall(rf'(?: *"((?:[^"]|"")*+)" *|([^{mark}]*)){mark}', line + self.mark) if self.quoted else []
        return [bare or inside.replace('""', '"') for inside, bare in found]

    def sample(self, head: _Lines) -> list[Sequence[str]]:
        return [row.texts for row in self.rows(head) if any(map(normalise, row.texts))]


def usual_width(rows: Iterable[Sequence[str]]) -> int:
    """The commonest width that can hold a pair, and the narrowest of those that tie."""
    counts = collections.Counter(len(cells) for cells in rows if len(cells) > 1)
    return min(counts, key=lambda width: (-counts[width], width), default=1)


def _recognises(file: File) -> bool:
    """Lines with commas or tabs may be plain text. Only a suffix or a column of ids shows that they are not."""
    lines = file.start.splitlines()[:20]
    is_numbered = len(lines) > 2 and all(re.match(r"\d+\t", line) or not line.strip() for line in lines)
    return file.suffix in _SUFFIXES or is_numbered or bool(_ID_HEADER.match(file.start))


def _dialect(file: File) -> _Dialect:
    """The one that the file declares, or else the one that splits most lines into equally many cells."""
    head = file.first_lines
    if head and (declared := _DECLARED.fullmatch(head[0][1])):
        return _Dialect(declared[1], quoted=declared[1] != "\t")
    lines = [line.rstrip("\r") for _, line in head]
    tabs = _Dialect("\t", _quotes_all(lines), _only_in_quotes(lines, ",;|" if file.suffix == ".csv" else ","))
    merits = {each: _merit(each, file) for each in (tabs, *(_Dialect(mark, True) for mark in ("|||", ",", ";", "|")))}
    if any(merits.values()):
        return max(merits, key=merits.__getitem__)
    # One column: each line is a sentence, unless a program has quoted them.
    is_csv = file.suffix == ".csv" and usual_width(_Dialect(",", True).sample(head)) == 1
    return _Dialect(_NO_MARK, is_csv or tabs.quoted, tabs.needs_quotes)


def _merit(dialect: _Dialect, file: File) -> float:
    """0 unless the mark splits most rows below any titles into equally many cells, and is not their punctuation."""
    rows, is_csv = dialect.sample(file.first_lines), file.suffix == ".csv"
    width = usual_width(rows)
    if not (usual := [cells for cells in rows if len(cells) == width > 1]):
        return 0
    is_never_punctuation = dialect.mark in ("\t", "|||")
    unspaced = sum(is_never_punctuation or not cells[1].startswith(" ") for cells in usual)
    below_titles = len(rows) - (min(rows.index(usual[0]), MOST_TITLE_ROWS) if len(usual) > 1 else 0)
    # "Ja, gut" is two codes of languages, so a header with a space after its mark must name well-known ones.
    names_language = is_language if usual[0][1].startswith(" ") else could_be_language
    tops = {cell.strip().casefold() for cell in usual[0]}
    has_header = share_of_headings(tops, names_language) * len(tops) >= 2
    if is_never_punctuation or has_header or (is_csv and dialect.mark != ","):
        is_separator = len(usual) >= below_titles / 2
    else:  # The comma of a sentence has a space after it. Without the suffix, a semicolon may end an entity.
        is_separator = dialect.mark == "," and unspaced >= below_titles * (0.5 if is_csv else 0.9)
    return (len(usual) + unspaced) / len(rows) if is_separator else 0


def _quotes_all(lines: list[str]) -> bool:
    """Whether all text is quoted, as R does it."""
    whole = [line for line in lines if '"' in line and re.fullmatch(r'(("([^"]|"")*+"|[\d.]*+)(\t|\Z))++', line)]
    return len(whole) > max(1, 0.8 * len(lines))


def _only_in_quotes(lines: list[str], marks: str) -> str:
    """The marks for which cells are quoted, as Excel does for commas. There are none if any quote is plain text."""
    with_need = rf'(?m)(?<![^\t\n])"(?![^"\n{marks}]*"(\t|$))([^"]|"")*+"(?=\t|$)'
    unquoted = re.sub(with_need, "", "\n".join(lines))
    return "" if '"' in unquoted else "".join(mark for mark in marks if mark not in unquoted)


def quoted_column(file: File) -> Iterator[Unit] | None:
    """The cells of plain text that a spreadsheet saved: it quotes the lines that need it, and no others.

    One line of dialogue could look like that by chance, so it takes three, or a doubled quote, or Excel's line ends.
    """
    lines = [line.rstrip("\r") for _, line in file.first_lines]
    quoted = [line for line in lines if line.startswith('"')]
    is_doubled = any('""' in line[1:] for line in quoted)
    if not (is_doubled or len(quoted) > 2 or (quoted and file.first_lines[0][1].endswith("\r"))):
        return None
    marks = _only_in_quotes(lines, ",") or _only_in_quotes(lines, ";")
    if marks and (is_doubled or len(quoted) < len(lines)):
        return _Dialect(_NO_MARK, False, marks).rows(file.lines(), 1)
    return None


def _describe(file: File) -> str:
    mark = _dialect(file).mark
    return "one column" if mark == _NO_MARK else _NAMES.get(mark, f"CSV with {mark!r}")


def _read(file: File) -> Iterator[Unit]:
    dialect, head = _dialect(file), file.first_lines
    skipped = head[0][0] if head and _DECLARED.fullmatch(head[0][1]) else 0
    width = usual_width(dialect.sample(line for line in head if line[0] > skipped))
    return dialect.rows(itertools.islice(file.lines(), skipped, None), width)


FORMAT = Format("table", _SUFFIXES, _read, recognises=_recognises, describe=_describe, noun="row", is_table=True)
