"""Where a stored run goes on from, and which changes it accepts."""

import dataclasses
import logging
import math

from app.config.run_options import RunOptions
from app.inputs.augmentation import Augmenter
from app.inputs.plan import BatchPlan
from app.runs.directory import Run
from app.runs.history import scoring_basis
from app.runs.state import TrainState, limit_reached
from app.training.dev_scoring import carried_over
from data_gen.base.errors import DamagedCheckpoint, UserError
from data_gen.dataset import Dataset, EvalSet

log = logging.getLogger(__name__)


def resume_point(run: Run) -> tuple[TrainState, list[int]]:
    """The state of the newest whole checkpoint, and the damaged ones that the run would otherwise use."""
    if not run.record.data_fingerprint:
        raise UserError(
            f"{run.path} holds averaged or imported weights. "
            "Train from them with --warm_start_from and a new --output_dir."
        )
    steps = run.steps()
    newest = next((step for step in reversed(steps) if _is_whole(run, step)), None)
    if newest is None:
        raise UserError(
            f"every checkpoint in {run.checkpoints_dir} is damaged. Restore one, or give another --output_dir."
        )
    state = TrainState.from_dict(run.checkpoint(str(newest)).progress)
    needed = {state.dev.best_step, *state.dev.pending} - {newest}
    return state, [step for step in steps if step > newest or (step in needed and not _is_whole(run, step))]


def _is_whole(run: Run, step: int) -> bool:
    try:
        checkpoint = run.checkpoint(str(step))
        for part in checkpoint.parts:
            checkpoint.read(part)
    except DamagedCheckpoint:
        return False
    return True


def check_changes(options: RunOptions, run: Run, dataset: Dataset, state: TrainState, allowed: bool) -> None:
    changes = options.changes_from(RunOptions.of(run.record.options))
    if dataset.fingerprint != run.record.data_fingerprint:
        changes.append(f"the training data in {dataset.path} is not what it was")
    if changes and not allowed:
        raise UserError(
            f"this would alter the run in {run.path}: {'; '.join(changes)}. "
            "Undo that, give another --output_dir, or add --allow_changes to go on."
        )
    if changes and (limit := limit_reached(options.limits, state)):
        raise UserError(f"the run has already reached {limit}, so no step would take the changes. Raise that too.")
    for change in changes:
        log.warning("the run is altered from here on: %s.", change)


def state_for(
    state: TrainState, options: RunOptions, dataset: Dataset, dev: list[EvalSet], kept: set[int]
) -> TrainState:
    """The stored state as it holds for the data and the dev sets of this command."""
    plan = BatchPlan(
        dataset.corpora, options.batch, options.seed, Augmenter.of(options.augmentation, dataset.vocabulary)
    )
    progress, key = state.progress, f"{dataset.fingerprint}/{plan.key}"
    if progress.data_key != key:  # The cursor counts rows of other data or of another shape, so a new epoch begins.
        progress = dataclasses.replace(progress, cursor=plan.start(math.ceil(progress.epoch)), data_key=key)
    basis = scoring_basis(options.search, options.scoring, dev, dataset.target_lang)
    basis = f"{basis}/{options.selection.stop_metric}" if dev else ""
    if basis != state.dev.basis:
        progress = dataclasses.replace(progress, stopped_by="")
    return TrainState(progress, carried_over(state.dev, basis, kept))
