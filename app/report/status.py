"""Where a run stands, from its files alone. It only reads, and a live run may change under it."""

import dataclasses
import itertools
import math
import time
from collections.abc import Mapping, Sequence

from app.config.stop_metric import parse_stop_metric, stop_score
from app.config.training import LimitOptions
from app.runs.directory import Run
from app.runs.history import Event, History
from app.runs.patterns import was_started
from app.runs.state import Progress, TrainState, share_done

_GAPS, _LEAST_SILENCE, _FIRST_SILENCE = 10, 60, 3600


@dataclasses.dataclass(frozen=True)
class RunStatus:
    """Its fields are the keys of `status --json`."""

    state: str  # starting, running, stalled, finished, stopped or imported.
    alive: bool
    step: int = 0  # The last that was logged or saved.
    saved_step: int | None = None
    train_steps: int | None = None
    minutes: float = 0.0
    eta_seconds: int | None = None
    finished_by: str | None = None
    stop_metric: str | None = None
    best_score: float | None = None
    best_step: int | None = None
    # With several directions, the best step's score on the first dev set of each. `best_score` is their mean.
    direction_scores: dict[str, float] = dataclasses.field(default_factory=dict)
    silent_seconds: int | None = None  # For a live run, since it last logged a step or a score.

    @classmethod
    def read(cls, run: Run) -> "RunStatus":
        alive = run.is_locked()  # First, so that a run which ends meanwhile is not taken for one that was stopped.
        if alive and not run.exists():
            return cls("starting", alive)
        if not alive:
            run.refresh()
            if not run.exists() and was_started(run.path):
                return cls("stopped", alive)
        run.require()
        stored, options, saved = run.latest_progress(), run.options, max(run.steps(), default=None)
        if not alive and saved is not None and "cursor" not in stored:
            return cls("imported", alive, saved, saved)
        state, metric = TrainState.from_dict(stored), options.selection.stop_metric
        logged = [event for event in History(run.path).read() if event["event"] == "train"]
        finished_by = None if alive else state.finished_by(run.record, run.sets("dev"), run.sets("test"))
        silent = _silent_seconds(run) if alive else None
        is_stalled = silent is not None and silent > longest_silence(logged, options.intervals.log_every)
        at_best = {} if state.dev.best_step is None else run.dev_scores().get(state.dev.best_step, {})
        main = run.main_sets() if at_best else []
        each_way = {str(each.direction): _score(metric, at_best, [each.name]) for each in main if len(main) > 1}
        return cls(
            "stalled" if is_stalled else "running" if alive else "finished" if finished_by else "stopped",
            alive,
            step=max([saved or 0, *(event["step"] for event in logged[-1:])]),
            saved_step=saved,
            train_steps=options.limits.train_steps,
            minutes=max([state.progress.minutes, *(event["minutes"] for event in logged[-1:])]),
            eta_seconds=seconds_left(options.limits, logged) if alive and not is_stalled else None,
            finished_by=finished_by,
            stop_metric=metric,
            best_score=_score(metric, at_best, [each.name for each in main]),
            direction_scores={way: score for way, score in each_way.items() if score is not None},
            best_step=state.dev.best_step,
            silent_seconds=silent,
        )


def _silent_seconds(run: Run) -> int:
    """Each start writes the record again."""
    names = ("run.json", "metrics.jsonl")
    if run.mirror:
        times = [entry.modified for name, entry in run.mirror.store.bucket.listing().items() if name in names]
    else:
        times = [path.stat().st_mtime for name in names if (path := run.path / name).exists()]
    return round(max(0, time.time() - max(times, default=time.time())))


def longest_silence(logged: Sequence[Event], log_every: int) -> float:
    """The seconds after which a run counts as stalled. Its longest gap so far includes evaluations and saves."""
    if not logged:
        return _FIRST_SILENCE if log_every else math.inf
    gaps = (60 * (now - before) for before, now in itertools.pairwise([0, *(event["minutes"] for event in logged)]))
    return max(_LEAST_SILENCE, _GAPS * max(gaps))


def seconds_left(limits: LimitOptions, logged: Sequence[Event]) -> int | None:
    """Until the first limit, at the pace of the later half of the history. That includes evaluations and saves."""
    points = [Progress(), *(Progress(step=e["step"], epoch=e["epoch"], minutes=e["minutes"]) for e in logged)]
    then, now = points[(len(points) - 1) // 2], points[-1]
    before, done = share_done(limits, then), share_done(limits, now)
    if before is None or done is None or done <= before:
        return None
    return round(max(0, 60 * (now.minutes - then.minutes) * (1 - done) / (done - before)))


def _score(metric: str, by_set: Mapping[str, Event], main: Sequence[str]) -> float | None:
    """A single metric as it was printed, so that a loss is positive. For several, their signed and weighted sum."""
    term, *others = parse_stop_metric(metric)
    if not by_set or not (main or term.set_name):
        return None
    score = stop_score(metric, by_set, main)
    return score if others or score is None else score / term.weight
