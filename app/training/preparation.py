"""What the chief does before any step: gets the dataset, checks the options, and finds where to resume."""

import dataclasses
import logging
import os
import uuid
from pathlib import Path

from app.config.general import CheckpointOptions, LocationOptions, local_path
from app.config.model import ModelOptions
from app.config.settings import Settings, names_of
from app.config.training import StartOptions
from app.evaluation.text_scores import TextScorer
from app.inputs.plan import BatchPlan
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Record, Run
from app.runs.errors import DamagedCheckpoint
from app.runs.results import scoring_basis
from app.training.progress import Progress
from app.training.recipe import Recipe
from app.training.stopping import check_selection
from data_gen.build import ensure_dataset
from data_gen.dataset import Dataset, EvalSet
from data_gen.errors import UserError
from data_gen.options import DataOptions

log = logging.getLogger(__name__)


def prepare(settings: Settings, run: Run) -> Progress:
    """Writes the run's record and sets, and returns the state to go on from. The caller holds the run's lock."""
    start = settings.section(StartOptions)
    resuming = bool(run.steps())
    if not run.exists():
        _refuse_foreign_files(run, settings.section(LocationOptions).dataset)
    # A run that never saved has nothing to protect, so its command may be corrected freely.
    stored = run.stored_options() if resuming else {}
    parent = (
        Run.open(local_path("warm_start_from", start.warm_start_from))
        if start.warm_start_from and not resuming
        else None
    )
    if parent:
        stored = {name: parent.record.options[name] for name in names_of(ModelOptions) if name in parent.record.options}
    recipe = Recipe.of(settings, stored)
    if changes := recipe.changes_from(Recipe.of(Settings({}), stored), ModelOptions) if resuming or parent else []:
        raise UserError(
            f"stored weights fit only their model: {'; '.join(changes)}. Remove those flags, or start a new run."
        )
    weights = parent.checkpoint(settings.section(CheckpointOptions).checkpoint).inference_weights() if parent else None

    dataset = _dataset(settings, run, parent, resuming)
    dev, test = (_sets(role, settings, run, dataset, resuming) for role in ("dev", "test"))
    _check(recipe, dataset, dev, test)
    if resuming:
        _check_resume(recipe, run, dataset, start.allow_changes)
    progress = _resume_point(run) if resuming else Progress()

    options = {
        **stored,
        **recipe.options(),
        "source_lang": dataset.source_lang,
        "target_lang": dataset.target_lang,
    }
    # The default place is not stored, so that a run can be moved together with its data.
    inside = dataset.path.resolve() == (run.path / "data").resolve()
    options["data_dir"] = None if inside else os.path.abspath(dataset.path)  # noqa: PTH100
    vocabulary = dataset.vocabulary
    record = Record(
        options,
        vocabulary.filename,
        vocabulary.sha256,
        dataset.fingerprint,
        dataset.summary(),
        dataset.manifest["warnings"],
        sorted({*dataset.tags.values(), *(parent.record.tags if parent else run.record.tags if resuming else ())}),
        max(
            *(corpus.source.longest for corpus in dataset.corpora),
            parent.record.longest_source if parent else 0,
        ),
    )
    run.write_record(record, vocabulary)
    run.write_sets(dev, test)
    if weights:
        progress.pending = [0] if dev else []  # So that the user sees what fine-tuning gains and forgets.
        Checkpoint.write(run.checkpoint_path(0), 0, vocabulary.sha256, {WEIGHTS: weights}, dataclasses.asdict(progress))
    _rebase(progress, run, f"{scoring_basis(options, dev)}/{recipe.selection.stop_metric}", bool(dev))
    for line in record.data_summary:
        log.info("%s", line)
    return progress


def _refuse_foreign_files(run: Run, data_dir: Path) -> None:
    """A new run would overwrite these. A dataset in the same folder has the very same vocabulary."""
    names = ["checkpoints", "metrics.jsonl", "sets.json"]
    if data_dir.resolve() != run.path.resolve():
        names += ["vocab.model", "vocab.subwords", "vocab.tokens"]
    if found := next((name for name in names if (run.path / name).exists()), None):
        raise UserError(f"{run.path} has {found} but no run.json, so it is not a run. Give another --output_dir.")


