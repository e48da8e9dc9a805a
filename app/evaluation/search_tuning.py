"""Chooses the length penalty on a dev set, and whether repeats are discouraged. One search serves every penalty.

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
_LONG_PATIENCE, _LONG_ALPHAS, _LENGTHS = 8, (1.4, 2.0, 3.0), (0.8, 0.87, 0.94, 1.0, 1.07, 1.15, 1.25, 1.4)
_LEEWAY = 0.05  # Of the references' length. Other text than the dev set's may come out as much further off.
# A remedy for repeats is tried at this share of repeated tokens beyond that of the references, or below this score.
_REPEATING, _WEAK = 0.02, 40
# A pretrained model may go back to transformers, whose --repetition_penalty is another.
_NO_REMEDY, _REMEDY, _PRETRAINED_REMEDY = (0, None), (0, 1.3), (4, None)
_CLOSE = 0.99  # Of the best score.


class Trial(NamedTuple):
    score: float
    search: SearchOptions
    length: float  # Of the translations, over that of the references.
    lines: Sequence[str] = ()


def winner(trials: Sequence[Trial]) -> Trial:
    """Among those that score about the best: the quickest search, then the least padding, and then the best score.

    chrF rewards padding, so only the trials count whose lengths are like the references', or else come nearest.
    """
    nearest = min(_miss(trial.length) for trial in trials)
    fair = [trial for trial in trials if _miss(trial.length) == nearest]
    least = _CLOSE * max(trial.score for trial in fair)
    good = (trial for trial in fair if trial.score >= least)
    return min(good, key=lambda trial: (trial.search.beam_patience, max(trial.length, 1), -_safe_score(trial)))


def _safe_score(trial: Trial) -> float:
    """BLEU rises slowly with the length and then falls steeply, so a text 1% longer must score 0.1% more."""
    return trial.score * (1 - 0.1 * (trial.length - 1))


def _miss(length: float) -> float:
    return max(abs(length - 1) - _LEEWAY, 0)


def best_search(evaluation: Evaluation, whole: EvalSet, count: int) -> dict[str, Any]:
    """The values of the options in `TUNED` that suit so many sentences of a set, by BLEU plus chrF.

    Every worker must call this.
    """
    run, group, dev = evaluation.run, evaluation.group, whole.sample(count)
    vocabulary, references = run.vocabulary.towards(dev.direction), dev.references[0]
    scorer, candidates = TextScorer(run.options.scoring, dev.direction.target), _candidates(run, whole)
    # The references of a few sentences may be long or short by chance.
    chance = length_ratio(whole.sources, whole.references) / (length_ratio(dev.sources, dev.references) or 1) or 1

    def trials(no_repeat: int, penalty: float | None) -> list[Trial]:
        """The first, and those that could win."""
        searches = [dataclasses.replace(each, no_repeat=no_repeat, repetition_penalty=penalty) for each in candidates]
        texts = _translate(evaluation.translator(dev.task, *searches), dev, len(searches), group)
        lengths = [chance * length_ratio(lines, dev.references) for lines in texts]
        kept = [n for n, length in enumerate(lengths) if not n or _miss(length) == min(map(_miss, lengths))]
        scores = group.on_chief(lambda: _scores(scorer, dev, [texts[n] for n in kept]))
        return [Trial(score, searches[n], lengths[n], texts[n]) for n, score in zip(kept, scores, strict=True)]

    best = winner(found := trials(*_NO_REMEDY))
    ours, theirs = (_repeated(vocabulary.target.encode(lines)) for lines in (best.lines, references))
    if ours > theirs + _REPEATING or best.score < _WEAK:
        best = winner([*found, *trials(*_PRETRAINED_REMEDY if run.record.base_model else _REMEDY)])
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
        if patience == 1 or not run.record.base_model  # transformers has no other.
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
    """The share of the tokens that their sentence had before."""
    return sum(len(ids) - len(set(ids)) for ids in sentences) / max(1, sum(map(len, sentences)))
