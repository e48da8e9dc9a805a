"""What the report shows of one run: its scores, also by sentence length, and the best and worst translations.

It only reads, and a live run may change under it.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from app.config.stop_metric import parse_stop_metric
from app.report.options import manifest_of
from app.runs.directory import Run
from app.runs.history import Event, History, mean_score
from app.runs.record import Record
from data_gen.dataset import EvalSet
from data_gen.text.languages import Direction

_BUCKETS = 5
_EXAMPLES = 5
_LONGEST_WORD = 15  # Text whose "words" are longer than this on average is written without spaces.

_Metrics = Callable[[list[list[str]]], Mapping[str, Any]]  # For given references.


class Bucket(NamedTuple):
    shortest: int
    longest: int
    sentences: int
    bleu: float
    chrf: float


class Example(NamedTuple):
    line: int  # From 1.
    chrf: float
    source: str
    translation: str
    reference: str


@dataclasses.dataclass(frozen=True)
class SetReview:
    eval_set: EvalSet
    step: int
    unit: str  # What the length of a source is counted in.
    buckets: list[Bucket]
    best: list[Example]
    worst: list[Example]


def review(eval_set: EvalSet, step: int, hypotheses: Sequence[str], metrics: Mapping[str, Any]) -> SetReview:
    sources, references = eval_set.sources, eval_set.references
    unit, lengths = _lengths(sources)
    buckets = []
    for lines in _by_length(lengths):
        text = [hypotheses[line] for line in lines], [[reference[line] for line in lines] for reference in references]
        bleu, chrf = (metrics[name].corpus_score(*text).score for name in ("bleu", "chrf"))
        buckets.append(Bucket(int(lengths[lines].min()), int(lengths[lines].max()), len(lines), bleu, chrf))
    # chrF, because the BLEU of one sentence is mostly zero or noise.
    examples = [
        Example(line, metrics["chrf"].sentence_score(hypothesis, expected).score, source, hypothesis, expected[0])
        for line, (source, hypothesis, *expected) in enumerate(zip(sources, hypotheses, *references, strict=True), 1)
        if source and any(expected)
    ]
    ranked = sorted(examples, key=lambda example: (-example.chrf, -len(example.source)))
    best = ranked[: min(_EXAMPLES, (len(ranked) + 1) // 2)]
    return SetReview(eval_set, step, unit, buckets, best, ranked[len(best) :][::-1][:_EXAMPLES])


def _lengths(sources: Sequence[str]) -> tuple[str, np.ndarray]:
    words, characters = np.array([len(line.split()) for line in sources]), np.array([len(line) for line in sources])
    return ("characters", characters) if characters.sum() > _LONGEST_WORD * words.sum() else ("words", words)


def _by_length(lengths: np.ndarray) -> list[np.ndarray]:
    """Line numbers in groups of about equal size. Lines of one length stay together."""
    edges = np.quantile(lengths, np.arange(1, _BUCKETS) / _BUCKETS, method="lower")
    groups = np.searchsorted(edges, lengths)
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]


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
    dropped: list[dict[str, str]]  # A few of the pairs that each rule dropped.
    means: list[Event] = dataclasses.field(default_factory=list)  # Over the directions, at the best step.

    @classmethod
    def read(cls, name: str, run: Run, metrics_for: Mapping[Direction, _Metrics], labels: SetLabels) -> "RunView":
        """`metrics_for` has each direction's sacreBLEU metrics. Scores on a replaced set are left out."""
        progress = run.latest_progress()
        best, reviews, means = progress.get("best_step"), [], []
        scores: dict[str, dict[str, list[Event]]] = {"dev": {}, "test": {}}
        for role, by_label in scores.items():
            events = run.scores(role)
            step = _at(events, best)["step"] if events else None
            if mean := mean_score([event for event in events if event["step"] == step], run.sets(role)):
                means.append(mean | {"set": f"{role}, mean of {len(mean['of'])}"})
            for each in run.record.as_scored(run.sets(role)) if role == "dev" else run.sets(role):
                label = labels.of(each)
                if own := [{**event, "set": label} for event in events if event["set"] == each.name]:
                    by_label[label], event = own, _at(own, best)
                    metrics = metrics_for[each.direction](each.references)
                    if hypotheses := _hypotheses(run, each, event, metrics):
                        reviews.append(
                            review(dataclasses.replace(each, name=label), event["step"], hypotheses, metrics)
                        )
        training = [event for event in History(run.path).read() if event["event"] == "train"]
        tests = {label: events for label, events in scores["test"].items() if label not in scores["dev"]}
        restarts = progress.get("restarts", [])
        return cls(name, run.record, training, scores["dev"], tests, best, restarts, reviews, _dropped(run), means)

    @property
    def stop_metrics(self) -> list[str]:
        """The metrics that choose the best step."""
        terms = parse_stop_metric(self.record.options.selection.stop_metric)
        return list(dict.fromkeys(term.metric for term in terms))

    @property
    def headline_scores(self) -> list[Event]:
        """Each set's scores at the best step, or else its latest."""
        return [_at(events, self.best_step) for events in (*self.dev_scores.values(), *self.test_scores.values())]


def _dropped(run: Run) -> list[dict[str, str]]:
    return [
        {"corpus": name, "reason": reason.replace("_", " "), "source": "", "target": "", **example}
        for name, corpus in manifest_of(run).get("corpora", {}).items()
        for reason in corpus["dropped"]
        for example in corpus["examples"].get(reason, [])
    ]


def _at(events: list[Event], step: int | None) -> Event:
    return next((event for event in reversed(events) if event["step"] == step), events[-1])


def _hypotheses(run: Run, eval_set: EvalSet, event: Event, metrics: Mapping[str, Any]) -> list[str] | None:
    """The translations that an event scored. Their file may be missing, or belong to another set of the same name."""
    try:
        file = run.fetch(run.hypotheses_path(eval_set.name, event["step"]))
        lines = file.read_bytes().decode(errors="replace").split("\n")[:-1]
    except FileNotFoundError:
        return None
    if len(lines) != len(eval_set.sources):
        return None
    chrf = metrics["chrf"].corpus_score(lines, eval_set.references).score
    return lines if math.isclose(chrf, event.get("chrf", math.nan), abs_tol=1e-6) else None
