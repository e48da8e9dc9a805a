"""One worker's whole part in a training job, from meeting its peers to the last line of the log."""

import contextlib
import dataclasses
import logging
import time
import uuid
from typing import Any

from app.cluster.process import load_tensorflow
from app.cluster.team import Team
from app.config.cluster import ClusterOptions, DeviceOptions, EvaluatorOptions, ExecutionOptions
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
from data_gen.atomic import write_json
from data_gen.dataset import Dataset
from data_gen.errors import UserError

log = logging.getLogger(__name__)

# Workers may mount the same folders in different places, and number their GPUs differently.
_OWN_FLAGS = names_of(GeneralOptions, LocationOptions, DeviceOptions, ClusterOptions)
_VISIBLE_WITHIN_SECONDS = 60  # A network file system may show a new file late.


def train(settings: Settings, team: Team) -> None:
    run = Run(settings.section(LocationOptions).run)
    exchange, cluster = Exchange(run.path), settings.section(ClusterOptions)
    with team.joined(), contextlib.ExitStack() as held:
        if team.size > 1:
            shared = {f"--{name}": value for name, value in settings.given.items() if name not in _OWN_FLAGS}
            team.require_same({**shared, "the device count": len(team.devices)}, "Give every worker the same flags.")

        def claim() -> str:
            held.enter_context(run.locked())
            held.callback(_leave_no_trace_of_a_false_start, run, exchange)
            held.enter_context(exchange.alive("chief"))
            exchange.post(Notice())
            token = uuid.uuid4().hex
            write_json(exchange.path / "job.json", token)
            return token

        token = team.on_chief(claim)
        team.together(lambda: _await_token(exchange, token, min(cluster.peer_timeout, _VISIBLE_WITHIN_SECONDS)))
        start: dict[str, Any] = team.on_chief(lambda: dataclasses.asdict(prepare(settings, run)))
        progress, recipe = Progress(**start), Recipe.of(Settings({}), run.record.options)

        if reason := team.on_chief(lambda: nothing_left(run, progress, recipe.limits)):
            log.info(
                "This run has already finished, at step %d: it reached %s. Raise that to train on.",
                progress.step,
                reason,
            )
        else:
            datasets: list[Dataset] = []
            team.together(lambda: datasets.append(_open_dataset(settings, run, held)))
            reason = _run_loop(settings, team, run, recipe, datasets[0], progress)
            best = "" if progress.best_step is None else f" The best checkpoint is step {progress.best_step}."
            log.info(
                "Finished at step %d (%s) after %.1f minutes.%s",
                progress.step,
                reason,
                progress.minutes,
                best,
            )
        team.on_chief(lambda: exchange.post(Notice(finished=True, limits=dataclasses.asdict(recipe.limits))))


def _run_loop(settings: Settings, team: Team, run: Run, recipe: Recipe, dataset: Dataset, progress: Progress) -> str:
    load_tensorflow()
    from app.training.engine import Engine
    from app.training.loop import Loop

    if progress.step:
        log.info("Resuming from step %d.", progress.step)
        progress.restarts.append(progress.step)
    engine = Engine(run, recipe, dataset, progress, team, settings.section(ExecutionOptions))
    timeouts = (
        settings.section(ClusterOptions).peer_timeout,
        settings.section(EvaluatorOptions).evaluator_timeout,
    )
    delegation = Delegation(run, team.topology.has_evaluator, *timeouts)
    return Loop(run, recipe, progress, team, engine, delegation, settings.section(StartOptions).profiled()).run()


def _leave_no_trace_of_a_false_start(run: Run, exchange: Exchange) -> None:
    if not run.exists():
        for file in (exchange.path / "job.json", exchange.path / "notice.json", run.path / ".lock"):
            file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # Not empty.
            exchange.path.rmdir()
            run.path.rmdir()


def _await_token(exchange: Exchange, token: str, seconds: float) -> None:
    file, deadline = exchange.path / "job.json", time.monotonic() + seconds
    while not (file.exists() and token in file.read_text()):
        if time.monotonic() > deadline:
            raise UserError(
                f"--output_dir={exchange.path.parent} is not the folder that the chief writes to. "
                "Put the run on a file system that all workers share."
            )
        time.sleep(0.2)


def _open_dataset(settings: Settings, run: Run, held: contextlib.ExitStack) -> Dataset:
    dataset = Dataset.open(settings.section(LocationOptions, run.record.options).dataset)
    if dataset.fingerprint != run.record.data_fingerprint:
        raise UserError(
            f"the dataset in {dataset.path} differs from the chief's. Give every worker the same --data_dir."
        )
    held.enter_context(dataset.in_use())
    return dataset
