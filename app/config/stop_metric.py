"""`--stop_metric`: a weighted sum of dev-set metrics."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from app.config.metrics import METRIC_SIGNS
from data_gen.base.errors import UserError

# Any other name of this form may be that of a user's metric, which a stored run names without having it.
USER_METRIC = re.compile(r"(?!\d)\w{1,60}")
PARENT_PREFIX = "parent."  # Of the dev sets that only show what a fine-tuned run forgets.


@dataclasses.dataclass(frozen=True)
class Term:
    set_name: str | None  # None for the first dev set.
    metric: str
    weight: float  # Signed, so that a greater sum is always better.


def parse_stop_metric(text: str) -> list[Term]:
    terms = []
    for entry in text.split(","):
        set_name, _, rest = entry.strip().rpartition("/")
        metric, colon, number = rest.partition(":")
        metric = {name.lower(): name for name in METRIC_SIGNS}.get(metric.lower(), metric)
        if metric not in METRIC_SIGNS and not USER_METRIC.fullmatch(metric):
            raise UserError(f"--stop_metric: {metric!r} is not computed. Choose from {', '.join(METRIC_SIGNS)}.")
        try:
            weight = float(number) if colon else 1.0
        except ValueError:
            weight = math.nan
        # A negative weight says that less of a user's metric is better.
        size, allowed = (weight, "above 0") if metric in METRIC_SIGNS else (abs(weight), "other than 0")
        if not 0 < size < math.inf:
            raise UserError(f"--stop_metric: the weight of {metric} must be a number {allowed}, not {number!r}.")
        terms.append(Term(set_name or None, metric, weight * METRIC_SIGNS.get(metric, 1)))
    return terms


def stop_score(text: str, metrics: Mapping[str, Mapping[str, Any]], main_sets: Sequence[str]) -> float | None:
    """The value of a stop metric, given one step's metrics by set. None if one that it needs is absent.

    A term that names no set is the mean over `main_sets`, or 0 without any. Sentences that were trained on never count.
    """
    total = 0.0
    for term in parse_stop_metric(text):
        names = [term.set_name] if term.set_name else main_sets
        if any(term.metric not in metrics.get(name, {}) for name in names):
            return None
        scores = [metrics[name].get("unseen", metrics[name]) for name in names if metrics[name].get("trained_on") != 1]
        if any(term.metric not in each for each in scores):
            return None
        total += sum(term.weight / len(scores) * each[term.metric] for each in scores)
    return total
