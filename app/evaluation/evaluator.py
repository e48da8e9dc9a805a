"""The evaluator role: scores a run's checkpoints from another process, while training goes on."""

import dataclasses
import json
import logging
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from app.cluster.group import WorkerGroup
from app.config.cluster import DeviceOptions, EvaluatorOptions
from app.config.training import LimitOptions
from app.runs.directory import Run
from app.runs.exchange import Exchange, subject_of
from app.runs.history import Result
from data_gen.base.errors import TemporaryError, UserError
from data_gen.dataset import EvalSet
from data_gen.storage.store import Store

if TYPE_CHECKING:
    from app.evaluation.evaluation import Evaluation
    from app.model.transformer import Transformer

log = logging.getLogger(__name__)


class Evaluator:
    """Scores by the run's own options, so that its results are those that the workers would get."""

    def __init__(self, store: Store, devices: DeviceOptions, options: EvaluatorOptions) -> None:
        self._run, self._devices, self._timeout = Run(store), devices, options.evaluator_timeout
        self._exchange, self._group = Exchange(self._run), WorkerGroup()
        self._extra_sets: Callable[[Run], Sequence[EvalSet]] = lambda _: ()
        self._loaded: tuple[str, Transformer, Evaluation] | None = None
        self._published: dict[int, str] = {}  # The subject of each result that the chief has yet to take.

    def follow(self, extra_sets: Callable[[Run], Sequence[EvalSet]]) -> None:
        """Watches for a person, who also wants scores on `extra_sets`, and one score even if the run is over."""
        self._extra_sets = extra_sets
        self.watch(None)
        if not self._loaded:
            self._run.refresh()
            self._score(self._run.steps()[-1])

    def watch(self, limits: LimitOptions | None) -> None:
        """Returns when the run has finished. Gives up when its chief has shown no sign of life for too long.

        A notice that the run has finished under other `limits` is an earlier job's, and is ignored.
        """
        timeout, ends = self._timeout, limits and dataclasses.asdict(limits)
        log.info("Watching %s.", self._run.store)
        with self._exchange.alive("evaluator"):
            self._group.start(self._devices)
            self._group.stop.listen()
            heard = time.monotonic()
            while not ((notice := self._exchange.notice()).finished and ends in (None, notice.limits)):
                self._group.stop.check()
                silence = self._exchange.silence("chief", listener="evaluator")
                if silence is not None:
                    heard = max(heard, time.monotonic() - silence)
                if time.monotonic() - heard > timeout:
                    raise TemporaryError(
                        f"nobody has trained in {self._run.store} for --evaluator_timeout={timeout:g} s, so the "
                        "evaluator ends. Check that the chief is running and writes to this folder."
                    )
                self._published = {step: subject for step, subject in self._published.items() if step in notice.pending}
                if not any(self._score(step) for step in notice.pending):
                    time.sleep(0.4 * self._exchange.beat_seconds)
        log.info("The run has finished.")

    def _score(self, step: int) -> bool:
        run = self._run
        run.refresh()  # A restarted chief may have changed the options.
        dev = run.record.as_scored(run.sets("dev"))
        scoring_id = run.record.scoring_id(dev)
        try:
            checkpoint = run.checkpoint(str(step))
            if (subject := subject_of(checkpoint, scoring_id)) == self._published.get(step):
                return False
            weights = checkpoint.inference_weights()
        except UserError:
            return False  # The chief has scored and pruned it meanwhile.
        model, evaluation = self._load(run, scoring_id)
        model.assign(weights)
        results: list[Result] = [evaluation.score(each, step) for each in dev]
        self._exchange.publish(step, subject, results)
        self._published[step] = subject
        for result in (*results, *(evaluation.score(each, step) for each in self._extra_sets(run))):
            print(json.dumps(result.event, ensure_ascii=False), flush=True)
        return True

    def _load(self, run: Run, scoring_id: str) -> tuple["Transformer", "Evaluation"]:
        from app.engines.tensorflow_engine import load_model
        from app.evaluation.evaluation import Evaluation

        if not self._loaded or self._loaded[0] != scoring_id:
            model = load_model(run, None, self._group.strategy)
            self._loaded = scoring_id, model, Evaluation(model, run, self._group)
        return self._loaded[1:]
