"""Turns a command's flags, and what is stored, into a new, a fine-tuned or a resumed run.

`set_up` builds the dataset if it is absent, and changes nothing in the run. `commit` then writes it.
"""

import dataclasses
import logging
import uuid
from collections.abc import Sequence
from typing import Any

from app.config.decoding import TUNED
from app.config.model import ModelOptions
from app.config.run_options import RUN_SECTIONS, UPDATE_SECTIONS, RunOptions
from app.config.settings import Layer, Settings, names_of
from app.config.training import AdaptationOptions, LimitOptions
from app.inputs.matches import Matcher
from app.inputs.rows import quickest_row_length
from app.jobs import data, fine_tuning, replanning, replay, resuming
from app.jobs.adaptation import adapted
from app.jobs.corrections import corrections_in
from app.jobs.data import RunData
from app.jobs.parent import Parent, respelt, with_parent
from app.planning.planner import Planner
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.corrections import Correction, write_corrections
from app.runs.directory import Run
from app.runs.history import History
from app.runs.record import Record
from app.runs.state import DevScores, TrainState
from app.runs.training_data import with_replay
from app.training.memory import check_model_fits
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset
from data_gen.options import DataOptions, direction_flags
from data_gen.text.directions import Task

log = logging.getLogger(__name__)

_FEWEST_HELD_OUT = 100  # Fewer could not choose a checkpoint, and would only be corrections that are not learnt.


@dataclasses.dataclass(frozen=True)
class Setup:
    settings: Settings
    record: Record
    data: RunData
    state: TrainState  # Where training goes on from.
    parent: Parent | None = None
    corrections: Sequence[Correction] | None = None  # Where they are new.
    damaged: list[int] = dataclasses.field(default_factory=list)  # The checkpoints to set aside.
    plan: str | None = None  # The flagfile of a time budget's choices.


def set_up(flags: Settings, run: Run, planner: Planner | None = None) -> Setup:
    """The caller holds the run's lock. A new run with a time budget has a `planner`."""
    # A run that never saved has nothing to protect, so a command that describes a run replaces its record.
    describes_run = flags.given.keys() & {*names_of(*UPDATE_SECTIONS), "train", "download"}
    if not run.exists():
        _refuse_foreign_files(flags, run)
    continues = run.steps() or (run.exists() and not describes_run)
    if continues and planner:
        log.info("This run never saved, so it is planned afresh. It keeps the options that you gave.")
        limits = names_of(LimitOptions) if flags.given_of(LimitOptions) else []
        earlier = Settings(replanning.users_options(run)).without(*limits)
        flags = planner.flags = dataclasses.replace(flags, given={**earlier.given, **flags.given})
    settings = _with_implied(flags)
    if continues:
        settings = settings.with_layer(Layer.STORED, _stored_flags(run.record, flags, replanned=bool(planner)))
    if run.steps():
        setup = _resumed_run(settings, run)
    else:
        start = _fine_tuned_run if settings.values.get("warm_start_from") else _new_run
        with replanning.fresh_dataset(flags, run, planner):
            setup = start(settings, run, planner)
    setup = dataclasses.replace(setup, data=data.with_overlap(setup.data, setup.record, run))
    data.check_scoring(setup.record, setup.data)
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
        settings = planner.plan_training(settings, found.dataset, found.dev, parent=None)
    return Setup(settings, _first_record(settings, run, found.dataset, planner), found, TrainState())


