"""Chooses the source and its translations among the columns of a table or the keys of a record."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora import labels as languages
from data_gen.corpora.batch import OTHER_LANGUAGES, Fault
from data_gen.text.languages import Language
from data_gen.text.lines import normalise

SOURCE, TARGET, HYPOTHESIS, ANY_SIDE = range(4)
_ROLES = "(source|src|input|original)|(target|tgt|trg|output|translation|reference|ref)|(hypothesis|hyp|prediction)"
_WORDS = re.compile(rf"(?<![^\W_])(?:{_ROLES}|text|sentences?|segment|string|term|lang|language|locale)(?![^\W_])")
_KINDS: dict[str, Callable[[str], object]] = {
    "number": re.compile(r"[\d\W_]*(e[-+]?\d+)?|nan|true|false", re.IGNORECASE).fullmatch,
    "language": languages.could_be_language,
    "credit": re.compile(r"CC[- ]?(BY|0).*|\w+://\S+|[\w.:/#-]*\d[a-f]*", re.ASCII).fullmatch,  # Or a URL, or an id.
}


@dataclasses.dataclass(frozen=True)
class Selection:
    """What to take from a file: the two languages, unless the user named or numbered columns."""

    labels: Sequence[str]
    explicit: bool = False
    corpus: str = ""  # Its name in --columns.
    scored: bool = False  # Whether it is a set, of which no row may be lost.
    side: int | None = None  # SOURCE, TARGET or HYPOTHESIS, if only that is wanted of this file.

    @property
    def numbers(self) -> list[int] | None:
        """Indices from 0, if the columns were given by number."""
        numbered = self.explicit and all(label.isdecimal() and len(label) < 9 for label in self.labels)
        return [int(label) - 1 for label in self.labels] if numbered else None

    def flag(self, *columns: object) -> str:
        listed = ",".join(normalise(str(column)[:40]) for column in [*columns, "SOURCE", "TARGET"][:2])
        return f"--columns={self.corpus}:{listed}" if self.corpus else f"--columns={listed}"

    def find(self, labels: Sequence[str], place: str) -> list[int] | None:
        """The index in `labels` of each wanted column, or None if one is absent. A language counts before a role."""
        scores = [[closeness(label, wanted) for label in labels] for wanted in self.labels]
        if not self.explicit and not all(map(any, scores)):
            roles = [split_label(label) for label in labels]
            if (SOURCE, "") not in roles and not any(scores[0]):  # A glossary's header: Term, Translation.
                roles = [(SOURCE, "") if label.strip().casefold() == "term" else split_label(label) for label in labels]
            scores = [
                [bool(score) or role == (side, "") for role, score in zip(roles, row, strict=True)]
                for side, row in enumerate(scores)
            ]
        chosen = [row.index(max(row)) for row in scores if any(row)]
        if len(set(chosen)) < len(scores):
            return None
        for wanted, row in zip(self.labels, scores, strict=True):
            if len(rivals := [label for label, score in zip(labels, row, strict=True) if score == max(row)]) > 1:
                named, flag = " and ".join(map(repr, rivals[:5])), self.flag(*(labels[index] for index in chosen))
                raise UserError(f"{place}: {named} could each be {wanted}. Choose one, as in {flag}.")
        return chosen

    def not_found(self, place: str, kind: str, seen: Sequence[str], example: Sequence[object]) -> UserError:
        shown = ", ".join(repr(normalise(label[:30])) for label in seen[:12]) or "none"
        return UserError(
            f"{place}: found no {kind} for {' and '.join(self.labels)}; there are: {shown}. Check --source_lang and "
            f"--target_lang, or choose the source and the target, as in {self.flag(*example)}."
        )


@dataclasses.dataclass(frozen=True)
class Choice:
    """The columns with text. If the rows say which languages those are in, `said` are the columns that say so."""

    texts: list[int]
    said: Sequence[int | None] = ()

    def direction(self, cells: Sequence[str], wanted: Selection) -> int:
        said = tuple("" if index is None else cells[index] or "" for index in self.said)
        return languages.direction(said, *wanted.labels[:2]) if said else 1

    def pick(self, cells: Sequence[str], wanted: Selection) -> list[str] | Fault:
        texts, step = [cells[index] for index in self.texts], self.direction(cells, wanted) if self.said else 1
        return texts[::step] if step else Fault(OTHER_LANGUAGES, " ".join(texts))


def choose(labels: Sequence[str], rows: Sequence[Sequence[str]], wanted: Selection, place: str) -> Choice | None:
    """Chooses by the labels. `rows` tell a column of languages from text, and an `id` of numbers from Indonesian."""
    said, seen = dict[int | None, int](), list(labels)
    for index, label in enumerate(() if wanted.explicit else map(str.casefold, labels)):
        if re.search("lang|locale|^lp$", label) and (label.endswith("lang") or _kind(rows, index) != "text"):
            said[split_label(labels[index])[0]], seen[index] = index, ""
        elif label in ("id", "no") and _kind(rows, index) in ("number", "credit"):
            seen[index] = ""
    if (texts := wanted.find(seen, place)) is None:
        return None
    if any(closeness(labels[index], label) for index, label in zip(texts, wanted.labels, strict=True)):
        return Choice(texts)
    both = [said.get(SOURCE), said.get(TARGET)]
    return Choice(texts, [*said.values()][:1] if both == [None, None] else both)


def choose_by_content(rows: Sequence[Sequence[str]], wanted: Selection) -> Choice | None:
    """Chooses the two columns that hold text. Fewer than three rows do not show what the others hold."""
    kinds = kinds_of(rows)
    texts, said = ([index for index, each in enumerate(kinds) if each == kind] for kind in ("text", "language"))
    if len(filled := [index for index, kind in enumerate(kinds) if kind != "blank"]) == 2:
        return Choice(filled)
    return Choice(texts, said[:2]) if len(texts) == 2 and (len(said) == 2 or len(rows) > 2) else None


def kinds_of(rows: Sequence[Sequence[str]]) -> list[str]:
    return [_kind(rows, index) for index in range(min(map(len, rows), default=0))]


def _kind(rows: Sequence[Sequence[str]], index: int) -> str:
    """What four in five cells of a column hold: one of `_KINDS`, `text` or `blank`. One repeated note is a credit."""
    cells = [text for row in rows if index < len(row) and (text := normalise(row[index][:100]))]
    fitting = (kind for kind, test in _KINDS.items() if sum(map(bool, map(test, cells))) >= 0.8 * len(cells))
    return next(fitting, "credit" if len(set(cells)) == 1 < len(cells) - 1 else "text") if cells else "blank"


@functools.lru_cache(maxsize=4096)
def split_label(label: str) -> tuple[int | None, str]:
    """A label's role, and the rest of it: (SOURCE, "de") for `source_de`, (TARGET, "") for `targetString`."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", normalise(label[:80])).casefold()
    roles = {word.lastindex - 1 for word in _WORDS.finditer(text) if word.lastindex}
    rest = re.sub(r"^[-_. (]+|[-_. ]*(\(\))?$", "", _WORDS.sub("", text))
    # A sentence is no label, and a source_id column holds a number, not Indonesian.
    is_label = text and text[-1] not in ".!?" and len(roles) < 2 and not (roles and rest == "id")
    return (min(roles, default=ANY_SIDE), rest) if is_label else (None, "")


def closeness(label: str, wanted: str) -> float:
    """In `source_de` the language decides, because a reverse model swaps source and target."""
    role, rest = split_label(label)
    is_same = normalise(label[:200]).strip().casefold() == wanted.casefold()
    return 5 if is_same else Language(wanted).closeness(rest) * (2 if role == ANY_SIDE else 0.5)
