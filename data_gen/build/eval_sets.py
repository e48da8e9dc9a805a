"""Reads dev and test sets. Nothing in them is dropped: a row that cannot be read is an error."""

import logging
from collections.abc import Sequence

from data_gen.corpora import read_part
from data_gen.corpora.batch import TITLE
from data_gen.corpora.corpus import NOT_UNICODE, wanted_columns
from data_gen.corpora.specs import CorpusFiles, locate
from data_gen.dataset import EvalSet
from data_gen.errors import UserError
from data_gen.options import DataOptions

_log = logging.getLogger(__name__)


def read_eval_sets(specs: Sequence[str], role: str, options: DataOptions) -> list[EvalSet]:
    """The sets that the values of `--dev` or `--test` name. `role` is that flag's name."""
    return [_read(files, role, options) for files in locate(specs, role, options)]


def _read(files: CorpusFiles, role: str, options: DataOptions) -> EvalSet:
    rows = []
    for part in files.parts:
        for batch in read_part(part, wanted_columns(files.name, options), options.encoding):
            for index, row in enumerate(zip(*batch.columns, strict=True)):
                fault = batch.faults.get(index)
                if fault and fault.reason == TITLE:
                    _log.warning("%s, line %d is taken for a title, and is not scored.", part[0], batch.lines[index])
                    continue
                if fault or any(map(NOT_UNICODE.search, row)):
                    cause = fault.reason.replace("_", " ") if fault else "invalid Unicode"
                    raise UserError(
                        f"{part[0]}, line {batch.lines[index]}: {cause}. "
                        f"Every row of a --{role} set is scored, so mend or remove this one."
                    )
                rows.append(row)
    eval_set = EvalSet.of_rows(files.name, rows, options.tags.get(files.name))
    if not eval_set.has_text():
        paths = ", ".join(map(str, files.parts[0]))
        raise UserError(f"The --{role} set {files.name} ({paths}) is empty. Give one with sentences to score.")
    return eval_set