def _dataset(settings: Settings, run: Run, parent: Run | None, resuming: bool) -> Dataset:
    path = settings.section(LocationOptions, run.stored_options() if resuming else None).dataset
    if parent and not Dataset.exists(path):
        inherited = {name: parent.record.options[name] for name in ("source_lang", "target_lang")}
        # One flagfile may serve both runs, but the weights fit only their own vocabulary.
        own = {name: value for name, value in settings.given.items() if name != "vocab_size"}
        settings = Settings({**inherited, "vocab_file": str(parent.path / parent.record.vocabulary_file), **own})
    options = settings.section(DataOptions, {"seed": run.record.options.get("seed", 1)} if resuming else None)
    if not (Dataset.exists(path) or options.train or options.download):
        raise UserError(f"there is no dataset in {path}. Give --train=CORPUS, --download=NAME or a built --data_dir.")
    dataset = ensure_dataset(options, settings.given.keys(), path)
    owner = parent or (run if resuming else None)
    if owner and dataset.vocabulary.sha256 != owner.vocabulary.sha256:
        raise UserError(
            f"the dataset in {path} has another vocabulary than the run in {owner.path}: their content hashes differ. "
            f"Build a dataset with --vocab_file={owner.path / owner.record.vocabulary_file}, or start a new run."
        )
    return dataset


def _sets(role: str, settings: Settings, run: Run, dataset: Dataset, resuming: bool) -> list[EvalSet]:
    if settings.given.get(role) == ():
        return []
    if resuming and role not in settings.given and (run.path / "sets.json").exists():
        return run.sets(role)
    return dataset.dev_sets if role == "dev" else dataset.test_sets


def _check(recipe: Recipe, dataset: Dataset, dev: list[EvalSet], test: list[EvalSet]) -> None:
    check_selection(recipe.selection, recipe.limits, recipe.scoring, [each.name for each in dev])
    BatchPlan(dataset.corpora, recipe.batch, recipe.seed)
    for each in dev + test:
        TextScorer(recipe.scoring, dataset.target_lang).check_references(each.name, each.references)
    if not dev:
        log.warning(
            "there is no --dev set, so nothing is scored during training and the last checkpoint counts as best."
        )
    schedule, steps = recipe.schedule, recipe.limits.train_steps
    if schedule.schedule == "linear" and steps and schedule.decay_steps and steps > schedule.decay_steps:
        log.warning(
            "the rate has decayed by step %d, and later steps will learn little. "
            "To stretch the schedule, give --decay_steps=%d --allow_changes.",
            schedule.decay_steps,
            steps,
        )


def _check_resume(recipe: Recipe, run: Run, dataset: Dataset, allowed: bool) -> None:
    if not run.record.data_fingerprint:
        raise UserError(
            f"{run.path} holds imported weights. Train from them with --warm_start_from and a new --output_dir."
        )
    changes = recipe.changes_from(Recipe.of(Settings({}), run.record.options))
    if dataset.fingerprint != run.record.data_fingerprint:
        changes.append(f"the training data in {dataset.path} is not what it was")
    if changes and not allowed:
        raise UserError(
            f"this would alter the run in {run.path}: {'; '.join(changes)}. "
            "Undo that, give another --output_dir, or add --allow_changes to go on."
        )
    for change in changes:
        log.warning("the run is altered from here on: %s.", change)


def _resume_point(run: Run) -> Progress:
    """The newest whole checkpoint. Damaged ones after it are set aside, since their steps will come again."""
    damaged: list[Path] = []
    for step in reversed(run.steps()):
        try:
            checkpoint = run.checkpoint(str(step))
            for part in checkpoint.parts:
                checkpoint.read(part)
        except DamagedCheckpoint:
            damaged.append(run.checkpoint_path(step))
            continue
        for path in damaged:
            aside = path.replace(path.with_name(f"damaged-{path.name}-{uuid.uuid4().hex[:6]}"))
            log.warning("%s is damaged, so training resumes from step %d. It is kept as %s.", path, step, aside.name)
        return Progress(**checkpoint.progress)
    raise UserError(f"every checkpoint in {run.checkpoints_dir} is damaged. Restore one, or give another --output_dir.")


def _rebase(progress: Progress, run: Run, basis: str, has_dev: bool) -> None:
    """Scores by another measure do not compare, so the best checkpoint is scored again and patience restarts."""
    kept = run.steps()
    progress.pending = [step for step in progress.pending if step in kept and has_dev]
    if progress.best_step is not None and progress.best_step not in kept:
        log.warning("the best checkpoint, step %d, is gone, so the choice starts afresh.", progress.best_step)
        progress.best_step = progress.best_score = None
    if has_dev and progress.basis != basis:
        if progress.best_step is not None:
            log.info("The dev sets or their scoring have changed, so step %d is scored again.", progress.best_step)
            progress.pending = sorted({progress.best_step, *progress.pending})
        progress.best_score = progress.last_gain_score = None
        progress.evaluations_without_gain, progress.basis = 0, basis
