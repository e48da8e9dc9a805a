"""Averages some of a run's checkpoints into `checkpoints/average`."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from app.config.stop_metric import stop_score
from app.runs.checkpoints import WEIGHTS, Arrays, Checkpoint
from app.runs.directory import Run
from data_gen.base.errors import DamagedCheckpoint, UserError
from data_gen.storage.atomic import remove_directory

log = logging.getLogger(__name__)

AVERAGED_STEPS = "averaged_steps"  # The one key in an average's `progress`.


def last_steps(run: Run, count: int) -> list[int]:
    run.checkpoint("last")
    steps = run.steps()[-count:]
    if len(steps) < count:
        log.warning(
            "%s keeps only %d of %d checkpoints. Train with a larger --keep_checkpoints.", run.path, len(steps), count
        )
    return steps


def best_steps(run: Run, count: int) -> list[int]:
    """The best of the kept checkpoints, by the run's stop metric. As in training, a tie goes to the later step."""
    main, metric, kept = [each.name for each in run.main_sets()], run.options.selection.stop_metric, set(run.steps())
    found = {step: stop_score(metric, by_set, main) for step, by_set in run.dev_scores().items()}
    scores = {step: score for step, score in found.items() if score is not None}
    ranked = sorted(scores, key=lambda step: (scores[step], step), reverse=True)
    steps = sorted([step for step in ranked if step in kept][:count])
    if not steps:
        raise UserError(f"--best={count}: no checkpoint of {run.path} has a dev score. Give --last={count} instead.")
    if len(steps) < count:
        log.warning("%s keeps only %d scored checkpoints, not %d.", run.path, len(steps), count)
    if gone := sorted(set(ranked[:count]) - kept):
        log.warning(
            "of the %d best steps, these are no longer kept: %s. Train with a larger --keep_checkpoints.",
            count,
            ", ".join(map(str, gone)),
        )
    return steps


def write_average(run: Run, steps: Sequence[int]) -> Checkpoint:
    """An earlier average stays until the new one is whole."""
    weights = {WEIGHTS: mean_weights(run, steps)}
    path = run.checkpoints_dir / "average"
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=run.checkpoints_dir) as scratch:
        staged = Path(scratch, path.name)
        Checkpoint.write(staged, max(steps), run.record.vocabulary_sha256, weights, {AVERAGED_STEPS: list(steps)})
        if path.exists():
            remove_directory(path)
        staged.replace(path)
    run.upload(wait=True)
    return Checkpoint.open(path)


def mean_weights(run: Run, steps: Sequence[int]) -> Arrays:
    sums: Arrays = {}
    for step in steps:
        try:
            weights = run.checkpoint(str(step)).inference_weights()
        except DamagedCheckpoint:
            raise DamagedCheckpoint(
                f"the checkpoint {run.checkpoint_path(step)} is damaged. Restore it, or delete it to average the rest."
            ) from None
        if sums and {name: array.shape for name, array in weights.items()} != {n: a.shape for n, a in sums.items()}:
            raise UserError(f"steps {steps[0]} and {step} of {run.path} hold different models. Move the stray one out.")
        for name, array in weights.items():
            sums[name] = sums.get(name, 0) + array.astype(np.float64)
    return {name: (total / len(steps)).astype(np.float32) for name, total in sums.items()}
