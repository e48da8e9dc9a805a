"""Turns a command's flags, and what is stored, into a new, a fine-tuned or a resumed run.

`set_up` builds the dataset if it is absent, and changes nothing in the run. `commit` then writes it.
"""

import dataclasses
import logging
import uuid
from typing import Any

from app.config.decoding import TUNED
from app.config.model import ModelOptions
from app.config.pretrained import PrefixOptions
from app.config.run_options import RUN_SECTIONS, UPDATE_SECTIONS, RunOptions
from app.config.settings import Layer, Settings, names_of
from app.config.training import AdaptationOptions, LimitOptions
from app.inputs.rows import quickest_row_length
from app.jobs import data, resuming
from app.jobs.adaptation import adapted
from app.jobs.data import RunData
from app.jobs.fine_tuning import pretrained_defaults
from app.jobs.parent import Parent, open_parent
from app.planning.planner import Planner
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from app.runs.history import History
from app.runs.record import Record
from app.runs.state import DevScores, TrainState
from app.training.freezing import frozen_weights
from app.training.memory import check_model_fits
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset
from data_gen.options import DataOptions, direction_flags
from data_gen.storage.atomic import write_bytes

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Setup:
    settings: Settings
    record: Record
    data: RunData
    state: TrainState  # Where training goes on from.
    parent: Parent | None = None
    damaged: list[int] = dataclasses.field(default_factory=list)  # The checkpoints to set aside.
    plan: str | None = None  # The flagfile of a time budget's choices.


def set_up(flags: Settings, run: Run, planner: Planner | None = None) -> Setup:
    """The caller holds the run's lock. A new run with a time budget has a `planner`."""
    settings = _with_implied(flags)
    # A run that never saved has nothing to protect, so a command that describes a run replaces its record.
    describes_run = flags.given.keys() & {*names_of(*UPDATE_SECTIONS), "train", "download"}
    if not run.exists():
        _refuse_foreign_files(settings, run)
    if run.steps() or (run.exists() and not describes_run):
        settings = settings.with_layer(Layer.STORED, _stored_flags(run.record, flags, replanned=bool(planner)))
    if run.steps():
        setup = _resumed_run(settings, run)
    else:
        start = _fine_tuned_run if settings.values.get("warm_start_from") else _new_run
        setup = start(settings, run, planner)
    data.check_scoring(setup.record.options, setup.data)
    for line in setup.record.data_summary:
        log.info("%s", line)
    kept = {*run.steps(), *([0] if setup.parent else [])} - {*setup.damaged}
    return dataclasses.replace(setup, state=resuming.state_for(setup.state, setup.record, setup.data, kept))


def _new_run(settings: Settings, run: Run, planner: Planner | None) -> Setup:
    if settings.values.get("freeze"):
        raise UserError("--freeze would keep random weights. Add --warm_start_from, or remove it.")
    if settings.section(AdaptationOptions) != AdaptationOptions():
        raise UserError("--extend_vocabulary and --trim_vocabulary change that of --warm_start_from. Add that flag.")
    if planner:
        settings = planner.plan_data(settings, data.store_of(settings, run), learns_vocabulary=True)
    else:  # Before the dataset, which may take hours.
        check_model_fits(RunOptions.of(settings.values).with_length().model, 0, copies=2)
    found = data.prepare(settings, run)
    if planner:
        settings = planner.plan_training(settings, found.dataset, bool(found.dev), parent=None)
    return Setup(settings, _first_record(settings, run, found.dataset, planner), found, TrainState())


def _fine_tuned_run(settings: Settings, run: Run, planner: Planner | None) -> Setup:
    store, adaptation = data.store_of(settings, run), settings.section(AdaptationOptions)
    languages = direction_flags(Dataset.open(store).directions) if Dataset.exists(store) else {}
    parent = open_parent(settings.with_layer(Layer.PARENT, languages), undirected=bool(adaptation.new_languages))
    inherited = dataclasses.asdict(parent.record.options.model)
    settings = settings.with_layer(Layer.PARENT, inherited | direction_flags(parent.record.directions[:1]))
    options = RunOptions.of(settings.values)
    _refuse_other_model(options.changes_from(inherited, ModelOptions))
    frozen = frozen_weights(options.optimizer.freeze, parent.weights)
    if adaptation.extend_vocabulary and "embedding/table" in frozen:
        raise UserError("with --freeze=embedding, what --extend_vocabulary adds cannot be learnt. Remove one.")
    check_model_fits(options.model, 0, copies=2)

    if planner:
        settings = planner.plan_data(settings, store, learns_vocabulary=False)
    if adaptation != AdaptationOptions():
        prefixes, text = settings.section(PrefixOptions), settings.section(DataOptions)
        parent = adapted(parent, adaptation, prefixes, text, data.chosen_flags(settings))
    found = data.prepare(settings, run, parent.vocabulary)
    data.require_vocabulary(found.dataset, parent.vocabulary, parent.origin.location, parent.vocabulary_file)
    if parent.record.base_model:
        defaults = pretrained_defaults(parent, found.dataset, settings.values, budgeted=bool(planner))
        settings = settings.with_layer(Layer.PLAN, defaults)
    if planner:
        settings = planner.plan_training(settings, found.dataset, bool(found.dev), parent.record)

    record = _with_history_of(parent.record, _first_record(settings, run, found.dataset, planner))
    # Scoring step 0 shows the user what fine-tuning gains and forgets.
    state = TrainState(dev=DevScores(pending=[0]))
    return Setup(settings, dataclasses.replace(record, parent=parent.origin), found, state, parent)


