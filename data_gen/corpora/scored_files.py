"""Reads files of references and of translations to score, in any format, so that their sentences correspond."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.corpora import side_by_side
from data_gen.corpora.columns import Selection
from data_gen.corpora.corpus import ScoredRow, printable, rows_to_score
from data_gen.corpora.parts import open_part
from data_gen.corpora.specs import one_file
from data_gen.formats.headings import Role

_log = logging.getLogger(__name__)

Texts = list[list[str]]


def read_scored(
    hypotheses: Sequence[Path], references: Sequence[Path], selection: Selection, encoding: str | None
) -> tuple[Texts, Texts]:
    """The sentences of each system, and of each reference. As in `sacrebleu`, only white space at their ends goes."""
    flags = [("references", Role.TARGET)] * len(references) + [("hypotheses", Role.HYPOTHESIS)] * len(hypotheses)
    paths, readings = [*references, *hypotheses], []
    for path, (flag, side) in zip(paths, flags, strict=True):
        source = one_file(path, f"--{flag}={path}")
        readings.append(open_part([source], dataclasses.replace(selection, scored=True, side=side), encoding))
        if readings[-1].how != side_by_side.PLAIN:
            _log.info("%s is read as %s.", path, printable(readings[-1].how))
    keyed = side_by_side.in_one_order(readings)
    files = _without_unfinished(
        [list(rows_to_score(r, str(p), f, _log.warning)) for r, p, (f, _) in zip(readings, paths, flags, strict=True)]
    )
    systems, versions = Texts(), Texts()
    for index, (path, reading, rows) in enumerate(zip(paths, readings, files, strict=True)):
        if len(rows) != len(files[0]):
            noun = "lines" if reading.how == side_by_side.PLAIN else "sentences"
            raise UserError(
                f"{path} has {len(rows)} {noun}, but {paths[0]} has {len(files[0])}. They must match line for line."
            )
        for (_, key), (_, first) in zip(rows, files[keyed[0]], strict=True) if index in keyed else ():
            if key != first:
                raise UserError(
                    f"{path} has the id {key[:60]!r} where {paths[keyed[0]]} has another. Give both the same ids."
                )
        columns = list(zip(*(texts for texts, _ in rows), strict=True)) or [()]
        if index >= len(references) and len(columns) > 1:
            raise UserError(f"{path} holds {len(columns)} versions of the text. Give one system's translations.")
        found = versions if index < len(references) else systems
        found += [[text.replace("\n", " ").rstrip() for text in column] for column in columns]
    return systems, versions


def _without_unfinished(files: list[list[ScoredRow]]) -> list[list[ScoredRow]]:
    """A unit that the first file leaves out is left out of each file that has a line for it."""
    kept = [bool(texts) for texts, _ in files[0]]
    aligned = (itertools.compress(rows, kept) if len(rows) == len(kept) else rows for rows in files)
    return [[(texts, key) for texts, key in rows if texts] for rows in aligned]
