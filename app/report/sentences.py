"""Looks inside a score: BLEU by sentence length, and the best and worst translations."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from data_gen.dataset import EvalSet

_BUCKETS = 5
_EXAMPLES = 5
_LONGEST_WORD = 15  # Text whose "words" are longer than this on average is written without spaces.


class Bucket(NamedTuple):
    shortest: int
    longest: int
    sentences: int
    bleu: float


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
        bleu = metrics["bleu"].corpus_score(
            [hypotheses[line] for line in lines], [[reference[line] for line in lines] for reference in references]
        )
        buckets.append(Bucket(int(lengths[lines].min()), int(lengths[lines].max()), len(lines), bleu.score))
    # chrF, because the BLEU of one sentence is mostly zero or noise.
    examples = [
        Example(line, metrics["chrf"].sentence_score(hypothesis, wanted).score, source, hypothesis, wanted[0])
        for line, (source, hypothesis, *wanted) in enumerate(zip(sources, hypotheses, *references, strict=True), 1)
        if source and any(wanted)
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
