"""Where a stored run goes on from, and whether the new command may continue it."""

import contextlib
import logging
import uuid
from collections.abc import Iterator

from app.runs.checkpoints import Checkpoint
from app.runs.directory import Run
from app.runs.errors import DamagedCheckpoint
from app.training.progress import Progress
from app.training.recipe import Recipe
from app.training.stopping import limit_reached
from data_gen.base.atomic import atomic_file
from data_gen.dataset import Dataset
from data_gen.errors import UserError

log = logging.getLogger(__name__)


def check_changes(recipe: Recipe, run: Run, dataset: Dataset, allowed: bool) -> None:
    if not run.record.data_fingerprint:
        raise UserError(
            f"{run.path} holds averaged or imported weights. "
            "Train from them with --warm_start_from and a new --output_dir."
        )
    changes = recipe.changes_from(Recipe.stored(run.record.options))
    if dataset.fingerprint != run.record.data_fingerprint:
        changes.append(f"the training data in {dataset.path} is not what it was")
    if changes and not allowed:
        raise UserError(
            f"this would alter the run in {run.path}: {'; '.join(changes)}. "
            "Undo that, give another --output_dir, or add --allow_changes to go on."
        )
    if changes and (limit := limit_reached(Progress(**run.latest_progress()), recipe.limits)):
        raise UserError(f"the run has already reached {limit}, so no step would take the changes. Raise that too.")
    for change in changes:
        log.warning("the run is altered from here on: %s.", change)


@contextlib.contextmanager
def undone_if_refused(run: Run) -> Iterator[None]:
    """Gives the run its options and sets back if the command is refused before it has saved a step.

    Too little memory or a missing device shows only after the new record has been written.
    """
    files = (run.path / "run.json", run.path / "sets.json")
    earlier, newest = {file: file.read_bytes() for file in files if file.exists()}, run.steps()[-1]
    try:
        yield
    except UserError:
        if all(step <= newest for step in run.steps()):
            for file, content in earlier.items():
                with atomic_file(file) as restored:
                    restored.write(content)
        raise


def resume_point(run: Run) -> Progress:
    """The state of the newest whole checkpoint. Damaged ones that the run would need are set aside."""
    damaged = []
    for step in reversed(run.steps()):
        if checkpoint := _whole(run, step):
            break
        damaged.append(step)
    else:
        raise UserError(
            f"every checkpoint in {run.checkpoints_dir} is damaged. Restore one, or give another --output_dir."
        )
    progress = Progress(**checkpoint.progress)
    needed = [step for step in run.steps() if step < progress.step and step in (progress.best_step, *progress.pending)]
    for step in damaged + [step for step in needed if not _whole(run, step)]:
        path = run.checkpoint_path(step)
        aside = path.replace(path.with_name(f"damaged-{path.name}-{uuid.uuid4().hex[:6]}"))
        outcome = f"training resumes from step {progress.step}" if step > progress.step else "it is set aside"
        log.warning("%s is damaged, so %s. It is kept as %s.", path, outcome, aside.name)
    return progress


def _whole(run: Run, step: int) -> Checkpoint | None:
    try:
        checkpoint = run.checkpoint(str(step))
        for part in checkpoint.parts:
            checkpoint.read(part)
    except DamagedCheckpoint:
        return None
    return checkpoint


def rebase(progress: Progress, run: Run, basis: str) -> None:
    """Scores by another measure do not compare, so the best checkpoint is scored again and patience restarts.

    `basis` is empty for a run without a dev set, in which no checkpoint is the best.
    """
    kept = run.steps()
    progress.pending = [step for step in progress.pending if step in kept and basis]
    if progress.best_step is not None and not (basis and progress.best_step in kept):
        log.warning("step %d no longer counts as the best: it or its dev set is gone.", progress.best_step)
        progress.best_step = progress.best_score = None
    if progress.basis != basis:
        if progress.best_step is not None:
            log.info("The dev sets or their scoring have changed, so step %d is scored again.", progress.best_step)
            progress.pending = sorted({progress.best_step, *progress.pending})
        progress.best_score = progress.last_gain_score = None
        progress.evaluations_without_gain, progress.stopped_by, progress.basis = 0, "", basis
