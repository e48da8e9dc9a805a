"""The chrF that a translation can be expected to have: a logistic regression on what is known without a reference."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from app.translation.results import Translation
from data_gen.text.segment import Segment

Features = dict[str, float]

_RIDGE, _ROUNDS = 2.0, 12


def features(source: Segment, translation: Translation[Segment]) -> Features:
    """A run stores a weight for each name, so a name must keep its meaning."""
    text, match = str(translation.text), translation.match
    mean, length = translation.log_probability / max(1, translation.tokens), math.log(2 + len(text))
    words, source_words = text.split(), set(str(source).split())
    return {
        "constant": 1.0,
        "token_probability": math.exp(mean),
        "probability": math.exp(translation.log_probability),
        "length": length,
        "token_probability_by_length": math.exp(mean) * length,
        "length_difference": min(1.0, abs(length - math.log(2 + len(str(source))))),
        "copied": sum(word in source_words for word in words) / max(1, len(words)),
        "repaired": float(bool(translation.repairs)),
        "similarity": match.similarity - 0.5 if match else 0.0,
    }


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
