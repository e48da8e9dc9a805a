"""Teacher-forced metrics. They travel between workers as sums and counts, and are divided once."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from app.decoding.forced import TokenScores
from app.evaluation import token_overlap

Sums = Mapping[str, float]


def sentence_sums(scores: TokenScores, target: Sequence[int]) -> Sums:
    """`target` ends in EOS."""
    correct = scores.predictions == np.asarray(target)
    return {
        "sentences": 1,
        "tokens": len(target),
        "log_probability": float(scores.log_probabilities.sum(dtype=np.float64)),
        "mean_log_probability": float(scores.mean_log_probabilities.sum(dtype=np.float64)),
        "correct": int(correct.sum()),
        "in_top5": int(scores.in_top5.sum()),
        "correct_sentences": int(correct.all()),
        **token_overlap.sentence_sums(scores.predictions.tolist(), target),
    }


def add(parts: Iterable[Sums]) -> Sums:
    """A worker that had no sentence gives an empty part, which adds nothing."""
    filled = [part for part in parts if part]
    return {name: math.fsum(part[name] for part in filled) for name in (filled[0] if filled else ())}


def divide(sums: Sums, label_smoothing: float) -> dict[str, float]:
    tokens = sums["tokens"]
    smoothed = (1 - label_smoothing) * sums["log_probability"] + label_smoothing * sums["mean_log_probability"]
    return {
        "sentences": round(sums["sentences"]),
        "tokens": round(tokens),
        "loss": -smoothed / tokens,
        "neg_log_perplexity": sums["log_probability"] / tokens,
        "accuracy": sums["correct"] / tokens,
        "accuracy_top5": sums["in_top5"] / tokens,
        "accuracy_per_sequence": sums["correct_sentences"] / sums["sentences"],
        **token_overlap.divide(sums),
    }
