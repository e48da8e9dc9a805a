"""`t2t-avg-all`, whose result is a model folder of its own."""

import dataclasses
import logging
from collections.abc import Sequence

from app.config.general import local_path
from app.importing.t2t.models import refuse_foreign_files
from app.importing.t2t.programs.command_line import CommandLine
from app.importing.t2t.programs.originals import as_run, original_model
from app.runs.averaging import AVERAGED_STEPS, last_steps, mean_weights
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from data_gen.base.atomic import remove_directory
from data_gen.errors import UserError

log = logging.getLogger(__name__)


def averager(line: CommandLine) -> None:
    target = Run(local_path("output_dir", line["output_dir"] or "avg"))
    if line["n"] < 1:
        raise UserError("--n=0 is not allowed: it must be at least 1.")
    holds_averages = all(AVERAGED_STEPS in Checkpoint.open(target.checkpoint_path(n)).progress for n in target.steps())
    if original_model(target.path) or not holds_averages or (target.exists() and target.record.data_fingerprint):
        raise UserError(f"--output_dir={target.path} already holds a model. Give a new folder for the average.")
    with as_run(line, line.path("model_dir", "the folder of the model"), line["n"]) as path:
        source = Run.open(path)
        steps = last_steps(source, line["n"])
        _write_average(source, steps, target)
    log.info("%s now holds the average of steps %s.", target.path, ", ".join(map(str, steps)))


def _write_average(source: Run, steps: Sequence[int], target: Run) -> None:
    """Like an import, the result has weights to use or to warm-start from, and no training to resume."""
    record = dataclasses.replace(source.record, data_fingerprint="")
    weights, path = {WEIGHTS: mean_weights(source, steps)}, target.checkpoint_path(max(steps))
    refuse_foreign_files(target, source.vocabulary)
    if target.steps():
        earlier = target.checkpoint("last").read(WEIGHTS)
        shapes = [{name: array.shape for name, array in each.items()} for each in (earlier, weights[WEIGHTS])]
        if shapes[0] != shapes[1] or target.record.vocabulary_sha256 != record.vocabulary_sha256:
            raise UserError(f"--output_dir={target.path} holds the averages of another model. Give a new folder.")
    with target.locked():
        target.write_record(record, source.vocabulary)
        target.write_sets(source.sets("dev"), source.sets("test"))
        if path.exists():
            remove_directory(path)
        Checkpoint.write(path, max(steps), record.vocabulary_sha256, weights, {AVERAGED_STEPS: list(steps)})
