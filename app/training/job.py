"""One worker's whole part in a training job, from meeting its peers to the last line of the log."""

import contextlib
import dataclasses
import hashlib
import logging
import time
import uuid

from app.cluster.group import WorkerGroup
from app.config.cluster import ClusterOptions, DeviceOptions, EvaluatorOptions
from app.config.general import GeneralOptions, LocationOptions
from app.config.settings import Settings, names_of
from app.config.training import StartOptions
from app.runs.directory import Run
from app.runs.exchange import Exchange, Notice
from app.training.delegation import Delegation
from app.training.preparation import prepare
from app.training.progress import Progress
from app.training.recipe import Recipe
from app.training.stopping import nothing_left
from data_gen.base.atomic import write_json
from data_gen.dataset import Dataset
from data_gen.errors import UserError

log = logging.getLogger(__name__)

# Workers may mount the same folders in different places, and number their GPUs differently.
_OWN_FLAGS = names_of(GeneralOptions, LocationOptions, DeviceOptions, ClusterOptions)
_VISIBLE_WITHIN_SECONDS = 60  # A network file system may show a new file late.


def train(settings: Settings, team: WorkerGroup) -> None:
    run = Run(settings.section(LocationOptions).run)
    with team.connected(), contextlib.ExitStack() as held:
        if team.size > 1:
            team.start(settings.section(DeviceOptions))
        progress = _start(settings, team, run, held)
        recipe = Recipe.stored(run.record.options)
        if reason := team.on_chief(lambda: nothing_left(run, progress, recipe.limits)):
            summary = (
                f"This run has already finished, at step {progress.step}: it reached {reason}. Raise that to train on."
            )
        else:
            datasets: list[Dataset] = []
            team.all_gather(lambda: datasets.append(_open_dataset(settings, run, held)))
            team.on_chief(lambda: Exchange(run.path).post(Notice()))
            reason = _run_loop(settings, team, run, recipe, datasets[0], progress)
            best = "" if progress.best_step is None else f" The best checkpoint is step {progress.best_step}."
            summary = f"Finished at step {progress.step} ({reason}) after {progress.minutes:.1f} minutes.{best}"
        team.on_chief(lambda: Exchange(run.path).post(Notice(finished=True, limits=dataclasses.asdict(recipe.limits))))
        for line in progress.test_lines if team.is_chief and run.sets("test") else ():
            print(line, flush=True)
        log.info("%s", summary)


def _start(settings: Settings, team: WorkerGroup, run: Run, held: contextlib.ExitStack) -> Progress:
    """The chief takes the run and prepares it. The others check that they see the same, and wait."""
    exchange = Exchange(run.path)
    seconds = min(settings.section(ClusterOptions).peer_timeout, _VISIBLE_WITHIN_SECONDS)
    if team.size > 1:
        shared = {f"--{name}": value for name, value in settings.given.items() if name not in _OWN_FLAGS}
        team.require_same({**shared, "the device count": len(team.devices)}, "Give every worker the same flags.")

    def claim() -> str:
        held.enter_context(run.locked())
        held.callback(_leave_no_trace_of_a_false_start, run, exchange)
        held.enter_context(exchange.alive("chief"))
        write_json(exchange.path / "job.json", uuid.uuid4().hex)
        return _view(run)

    def await_view(chiefs: str) -> None:
        deadline = time.monotonic() + seconds
        while _view(run) != chiefs:
            if time.monotonic() > deadline:
                raise UserError(
                    f"--output_dir={run.path} is not the folder that the chief writes to. "
                    "Put the run on a file system that all workers share."
                )
            time.sleep(0.2)

    claimed = team.on_chief(claim)
    team.all_gather(lambda: await_view(claimed))
    start, prepared = team.on_chief(lambda: (dataclasses.asdict(prepare(settings, run, held)), _view(run)))
    team.all_gather(lambda: await_view(prepared))
    return Progress(**start)


def _view(run: Run) -> str:
    """A hash of what this worker sees of the run: the job's own token, the record, the sets and the steps."""
    files = (Exchange(run.path).path / "job.json", run.path / "run.json", run.path / "sets.json")
    seen = b"".join(file.read_bytes() for file in files if file.exists())
    return hashlib.sha256(seen + str(run.steps()).encode()).hexdigest()


def _run_loop(
    settings: Settings, team: WorkerGroup, run: Run, recipe: Recipe, dataset: Dataset, progress: Progress
) -> str:
    team.start(settings.section(DeviceOptions))
    from app.training.engine import Engine
    from app.training.loop import Loop

    if progress.step:
        log.info("Resuming from step %d.", progress.step)
        progress.restarts.append(progress.step)
    engine = Engine(run, recipe, dataset, progress, team)
    timeouts = (
        settings.section(ClusterOptions).peer_timeout,
        settings.section(EvaluatorOptions).evaluator_timeout,
    )
    delegation = Delegation(run, team.topology.has_evaluator, *timeouts)
    return Loop(run, recipe, progress, team, engine, delegation, settings.section(StartOptions).profiled()).run()


def _leave_no_trace_of_a_false_start(run: Run, exchange: Exchange) -> None:
    if not run.exists():
        for file in (exchange.path / "job.json", run.path / ".lock"):
            file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # Not empty.
            exchange.path.rmdir()
            run.path.rmdir()


def _open_dataset(settings: Settings, run: Run, held: contextlib.ExitStack) -> Dataset:
    dataset = Dataset.open(settings.section(LocationOptions, run.record.options).dataset)
    if dataset.fingerprint != run.record.data_fingerprint:
        raise UserError(
            f"the dataset in {dataset.path} differs from the chief's. Give every worker the same --data_dir."
        )
    held.enter_context(dataset.in_use())
    return dataset
