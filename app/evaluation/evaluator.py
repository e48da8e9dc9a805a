"""The evaluator role: scores a run's checkpoints from another process, while training goes on."""

import dataclasses
import json
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from app.cluster.exits import Interrupted
from app.cluster.group import WorkerGroup
from app.config.cluster import DeviceOptions, EvaluatorOptions
from app.config.settings import Settings, names_of
from app.config.training import LimitOptions
from app.runs.directory import Run
from app.runs.exchange import Exchange, Notice, subject_of
from app.runs.results import Result, scoring_basis
from data_gen.dataset import EvalSet
from data_gen.errors import UserError

if TYPE_CHECKING:
    from app.evaluation.evaluation import Evaluation
    from app.model.transformer import Transformer

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class Watcher:
    """Scores by the run's own options, whatever its flags say, so that its results are the chief's."""

    def __init__(
        self, run_dir: Path, settings: Settings, team: WorkerGroup, extra_sets: Callable[[Run], Sequence[EvalSet]]
    ) -> None:
        self._path, self._settings, self._team, self._extra_sets = run_dir, settings, team, extra_sets
        self._exchange = Exchange(run_dir)
        self._loaded: tuple[str, Transformer, Evaluation] | None = None
        self._published: dict[int, str] = {}  # The subject of each result that the chief has yet to take.

    def watch(self) -> None:
        """Returns when the run has finished. Gives up when its chief has shown no sign of life for too long."""
        timeout = self._settings.section(EvaluatorOptions).evaluator_timeout
        log.info("Watching %s.", self._path)
        with self._exchange.alive("evaluator"):
            self._team.start(self._settings.section(DeviceOptions))
            self._team.stop.listen()
            heard = time.monotonic()
            while not self._is_over(notice := self._exchange.notice()):
                self._team.stop.check()
                silence = self._exchange.silence("chief", listener="evaluator")
                if silence is not None:
                    heard = max(heard, time.monotonic() - silence)
                if time.monotonic() - heard > timeout:
                    raise Interrupted(
                        f"Error: nobody has trained in {self._path} for --evaluator_timeout={timeout:g} s, so the "
                        "evaluator ends. Check that the chief is running and writes to this folder."
                    )
                self._published = {step: subject for step, subject in self._published.items() if step in notice.wanted}
                if not any(self._score(step) for step in notice.wanted):
                    time.sleep(_POLL_SECONDS)
        if not self._loaded and self._team.topology.role != "evaluator":
            self._score(Run(self._path).steps()[-1])  # A person who came too late still gets an answer.
        log.info("The run has finished.")

    def _is_over(self, notice: Notice) -> bool:
        """An evaluator that starts before its chief, with higher limits, is reading the previous job's notice."""
        if not any(name in self._settings.given for name in names_of(LimitOptions)):
            return notice.finished
        in_job = self._team.topology.role == "evaluator"
        return notice.finished and (
            not in_job or notice.limits == dataclasses.asdict(self._settings.section(LimitOptions))
        )

    def _score(self, step: int) -> bool:
        run = Run(self._path)  # Afresh, since a restarted chief may have changed the options.
        dev = run.sets("dev")
        basis = scoring_basis(run.record.options, dev)
        try:
            checkpoint = run.checkpoint(str(step))
            if (subject := subject_of(checkpoint, basis)) == self._published.get(step):
                return False
            weights = checkpoint.inference_weights()
        except UserError:
            return False  # The chief has scored and pruned it meanwhile.
        model, evaluation = self._load(run, basis)
        model.assign(weights)
        results: list[Result] = [evaluation.score(each, step) for each in dev]
        self._exchange.publish(step, subject, results)
        self._published[step] = subject
        for result in (*results, *(evaluation.score(each, step) for each in self._extra_sets(run))):
            print(json.dumps(result.event, ensure_ascii=False), flush=True)
        return True

    def _load(self, run: Run, basis: str) -> tuple["Transformer", "Evaluation"]:
        from app.evaluation.evaluation import Evaluation
        from app.translation.loading import load_model

        if not self._loaded or self._loaded[0] != basis:
            model = load_model(run, None, self._team.strategy)
            self._loaded = basis, model, Evaluation(model, run, self._team)
        return self._loaded[1:]
