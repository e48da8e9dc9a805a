"""Chooses a source and its translations among the texts of a unit: by their labels, or else by what they hold."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora.labels import direction
from data_gen.formats.catalogue import are_keys
from data_gen.formats.headings import Role, could_be_language, heading_of, is_language
from data_gen.text.languages import Direction, Language
from data_gen.text.lines import normalise

Rows = Sequence[Sequence[str | None]]

_MOST_COLUMNS = 1000
_KEYS = ("id", "idx", "index", "key", "")
_KINDS: dict[str, Callable[[str], object]] = {
    "number": re.compile(r"[\d\W_]*(e[-+]?\d+)?|nan|true|false", re.IGNORECASE).fullmatch,
    "language": could_be_language,
    "credit": re.compile(r"CC[- ]?(BY|0).*|\w+://\S+|[\w.:/#-]*\d[a-f]*", re.ASCII).fullmatch,  # Or a URL, or an id.
}


@dataclasses.dataclass(frozen=True)
class Choice:
    """The columns that are read."""

    texts: list[int]
    languages: Sequence[int | None] = ()  # Those in which each row states what languages its texts are in.
    is_named: bool = False  # Whether --columns chose them.


@dataclasses.dataclass(frozen=True)
class Selection:
    """What to take from a file: the two languages of a direction, unless the user named or numbered `columns`."""

    direction: Direction
    columns: Sequence[str] = ()
    corpus: str = ""  # Its name in --columns.
    scored: bool = False  # Whether it is a set, of which no row may be lost.
    side: Role | None = None  # SOURCE, TARGET or HYPOTHESIS, if the file is to give only that.
    with_codes: bool = False  # Whether inline codes stay in the text, as their markup.

    @property
    def labels(self) -> Sequence[str]:
        return self.columns or self.direction

    @property
    def position(self) -> int:
        """That of `side` in a pair."""
        return int(self.side != Role.SOURCE)

    @property
    def numbers(self) -> list[int]:
        """Indices from 0, if the columns were given by number."""
        is_numbered = all(label.isdecimal() and len(label) < 9 for label in self.columns)
        numbers = [int(label) - 1 for label in self.columns] if is_numbered else []
        return numbers if self.side is None else numbers[self.position : self.position + 1]

    def flag(self, *columns: object) -> str:
        listed = ",".join(normalise(str(column)[:40]) for column in [*columns, "SOURCE", "TARGET"][:2])
        return f"--columns={self.corpus}:{listed}" if self.corpus else f"--columns={listed}"

    def step(self, choice: Choice, row: Sequence[str | None]) -> int:
        """1 if a row's texts are in the order of the direction, -1 if they are swapped, and 0 if they are not in it."""
        stated = tuple("" if index is None else row[index] or "" for index in choice.languages)
        return direction(stated, *self.direction) if stated else 1

    def by_label(self, labels: Sequence[str], rows: Rows, place: str) -> Choice | None:
        """`rows` tell a column of languages from text, and an `id` of numbers from Indonesian."""
        if self.numbers and all(0 <= number < len(labels) for number in self.numbers):
            return Choice(self.numbers, is_named=True)
        names, stating = list(labels[:_MOST_COLUMNS]), dict[Role | None, int]()
        if self.columns and (named := self.find(names, place)) and self._is_named(names[named[0]]):
            return Choice(named, is_named=True)
        for index, label in enumerate(map(str.casefold, names)):
            if re.search("lang|locale|^lp$", label) and (label.endswith("lang") or _kind(rows, index) != "text"):
                stating[heading_of(names[index]).role], names[index] = index, ""
            elif heading_of(label).rest in ("id", "no") and _kind(rows, index) in ("number", "credit"):
                names[index] = ""
        if (texts := self.find(names, place)) is None:
            return None
        if not stating or any(heading_of(names[index]).rest for index in texts):
            return Choice(texts)
        both = [stating.get(Role.SOURCE), stating.get(Role.TARGET)]
        if self.side is None:
            return Choice(texts, both if both != [None, None] else [*stating.values()][:1])
        # Which of two texts is this side depends on the languages that their row states.
        is_of_pair = both != [None, None] and heading_of(names[texts[0]]).role in (Role.SOURCE, Role.TARGET)
        pair = is_of_pair and Selection(self.direction, corpus=self.corpus).by_label(labels, rows, place)
        return pair or Choice(texts)

    def by_content(self, labels: Sequence[str], rows: Rows) -> Choice | None:
        """Chooses the columns that hold text. Fewer than three rows do not show what the others hold."""
        kinds = kinds_of(rows)
        texts, stating = ([index for index, each in enumerate(kinds) if each == kind] for kind in ("text", "language"))
        if self.side is not None:
            return Choice([0]) if len(kinds) == 1 else Choice(texts) if len(texts) == 1 else None
        if self.columns:
            return None
        if len(texts) == 2 == len(stating):
            return Choice(texts, stating)
        filled = [index for index, kind in enumerate(kinds) if kind != "blank" or len(kinds) == 2]
        is_positional = all(label.isdecimal() for label in labels if label)
        if len(filled) == 2 and is_positional:
            return Choice(filled)
        return Choice(texts, stating[:2]) if len(texts) == 2 < len(rows) and (stating or is_positional) else None

    def find(self, labels: Sequence[str], place: str) -> list[int] | None:
        """The index in `labels` of each text that is to be read, or None if one is absent."""
        if self.side is not None:
            sought, fits = [self.labels[self.position]], [[self._fit_of_side(label) for label in labels]]
        else:
            sought, fits = list(self.labels), self._fits_of_pair(labels)
        chosen = [row.index(max(row)) for row in fits if any(row)]
        if len(set(chosen)) < len(fits):
            return None
        for name, row in zip(sought, fits, strict=True):
            if len(rivals := [label for label, fit in zip(labels, row, strict=True) if fit == max(row)]) > 1:
                named, example = " and ".join(repr(each[:30]) for each in rivals[:5]), [labels[i] for i in chosen * 2]
                raise UserError(f"{place}: {named} could each be {name}. Choose one, as in {self.flag(*example)}.")
        return chosen

    def _fits_of_pair(self, labels: Sequence[str]) -> list[list[float]]:
        """Labels that name both languages come before those that name a role."""
        fits = [[closeness(label, sought) for label in labels] for sought in self.labels]
        if self.columns or all(map(any, fits)):
            return fits
        return [
            [1 if fit else _fit_of_role(label, role) for label, fit in zip(labels, row, strict=True)]
            for role, row in zip((Role.SOURCE, Role.TARGET), fits, strict=True)
        ]

    def _is_named(self, label: str) -> bool:
        return self.side is None or bool(self.columns and closeness(label, self.columns[self.position]))

    def _fit_of_side(self, label: str) -> float:
        """Best is what --columns names, then what a file offers for scoring, the language, `text`, and the role."""
        role, rest, _ = heading_of(label)
        if self._is_named(label):
            return 20 + closeness(label, self.columns[self.position])
        language = self.direction[self.position]
        has_language = (len(rest) == 2 or is_language(rest) or Language(language).closeness(rest)) if rest else False
        if role == self.side == Role.HYPOTHESIS and (has_language or not rest):
            return 10 + Language(language).closeness(rest)
        if role == Role.REFERENCE and self.side == Role.TARGET and has_language:
            return 10 + Language(language).closeness(rest)
        if fit := closeness(label, language):
            return 2 + fit
        return 2 * _fit_of_role(label, Role.ANY) or _fit_of_role(label, Role(self.position))


