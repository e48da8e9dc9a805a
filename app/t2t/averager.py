"""`t2t-avg-all`, whose result is a model folder of its own."""

import contextlib
import dataclasses
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from app.config.general import local_path
from app.runs.averaging import AVERAGED_STEPS, last_steps, write_average
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from app.t2t.command_line import CommandLine
from app.t2t.models import refuse_foreign_files
from app.t2t.originals import as_run, original_model
from data_gen.atomic import remove_directory
from data_gen.errors import UserError

log = logging.getLogger(__name__)


def averager(line: CommandLine) -> None:
    target = Run(local_path("output_dir", line["output_dir"] or "avg"))
    if line["n"] < 1:
        raise UserError("--n=0 is not allowed: it must be at least 1.")
    holds_averages = all(AVERAGED_STEPS in Checkpoint.open(target.checkpoint_path(n)).progress for n in target.steps())
    if original_model(target.path) or not holds_averages or (target.exists() and target.record.data_fingerprint):
        raise UserError(f"--output_dir={target.path} already holds a model. Give a new folder for the average.")
    with as_run(line, line.path("model_dir", "the folder of the model"), line["n"]) as path, _view(path) as source:
        steps = last_steps(source, line["n"])
        _copy_average(source, write_average(source, steps), target)
    log.info("%s now holds the average of steps %s.", target.path, ", ".join(map(str, steps)))


@contextlib.contextmanager
def _view(path: Path) -> Iterator[Run]:
    """The run with links to its steps for checkpoints, so that an average of them leaves its own as it is."""
    run, view = Run.open(path), Run(path)
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        view.checkpoints_dir = Path(scratch)
        for step in run.steps():
            view.checkpoint_path(step).symlink_to(run.checkpoint_path(step).absolute())
        yield view


def _copy_average(source: Run, average: Checkpoint, target: Run) -> None:
    """Like an import, the copy has weights to use or to warm-start from, and no training to resume."""
    record = dataclasses.replace(source.record, data_fingerprint="")
    weights, path = {WEIGHTS: average.read(WEIGHTS)}, target.checkpoint_path(average.step)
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
        Checkpoint.write(path, average.step, record.vocabulary_sha256, weights, average.progress)
