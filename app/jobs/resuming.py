"""Where a stored run goes on from, and which changes it accepts."""

import dataclasses
import logging
import math

from app.config.run_options import RunOptions
from app.config.settings import Layer, Settings
from app.inputs.plan import BatchPlan
from app.jobs.data import RunData
from app.runs.directory import Run
from app.runs.record import Record
from app.runs.state import TrainState, limit_reached
from app.training.dev_scoring import carried_over
from data_gen.base.errors import DamagedCheckpoint, UserError
from data_gen.dataset import Dataset
from data_gen.matching.pairs import matches_of
from data_gen.storage.store import Store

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


def with_first_data_flags(settings: Settings, record: Record, store: Store) -> Settings:
    """Adds the data flags that the run's dataset was built with, where the command would not give them again."""
    if not Dataset.exists(store):
        return settings.with_layer(Layer.PLAN, record.planned_data)
    dataset = Dataset.open(store)
    limit = dataset.provenance.options.limit if dataset.provenance else None
    if not limit or "limit" in settings.given or dataset.fingerprint != record.data_fingerprint:
        return settings
    if settings.given.get("train") or settings.given.get("download"):
        raise UserError(
            f"this run has only the first {limit:,} pairs of each corpus. Give --limit={limit} to go on with those. "
            "To train on all pairs, give another --output_dir and --data_dir."
        )
    return settings.with_layer(Layer.PLAN, {"limit": limit})


def check_changes(options: RunOptions, run: Run, dataset: Dataset, state: TrainState, allowed: bool) -> None:
    changes = options.changes_from(run.options.flags())
    if dataset.fingerprint != run.record.data_fingerprint:
        changes.append(f"the training data in {dataset.path} is not what it was")
    elif options.matches.with_matches and run.record.matches_sha256 not in ("", matches_of(dataset).sha256):
        changes.append(f"the matches of the pairs in {dataset.path} are not what they were")
    if changes and not allowed:
        raise UserError(
            f"this would alter the run in {run.path}: {'; '.join(changes)}. "
            "Undo that, give another --output_dir, or add --allow_changes to go on."
        )
    if changes and (limit := limit_reached(options.limits, state)):
        raise UserError(f"the run has already reached {limit}, so no step would take the changes. Raise that too.")
    for change in changes:
        log.warning("the run is altered from here on: %s.", change)


def state_for(state: TrainState, record: Record, data: RunData, kept: set[int]) -> TrainState:
    """The stored state as it holds for the data and the dev sets of this command."""
    options, dataset = record.options, data.dataset
    plan = BatchPlan.of(dataset, options)
    progress, key = state.progress, f"{dataset.fingerprint}/{plan.key}"
    if progress.data_key != key:  # The cursor counts rows of other data or of another shape, so a new epoch begins.
        progress = dataclasses.replace(progress, cursor=plan.start(math.ceil(progress.epoch)), data_key=key)
    scoring_id = f"{record.scoring_id(data.dev)}/{options.selection.stop_metric}" if data.dev else ""
    if trained_on := sum(len(each.trained_on or ()) for each in data.dev):
        scoring_id += f"/{trained_on}"
    if scoring_id != state.dev.scoring_id:
        progress = dataclasses.replace(progress, stopped_by="")
    return TrainState(progress, carried_over(state.dev, scoring_id, kept))
