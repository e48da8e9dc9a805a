"""Turns a command's flags and what is stored into a run. `resolve` checks it without writing; `commit` writes it."""

import dataclasses
import logging
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from app.config.general import LocationOptions
from app.config.model import ModelOptions, until_planned
from app.config.pretrained import PrefixOptions
from app.config.run_options import UPDATE_SECTIONS, RunOptions
from app.config.settings import names_of, section_of
from app.config.stop_metric import parse_stop_metric
from app.config.training import AdaptationOptions, SelectionOptions, StartOptions
from app.evaluation.text_scores import TextScorer
from app.importing.huggingface.starting import inherited_options, other_vocabulary, starting_point
from app.inputs.rows import quickest_row_length
from app.jobs.adaptation import adapted
from app.jobs.fine_tuning import pretrained_defaults
from app.jobs.resuming import check_changes, resume_point, state_for
from app.planning.planner import Planner
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Record, Run
from app.runs.history import History
from app.runs.mirror import fetched
from app.runs.state import DevScores, TrainState, limit_reached
from app.runs.trained_model import TrainedModel
from app.training.freezing import frozen_weights
from app.training.memory import check_model_fits
from data_gen.base.errors import UserError
from data_gen.build.stages import ensure_dataset
from data_gen.dataset import Dataset, EvalSet
from data_gen.options import REVERSED, DataOptions
from data_gen.storage.atomic import write_bytes
from data_gen.storage.copies import location_of

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainRequest:
    """What the user asks for. The two mappings hold only the flags that were given, since a run may store the rest."""

    run_dir: Path
    run_flags: Mapping[str, Any]  # Of `RunOptions`.
    data_flags: Mapping[str, Any]  # Of `DataOptions`, and --data_dir.
    start: StartOptions = dataclasses.field(default_factory=StartOptions)
    checkpoint: str | None = None  # Of --warm_start_from.
    flags: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # All that a repeat of the run needs.

    @property
    def prefixes(self) -> PrefixOptions:
        return section_of(PrefixOptions, self.flags)

    def data_dir(self, stored: Mapping[str, Any]) -> Path:
        return LocationOptions(str(self.run_dir), self.data_flags.get("data_dir", stored.get("data_dir"))).dataset


@dataclasses.dataclass(frozen=True)
class ResolvedRun:
    record: Record
    dataset: Dataset
    dev: list[EvalSet]
    test: list[EvalSet]
    state: TrainState  # Where training goes on from.
    parent: TrainedModel | None  # The weights that a new run is fine-tuned from.
    damaged: list[int]  # The checkpoints to set aside.
    plan: str | None = None  # The flagfile of a time budget's choices.

    def finished_by(self) -> str | None:
        """The limit that ended the run, if its last step is also logged, scored and tested."""
        options, progress = RunOptions.of(self.record.options), self.state.progress
        unscored = self.dev and self.state.awaits_dev(self.record.options)
        tested = f"{self.state.step_to_test}/{self.record.basis(self.test, 'test')}"
        if unscored or progress.window_tokens or (self.test and tested != progress.tested):
            return None
        return limit_reached(options.limits, self.state)


