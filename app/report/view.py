"""What the report shows of one run. It only reads, and a live run may change under it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from app.report.sentences import SetReview, review
from app.runs.directory import Record, Run
from app.runs.history import Event, History
from data_gen.dataset import EvalSet


class SetLabels:
    """Names the sets on one page. A set that has the name of an earlier one, but other text, gets a number."""

    def __init__(self) -> None:
        self._versions: dict[str, list[EvalSet]] = {}

    def of(self, eval_set: EvalSet) -> str:
        versions, text = self._versions.setdefault(eval_set.name, []), dataclasses.replace(eval_set, tag=None)
        if text not in versions:
            versions.append(text)
        number = versions.index(text) + 1
        return eval_set.name if number == 1 else f"{eval_set.name} ({number})"

    def warnings(self) -> list[str]:
        return [
            f"the sets named {name} differ in their text, so their scores cannot be compared. "
            f"The second is shown as {name} (2)."
            for name, versions in self._versions.items()
            if len(versions) > 1
        ]


@dataclasses.dataclass(frozen=True)
class RunView:
    name: str
    record: Record
    training: list[Event]
    dev_scores: dict[str, list[Event]]  # By the label of the set.
    test_scores: dict[str, list[Event]]
    best_step: int | None
    restarts: list[int]
    reviews: list[SetReview]

    @classmethod
    def read(cls, name: str, run: Run, metrics: Mapping[str, Any], labels: SetLabels) -> "RunView":
        """`metrics` are the run's own sacreBLEU metrics. Scores on a set that has since been replaced are left out."""
        progress = run.latest_progress()
        best, reviews = progress.get("best_step"), []
        scores: dict[str, dict[str, list[Event]]] = {"dev": {}, "test": {}}
        for role, by_label in scores.items():
            events = run.scores(role)
            for each in run.sets(role):
                label = labels.of(each)
                if own := [{**event, "set": label} for event in events if event["set"] == each.name]:
                    by_label[label], event = own, _at(own, best)
                    if hypotheses := _hypotheses(run, each, event, metrics):
                        reviews.append(
                            review(dataclasses.replace(each, name=label), event["step"], hypotheses, metrics)
                        )
        training = [event for event in History(run.path).read() if event["event"] == "train"]
        tests = {label: events for label, events in scores["test"].items() if label not in scores["dev"]}
        return cls(name, run.record, training, scores["dev"], tests, best, progress.get("restarts", []), reviews)

    @property
    def headline_scores(self) -> list[Event]:
        """Each set's scores at the best step, or else its latest."""
        return [_at(events, self.best_step) for events in (*self.dev_scores.values(), *self.test_scores.values())]


def _at(events: list[Event], step: int | None) -> Event:
    return next((event for event in reversed(events) if event["step"] == step), events[-1])


def _hypotheses(run: Run, eval_set: EvalSet, event: Event, metrics: Mapping[str, Any]) -> list[str] | None:
    """The translations that an event scored. Their file may be missing, or belong to another set of the same name."""
    try:
        lines = run.hypotheses_path(eval_set.name, event["step"]).read_bytes().decode(errors="replace").split("\n")[:-1]
    except FileNotFoundError:
        return None
    if len(lines) != len(eval_set.sources):
        return None
    chrf = metrics["chrf"].corpus_score(lines, eval_set.references).score
    return lines if math.isclose(chrf, event.get("chrf", math.nan), abs_tol=1e-6) else None
