"""Draws charts as inline SVG. Only numbers go in: every name stays in the page's HTML, where it is escaped."""

import dataclasses
import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

_MOST_POINTS = 500
_MOST_MARKERS = 20
# Matplotlib's markers, with the character that stands for each in a legend.
MARKERS = {"o": "○", "s": "□", "^": "△", "D": "◇", "x": "×", "v": "▽", "+": "+", ">": "▷"}
_INK = "#7b8494"  # Legible on both a light and a dark page.
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "lines.linewidth": 1.7,
    "lines.markersize": 6,
    "markers.fillstyle": "none",  # One does not hide another.
    "font.size": 9.5,
    "axes.edgecolor": _INK,
    "axes.labelcolor": _INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "xtick.color": _INK,
    "ytick.color": _INK,
    "ytick.left": False,
    "grid.color": _INK,
    "grid.alpha": 0.2,
}


@dataclasses.dataclass(frozen=True)
class Series:
    label: str
    colour: str
    x: Sequence[float]
    y: Sequence[float]
    line: str = "solid"  # Or dashed or none, which mean the same in CSS.
    marker: str = ""


class Mark(NamedTuple):
    kind: str  # `best` or `restart`.
    step: int
    colour: str


def curves(key: str, series: Sequence[Series], marks: Sequence[Mark]) -> str:
    """Values against the step. `key` makes the ids of this chart's elements unique in the page."""
    with matplotlib.rc_context({**_STYLE, "svg.hashsalt": key}):
        axes = _axes("step")
        for each in series:
            x, y = _thinned(each.x), _thinned(each.y)
            marker, every = each.marker or ("." if len(x) == 1 else ""), math.ceil(len(x) / _MOST_MARKERS)
            axes.plot(x, y, color=each.colour, linestyle=each.line, marker=marker, markevery=every, clip_on=False)
        for number, mark in enumerate(marks):
            name, line, sign = f"{key}-{mark.kind}-{number}", *(("-", "*") if mark.kind == "best" else (":", "v"))
            axes.axvline(mark.step, color=mark.colour, linestyle=line, linewidth=1, alpha=0.5, gid=name)
            top = axes.get_xaxis_transform()
            size = 10 if mark.kind == "best" else 5
            axes.plot(mark.step, 1, sign, ms=size, color=mark.colour, fillstyle="full", transform=top, clip_on=False)
        axes.set_xlim(left=0)
        if not key.startswith("loss") and min(min(each.y) for each in series) >= 0:
            axes.set_ylim(0, axes.get_ylim()[1] * 1.06 or 1)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        for axis, top_value in ((axes.xaxis, axes.get_xlim()[1]), (axes.yaxis, axes.get_ylim()[1])):
            if top_value >= 10_000:
                axis.set_major_formatter(EngFormatter(sep=""))
        return _svg(axes)


def bars(key: str, groups: Sequence[str], unit: str, series: Sequence[Series]) -> str:
    """One bar of each series in each group."""
    with matplotlib.rc_context({**_STYLE, "svg.hashsalt": key}):
        axes, width = _axes(f"source length in {unit} (sentences)"), 0.7 / len(series)
        for number, each in enumerate(series):
            drawn = axes.bar(np.add(each.x, (number + 0.5) * width - 0.35), each.y, width * 0.92, color=each.colour)
            if len(series) <= 2:
                axes.bar_label(drawn, fmt="%.1f", color=_INK, padding=2, fontsize=8.5)
        axes.set_xticks(range(len(groups)), groups)
        axes.set_ylim(0, max(1, axes.get_ylim()[1] * 1.06))
        return _svg(axes)


def _axes(label: str) -> Axes:
    figure = Figure(figsize=(5.6, 2.7))
    axes = figure.add_axes((0.1, 0.17, 0.87, 0.78), xlabel=label)
    axes.grid(axis="y")
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    return axes


def _thinned(values: Sequence[float]) -> np.ndarray:
    """Means of neighbours, so that a long run makes neither a large page nor a solid band."""
    parts = np.array_split(np.array(values, float), min(len(values), _MOST_POINTS))
    return np.array([part.mean() for part in parts])


def _svg(axes: Axes) -> str:
    text, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(text, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
