"""The user's callbacks and metrics. Only the chief has them, and what they raise goes no further than here."""

import contextlib
import copy
import logging
import math
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from app.cluster.exits import StopRequest, cause_of
from app.config.hooks import HookOptions, MetricOptions, named_function
from app.config.metrics import METRIC_SIGNS
from app.config.stop_metric import USER_METRIC, parse_stop_metric
from app.hooks.abandoning import Abandoned, abandoned_after
from app.hooks.mlflow_tracker import MlflowTracker
from app.runs.directory import Run
from app.runs.history import Event
from app.runs.state import DevScores, TrainState
from app.runtime.startup import load_tensorflow
from data_gen.base.errors import Interrupted, UserError
from data_gen.dataset import EvalSet

log = logging.getLogger(__name__)

Callback = Callable[[Event], Any]
Metric = Callable[[list[str], list[str], list[str]], Any]  # Of sources, hypotheses and references.

_PATIENCE_SECONDS = 3.0

# The other keys of an `eval` event.
_TAKEN = """
    event step set role sentences tokens signature cut_off trained_on unseen basis bands text_path
    repairs bands best_step best_score
"""


class HookFailure(Exception):
    """Says what a user's function raised, and where."""


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except HookFailure:  # From the process that holds the function.
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [frame for frame in frames if frame.filename == frames[0].filename]  # And not a library's.
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        raise HookFailure(f"{type(error).__name__}: {error}{place}") from None


def asks_to_stop(callback: Callback, event: Event) -> bool:
    answer = _guarded(callback, event)
    # `lambda event: file.write(...)` returns a count, and does not mean to end the run.
    return isinstance(answer, bool | np.bool_) and bool(answer)


def measured(metric: Metric, *texts: list[str]) -> float:
    value = _guarded(metric, *texts)
    with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if math.isfinite(value):
            return float(value)
    raise HookFailure(f"it returned {value!r:.80}, which is not a finite number")


def imported(flag: str, name: str) -> Callable[..., Any]:
    """The function that MODULE:FUNCTION names."""
    try:
        function = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise UserError(
            f"--{flag}={name} cannot be imported: {type(error).__name__}: {error}. "
            "Check the names, and that the module is in the working folder, on PYTHONPATH or installed."
        ) from None
    if not callable(function):
        raise UserError(f"--{flag}={name} is not a function. Name one as MODULE:FUNCTION.")
    return function


def users_metrics(options: MetricOptions) -> dict[str, Metric]:
    named = list(map(named_function, options.metrics))
    check_metric_names([name for name, _ in named])
    if named:
        _search_working_folder()
    return {name: imported("metrics", path) for name, path in named}


def _search_working_folder() -> None:
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # Last, so that a file there hides no library.


def value_of(name: str, metric: Metric, eval_set: EvalSet, hypotheses: Sequence[str]) -> float:
    """For a command whose only job is to score, so that a metric which fails ends it."""
    try:
        return measured(metric, list(eval_set.sources), list(hypotheses), list(eval_set.references[0]))
    except HookFailure as failure:
        raise UserError(f"the metric {name} failed on the set {eval_set.name}: {failure}. Mend it.") from None


def check_metric_names(names: Sequence[str], stop_metric: str | None = None) -> None:
    """Refuses names that users' metrics cannot have, and a stop metric that none of them computes."""
    taken = {name.lower() for name in (*METRIC_SIGNS, *_TAKEN.split())}
    for name in names:
        if not USER_METRIC.fullmatch(name) or name.lower() in taken or names.count(name) > 1:
            cause = "is taken" if USER_METRIC.fullmatch(name) else "must be letters, digits and _"
            raise UserError(
                f"--metrics: the name {name!r} {cause}. Give another: NAME=MODULE:FUNCTION, or "
                'metrics={"NAME": function} in Python.'
            )
    for term in parse_stop_metric(stop_metric) if stop_metric else ():
        if term.metric not in (known := [*METRIC_SIGNS, *names]):
            raise UserError(
                f"--stop_metric: {term.metric!r} is not computed. Choose from {', '.join(known)}. "
                "For a metric of your own, give --metrics, also when you resume."
            )


