"""Chooses the length penalty on a dev set, and whether repeats are forbidden. One search serves every penalty.

Every choice is a search that CTranslate2 can make too, so that an export keeps it.
"""

import dataclasses
import itertools
import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from app.cluster.group import WorkerGroup
from app.config.decoding import TUNED, SearchOptions
from app.config.settings import as_typed
from app.engines.tensorflow_engine import TensorFlowEngine
from app.evaluation.text_scores import TextScorer
from app.model.transformer import Transformer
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
    lengths: list[float]  # Of each set's translations, over that of its references.
    lines: Sequence[str] = ()


def winner(trials: Sequence[Trial]) -> Trial:
    """The quickest search, and then the shortest text, among those that score about the best.

    chrF rewards padding, so only the trials count whose lengths are like the references', or else come nearest.
    """

    def miss(trial: Trial) -> float:
        return max(max(_SHORTEST - length, length - _LONGEST, 0) for length in trial.lengths)

    fair = [trial for trial in trials if miss(trial) == min(map(miss, trials))]
    least = _CLOSE * max(trial.score for trial in fair)
    good = (trial for trial in fair if trial.score >= least)
    return min(good, key=lambda trial: (trial.search.beam_patience, sum(trial.lengths)))


def best_search(model: Transformer, run: Run, group: WorkerGroup) -> dict[str, Any]:
    """The values of the options in `TUNED` that suit the model, by BLEU plus chrF. Every worker must call this."""
    sets = run.main_sets()
    sets = [_sample(each, math.ceil(run.options.selection.tune_search / len(sets))) for each in sets]
    vocabulary, references = run.vocabulary, [line for each in sets for line in each.references[0]]

    def trials(no_repeat: int) -> list[Trial]:
        searches = [dataclasses.replace(each, no_repeat=no_repeat) for each in _candidates(run, sets)]
        engine = TensorFlowEngine([model], vocabulary, group.devices, searches[0], penalties=searches)
        translator = Translator(engine, vocabulary, run.record.longest_source)
        by_search = list(zip(*(_translate(translator, run, each, len(searches), group) for each in sets), strict=True))
        scores = group.on_chief(lambda: _scores(run, sets, by_search))
        return [
            Trial(score, search, list(map(_length_ratio, texts, sets)), [*itertools.chain(*texts)])
            for score, search, texts in zip(scores, searches, by_search, strict=True)
        ]

    found = trials(run.options.search.no_repeat)
    best = winner(found)
    if _repeated(vocabulary.target.encode(best.lines)) > _repeated(vocabulary.target.encode(references)) + _LOOPING:
        best = winner([*found, *trials(_RUN)])
    chosen = {name: getattr(best.search, name) for name in TUNED}
    log.info(
        "Testing and translating use %s. On %d sentences of %s, that takes BLEU plus chrF from %.1f to %.1f, "
        "with %s times the references' length.",
        " ".join(f"--{name}={as_typed(value)}" for name, value in chosen.items() if value is not None),
        *(len(references), sets[0].name, found[0].score, best.score, " and ".join(f"{n:.2f}" for n in best.lengths)),
    )
    return chosen


def _candidates(run: Run, sets: Sequence[EvalSet]) -> list[SearchOptions]:
    source, target = run.vocabulary.source, run.vocabulary.target
    # One search serves both directions, and must not cut the one with the longer translations short.
    usual = max(_tokens(target, each.references[0]) / _tokens(source, each.sources) for each in sets)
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


def _sample(whole: EvalSet, most: int) -> EvalSet:
    count = min(most, len(whole.sources))
    return whole.part([number * len(whole.sources) // count for number in range(count)])


def _length_ratio(lines: Sequence[str], dev: EvalSet) -> float:
    """In characters."""
    return sum(map(len, lines)) / max(1, sum(map(len, dev.references[0])))


def _translate(
    translator: Translator, run: Run, dev: EvalSet, penalties: int, group: WorkerGroup
) -> list[Sequence[str]]:
    """The translations under each penalty."""

    def own_share() -> list[list[str]]:
        sources = dev.sources[group.rank :: group.size]
        found = translator.translate(sources, run.directions.source_tag(dev.task), advance=lambda _: group.stop.check())
        # A blank line, or a greedy search, has one translation for all.
        return [[each[n % len(each)].text for n in range(penalties)] for each in found]

    texts: list[list[str]] = [[] for _ in dev.sources]
    for rank, share in enumerate(group.all_gather(own_share)):
        texts[rank :: group.size] = share
    return list(zip(*texts, strict=True))


def _scores(run: Run, sets: Sequence[EvalSet], by_penalty: Sequence[Sequence[Sequence[str]]]) -> list[float]:
    """For each penalty, BLEU plus chrF as a mean over the sets."""
    totals = [0.0] * len(by_penalty)
    for number, each in enumerate(sets):
        metrics = TextScorer(run.options.scoring, each.direction.target).metrics(each.references)
        for place, texts in enumerate(by_penalty):
            totals[place] += sum(
                metrics[n].corpus_score(texts[number], each.references).score for n in ("bleu", "chrf")
            )
    return [total / len(sets) for total in totals]


def _repeated(sentences: Sequence[Sequence[int]]) -> float:
    """The share of the runs of tokens that their sentence had before."""
    runs = [[tuple(ids[start : start + _RUN]) for start in range(len(ids) - _RUN + 1)] for ids in sentences]
    return sum(len(own) - len(set(own)) for own in runs) / max(1, sum(map(len, runs)))