def _fine_tuned_run(settings: Settings, run: Run, planner: Planner | None) -> Setup:
    store = data.store_of(settings, run)
    settings, parent, directions = with_parent(settings, store)
    inherited = fine_tuning.inherited(parent.record, directions)
    settings = settings.with_layer(Layer.PARENT, inherited)
    options = RunOptions.of(settings.values)
    _refuse_other_model(options.changes_from(inherited, ModelOptions))
    check_model_fits(options.model, 0, copies=2)

    if planner:
        settings = planner.plan_data(settings, store, learns_vocabulary=False)
        if parent.run and (held := planner.choices.get("hold_out")) and held.value < _FEWEST_HELD_OUT:
            del planner.choices["hold_out"]
            settings = settings.with_layer(Layer.PLAN, {"hold_out": 0})
    parent = adapted(parent, directions, settings, Dataset.open(store).vocabulary if Dataset.exists(store) else None)
    found = data.prepare(settings, run, parent.vocabulary, directions)
    data.require_vocabulary(found.dataset, parent.vocabulary, parent.origin.location, parent.vocabulary_file)
    has_dev, chosen = bool(found.dev), fine_tuning.batch_for_few(parent, found.dataset, settings)
    few = fine_tuning.is_few(found.dataset)
    origin = dataclasses.replace(parent.origin, searches=fine_tuning.searches(parent.record, directions, settings))
    if parent.run and settings.given.get("dev") != ():
        found = found._replace(dev=found.dev + replay.parent_sets(parent.run, found))
    corrections = corrections_in(found.dataset, settings, parent.run) if parent.run else []
    settings = settings.with_layer(Layer.PLAN, chosen)
    if parent.run and (written := replay.write_replay(parent.run, run, found, settings, planner)):
        origin = dataclasses.replace(origin, replay=written.fingerprint)
        found = found._replace(dataset=with_replay(found.dataset, run, origin))
        chosen |= {} if "corpus_weight" in settings.given else {"corpus_weight": written.weights}
        settings = replay.with_given_weights(settings, written.weights)
    parent = dataclasses.replace(parent, origin=origin)
    chosen |= fine_tuning.chosen_defaults(
        parent, found.dataset, settings.with_layer(Layer.PLAN, chosen), bool(planner), few
    )
    if planner and not has_dev and "tune_search" not in settings.given:
        chosen["tune_search"] = 0  # It keeps the parent's search.
    if chosen and not planner:
        purpose = "pretrained weights" if parent.record.base_model else "fine-tuning"
        log.info("Chosen for %s: %s", purpose, " ".join(Settings(chosen).arguments()))
    settings = settings.with_layer(Layer.PLAN, chosen)
    if planner:
        settings = planner.plan_training(settings, found.dataset, found.dev if has_dev else [], parent.record)

    record = _with_history_of(parent.record, _first_record(settings, run, found.dataset, planner))
    # Scoring step 0 shows the user what fine-tuning gains and forgets.
    state = TrainState(dev=DevScores(pending=[0]))
    return Setup(settings, dataclasses.replace(record, parent=parent.origin), found, state, parent, corrections)


def _resumed_run(settings: Settings, run: Run) -> Setup:
    settings = replay.with_stored_weights(settings, run.options.batch.corpus_weight)
    earlier, options = run.record, RunOptions.of(settings.values).with_length()
    _refuse_other_model(options.changes_from(earlier.options.flags(), ModelOptions, AdaptationOptions))
    state, damaged = resuming.resume_point(run)
    check_model_fits(options.model, 0, copies=2)
    settings = resuming.with_first_data_flags(settings, earlier, data.store_of(settings, run))
    if origin := earlier.parent:
        settings, own = respelt(settings, earlier.directions), DataOptions(**direction_flags(earlier.directions))
        is_same = {*settings.section(DataOptions).directions} == {*own.directions}
        found = data.prepare(settings, run, run.vocabulary, earlier.directions if is_same else None)
        origin = dataclasses.replace(origin, searches={}) if settings.given.keys() & TUNED else origin
    else:
        found = data.prepare(settings, run)
    data.require_vocabulary(found.dataset, run.vocabulary, str(run.store), run.path / earlier.vocabulary_file)
    new, found = found.dataset, found._replace(dataset=with_replay(found.dataset, run, earlier.parent))
    resuming.check_changes(options, run, found.dataset, state, settings.given.get("allow_changes", False))
    record = _with_history_of(earlier, data.record_of(options, found.dataset, run))
    record = dataclasses.replace(
        record,
        parent=origin,
        planned_data=earlier.planned_data,
        tuning=earlier.tuning,
        confidence=earlier.confidence,
    )
    corrections = None
    if origin and record.data_fingerprint != earlier.data_fingerprint:  # The run now goes on from itself.
        corrections = corrections_in(new, settings, run)
    return Setup(settings, record, found, state, corrections=corrections, damaged=damaged)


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
    if setup.plan or (not run.steps() and Layer.STORED not in setup.settings.beneath):
        replanning.write_plan(run, setup.plan)
    History(run.path).rewind(state.progress.history_bytes)
    if setup.corrections is not None:
        write_corrections(run, setup.corrections)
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
        tokens, matcher = options.batch.batch_tokens, Matcher.of(dataset, options)
        length = quickest_row_length(dataset.corpora, tokens, options.model.hidden_size, matcher=matcher)
        options = RunOptions.of(settings.values | {"row_length": length})
    return data.record_of(options.with_length(), dataset, run)


def _with_history_of(earlier: Record, record: Record) -> Record:
    """The weights keep what they have been trained on so far."""
    shared = earlier.shared_with(record.directions)
    tasks = (Task(shared[direction], tag) for direction, tag in earlier.tasks if direction in shared)
    return dataclasses.replace(
        record,
        tasks=list(dict.fromkeys([*record.tasks, *tasks])),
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
