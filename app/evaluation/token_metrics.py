"""Teacher-forced metrics. They travel between workers as sums and counts, and are divided once.

The approximate BLEU and ROUGE are tensor2tensor's: they compare the predicted ids with the target's. Both have the
same length, so BLEU needs no brevity penalty, and ROUGE-L's precision, recall and F-score are one number.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from sacrebleu.metrics import BLEU

from app.engines.engine import TokenScores

Sums = Mapping[str, float]

_ORDERS = (1, 2, 3, 4)


def sentence_sums(scores: TokenScores) -> Sums:
    sums: dict[str, float] = {
        "sentences": 1,
        "tokens": len(scores.targets),
        "log_probability": float(scores.log_probabilities.sum(dtype=np.float64)),
    }
    if not len(scores.predictions):  # Not every engine gives more.
        return sums
    correct = scores.predictions == scores.targets
    predicted, target = scores.predictions.tolist(), scores.targets.tolist()
    sums |= {
        "mean_log_probability": float(scores.mean_log_probabilities.sum(dtype=np.float64)),
        "correct": int(correct.sum()),
        "in_top5": int(scores.in_top5.sum()),
        "correct_sentences": int(correct.all()),
        "rouge_L": _longest_common_subsequence(predicted, target) / len(target),
    }
    for order in _ORDERS:
        ours, theirs = _ngrams(predicted, order), _ngrams(target, order)
        shared = ours & theirs
        sums[f"matched_{order}grams"], sums[f"{order}grams"] = shared.total(), ours.total()
        if order == 2:  # ROUGE-2 counts a bigram once, however often it occurs.
            sums["rouge_2"] = 2 * len(shared) / max(1, len(ours) + len(theirs))
    return sums


def add(parts: Iterable[Sums]) -> Sums:
    """A worker that had no sentence gives an empty part, which adds nothing."""
    filled = [part for part in parts if part]
    return {name: math.fsum(part[name] for part in filled) for name in (filled[0] if filled else ())}


def divide(sums: Sums, label_smoothing: float) -> dict[str, float]:
    tokens = sums["tokens"]
    counts = {"sentences": round(sums["sentences"]), "tokens": round(tokens)}
    if "correct" not in sums:
        return counts | {"neg_log_perplexity": sums["log_probability"] / tokens}
    smoothed = (1 - label_smoothing) * sums["log_probability"] + label_smoothing * sums["mean_log_probability"]
    matched = [round(sums[f"matched_{order}grams"]) for order in _ORDERS]
    totals = [round(sums[f"{order}grams"]) for order in _ORDERS]
    bleu = BLEU.compute_bleu(matched, totals, totals[0], totals[0], smooth_method="exp", effective_order=True)
    return counts | {
        "loss": -smoothed / tokens,
        "neg_log_perplexity": sums["log_probability"] / tokens,
        "accuracy": sums["correct"] / tokens,
        "accuracy_top5": sums["in_top5"] / tokens,
        "accuracy_per_sequence": sums["correct_sentences"] / sums["sentences"],
        "approx_bleu_score": min(1.0, bleu.score / 100),
        "rouge_2_fscore": sums["rouge_2"] / sums["sentences"],
        "rouge_L_fscore": sums["rouge_L"] / sums["sentences"],
    }


def _ngrams(ids: Sequence[int], order: int) -> Counter[tuple[int, ...]]:
    return Counter(zip(*(ids[start:] for start in range(order)), strict=False))


def _longest_common_subsequence(first: Sequence[int], second: Sequence[int]) -> int:
    """Bit-parallel: a row of the usual table is one integer, with a zero bit wherever the row steps up."""
    places: dict[int, int] = {}
    for place, token in enumerate(first):
        places[token] = places.get(token, 0) | 1 << place
    row = ones = (1 << len(first)) - 1
    for token in second:
        matches = row & places.get(token, 0)
        row = ((row + matches) | (row - matches)) & ones
    return len(first) - row.bit_count()
