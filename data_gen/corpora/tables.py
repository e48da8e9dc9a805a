"""TSV, CSV and sheets. The first rows decide the separator, the header and the columns for the whole table."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora import labels as languages
from data_gen.corpora.batch import MALFORMED, TITLE, Cells, Fault, Reading, Row, gather
from data_gen.corpora.cells import Dialect
from data_gen.corpora.columns import Choice, Selection, choose, choose_by_content, kinds_of, split_label
from data_gen.corpora.records import MOST_COLUMNS, SAMPLE_ROWS, described, with_header
from data_gen.text.languages import Language
from data_gen.text.lines import normalise

_MOST_TITLE_ROWS = 10


def choose_dialect(head: Sequence[tuple[int, str]], name: str, wanted: Selection, suffix: str) -> Dialect | None:
    """None if the lines have only one column."""
    expected, merits = "," if suffix == ".csv" else "\t", {}
    for mark in dict.fromkeys([expected, "\t", "|||", ",", ";", "|"]):
        dialect = Dialect(mark, mark != "\t" or _quotes_cells([line.rstrip("\r") for _, line in head]))
        sample, likelier = first_rows(dialect.rows(head)), {"\t": "", ",": "\t;", "|": "\t"}.get(mark, "\t")
        # "English, German" may be in a sentence, so a row with a likelier separator is no header.
        if find_header([row for row in sample if not set(likelier) & set("".join(row[1]))], name, wanted):
            return dialect
        rows = [cells for _, cells in usual_rows(sample) if len(cells) > 1]
        # Punctuation is followed by a space, and a separator seldom is.
        share, tight = (len(each) / len(sample or [0]) for each in (rows, [r for r in rows if r[1][:1] != " "]))
        is_usual = share > 0.5 or tight == share > 0 if mark == expected else share > 0.7 and mark != ","
        if mark in ("\t", "|||") and share > 0.5:
            merits[dialect] = 3.0
        elif suffix in (".csv", ".tsv") and (tight > 0.5 or (is_usual and wanted.side is None)):
            merits[dialect] = share + tight
    return max(merits, key=merits.__getitem__, default=None)


def _quotes_cells(lines: list[str]) -> bool:
    """Whether a TSV file quotes all its text, as R does, or each cell with a comma, as Excel does."""
    quoted = [line for line in lines if '"' in line and re.fullmatch(r'(("([^"]|"")*+"|[^",\t]*+)(\t|\Z))++', line)]
    whole = [line for line in quoted if not re.search(r'(^|\t)[\d.]*+[^"\t]', line)]
    needed = [line for line in quoted if not re.search(r'(^|\t)"[^",]*"(\t|$)', line)]
    return len(whole) > max(1, 0.8 * len(lines)) or 2 < len(needed) == sum("," in x or '"' in x for x in lines)


def first_rows(rows: Iterable[Cells]) -> list[Cells]:
    return list(itertools.islice((row for row in rows if any(map(normalise, row[1]))), SAMPLE_ROWS))


def usual_rows(sample: Sequence[Cells]) -> list[Cells]:
    """The rows of the commonest width that can hold a pair, and the narrowest of those that tie."""
    counts = collections.Counter(len(cells) for _, cells in sample if len(cells) > 1)
    width = min(counts, key=lambda width: (-counts[width], width), default=1)
    return [row for row in sample if len(row[1]) == width]


def find_header(sample: Sequence[Cells], name: str, wanted: Selection) -> tuple[Cells, Choice] | None:
    for index, (line, cells) in enumerate(sample[: _MOST_TITLE_ROWS + 1]):
        numbers, below = wanted.numbers, [row for _, row in sample[index + 1 : index + 50] if len(row) >= len(cells)]
        choice = Choice(numbers) if numbers else choose(cells[:MOST_COLUMNS], below, wanted, f"{name}, line {line}")
        if not choice or (numbers and not _are_headings(cells, numbers)):
            continue
        kinds = kinds_of([cells, *below])
        recurs = any(row != cells and all(row[i] == cells[i] for i in choice.texts) for row in below)
        if (kinds.count("text") > 1 and {kinds[i] for i in choice.texts} == {"language"}) or recurs:
            return None  # These cells only say what languages their own row is in.
        # One pair above two names may be a title, but not in a set, which must not lose a sentence.
        late = sum(_is_pair(row) for _, row in sample[:index]) > (0 if wanted.scored or numbers or not below else 1)
        return None if late and (numbers or _are_names(cells)) else ((line, cells), choice)
    return None


def _is_pair(cells: list[str]) -> bool:
    """Whether a row could be a pair. A title that was split at its own comma has a space after that."""
    return sum(not cell.startswith(" ") and any(map(str.isalpha, cell)) for cell in cells) > 1


def _are_names(cells: list[str]) -> bool:
    """Whether a header could also be a pair, as English and Deutsch could. Two codes could not."""
    return len(cells) == 2 and all(languages.is_language(cell) and not Language(cell).is_code for cell in cells)


def _are_headings(cells: list[str], columns: Sequence[int]) -> bool:
    """Whether each of these cells is a language or a role. Two that mean the same, as No and No do, are a pair."""
    parts = [split_label(cells[index]) if 0 <= index < len(cells) else (None, "") for index in columns]
    meanings = {Language(rest).base if rest else role for role, rest in parts}
    return len(meanings - {None}) == len(parts) and all(languages.is_language(rest) for _, rest in parts if rest)


def has_unknown_header(rows: Sequence[Cells]) -> bool:
    """Whether the first row has a word above a column of numbers."""
    kinds = zip(kinds_of([rows[0][1]]), kinds_of([cells for _, cells in rows[1:]]), strict=False)
    return len(rows) > 3 and any(below == "number" and top in ("text", "language") for top, below in kinds)


def _choose_unlabelled(rows: Sequence[Cells], name: str, wanted: Selection) -> tuple[Cells | None, Choice]:
    (line, first), is_headed = rows[0], len(rows[0][1]) > 2 and has_unknown_header(rows)
    header, body = rows[0] if is_headed else None, [cells for _, cells in rows[is_headed:]]
    if numbers := wanted.numbers:
        if not all(0 <= each < len(first) for each in numbers):
            raise UserError(f"--columns={','.join(wanted.labels)}: {name} has columns 1 to {len(first)}.")
        return header, Choice(numbers)
    choice = None if wanted.explicit else Choice([0, 1]) if len(first) == 2 else choose_by_content(body, wanted)
    if choice and (choice.said or not (header or _are_headings(first, choice.texts))):
        return header, choice
    texts = [number for number, kind in enumerate(kinds_of(body), 1) if kind == "text"]
    raise wanted.not_found(f"{name}, line {line}", "columns", first, texts if len(texts) > 1 else [1, 2])


def _count_titles(sample: Sequence[Cells]) -> int:
    """Without a header, a title is a lone cell. If it is padded like a pair, an empty row must follow it."""
    title = list(itertools.takewhile(lambda row: sum(map(bool, map(normalise, row[1]))) == 1, sample))
    is_title = 0 < len(title) < min(len(sample), _MOST_TITLE_ROWS)
    is_apart = is_title and sample[len(title)][0] > title[-1][0] + 1
    return len(title) if is_apart or (is_title and all(len(cells) == 1 for _, cells in title)) else 0


def read(sample: list[Cells], rows: Iterable[Cells], name: str, wanted: Selection, unit: str = "line") -> Reading:
    """`sample` has the first of `rows` that are not blank."""
    usual = usual_rows(sample[(titles := _count_titles(sample)) :])
    found, choice = find_header(sample, name, wanted) or _choose_unlabelled(usual, name, wanted)
    start, header = found or (sample[titles - 1][0] if titles else 0, [])
    body = [cells for _, cells in (usual_rows([row for row in sample if row[0] >= start]) if header else usual)]
    # A row has at least `fewest` cells and no text after `most`. Some programs leave out empty cells at its end.
    needed = 1 + max(index or 0 for index in (*choice.texts, *choice.said))
    most = max([needed, *(at for row in ([header] if header else body) for at, x in enumerate(row, 1) if normalise(x))])
    fewest, may_recur = max(needed, min(most, len(body[0]))), wanted.scored and _are_names(header)

    def pairs() -> Iterator[Row]:
        for line, cells in rows:
            is_header = header and cells[0] in header and sorted(cells) == sorted(header)
            if is_header and cells != header and not may_recur:
                raise UserError(
                    f"{name}, {unit} {line}: the header comes again in another order, so the columns change places "
                    "here. Give the parts as separate files."
                )
            if (is_header and (line == start or not may_recur)) or not any(map(normalise, cells)):
                continue
            if line <= start:
                yield line, Fault("pair_above_header" if wanted.scored and _is_pair(cells) else TITLE, " ".join(cells))
            elif len(cells) < fewest or any(map(normalise, cells[most:])):
                yield line, Fault(MALFORMED, " ".join(cells))
            else:
                yield line, choice.pick(cells, wanted)

    reading = described(gather(pairs(), len(choice.texts), unit), choice, header, body[-1], wanted)
    doubtful = (line for line, cells in sample if line > start and _are_names(cells) and wanted.find(cells, name))
    if (may_recur or not header) and (line := next(doubtful, None)):
        reading.warnings.append(f"{unit} {line} could be a header, but is read as a pair. If it is one, put it first.")
    return with_header(reading, header and f"{unit} {start}")