def _resumed_run(settings: Settings, run: Run) -> Setup:
    earlier, options = run.record, RunOptions.of(settings.values).with_length()
    _refuse_other_model(options.changes_from(earlier.options.flags(), ModelOptions, AdaptationOptions))
    state, damaged = resuming.resume_point(run)
    check_model_fits(options.model, 0, copies=2)
    settings = resuming.with_first_data_flags(settings, earlier, data.store_of(settings, run))
    found = data.prepare(settings, run, run.vocabulary if earlier.parent else None)
    data.require_vocabulary(found.dataset, run.vocabulary, str(run.store), run.path / earlier.vocabulary_file)
    resuming.check_changes(options, run, found.dataset, state, settings.given.get("allow_changes", False))
    record = _with_history_of(earlier, data.record_of(options, found.dataset, run))
    record = dataclasses.replace(
        record, parent=earlier.parent, planned_data=earlier.planned_data, tuning=earlier.tuning
    )
    return Setup(settings, record, found, state, damaged=damaged)


def with_schedule(setup: Setup, planner: Planner, spent: float, speed: tuple[float, float]) -> Setup:
    """Completes a time budget's plan, given the seconds `spent`, and the seconds and epochs that a step takes."""
    settings = planner.plan_schedule(setup.settings, *setup.data, spent, speed, fine_tuning=bool(setup.parent))
    record = dataclasses.replace(setup.record, options=RunOptions.of(settings.values).with_length())
    return dataclasses.replace(setup, settings=settings, record=record, plan=planner.announce())


def commit(setup: Setup, run: Run) -> None:
    state, vocabulary = setup.state, setup.data.dataset.vocabulary
    for step in setup.damaged:
        path = run.fetch(run.checkpoint_path(step))
        aside = path.replace(path.with_name(f"damaged-{path.name}-{uuid.uuid4().hex[:6]}"))
        resumed = state.progress.step
        outcome = f"training resumes from step {resumed}" if step > resumed else "it is set aside"
        log.warning("%s is damaged, so %s. It is kept as %s.", path, outcome, aside.name)
    run.write_record(setup.record, vocabulary)
    run.write_sets(setup.data.dev, setup.data.test)
    if setup.plan:
        write_bytes(run.path / "plan.flags", setup.plan.encode(errors="surrogateescape"))
    History(run.path).rewind(state.progress.history_bytes)
    if setup.parent:
        Checkpoint.write(run.checkpoint_path(0), 0, vocabulary.sha256, {WEIGHTS: setup.parent.weights}, state.as_dict())


def _with_implied(flags: Settings) -> Settings:
    """Some flags turn off an option that would take their place, in whichever layer it is set."""
    given = dict(flags.given)
    if "learning_rate" in given:
        given.setdefault("relative_learning_rate", None)
    if given.keys() & TUNED:
        given["tune_search"] = 0
    for length in ("train_steps", "decay_steps"):  # Unsetting one leaves it to a lower layer, as in `--train_steps=`.
        if not given.get(length):
            given.pop(length, None)
    return dataclasses.replace(flags, given=given)


def _stored_flags(record: Record, flags: Settings, replanned: bool) -> dict[str, Any]:
    replaced = set()
    if replanned:
        # Which of them an earlier plan chose is not known, and plan.flags must be able to repeat the run.
        log.warning("this run never saved, so it is planned afresh. Of its earlier options it keeps those of the data.")
        replaced = {*names_of(*RUN_SECTIONS)}
    elif flags.given_of(LimitOptions):
        # A command that names any limit replaces them all, but for the length of a time budget's plan.
        replaced = {*names_of(LimitOptions)} - ({"train_steps"} if flags.given.get("time_budget") else set())
    return {name: value for name, value in record.flags().items() if name not in replaced}


def _first_record(settings: Settings, run: Run, dataset: Dataset, planner: Planner | None) -> Record:
    options = RunOptions.of(settings.values)
    if planner:
        return dataclasses.replace(data.record_of(options, dataset, run), planned_data=planner.data_flags)
    if options.batch.row_length is None:
        length = quickest_row_length(dataset.corpora, options.batch.batch_tokens, options.model.hidden_size)
        options = RunOptions.of(settings.values | {"row_length": length})
    return data.record_of(options.with_length(), dataset, run)


def _with_history_of(earlier: Record, record: Record) -> Record:
    """The weights keep what they have been trained on so far."""
    return dataclasses.replace(
        record,
        tasks=list(dict.fromkeys([*record.tasks, *earlier.turned_to(record.directions).tasks])),
        longest_source=max(record.longest_source, earlier.longest_source),
        base_model=earlier.base_model,
    )


def _refuse_other_model(changes: list[str]) -> None:
    if changes:
        raise UserError(
            f"stored weights fit only their model: {'; '.join(changes)}. Remove those flags, or start a new run."
        )


def _refuse_foreign_files(settings: Settings, run: Run) -> None:
    """A new run would overwrite these. A dataset in the same folder has the very same vocabulary."""
    names = ["checkpoints", "metrics.jsonl", "sets.json"]
    if data.store_of(settings, run) != run.store:
        names += ["vocab.model", "vocab.subwords", "vocab.tokens", "vocab.pretrained"]
    if found := next((name for name in names if (run.path / name).exists()), None):
        raise UserError(f"{run.path} has {found} but no run.json, so it is not a run. Give another --output_dir.")
