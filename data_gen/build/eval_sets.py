"""Reads dev and test sets. Nothing in them is dropped: a row that cannot be read is an error."""

import logging
from collections.abc import Sequence

from data_gen.corpora.corpus import read_strictly, wanted_columns
from data_gen.corpora.specs import CorpusFiles, locate
from data_gen.dataset import EvalSet, check_set_name
from data_gen.errors import UserError
from data_gen.options import DataOptions

_log = logging.getLogger(__name__)


def read_eval_sets(specs: Sequence[str], role: str, options: DataOptions) -> list[EvalSet]:
    """The sets that the values of `--dev` or `--test` name. `role` is that flag's name."""
    return [_read(files, role, options) for files in locate(specs, role, options)]


def _read(files: CorpusFiles, role: str, options: DataOptions) -> EvalSet:
    check_set_name(files.name)
    wanted = wanted_columns(files.name, options)
    rows = [row for part in files.parts for row in read_strictly(part, wanted, options.encoding, role, _log.warning)]
    eval_set = EvalSet.of_rows(files.name, rows, options.tags.get(files.name))
    if not eval_set.has_text():
        paths = ", ".join(map(str, files.parts[0]))
        raise UserError(f"The --{role} set {files.name} ({paths}) is empty. Give one with sentences to score.")
    return eval_set
