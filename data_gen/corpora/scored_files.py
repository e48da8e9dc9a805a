"""Reads files of references and of translations to score, in any format, so that their sentences correspond."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.corpora import side_by_side
from data_gen.corpora.columns import HYPOTHESIS, TARGET, Selection
from data_gen.corpora.corpus import printable, rows_to_score
from data_gen.corpora.formats import open_part
from data_gen.corpora.specs import one_file

_log = logging.getLogger(__name__)

Texts = list[list[str]]


def read_scored(
    hypotheses: Sequence[Path], references: Sequence[Path], wanted: Selection, encoding: str | None
) -> tuple[Texts, Texts]:
    """The sentences of each system, and of each reference. As in `sacrebleu`, only white space at their ends goes."""
    flags = [("references", TARGET)] * len(references) + [("hypotheses", HYPOTHESIS)] * len(hypotheses)
    paths, readings = [*references, *hypotheses], []
    for path, (flag, side) in zip(paths, flags, strict=True):
        source = one_file(path, f"--{flag}={path}")
        readings.append(open_part([source], dataclasses.replace(wanted, scored=True, side=side), encoding))
        if readings[-1].how != side_by_side.PLAIN:
            _log.info("%s is read as %s.", path, printable(readings[-1].how))
    keyed = side_by_side.in_one_order(readings)
    files = _without_unfinished(
        [list(rows_to_score(r, str(p), f, _log.warning)) for r, p, (f, _) in zip(readings, paths, flags, strict=True)]
    )
    texts = []
    for index, (path, reading, rows) in enumerate(zip(paths, readings, files, strict=True)):
        if len(rows) != len(files[0]):
            noun = "lines" if reading.how == side_by_side.PLAIN else "sentences"
            raise UserError(
                f"{path} has {len(rows)} {noun}, but {paths[0]} has {len(files[0])}. They must match line for line."
            )
        if index in keyed and (
            odd := next((a for a, b in zip(rows, files[keyed[0]], strict=True) if a[-1] != b[-1]), None)
        ):
            raise UserError(
                f"{path} has the id {odd[-1][:60]!r} where {paths[keyed[0]]} has another. Give both the same ids."
            )
        columns = list(zip(*rows, strict=True))[: -1 if reading.keyed else None] or [()]
        texts.append([[text.replace("\n", " ").rstrip() for text in column] for column in columns])
    return [each[0] for each in texts[len(references) :]], [
        lines for each in texts[: len(references)] for lines in each
    ]


def _without_unfinished(files: list[list[tuple[str, ...]]]) -> list[list[tuple[str, ...]]]:
    """A unit that the first file leaves out is left out of each file that has a line for it."""
    kept = list(map(bool, files[0]))
    aligned = (
        [row for row, keep in zip(rows, kept, strict=True) if keep] if len(rows) == len(kept) else rows
        for rows in files
    )
    return [list(filter(None, rows)) for rows in aligned]