def resolve(request: TrainRequest, run: Run, planner: Planner | None = None) -> ResolvedRun:
    """Builds the dataset if it is absent, and changes nothing in the run. The caller holds the run's lock.

    A new run with a time budget has a `planner`.
    """
    if not run.exists():
        _refuse_foreign_files(run, request.data_dir({}))
    resuming, given = bool(run.steps()), {**request.run_flags, **request.data_flags}
    if "learning_rate" in given:
        given.setdefault("relative_learning_rate", None)  # Which would otherwise be used in its place.
    # A run that never saved has nothing to protect, so a command that describes a run replaces its record.
    describes_run = given.keys() & {*names_of(*UPDATE_SECTIONS), "train", "download"}
    stored = run.stored_options() if resuming or not describes_run else {}
    if resuming and request.start.time_budget and not given.get("train_steps"):
        given["train_steps"] = stored.get("train_steps")  # The plan's length stays beside any limit that is given.
    parent = None if resuming else _parent(request, stored)
    earlier = parent.run if parent else run if resuming else None  # The run that the weights come from.
    if parent:
        stored |= inherited_options(parent)
    elif planner:
        stored |= until_planned(request.flags)
    if planner:
        stored["decay_steps"] = 1  # Until the course is planned, so that --schedule=linear is accepted.
    options = RunOptions.of(stored, given)
    fixed = (ModelOptions, AdaptationOptions) if resuming else (ModelOptions,)
    if earlier and (changes := options.changes_from(RunOptions.of(stored), *fixed)):
        raise UserError(
            f"stored weights fit only their model: {'; '.join(changes)}. Remove those flags, or start a new run."
        )
    if not resuming:
        _check_fine_tuning(options, parent)
    check_model_fits(options.model, 0, copies=2)  # Before the dataset, which may take hours.

    languages = dict(zip(("source_lang", "target_lang"), parent.run.languages, strict=True)) if parent else {}
    if planner:
        chosen = planner.for_data(request.data_dir(stored), {**languages, **given}, learns_vocabulary=not parent)
        request = dataclasses.replace(request, data_flags={**chosen, **request.data_flags})
        stored["planned_data"] = {name: choice.value for name, choice in planner.choices.items()}
    elif resuming and not Dataset.exists(request.data_dir(stored)):
        request = dataclasses.replace(request, data_flags={**stored.get("planned_data", {}), **request.data_flags})
    if parent and options.adaptation != AdaptationOptions():
        data = section_of(DataOptions, {**languages, **request.data_flags, "seed": options.seed})
        parent = adapted(parent, options.adaptation, request.prefixes, data, request.data_flags.keys())
        earlier = parent.run
    dataset = _dataset(request, stored, earlier, resuming)
    keeps_sets = (resuming or not describes_run) and (run.path / "sets.json").exists()
    removed = {role for role in ("dev", "test") if given.get(role) == ()} - {"dev" if given.get("hold_out") else ""}
    dev, test = (
        run.sets(role) if keeps_sets and role not in given else [] if role in removed else sets
        for role, sets in (("dev", dataset.dev_sets), ("test", dataset.test_sets))
    )
    if not resuming:
        options = _with_defaults(stored, given, dataset, parent, planner, has_dev=bool(dev))
    _check_scoring(options, dataset, dev, test)

    # Scoring step 0 shows the user what fine-tuning gains and forgets.
    state, damaged = resume_point(run) if resuming else (TrainState(dev=DevScores(pending=[0] if parent else [])), [])
    if resuming:
        check_changes(options, run, dataset, state, request.start.allow_changes)
    kept = {*run.steps(), *([0] if parent else [])} - {*damaged}
    state = state_for(state, options, dataset, dev, kept)
    record = _record(run, {**stored, **options.flags()}, dataset, earlier.record if earlier else None)
    for line in record.data_summary:
        log.info("%s", line)
    return ResolvedRun(record, dataset, dev, test, state, parent, damaged)


def with_course(
    resolved: ResolvedRun, request: TrainRequest, planner: Planner, spent: float, speed: tuple[float, float]
) -> ResolvedRun:
    """Completes a time budget's plan, given the seconds `spent`, and the seconds and epochs that a step takes."""
    record, sets = resolved.record, (resolved.dev, resolved.test)
    options, fine_tuning = RunOptions.of(record.options), bool(resolved.parent)
    course = planner.for_course(options, request.run_flags, resolved.dataset, sets, spent, speed, fine_tuning)
    record = dataclasses.replace(record, options=record.options | course)
    return dataclasses.replace(resolved, record=record, plan=planner.announce(request.flags))


def commit(resolved: ResolvedRun, run: Run) -> None:
    state, vocabulary = resolved.state, resolved.dataset.vocabulary
    for step in resolved.damaged:
        path = fetched(run.checkpoint_path(step))
        aside = path.replace(path.with_name(f"damaged-{path.name}-{uuid.uuid4().hex[:6]}"))
        resumed = state.progress.step
        outcome = f"training resumes from step {resumed}" if step > resumed else "it is set aside"
        log.warning("%s is damaged, so %s. It is kept as %s.", path, outcome, aside.name)
    run.write_record(resolved.record, vocabulary)
    run.write_sets(resolved.dev, resolved.test)
    if resolved.plan:
        write_bytes(run.path / "plan.flags", resolved.plan.encode(errors="surrogateescape"))
    History(run.path).rewind(state.progress.history_bytes)
    if resolved.parent:
        weights = {WEIGHTS: resolved.parent.weights}
        Checkpoint.write(run.checkpoint_path(0), 0, vocabulary.sha256, weights, state.as_dict())


def _refuse_foreign_files(run: Run, data_dir: Path) -> None:
    """A new run would overwrite these. A dataset in the same folder has the very same vocabulary."""
    names = ["checkpoints", "metrics.jsonl", "sets.json"]
    if data_dir.resolve() != run.path.resolve():
        names += ["vocab.model", "vocab.subwords", "vocab.tokens", "vocab.pretrained"]
    if found := next((name for name in names if (run.path / name).exists()), None):
        raise UserError(f"{run.path} has {found} but no run.json, so it is not a run. Give another --output_dir.")


def _parent(request: TrainRequest, stored: Mapping[str, Any]) -> TrainedModel | None:
    path = request.start.warm_start_from or stored.get("warm_start_from")
    choice = request.checkpoint or stored.get("checkpoint", "best")
    if not path:
        return None
    data_dir = request.data_dir(stored)
    known = {**(Dataset.open(data_dir).manifest if Dataset.exists(data_dir) else {}), **request.data_flags}
    adds_languages = bool(section_of(AdaptationOptions, {**stored, **request.run_flags}).new_languages)
    return starting_point(path, choice, known, request.prefixes, undirected=adds_languages)