class Hooks:
    """Empty until `load`, which only the chief calls."""

    def __init__(self, options: HookOptions | None = None, add_more: Callable[["Hooks"], None] | None = None) -> None:
        self._options, self._add_more = options or HookOptions(), add_more
        self.callbacks: list[tuple[str, Callback]] = []
        self.metrics: dict[str, Metric] = {}
        self.stop_reason: str | None = None  # Once a callback has asked.
        self.stop = StopRequest()  # The job's, once it has one.
        self._reported: set[str] = set()
        self._abandoned: list[Callable[..., Any]] = []
        self._scores = DevScores()

    def load(self, run: Run, stop: StopRequest) -> None:
        options, self.stop = self._options, stop
        if options.callbacks or options.metrics:
            load_tensorflow()  # A module that imported it first would get it untuned, and change the weights.
            _search_working_folder()
        self.metrics |= users_metrics(options)
        self.callbacks += [(name, imported("callbacks", name)) for name in options.callbacks]
        if self._add_more:
            self._add_more(self)
        if options.mlflow_uri:  # Last, since it may wait for the server at the end.
            self.callbacks.append(("MLflow", MlflowTracker(options.mlflow_uri, options.mlflow_experiment, run)))

    def call(self, function: Callable[..., Any], *arguments: Any, patience: float = _PATIENCE_SECONDS) -> Any:
        """Calls a callback with its event, or a metric with its texts. After a stop signal it gets only `patience`.

        That does not hold for what it is told once the run is saved.
        """
        if function in self._abandoned:
            raise HookFailure("it did not return after the stop signal")
        is_callback = len(arguments) == 1
        is_saved = is_callback and self.stop.signal_number and arguments[0]["event"] in ("checkpoint", "end")
        try:
            with abandoned_after(patience, lambda: self.stop.signal_number and not is_saved):
                return asks_to_stop(function, *arguments) if is_callback else measured(function, *arguments)
        except Abandoned:
            self._abandoned.append(function)
            return self.call(function, *arguments)

    def notify(self, event: Event) -> None:
        event = event | {"best_step": self._scores.best_step, "best_score": self._scores.best_score}
        for name, callback in self.callbacks:
            try:
                if self.call(callback, copy.deepcopy(event)):
                    self.stop_reason = self.stop_reason or f"the callback {name}"
            except HookFailure as failure:
                if (key := f"{name}/{event['event']}") not in self._reported:
                    self._reported.add(key)
                    log.warning(
                        "the callback %s failed on the %s event of step %d, and is passed over: %s. "
                        "Its later failures on such events are not shown.",
                        *(name, event["event"], event["step"], failure),
                    )

    def measure(self, eval_set: EvalSet, hypotheses: Sequence[str]) -> dict[str, float]:
        """The value of each metric that does not fail."""
        values = {}
        for name, metric in self.metrics.items():
            try:
                values[name] = self.call(metric, list(eval_set.sources), list(hypotheses), list(eval_set.references[0]))
            except HookFailure as failure:
                self.stop.check()  # The step is then scored after the resume.
                log.warning("the metric %s failed on the set %s: %s.", name, eval_set.name, failure)
        return values

    @contextlib.contextmanager
    def observing(self, run: Run, state: TrainState) -> Iterator[None]:
        """Sends `start`, and `end` however the block ends."""

        def notify(kind: str, **fields: Any) -> None:
            self.notify({"event": kind, "step": state.progress.step, **fields})

        self._scores = state.dev
        if self.callbacks:
            notify("start", output_dir=run.store.location, options=run.record.flags())
        try:
            yield
        except Exception as error:
            notify("end", status="interrupted" if isinstance(error, Interrupted) else "failed", reason=cause_of(error))
            raise
        notify("end", status="finished", reason=state.progress.stopped_by)
