"""Chooses the source and its translations among the labels of a table, a JSON record or a TMX unit."""

import dataclasses
from collections.abc import Sequence

from data_gen.base.lines import normalise
from data_gen.corpora import languages
from data_gen.errors import UserError

_GENERIC = (
    {"source", "src", "input", "original"},
    {"target", "tgt", "trg", "output", "translation", "reference", "ref"},
)


@dataclasses.dataclass(frozen=True)
class Wanted:
    """What to take from a bilingual file: the two languages, unless the user named or numbered columns."""

    labels: Sequence[str]
    explicit: bool = False

    @property
    def numbers(self) -> list[int] | None:
        """Indices from 0, if the columns were given by number."""
        numbered = self.explicit and all(label.isdecimal() and len(label) < 9 for label in self.labels)
        return [int(label) - 1 for label in self.labels] if numbered else None

    def find(self, labels: Sequence[str], place: str) -> list[int] | None:
        """The index in `labels` of each wanted column, or None if one is absent."""
        scores = [[_closeness(label, wanted) for label in labels] for wanted in self.labels]
        if not self.explicit and not all(map(any, scores)):
            scores = [
                [int(bool(score) or _is_generic(label, side)) for label, score in zip(labels, row, strict=True)]
                for side, row in enumerate(scores)
            ]
        if not all(map(any, scores)):
            return None
        chosen = [row.index(max(row)) for row in scores]
        if len(set(chosen)) < len(chosen):
            return None
        for wanted, row in zip(self.labels, scores, strict=True):
            if len(rivals := [label for label, score in zip(labels, row, strict=True) if score == max(row)]) > 1:
                raise UserError(
                    f"{place}: {' and '.join(map(repr, rivals))} could each be {wanted}. "
                    "Choose with --columns=SOURCE,TARGET."
                )
        return chosen

    def not_found(self, place: str, kind: str, labels: Sequence[str]) -> UserError:
        seen = ", ".join(repr(normalise(label)[:30]) for label in labels[:12]) or "none"
        return UserError(
            f"{place}: found no {kind} for {' and '.join(self.labels)}; there are: {seen}. "
            "Check --source_lang and --target_lang, or choose with --columns=SOURCE,TARGET."
        )


def is_heading(label: str) -> bool:
    return any(map(languages.is_language, (label, _after_role(label)))) or any(_is_generic(label, s) for s in (0, 1))


def _closeness(label: str, wanted: str) -> int:
    if normalise(label).strip().casefold() == wanted.casefold():
        return 5
    return 2 * languages.closeness(label, wanted) or int(bool(languages.closeness(_after_role(label), wanted)))


def _after_role(label: str) -> str:
    """The `de` of `source_de`. The language decides, because a reverse model swaps source and target."""
    words = languages.subtags(label)
    # A source_id column holds a number, not Indonesian.
    return "-".join(words[1:]) if words and words[0] in set.union(*_GENERIC) and words[1:] != ["id"] else ""


def _is_generic(label: str, side: int) -> bool:
    words = languages.subtags(label)
    # A source_lang column holds a language code, not the text.
    return len(words) == 1 and words[0] in _GENERIC[side] and not label.strip().casefold().endswith("lang")