def _check_fine_tuning(options: RunOptions, parent: TrainedModel | None) -> None:
    if parent:
        frozen = frozen_weights(options.optimizer.freeze, parent.weights)
        if options.adaptation.extend_vocabulary and "embedding/table" in frozen:
            raise UserError("with --freeze=embedding, what --extend_vocabulary adds cannot be learnt. Remove one.")
    elif options.optimizer.freeze:
        raise UserError("--freeze would keep random weights. Add --warm_start_from, or remove it.")
    elif options.adaptation != AdaptationOptions():
        raise UserError("--extend_vocabulary and --trim_vocabulary change that of --warm_start_from. Add that flag.")


def _dataset(request: TrainRequest, stored: Mapping[str, Any], earlier: Run | None, resuming: bool) -> Dataset:
    """The dataset, built if need be. It must have the vocabulary of the `earlier` run."""
    path, flags = request.data_dir(stored), dict(request.data_flags)
    vocab_file = earlier and earlier.path / earlier.record.vocabulary_file
    if earlier and not Dataset.exists(path):
        flags = dict(zip(("source_lang", "target_lang"), earlier.languages, strict=True)) | flags
        if not resuming:
            # One flagfile may serve a run and its fine-tuning, so its --vocab_size is passed over.
            flags.pop("vocab_size", None)
            flags.setdefault("vocab_file", str(vocab_file))
    elif earlier and resuming and "limit" not in flags and (limit := _stored_limit(earlier, Dataset.open(path))):
        log.warning(
            "this run goes on with its --limit=%d. To train on all pairs, give another --output_dir and --data_dir.",
            limit,
        )
        flags["limit"] = limit
    options = section_of(DataOptions, {"seed": stored.get("seed", DataOptions.seed), **flags})
    if not (Dataset.exists(path) or options.train or options.download):
        raise UserError(f"there is no dataset in {path}. Give --train=CORPUS, --download=NAME or a built --data_dir.")
    dataset = ensure_dataset(options, flags.keys(), path)
    if earlier and dataset.vocabulary.sha256 != earlier.vocabulary.sha256:
        raise other_vocabulary(path, earlier)
    return dataset


def _with_defaults(
    stored: dict[str, Any],
    given: dict[str, Any],
    dataset: Dataset,
    parent: TrainedModel | None,
    planner: Planner | None,
    has_dev: bool,
) -> RunOptions:
    """The options of a new run, with those whose defaults depend on its data, its parent or its time budget."""
    defaults = {}
    if parent and parent.run.base_model:
        defaults = pretrained_defaults(parent, dataset, stored | given, budgeted=bool(planner))
    if planner:
        known = (inherited_options(parent) if parent else {}) | given
        defaults = planner.for_training(dataset, has_dev, known, defaults, fine_tuning=bool(parent))
    options = RunOptions.of(stored | defaults, given)
    if options.batch.row_length is None:
        length = quickest_row_length(dataset.corpora, options.batch.batch_tokens, options.model.hidden_size)
        options = dataclasses.replace(options, batch=dataclasses.replace(options.batch, row_length=length))
    return options


def _stored_limit(run: Run, dataset: Dataset) -> int | None:
    """The --limit of the data that a run has trained on so far."""
    made_from = dataset.fingerprint == run.record.data_fingerprint and dataset.manifest.get("recipe")
    return made_from["options"]["limit"] if made_from else None


def _check_scoring(options: RunOptions, dataset: Dataset, dev: list[EvalSet], test: list[EvalSet]) -> None:
    """Refuses a stopping rule that no evaluation would feed, and sets that cannot be scored."""
    stop_metric, patience, names = options.selection.stop_metric, options.limits.patience, [each.name for each in dev]
    if patience and not options.intervals.eval_every:
        raise UserError("--patience counts evaluations, and --eval_every=0 makes none. Give an interval.")
    if not dev and (patience or stop_metric != SelectionOptions.stop_metric):
        flag = "--patience" if patience else "--stop_metric"
        raise UserError(f"{flag} needs a dev set to score. Give --dev, or remove it.")
    for term in parse_stop_metric(stop_metric):
        if term.set_name and term.set_name not in names:
            raise UserError(f"--stop_metric names the set {term.set_name!r}. The dev sets are {', '.join(names)}.")
        if term.metric == "ter" and not options.scoring.ter:
            raise UserError("--stop_metric names ter, which is not computed. Add --ter.")
    for each in dev + test:
        is_reversed = dataset.both_directions and each.name.endswith(REVERSED)
        target_lang = dataset.source_lang if is_reversed else dataset.target_lang
        TextScorer(options.scoring, target_lang).check_references(each.name, each.references)
    if not dev:
        log.warning(
            "there is no --dev set, so nothing is scored during training and the last checkpoint counts as best."
        )


def _record(run: Run, options: dict[str, Any], dataset: Dataset, earlier: Record | None) -> Record:
    """`earlier` describes what the weights have been trained on so far."""
    # The default place is not stored, so that a run can be moved together with its data.
    inside = dataset.path.resolve() == (run.path / "data").resolve()
    data = {
        "data_dir": None if inside else location_of(dataset.path),
        "source_lang": dataset.source_lang,
        "target_lang": dataset.target_lang,
        "both_directions": dataset.both_directions,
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
