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
from app.report.options import NOT_FLAGS, differences
from app.report.view import RunView, SetReview
from app.runs.history import Event

_COLOURS = ("#2f6fdb", "#e0761a", "#1a9e77", "#c2459e", "#8a63d2", "#b59b00", "#d1493f", "#2ba3bf")
# Any other metric goes by its name.
_TITLES = TITLES | {"loss": "Loss", "learning_rate": "Learning rate", "tokens_per_second": "Target tokens a second"}
_TITLES |= {"length_ratio": "Length over the references'"}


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
        columns=list(dict.fromkeys([*deciding, "bleu", "chrf", "length_ratio", "loss"])),
        scores=_scores(views),
        markers=charts.MARKERS,
        length_metric=length_metric,
        by_length=list(_by_length(runs, length_metric)),
        options={name: [as_typed(each[name], unset="–") for each in options] for name in names},
        differing=differing[0],
        warnings=warnings,
    )


def _title(key: str) -> str:
    return _TITLES.get(key, key)


def _scores(views: Sequence[RunView]) -> dict[str, list[Event | None]]:
    """Each set's scores in each run."""
    by_set = [{event["set"]: event for event in (*view.means, *view.headline_scores)} for view in views]
    return {name: [own.get(name) for own in by_set] for name in dict.fromkeys(itertools.chain(*by_set))}


def _curves(runs: Sequence[tuple[RunView, str]], metrics: Sequence[str]) -> Iterator[Chart]:
    """A metric gets as many charts as it takes for each set to have a marker of its own, among few lines."""
    marks = [Mark("restart", step, colour) for view, colour in runs for step in view.restarts]
    marks += [Mark("best", view.best_step, colour) for view, colour in runs if view.best_step is not None]
    names = list(dict.fromkeys(name for view, _ in runs for name in (*view.dev_scores, *view.test_scores)))
    size = max(1, (len(_COLOURS) - 1) // len(runs))
    groups = [names[first : first + size] for first in range(0, len(names), size)] or [[]]
    for key in dict.fromkeys(["loss", *metrics, "bleu", "learning_rate", "tokens_per_second"]):
        for number, group in enumerate(groups):
            series = [each for run in runs for each in _series(*run, key, group, alone=len(runs) == 1) if each.x]
            if any(each.marker for each in series) or (series and not number):
                yield Chart(_title(key), Markup(charts.curves(f"{key}{number or ''}", series, marks)), series)


def _series(view: RunView, colour: str, key: str, sets: Sequence[str], alone: bool) -> Iterator[Series]:
    """A set has its marker. It also has a colour where the run is alone, and otherwise the run has."""

    def points(events: Sequence[Event]) -> tuple[list[float], list[float]]:
        having = [event for event in events if event.get(key) is not None]
        return [event["step"] for event in having], [event[key] for event in having]

    prefix = "" if alone else f"{view.name}: "
    yield Series(f"{prefix}training", colour, *points(view.training))
    for name, marker, own_colour in zip(sets, charts.MARKERS, _COLOURS[1:], strict=False):
        line = "none" if name in view.test_scores else "solid" if alone else "dashed"
        events = view.dev_scores.get(name) or view.test_scores.get(name, [])
        yield Series(prefix + name, own_colour if alone else colour, *points(events), line, marker)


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
