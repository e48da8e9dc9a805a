"""What the chief does before any step: gets the dataset, checks the options, and writes the run's record."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

from app.config.general import CheckpointOptions, LocationOptions, local_path
from app.config.model import ModelOptions
from app.config.settings import Settings, names_of
from app.config.training import StartOptions
from app.evaluation.text_scores import TextScorer
from app.inputs.plan import BatchPlan
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Record, Run
from app.runs.results import scoring_basis
from app.runs.trained_model import TrainedModel
from app.training.progress import Progress
from app.training.recipe import SHAPING, Recipe
from app.training.resumption import check_changes, rebase, resume_point, undone_if_refused
from app.training.stopping import check_selection
from data_gen.build.stages import ensure_dataset
from data_gen.dataset import Dataset, EvalSet
from data_gen.errors import UserError
from data_gen.options import DataOptions

log = logging.getLogger(__name__)


def prepare(settings: Settings, run: Run, held: contextlib.ExitStack) -> Progress:
    """Writes the run's record and sets, and returns the state to go on from. `held` holds the run's lock."""
    if not run.exists():
        _refuse_foreign_files(run, settings.section(LocationOptions).dataset)
    resuming = bool(run.steps())
    # A run that never saved has nothing to protect, so a command that describes a run replaces its record.
    describes_run = any(name in settings.given for name in (*names_of(*SHAPING), "train", "download"))
    stored = run.stored_options() if resuming or not describes_run else {}
    parent = None if resuming else _parent(settings, stored)
    recipe = _recipe(settings, stored, parent, resuming)

    dataset = _dataset(settings, stored, parent.run if parent else run if resuming else None, resuming)
    dev, test = (_sets(role, settings, run if stored else None, dataset) for role in ("dev", "test"))
    _check(recipe, dataset, dev, test)
    progress = Progress()
    if resuming:
        check_changes(recipe, run, dataset, settings.section(StartOptions).allow_changes)
        progress = resume_point(run)
        held.enter_context(undone_if_refused(run))

    earlier = parent.run.record if parent else run.record if resuming else None
    options = {**stored, **recipe.options()}
    if parent:
        options |= {
            "warm_start_from": str(parent.run.path.absolute()),
            "checkpoint": parent.checkpoint.path.name.removeprefix("step-"),
        }
    run.write_record(_record(run, options, dataset, earlier), dataset.vocabulary)
    run.write_sets(dev, test)
    if parent:
        progress.pending = [0] if dev else []  # So that the user sees what fine-tuning gains and forgets.
        parts = {WEIGHTS: parent.weights}
        Checkpoint.write(run.checkpoint_path(0), 0, dataset.vocabulary.sha256, parts, dataclasses.asdict(progress))
    rebase(progress, run, f"{scoring_basis(options, dev)}/{recipe.selection.stop_metric}" if dev else "")
    for line in run.record.data_summary:
        log.info("%s", line)
    return progress


def _refuse_foreign_files(run: Run, data_dir: Path) -> None:
    """A new run would overwrite these. A dataset in the same folder has the very same vocabulary."""
    names = ["checkpoints", "metrics.jsonl", "sets.json"]
    if data_dir.resolve() != run.path.resolve():
        names += ["vocab.model", "vocab.subwords", "vocab.tokens"]
    if found := next((name for name in names if (run.path / name).exists()), None):
        raise UserError(f"{run.path} has {found} but no run.json, so it is not a run. Give another --output_dir.")


def _parent(settings: Settings, stored: dict[str, Any]) -> TrainedModel | None:
    """The weights that a new run starts from, if it is to be fine-tuned."""
    if path := settings.section(StartOptions, stored).warm_start_from:
        return TrainedModel.open(
            local_path("warm_start_from", path), settings.section(CheckpointOptions, stored).checkpoint
        )
    return None


def _recipe(settings: Settings, stored: dict[str, Any], parent: TrainedModel | None, resuming: bool) -> Recipe:
    if parent:
        stored = stored | dataclasses.asdict(parent.run.section(ModelOptions))
    elif "checkpoint" in settings.typed and "warm_start_from" not in settings.given:
        log.warning("--checkpoint has no effect without --warm_start_from: a run resumes from its newest checkpoint.")
    recipe = Recipe.of(settings, stored)
    if (resuming or parent) and (changes := recipe.changes_from(Recipe.stored(stored), ModelOptions)):
        raise UserError(
            f"stored weights fit only their model: {'; '.join(changes)}. Remove those flags, or start a new run."
        )
    return recipe


def _dataset(settings: Settings, stored: dict[str, Any], owner: Run | None, resuming: bool) -> Dataset:
    """`owner` is the run whose vocabulary the dataset must have."""
    path = settings.section(LocationOptions, stored).dataset
    if owner and not Dataset.exists(path):
        inherited = {name: owner.record.options[name] for name in ("source_lang", "target_lang")}
        if not resuming:
            inherited["vocab_file"] = str(owner.path / owner.record.vocabulary_file)
        # One flagfile may serve a run and its fine-tuning, but the weights fit only their own vocabulary.
        own = {name: value for name, value in settings.given.items() if resuming or name != "vocab_size"}
        settings = Settings({**inherited, **own})
    if owner and resuming and "limit" not in settings.given and (limit := _trial_limit(owner, path)):
        log.warning(
            "this run goes on with its --limit=%d. To train on all pairs, give another --output_dir and --data_dir.",
            limit,
        )
        settings = Settings({**settings.given, "limit": limit})
    options = settings.section(DataOptions, {"seed": stored["seed"]} if "seed" in stored else None)
    if not (Dataset.exists(path) or options.train or options.download):
        raise UserError(f"there is no dataset in {path}. Give --train=CORPUS, --download=NAME or a built --data_dir.")
    dataset = ensure_dataset(options, settings.given.keys(), path)
    if owner and dataset.vocabulary.sha256 != owner.vocabulary.sha256:
        raise UserError(
            f"the dataset in {path} has another vocabulary than the run in {owner.path}: their content hashes differ. "
            f"Build a dataset with --vocab_file={owner.path / owner.record.vocabulary_file}, or start a new run."
        )
    return dataset


def _trial_limit(run: Run, data_dir: Path) -> int | None:
    """The --limit of the data that a run has trained on so far."""
    dataset = Dataset.open(data_dir) if Dataset.exists(data_dir) else None
    recipe = dataset and dataset.fingerprint == run.record.data_fingerprint and dataset.manifest.get("recipe")
    return recipe["options"]["limit"] if recipe else None


def _sets(role: str, settings: Settings, earlier: Run | None, dataset: Dataset) -> list[EvalSet]:
    if settings.given.get(role) == ():
        return []
    if earlier and role not in settings.given and (earlier.path / "sets.json").exists():
        return earlier.sets(role)
    return dataset.dev_sets if role == "dev" else dataset.test_sets


def _record(run: Run, options: dict[str, Any], dataset: Dataset, earlier: Record | None) -> Record:
    """`earlier` describes what the weights have been trained on so far."""
    # The default place is not stored, so that a run can be moved together with its data.
    inside = dataset.path.resolve() == (run.path / "data").resolve()
    data = {
        "data_dir": None if inside else str(dataset.path.absolute()),
        "source_lang": dataset.source_lang,
        "target_lang": dataset.target_lang,
    }
    return Record(
        options | data,
        dataset.vocabulary.filename,
        dataset.vocabulary.sha256,
        dataset.fingerprint,
        dataset.summary(),
        dataset.manifest["warnings"],
        sorted({*dataset.tags.values(), *(earlier.tags if earlier else ())}),
        max(*(corpus.source.longest for corpus in dataset.corpora), earlier.longest_source if earlier else 0),
    )


def _check(recipe: Recipe, dataset: Dataset, dev: list[EvalSet], test: list[EvalSet]) -> None:
    check_selection(recipe, [each.name for each in dev])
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
