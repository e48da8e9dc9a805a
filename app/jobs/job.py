"""One worker's whole part in a training job, from meeting its peers to the last line of the log."""

import contextlib
import dataclasses
import hashlib
import logging
import time
from collections.abc import Iterator

from app.cluster.exits import StopRequest
from app.cluster.group import WorkerGroup
from app.config.cluster import ClusterOptions, DeviceOptions, EvaluatorOptions
from app.config.run_options import RunOptions
from app.hooks.callbacks import Hooks, check_metric_names
from app.jobs import attempts, setup
from app.planning.machine import measure
from app.planning.planner import Planner
from app.runs.directory import Record, Run
from app.runs.exchange import Exchange, Notice
from app.runs.state import TrainState
from app.training.dev_scoring import DevScorer, EvaluatorClient
from app.training.schedule import announce_end
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset
from data_gen.storage.copies import url_of
from data_gen.storage.mounts import becomes_visible

log = logging.getLogger(__name__)

_VISIBLE_WITHIN_SECONDS = 60  # For a file system that is not known to be networked, but may be.


@dataclasses.dataclass
class TrainingJob:
    request: setup.TrainRequest
    group: WorkerGroup
    devices: DeviceOptions
    cluster: ClusterOptions
    evaluator: EvaluatorOptions
    hooks: Hooks = dataclasses.field(default_factory=Hooks)
    _resolved: setup.ResolvedRun = dataclasses.field(init=False, repr=False)  # On the chief, until it is committed.
    _dataset: Dataset = dataclasses.field(init=False, repr=False)

    def run(self) -> TrainState:
        group, run, began = self.group, Run(self.request.run_dir), time.perf_counter()
        with group.connected(), contextlib.ExitStack() as held:
            # Meet the other workers. A lone worker starts TensorFlow later, so that it refuses bad input quickly.
            if group.size > 1:
                group.start(self.devices)

            # The chief takes the run and resolves it, which changes nothing in it yet.
            group.on_chief(lambda: held.enter_context(_claimed(run, self.cluster, group.stop)))
            self._require_same_flags()
            group.on_chief(lambda: self.hooks.load(run))
            self._await_chiefs_files(run)
            planner = self._planner(run)
            stored_record, stored_state, finished_by = group.on_chief(lambda: self._resolve(run, planner))
            record, state = Record(**stored_record), TrainState.from_dict(stored_state)
            options, progress = RunOptions.of(record.options), state.progress
            if finished_by:
                self._commit(run)
                with self.hooks.observing(run, state):  # So that a tracker can catch up.
                    self._report(run, options, state)
                finished = f"This run has already finished, at step {progress.step}"
                log.info("%s: it reached %s. Raise that to train on.", finished, finished_by)
                return state
            group.on_chief(lambda: check_metric_names(list(self.hooks.metrics), options.selection.stop_metric))

            # Every worker opens the data, builds the model and tries a step. Only then is the run committed.
            group.on_chief(lambda: Exchange(run.path).post(Notice()))  # Replaces an earlier job's "finished".
            group.all_gather(lambda: self._open_dataset(record, held))
            group.start(self.devices)
            group.stop.listen()
            from app.training.loop import TrainingLoop
            from app.training.trainer import Trainer

            if progress.step:
                log.info("Resuming from step %d.", progress.step)
            trainer = Trainer(run, options, self._dataset, progress, group, self.request.start.profiled())
            trial = planner.trial_seconds if planner and not self.request.run_flags.get("train_steps") else 0
            started, speed = time.perf_counter(), trainer.rehearse(trial)
            if planner:
                options = RunOptions.of(group.on_chief(lambda: self._plan(planner, time.perf_counter() - began, speed)))
            announce_end(options.limits, options.schedule, progress, *speed, bool(options.augmentation.subword_dropout))
            self._commit(run)

            # Train.
            trainer.restore()
            timeouts = self.cluster.peer_timeout, self.evaluator.evaluator_timeout
            evaluator = EvaluatorClient(run, group.topology.has_evaluator, *timeouts)
            scorer = DevScorer(state.dev, run.sets("dev"), options.selection, group, evaluator, trainer.evaluate)
            reason = TrainingLoop(run, state, group, trainer, scorer, started, self.hooks).run()
            best = "" if state.dev.best_step is None else f" The best checkpoint is step {state.dev.best_step}."
            self._report(run, options, state)
            log.info("Finished at step %d (%s) after %.1f minutes.%s", progress.step, reason, progress.minutes, best)
            return state

    def _planner(self, run: Run) -> Planner | None:
        """Measures the cluster for a time budget. A resume keeps its plan."""
        if not (seconds := self.request.start.budget_seconds()) or self.group.on_chief(run.steps):
            return None
        self.group.start(self.devices)
        return Planner(seconds, measure(self.group))

    def _resolve(self, run: Run, planner: Planner | None) -> tuple[dict, dict, str | None]:
        """On the chief. Returns what the other workers need: the record, the state, and any limit already reached."""
        resolved = self._resolved = setup.resolve(self.request, run, planner)
        return dataclasses.asdict(resolved.record), resolved.state.as_dict(), resolved.finished_by()

    def _plan(self, planner: Planner, spent: float, speed: tuple[float, float]) -> dict:
        """On the chief. Returns the run's options, with the last of the time budget's choices."""
        self._resolved = setup.with_course(self._resolved, self.request, planner, spent, speed)
        return self._resolved.record.options

    def _commit(self, run: Run) -> None:
        self.group.on_chief(lambda: setup.commit(self._resolved, run))
        if self.group.is_chief:
            del self._resolved  # It may hold a pretrained model's weights.
        self._await_chiefs_files(run)

    def _require_same_flags(self) -> None:
        request = self.request
        flags = {**request.run_flags, **request.data_flags, **dataclasses.asdict(request.start)}
        flags.pop("data_dir", None)  # Workers may mount the same folder in different places.
        shared = {f"--{name}": value for name, value in flags.items()} | {"--checkpoint": request.checkpoint}
        shared["--output_dir"] = url_of(request.run_dir) or "a folder"
        shared["the device count"] = len(self.group.devices)
        self.group.require_same(shared, "Give every worker the same flags.")

    def _await_chiefs_files(self, run: Run) -> None:
        """Waits until this worker sees the run's folder as the chief does."""
        files = (Exchange(run.path).path / "job.json", run.path / "run.json", run.path / "sets.json")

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

    def _open_dataset(self, record: Record, held: contextlib.ExitStack) -> None:
        data_dir = self.request.data_dir(record.options)
        becomes_visible(data_dir, lambda: Dataset.exists(data_dir), seconds=0)
        dataset = Dataset.open(data_dir)
        if dataset.fingerprint != record.data_fingerprint:
            raise UserError(
                f"the dataset in {dataset.path} differs from the chief's. Give every worker the same --data_dir."
            )
        held.enter_context(dataset.in_use())
        self._dataset = dataset

    def _report(self, run: Run, options: RunOptions, state: TrainState) -> None:
        """Tells the evaluator that the run has finished, and prints the test scores."""
        notice = Notice(finished=True, limits=dataclasses.asdict(options.limits))

        def post() -> None:
            Exchange(run.path).post(notice)
            run.upload(wait=True)

        self.group.on_chief(post)
        for line in state.progress.test_lines if self.group.is_chief and run.sets("test") else ():
            print(line, flush=True)


@contextlib.contextmanager
def _claimed(run: Run, cluster: ClusterOptions, stop: StopRequest) -> Iterator[None]:
    """Locks the run, and shows the other workers and the evaluator that this job has it."""
    exchange = Exchange(run.path)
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
