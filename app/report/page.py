"""Puts runs on one page. It has no script and loads nothing, so it opens anywhere."""

import collections
import itertools
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from app.config.metrics import TITLES
from app.config.settings import as_typed
from app.report import charts
from app.report.charts import Mark, Series
from app.report.options import NOT_FLAGS, differences, in_brief
from app.report.view import RunView, SetReview
from app.runs.history import Event

_COLOURS = ("#2f6fdb", "#e0761a", "#1a9e77", "#c2459e", "#8a63d2", "#b59b00", "#d1493f", "#2ba3bf")
_SET_LINES = ("dashed", "dotted", "solid")
# Any other metric goes by its name.
_TITLES = TITLES | {"loss": "Loss", "learning_rate": "Learning rate", "tokens_per_second": "Target tokens a second"}


class Chart(NamedTuple):
    title: str
    svg: Markup
    series: list[Series]


def render(views: Sequence[RunView], warnings: Sequence[str], options: Sequence[Mapping[str, Any]]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("app.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"direction": _direction, "metric": _title, "flag": _flag}
    colours = list(itertools.islice(itertools.cycle(_COLOURS), len(views)))
    runs = list(zip(views, colours, strict=True))
    deciding = list(dict.fromkeys(metric for view in views for metric in view.stop_metrics))
    # Whoever stops by chrF has a language in which BLEU says little.
    length_metric = "chrf" if deciding[0].startswith("chrf") else "bleu"
    differing = differences(options)
    names = sorted(options[0], key=lambda name: (name not in differing[0], name))
    return templates.get_template("page.html").render(
        runs=runs,
        curves=list(_curves(runs, deciding)),
        columns=list(dict.fromkeys([*deciding, "bleu", "chrf", "loss"])),
        differences=[in_brief(each) for each in differing if each],
        length_metric=length_metric,
        by_length=list(_by_length(runs, length_metric)),
        options={name: [as_typed(each[name], unset="–") for each in options] for name in names},
        differing=differing[0],
        warnings=warnings,
    )


def _title(key: str) -> str:
    return _TITLES.get(key, key)


def _curves(runs: Sequence[tuple[RunView, str]], metrics: Sequence[str]) -> Iterator[Chart]:
    marks = [Mark("restart", step, colour) for view, colour in runs for step in view.restarts]
    marks += [Mark("best", view.best_step, colour) for view, colour in runs if view.best_step is not None]
    for key in dict.fromkeys(["loss", *metrics, "bleu", "learning_rate", "tokens_per_second"]):
        series = [each for view, colour in runs for each in _series(view, colour, key, alone=len(runs) == 1) if each.x]
        if series:
            yield Chart(_title(key), Markup(charts.curves(key, series, marks)), series)


def _series(view: RunView, colour: str, key: str, alone: bool) -> Iterator[Series]:
    """A run on its own tells its sets apart by colour. Among others it keeps one colour, and varies the line."""

    def points(events: Sequence[Event]) -> tuple[list[float], list[float]]:
        having = [event for event in events if event.get(key) is not None]
        return [event["step"] for event in having], [event[key] for event in having]

    prefix, colours = "" if alone else f"{view.name}: ", itertools.cycle(_COLOURS[1:] if alone else [colour])
    yield Series(f"{prefix}training", colour, *points(view.training))
    for (name, events), line in zip(view.dev_scores.items(), itertools.cycle(_SET_LINES)):
        yield Series(prefix + name, next(colours), *points(events), "solid" if alone else line, "o")
    for name, events in view.test_scores.items():
        yield Series(prefix + name, next(colours), *points(events), "none", "D")


def _by_length(runs: Sequence[tuple[RunView, str]], metric: str) -> Iterator[Chart]:
    """One chart for each set, shared by the runs that were scored on it."""
    shared: dict[str, list[tuple[RunView, str, SetReview]]] = {}
    for view, colour in runs:
        for review in view.reviews:
            shared.setdefault(review.eval_set.name, []).append((view, colour, review))
    for number, members in enumerate(shared.values()):
        first = members[0][2]
        spans = (f"{b.shortest}" if b.shortest == b.longest else f"{b.shortest}–{b.longest}" for b in first.buckets)
        groups = [f"{span} ({bucket.sentences})" for span, bucket in zip(spans, first.buckets, strict=True)]
        series = [
            Series(
                f"{view.name}, step {review.step:,}",
                colour,
                range(len(groups)),
                [getattr(b, metric) for b in review.buckets],
            )
            for view, colour, review in members
        ]
        yield Chart(first.eval_set.name, Markup(charts.bars(f"length{number}", groups, first.unit, series)), series)


def _flag(name: str) -> str:
    return name if name in NOT_FLAGS else f"--{name}"


def _direction(text: str) -> str:
    """By most of the letters. A browser goes by the first, and garbles Arabic that starts with a Latin name."""
    counts = collections.Counter(map(unicodedata.bidirectional, text))
    return "rtl" if counts["R"] + counts["AL"] > counts["L"] else "ltr"
