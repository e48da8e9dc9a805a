"""One worker's whole part in a training job, from meeting its peers to the last line of the log."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
import time
from collections.abc import Iterator

from app.cluster.exits import StopRequest
from app.cluster.group import WorkerGroup
from app.config.cluster import ClusterOptions, DeviceOptions, EvaluatorOptions
from app.config.fine_tuning import ReplayOptions
from app.config.general import CheckpointOptions
from app.config.run_options import RUN_SECTIONS, RunOptions
from app.config.settings import Settings
from app.config.training import StartOptions
from app.hooks.callbacks import Hooks, check_metric_names
from app.jobs import attempts, replanning, setup
from app.planning.budget import Clock, refuse_hopeless
from app.planning.machine import load, measure
from app.planning.planner import Planner
from app.runs.directory import Run
from app.runs.exchange import Exchange, Notice
from app.runs.record import Record
from app.runs.state import TrainState
from app.runs.training_data import with_replay
from app.training.dev_scoring import DevScorer, EvaluatorClient
from app.training.schedule import announce_end
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset
from data_gen.options import DataOptions
from data_gen.storage.mounts import becomes_visible
from data_gen.storage.store import BucketStore, Store

log = logging.getLogger(__name__)

_VISIBLE_WITHIN_SECONDS = 60  # For a file system that is not known to be networked, but may be.


@dataclasses.dataclass
class TrainingJob:
    flags: Settings  # All that a repeat of the run needs.
    store: Store
    group: WorkerGroup
    devices: DeviceOptions
    cluster: ClusterOptions
    evaluator: EvaluatorOptions
    hooks: Hooks = dataclasses.field(default_factory=Hooks)
    _setup: setup.Setup = dataclasses.field(init=False, repr=False)  # On the chief, until it is committed.
    _dataset: Dataset = dataclasses.field(init=False, repr=False)

    def run(self) -> TrainState:
        group, run = self.group, Run(self.store)
        began = time.perf_counter() - time.process_time()  # Importing has kept one core busy so far.
        start = self.flags.section(StartOptions)
        with group.connected(), contextlib.ExitStack() as held:
            # Meet the other workers. A lone worker starts TensorFlow later, so that it refuses bad input quickly.
            if group.size > 1:
                group.start(self.devices)

            # The chief takes the run and sets it up, which changes nothing in it yet.
            group.on_chief(lambda: held.enter_context(_claimed(run, self.cluster, group.stop)))
            self._require_same_flags()
            group.on_chief(lambda: self.hooks.load(run, group.stop))
            self._await_chiefs_files(run)
            planner = self._planner(run, start.budget_seconds())
            stored_record, stored_state, finished_by = group.on_chief(lambda: self._set_up(run, planner))
            record, state = Record.from_json(stored_record), TrainState.from_dict(stored_state)
            options, progress = record.options, state.progress
            if finished_by:
                self._commit(run)
                with self.hooks.observing(run, state):  # So that a tracker can catch up.
                    self._report(run, state)
                finished = f"This run has already finished, at step {progress.step}"
                log.info("%s: it reached %s. Raise that to train on.", finished, finished_by)
                return state
            group.on_chief(lambda: check_metric_names(list(self.hooks.metrics), options.selection.stop_metric))

            # Every worker opens the data, builds the model and tries a step. Only then is the run committed.
            group.on_chief(lambda: Exchange(run).post(Notice()))  # Replaces an earlier job's "finished".
            group.all_gather(lambda: self._open_dataset(run, record, held))
            group.start(self.devices)
            group.stop.listen()
            from app.training.loop import TrainingLoop
            from app.training.trainer import Trainer

            if progress.step:
                log.info("Resuming from step %d.", progress.step)
            trainer = Trainer(run, options, self._dataset, progress, group, start.profiled())
            started, speed = time.perf_counter(), trainer.rehearse()
            if planner:
                options = RunOptions.of(group.on_chief(lambda: self._plan(planner, time.perf_counter() - began, speed)))
            varied = bool(options.augmentation.subword_dropout or (record.parent and record.parent.replay))
            announce_end(options.limits, options.schedule, progress, *speed, varied)
            self._commit(run)

            # Train.
            trainer.restore()
            timeouts = self.cluster.peer_timeout, self.evaluator.evaluator_timeout
            evaluator = EvaluatorClient(run, group.topology.has_evaluator, *timeouts)
            clock = planner.clock if planner else None  # Only the chief has one.
            evaluate = functools.partial(clock.timed, trainer.evaluate) if clock else trainer.evaluate
            scorer = DevScorer(state.dev, run, group, evaluator, evaluate)
            review = functools.partial(self._review, run, clock) if planner else None
            reason = TrainingLoop(run, state, group, trainer, scorer, started, self.hooks, review).run()
            best = "" if state.dev.best_step is None else f" The best checkpoint is step {state.dev.best_step}."
            self._report(run, state)
            log.info("Finished at step %d (%s) after %.1f minutes.%s", progress.step, reason, progress.minutes, best)
            return state

    def _planner(self, run: Run, seconds: float | None) -> Planner | None:
        """Measures the cluster for a time budget. A resume keeps its plan."""
        if not seconds or self.group.on_chief(run.steps):
            return None
        busy = self.group.on_chief(load)
        if not self.flags.given.get("train_steps"):
            self.group.on_chief(lambda: refuse_hopeless(seconds, load=busy))
        self.group.start(self.devices)
        return Planner(self.flags, seconds, measure(self.group), busy)

    def _set_up(self, run: Run, planner: Planner | None) -> tuple[dict, dict, str | None]:
        """On the chief. Returns what the other workers need: the record, the state, and any limit already reached."""
        made = self._setup = setup.set_up(self.flags, run, planner)
        if run.exists() and not (planner or made.state.progress.restarts or made.state.progress.stopped_by):
            replanning.update_plan(run)  # A kill may have come between the clock's writes of the two files.
        finished_by = made.state.finished_by(made.record, made.data.dev, made.data.test)
        return made.record.to_json(), made.state.as_dict(), finished_by

    def _plan(self, planner: Planner, spent: float, speed: tuple[float, float]) -> dict:
        """On the chief. Returns the run's options, with the last of the time budget's choices."""
        self._setup = setup.with_schedule(self._setup, planner, spent, speed)
        return self._setup.record.options.flags()

    def _review(self, run: Run, clock: Clock | None, step: int) -> int:
        """Every worker takes the options that the chief's clock has stored. Returns the step of the next review."""
        flags, following = self.group.on_chief(lambda: replanning.revise(run, clock, step) if clock else (None, 0))
        if flags:
            run.record = dataclasses.replace(run.record, options=RunOptions.of(flags))
        return following

    def _commit(self, run: Run) -> None:
        self.group.on_chief(lambda: setup.commit(self._setup, run))
        if self.group.is_chief:
            del self._setup  # It may hold a pretrained model's weights.
        self._await_chiefs_files(run)

    def _require_same_flags(self) -> None:
        flags = self.flags.given_of(*RUN_SECTIONS, DataOptions, StartOptions, ReplayOptions, CheckpointOptions)
        shared = {f"--{name}": value for name, value in flags.items()}
        # Workers may mount the same folder in different places.
        shared["--output_dir"] = self.store.location if isinstance(self.store, BucketStore) else "a folder"
        shared["the device count"] = len(self.group.devices)
        self.group.require_same(shared, "Give every worker the same flags.")

    def _await_chiefs_files(self, run: Run) -> None:
        """Waits until this worker sees the run's folder as the chief does."""
        files = (Exchange(run).path / "job.json", run.path / "run.json", run.path / "sets.json")

        def view() -> str:
            seen = b"".join(file.read_bytes() for file in files if file.exists())
            return hashlib.sha256(seen + str(run.steps()).encode()).hexdigest()

        def wait() -> None:
            seconds = min(self.cluster.peer_timeout, _VISIBLE_WITHIN_SECONDS)
            if not becomes_visible(run.path, lambda: view() == chiefs, seconds):
                raise UserError(
                    f"--output_dir={run.path} is not the folder that the chief writes to. "
                    "Put the run in a bucket, or on a file system that all workers share."
                )

        self.group.share(run)
        chiefs = self.group.on_chief(view)
        self.group.all_gather(wait)

    def _open_dataset(self, run: Run, record: Record, held: contextlib.ExitStack) -> None:
        store = run.data_store(self.flags.given.get("data_dir", record.data_dir))
        becomes_visible(store.path, lambda: Dataset.exists(store), seconds=0)
        dataset = Dataset.open(store)
        if dataset.fingerprint != record.data_fingerprint:
            raise UserError(
                f"the dataset in {dataset.path} differs from the chief's. Give every worker the same --data_dir."
            )
        held.enter_context(dataset.in_use())
        self._dataset = with_replay(dataset, run, record.parent)

    def _report(self, run: Run, state: TrainState) -> None:
        """Tells the evaluator that the run has finished, and prints the test scores."""
        notice = Notice(finished=True, limits=dataclasses.asdict(run.options.limits))

        def post() -> None:
            Exchange(run).post(notice)
            run.upload(wait=True)

        self.group.on_chief(post)
        for line in state.progress.test_lines if self.group.is_chief and run.sets("test") else ():
            print(line, flush=True)


@contextlib.contextmanager
def _claimed(run: Run, cluster: ClusterOptions, stop: StopRequest) -> Iterator[None]:
    """Locks the run, and shows the other workers and the evaluator that this job has it."""
    exchange = Exchange(run)
    with run.locked():
        try:
            with (
                exchange.alive("chief"),
                attempts.counted(run, exchange.path / "job.json", cluster.max_futile_restarts, stop),
            ):
                yield
        finally:
            if not run.exists():  # A new run that was refused leaves no folder behind.
                for file in (exchange.path / "notice.json", run.path / ".lock"):
                    file.unlink(missing_ok=True)
                with contextlib.suppress(OSError):  # Not empty.
                    exchange.path.rmdir()
                    run.path.rmdir()
