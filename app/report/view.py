"""What the report shows of one run. It only reads, and a live run may change under it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from app.report.sentences import SetReview, review
from app.runs.directory import Record, Run
from app.runs.history import Event, History
from data_gen.dataset import EvalSet


@dataclasses.dataclass(frozen=True)
class RunView:
    name: str
    record: Record
    training: list[Event]
    dev_scores: dict[str, list[Event]]  # By set.
    test_scores: dict[str, list[Event]]
    best_step: int | None
    restarts: list[int]
    reviews: list[SetReview]

    @classmethod
    def read(cls, name: str, run: Run, metrics: Mapping[str, Any]) -> "RunView":
        """`metrics` are the run's own sacreBLEU metrics."""
        progress, events = run.latest_progress(), History(run.path).read()
        dev, test = run.sets("dev"), run.sets("test")
        scores: dict[str, list[Event]] = {}
        for event in events:
            if event["event"] == "eval":
                scores.setdefault(event["set"], []).append(event)
        tests = {each.name for each in test} - {each.name for each in dev}
        best = progress.get("best_step")
        reviews = (_review(run, each, scores.get(each.name, []), best, metrics) for each in dev + test)
        return cls(
            name,
            run.record,
            [event for event in events if event["event"] == "train"],
            {key: found for key, found in scores.items() if key not in tests},
            {key: found for key, found in scores.items() if key in tests},
            best,
            progress.get("restarts", []),
            [each for each in reviews if each],
        )

    @property
    def headline_scores(self) -> list[Event]:
        """Each set's scores at the best step, or else its latest."""
        return [_at(events, self.best_step) for events in (*self.dev_scores.values(), *self.test_scores.values())]


def _at(events: list[Event], step: int | None) -> Event:
    return next((event for event in reversed(events) if event["step"] == step), events[-1])


def _review(
    run: Run, eval_set: EvalSet, events: list[Event], best_step: int | None, metrics: Mapping[str, Any]
) -> SetReview | None:
    if not events:
        return None
    step = _at(events, best_step)["step"]
    try:
        hypotheses = run.hypotheses_path(eval_set.name, step).read_bytes().decode(errors="replace").split("\n")[:-1]
    except FileNotFoundError:
        return None
    # A set that was replaced under the same name no longer matches its old translations.
    return review(eval_set, step, hypotheses, metrics) if len(hypotheses) == len(eval_set.sources) else None
