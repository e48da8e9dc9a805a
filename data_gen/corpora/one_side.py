"""Chooses the text of a structured file that holds one side of a corpus, or a system's translations."""

import dataclasses
from collections.abc import Sequence

from data_gen.base.errors import UserError
from data_gen.corpora.columns import (
    ANY_SIDE,
    HYPOTHESIS,
    TARGET,
    Choice,
    Selection,
    choose,
    closeness,
    kinds_of,
    split_label,
)
from data_gen.text.lines import normalise

_KEYS = ("id", "idx", "index", "key", "")


def choose_column(labels: Sequence[str], rows: Sequence[Sequence[str]], wanted: Selection, name: str) -> Choice | None:
    """Chooses by the labels. The rows' ids, if they have any, are a second column."""
    assert wanted.side is not None
    side, kinds = min(wanted.side, TARGET), kinds_of(rows) or ["text"] * len(labels)
    label = wanted.labels[side]
    if wanted.explicit:
        numbered = [number for number in (wanted.numbers or [])[side : side + 1] if 0 <= number < len(labels)]
        if named := numbered or [index for index, each in enumerate(labels) if closeness(each, label)]:
            return Choice([max(named, key=lambda index: closeness(labels[index], label))])
    elif rows and (both := choose(labels, rows, dataclasses.replace(wanted, side=None), name)) and len(both.said) == 2:
        steps = {both.direction(row, wanted) for row in rows}
        return _keyed(both.texts[:: steps.pop()][side], labels, kinds) if steps in ({1}, {-1}) else None
    ranks = {(side, ""): 0.3, (ANY_SIDE, ""): 0.4, (HYPOTHESIS, ""): 9 * (wanted.side == HYPOTHESIS)}
    scores = [
        (kind != "number" or each.casefold() not in ("id", "no"))
        and "lang" not in each.casefold()
        and (closeness(each, label) or ranks.get(split_label(each), 0))  # type: ignore[arg-type]
        for each, kind in zip(labels, kinds, strict=False)
    ]
    if not any(scores):
        return None
    if len(best := [each for each, score in zip(labels, scores, strict=False) if score == max(scores)]) > 1:
        raise unsettled(name, "rows", labels, best, wanted)
    return _keyed(scores.index(max(scores)), labels, kinds)


def only_text(labels: Sequence[str], rows: Sequence[Sequence[str]], wanted: Selection) -> Choice | None:
    """Chooses the one column that holds text. `labels` are the columns' numbers if there is no header."""
    kinds = kinds_of(rows)
    texts = [index for index, kind in enumerate(kinds) if kind == "text" or len(kinds) == 1]
    return _keyed(texts[0], labels, kinds) if len(texts) == 1 else None


def _keyed(text: int, labels: Sequence[str], kinds: Sequence[str]) -> Choice:
    keys = (
        index
        for index, (label, kind) in enumerate(zip(labels, kinds, strict=False))
        if index != text and kind != "blank" and (label.casefold() in _KEYS or (label, kind) == ("1", "number"))
    )
    return Choice([text, *keys][:2])


def unsettled(place: str, what: str, labels: Sequence[str], texts: Sequence[str], wanted: Selection) -> UserError:
    shown = ", ".join(repr(normalise(label[:30])) for label in labels[:12])
    return UserError(
        f"{place}: this file is to give one language, but its {what} have {shown or 'no text'}. Give a bilingual "
        f"file by itself, or name the text of each file, as in {wanted.flag(*list(texts[:1]) * 2)}."
    )
