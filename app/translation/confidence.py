"""The chrF that a translation can be expected to have: a logistic regression on what is known without a reference."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from app.translation.results import Translation
from data_gen.text import accelerators
from data_gen.text.segment import Segment

Features = dict[str, float]

_RIDGE, _ROUNDS = 2.0, 12


def features(source: Segment, translation: Translation[Segment]) -> Features:
    """A run stores a weight for each name, so a name must keep its meaning."""
    given, text, match, total = str(source), str(translation.text), translation.match, translation.log_probability
    is_recalled = bool(match and not translation.tokens)  # The memory gave it, without the model.
    near = None if is_recalled else match
    shortening = math.log((2 + len(given)) / (2 + len(text)))
    return {
        "constant": 1.0,
        "probability": math.exp(total),
        "token_probability": math.exp(total / max(1, translation.tokens)),
        "source_probability": math.exp(4 * total / (2 + len(given))),  # For about a word of the source.
        "shortening": min(1.0, max(0.0, shortening)),
        "brevity": 1 / (1 + len(text.split())),
        "passed_through": float(not match and not translation.tokens),
        "accelerator": (accelerators.split(source.text)[1] is not None) / (1 + len(given) / 20),
        "repaired": float(bool(translation.repairs)),
        "recalled": float(is_recalled),
        "recalled_length": is_recalled * math.log(2 + min(len(text), 200)),
        "near_similarity": near.similarity if near else 0.0,
        # A good translation differs from the match's target about as much as the sources differ.
        "near_mismatch": abs(_likeness(text, near.target) - near.similarity) if near else 0.0,
    }


def _likeness(one: str, other: str) -> float:
    from rapidfuzz.distance import Indel

    return Indel.normalized_similarity(one, other)


def rated(
    weights: Mapping[str, float] | None, source: Segment, translation: Translation[Segment]
) -> Translation[Segment]:
    """With its confidence, if there are weights."""
    if weights is None:
        return translation
    total = sum(weights.get(name, 0.0) * value for name, value in features(source, translation).items())
    expected = 0.0 if translation.failed else round((1 + math.tanh(total / 2)) / 2, 3)
    return dataclasses.replace(translation, confidence=expected)


def fitted(rows: Sequence[Features], scores: Sequence[float]) -> Features:
    """The weights that best predict scores from 0 to 1, by Newton's method."""
    names = list(rows[0])
    table, weights = np.array([[row[name] for name in names] for row in rows]), np.zeros(len(names))
    ridge = _RIDGE * np.diag(
        [0 if name == "constant" else max(spread, 0.01) for name, spread in zip(names, table.var(axis=0), strict=True)]
    )
    for _ in range(_ROUNDS):
        predicted = (1 + np.tanh(table @ weights / 2)) / 2
        gradient = table.T @ (np.clip(scores, 0.001, 0.999) - predicted) - ridge @ weights
        weights += np.linalg.solve(table.T * (predicted * (1 - predicted)) @ table + ridge, gradient)
    return {name: round(weight, 5) for name, weight in zip(names, weights.tolist(), strict=True)}
