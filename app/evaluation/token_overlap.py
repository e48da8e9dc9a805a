"""tensor2tensor's approximate BLEU and ROUGE: how teacher-forced predictions overlap the target, as token ids.

There is one prediction for each target token, so both sides have the same length: BLEU needs no brevity
penalty, and ROUGE-L's precision, recall and F-score are one number.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from sacrebleu.metrics import BLEU

_ORDERS = (1, 2, 3, 4)


def sentence_sums(predicted: Sequence[int], target: Sequence[int]) -> dict[str, float]:
    sums: dict[str, float] = {}
    for order in _ORDERS:
        ours, theirs = _ngrams(predicted, order), _ngrams(target, order)
        shared = ours & theirs
        sums[f"matched_{order}grams"], sums[f"{order}grams"] = shared.total(), ours.total()
        if order == 2:  # ROUGE-2 counts a bigram once, however often it occurs.
            sums["rouge_2"] = 2 * len(shared) / max(1, len(ours) + len(theirs))
    sums["rouge_L"] = _longest_common_subsequence(predicted, target) / len(target)
    return sums


def divide(sums: Mapping[str, float]) -> dict[str, float]:
    """`sums` also holds the count of `sentences`. Every score is from 0 to 1."""
    matched = [round(sums[f"matched_{order}grams"]) for order in _ORDERS]
    totals = [round(sums[f"{order}grams"]) for order in _ORDERS]
    bleu = BLEU.compute_bleu(matched, totals, totals[0], totals[0], smooth_method="exp", effective_order=True)
    return {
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
