"""Chooses the length penalty on a dev set, and whether repeats are forbidden. One search serves every penalty.

Every choice is a search that CTranslate2 can make too, so that an export keeps it.
"""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from app.cluster.group import WorkerGroup
from app.config.decoding import TUNED, SearchOptions
from app.config.settings import as_typed
from app.evaluation.evaluation import Evaluation
from app.evaluation.text_scores import TextScorer, length_ratio
from app.runs.directory import Run
from app.translation.translator import Translator
from data_gen.dataset import EvalSet
from data_gen.vocabulary.sides import Side

log = logging.getLogger(__name__)

_ALPHAS = {1: (0.6, 1.0, 1.4, 2.2), 2: (1.0, 1.4, 2.2), 4: (1.0, 1.3, 1.7)}  # By patience.
# A weak model needs a long search, whose penalty stops growing near the length of a usual reference.
_LONG_PATIENCE, _LONG_ALPHAS, _LENGTHS = 8, (1.4, 2.0, 3.0), (1.0, 1.15, 1.3)
_SHORTEST, _LONGEST = 0.9, 1.05  # Of the references' length. Other text than the dev set's may come out longer.
_RUN = 4  # Tokens.
_LOOPING = 0.02  # The share of repeated runs, beyond that of the references, at which a ban is tried.
_CLOSE = 0.99  # Of the best score.


class Trial(NamedTuple):
    score: float
    search: SearchOptions
    length: float  # Of the translations, over that of the references.
    lines: Sequence[str] = ()


def winner(trials: Sequence[Trial]) -> Trial:
    """The quickest search, and then the shortest text, among those that score about the best.

    chrF rewards padding, so only the trials count whose lengths are like the references', or else come nearest.
    """

    def miss(trial: Trial) -> float:
        return max(_SHORTEST - trial.length, trial.length - _LONGEST, 0)

    fair = [trial for trial in trials if miss(trial) == min(map(miss, trials))]
    least = _CLOSE * max(trial.score for trial in fair)
    good = (trial for trial in fair if trial.score >= least)
    return min(good, key=lambda trial: (trial.search.beam_patience, trial.length))


def best_search(evaluation: Evaluation, dev: EvalSet) -> dict[str, Any]:
    """The values of the options in `TUNED` that suit a set, by BLEU plus chrF. Every worker must call this."""
    run, group = evaluation.run, evaluation.group
    vocabulary, references = run.vocabulary.towards(dev.direction), dev.references[0]
    scorer = TextScorer(run.options.scoring, dev.direction.target)

    def trials(no_repeat: int) -> list[Trial]:
        searches = [dataclasses.replace(each, no_repeat=no_repeat) for each in _candidates(run, dev)]
        texts = _translate(evaluation.translator(dev.task, *searches), dev, len(searches), group)
        scores = group.on_chief(lambda: _scores(scorer, dev, texts))
        lengths = (length_ratio(lines, dev.references) for lines in texts)
        return list(map(Trial, scores, searches, lengths, texts))

    found = trials(run.options.search.no_repeat)
    best = winner(found)
    if _repeated(vocabulary.target.encode(best.lines)) > _repeated(vocabulary.target.encode(references)) + _LOOPING:
        best = winner([*found, *trials(_RUN)])
    chosen = {name: getattr(best.search, name) for name in TUNED}
    log.info(
        "Testing and translating use %s. On %d sentences of %s, that takes BLEU plus chrF from %.1f to %.1f, "
        "with %.2f times the references' length.",
        " ".join(f"--{name}={as_typed(value)}" for name, value in chosen.items() if value is not None),
        *(len(references), dev.name, found[0].score, best.score, best.length),
    )
    return chosen


def _candidates(run: Run, dev: EvalSet) -> list[SearchOptions]:
    usual = _tokens(run.vocabulary.target, dev.references[0]) / _tokens(run.vocabulary.source, dev.sources)
    ratios = [min(max(round(usual * length, 2), 0.01), 100) for length in _LENGTHS]
    choices: list[tuple[int, float, float | None]] = [(n, alpha, None) for n in _ALPHAS for alpha in _ALPHAS[n]]
    choices += itertools.product([_LONG_PATIENCE], _LONG_ALPHAS, ratios)
    return [
        dataclasses.replace(run.options.search, beam_patience=patience, alpha=alpha, penalty_ratio=ratio)
        for patience, alpha, ratio in choices
        if patience == 1 or not run.record.base_model  # It may go back to transformers, which has no other.
    ]


def _tokens(side: Side, lines: Sequence[str]) -> int:
    return len(lines) + sum(map(len, side.encode(lines)))


def _translate(translator: Translator, dev: EvalSet, penalties: int, group: WorkerGroup) -> list[Sequence[str]]:
    """The translations under each penalty."""

    def own_share() -> list[list[str]]:
        sources = dev.sources[group.rank :: group.size]
        found = translator.translate(sources, advance=lambda _: group.stop.check())
        # A blank line, or a greedy search, has one translation for all.
        return [[each[n % len(each)].text for n in range(penalties)] for each in found]

    texts: list[list[str]] = [[] for _ in dev.sources]
    for rank, share in enumerate(group.all_gather(own_share)):
        texts[rank :: group.size] = share
    return list(zip(*texts, strict=True))


def _scores(scorer: TextScorer, dev: EvalSet, by_penalty: Sequence[Sequence[str]]) -> list[float]:
    """BLEU plus chrF under each penalty."""
    metrics = scorer.metrics(dev.references)
    return [
        sum(metrics[name].corpus_score(lines, dev.references).score for name in ("bleu", "chrf"))
        for lines in by_penalty
    ]


def _repeated(sentences: Sequence[Sequence[int]]) -> float:
    """The share of the runs of tokens that their sentence had before."""
    runs = [[tuple(ids[start : start + _RUN]) for start in range(len(ids) - _RUN + 1)] for ids in sentences]
    return sum(len(own) - len(set(own)) for own in runs) / max(1, sum(map(len, runs)))