def _fit_of_role(label: str, sought: Role) -> float:
    role, rest, is_inner = heading_of(label)
    if rest or (Role.TARGET if role == Role.REFERENCE else role) != sought:
        return 0.5 if sought == Role.SOURCE and label.strip().casefold() == "term" else 0  # A glossary's header.
    return 0.9 if is_inner else 1


@functools.lru_cache(maxsize=4096)
def closeness(label: str, sought: str) -> float:
    """In `source_de` the language decides, because a reverse model swaps source and target."""
    role, rest, is_inner = heading_of(label)
    if (name := normalise(label[:200]).strip().casefold()) == sought.casefold():
        return 5
    if is_inner and name.endswith(f".{sought.casefold()}"):
        return 4.5
    return 0 if role == Role.HYPOTHESIS else Language(sought).closeness(rest) * (2 if role == Role.ANY else 0.5)


def key_column(labels: Sequence[str], rows: Rows, choice: Choice) -> int | None:
    """The column of ids: one that is called so, or else a first column of numbers or keys."""
    for index, label in enumerate(labels):
        if label.casefold() in _KEYS and index not in choice.texts and _kind(rows, index) != "blank":
            return index
    if not labels or 0 in choice.texts:
        return None
    return 0 if (labels[0] == "1" and _kind(rows, 0) == "number") or are_keys(row[0] or "" for row in rows) else None


def kinds_of(rows: Rows) -> list[str]:
    return [_kind(rows, index) for index in range(min(_MOST_COLUMNS, min(map(len, rows), default=0)))]


def _kind(rows: Rows, index: int) -> str:
    """What four in five cells of a column hold: one of `_KINDS`, `text` or `blank`. One repeated note is a credit."""
    cells = [text for row in rows if index < len(row) and (text := normalise((row[index] or "")[:100]))]
    fitting = (kind for kind, test in _KINDS.items() if sum(map(bool, map(test, cells))) >= 0.8 * len(cells))
    return next(fitting, "credit" if len(set(cells)) == 1 < len(cells) - 1 else "text") if cells else "blank"
