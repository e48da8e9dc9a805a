"""Chooses the length penalty on a dev set, and whether repeats are forbidden. One search serves every penalty."""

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

_ALPHAS = (1.0, 1.4, 2.0, 3.0)
_LENGTHS = (1.0, 1.1, 1.2, 1.4)  # Where the penalty stops growing, against the length of a usual reference.
_RUN = 4  # Tokens.
_LOOPING = 0.02  # The share of repeated runs, beyond that of the references, at which a ban is tried.
_CLOSE = 0.99  # Of the best score.


class Trial(NamedTuple):
    score: float
    search: SearchOptions
    lines: list[str]


def winner(trials: Sequence[Trial], references: Sequence[str]) -> Trial:
    """The shortest text among those that score about the best.

    chrF rewards padding, so no text may be longer than both the references and the first trial. A penalty that
    is too high for other text costs much more than one that is too low.
    """
    longest = max(_length(references), _length(trials[0].lines))
    fair = [trial for trial in trials if _length(trial.lines) <= longest]
    least = max(trials[0].score, _CLOSE * max(trial.score for trial in fair))
    return min((trial for trial in fair if trial.score >= least), key=lambda trial: _length(trial.lines))


def best_search(model: Transformer, run: Run, group: WorkerGroup) -> dict[str, Any]:
    """The values of the options in `TUNED` that suit the model, by BLEU plus chrF. Every worker must call this."""
    sets = run.main_sets()
    sets = [_sample(each, math.ceil(run.options.selection.tune_search / len(sets))) for each in sets]
    usual, vocabulary = run.options.search, run.vocabulary
    # One search serves both directions, and must not cut the one with the longer translations short.
    ratio = max(
        _tokens(vocabulary.target, each.references[0]) / _tokens(vocabulary.source, each.sources) for each in sets
    )
    penalties = [(usual.alpha, usual.penalty_ratio)]
    penalties += [(alpha, min(max(round(ratio * length, 2), 0.01), 100)) for alpha in _ALPHAS for length in _LENGTHS]

    def trials(no_repeat: int) -> list[Trial]:
        search = dataclasses.replace(usual, no_repeat=no_repeat)
        engine = TensorFlowEngine([model], vocabulary, group.devices, search, penalties=penalties)
        translator = Translator(engine, vocabulary, run.record.longest_source)
        by_penalty = list(
            zip(*(_translate(translator, run, each, len(penalties), group) for each in sets), strict=True)
        )
        scores = group.on_chief(lambda: _scores(run, sets, by_penalty))
        searches = (dataclasses.replace(search, alpha=alpha, penalty_ratio=own) for alpha, own in penalties)
        return list(map(Trial, scores, searches, ([*itertools.chain(*texts)] for texts in by_penalty)))

    found = trials(usual.no_repeat)
    references = [line for each in sets for line in each.references[0]]
    best = winner(found, references)
    if _repeated(vocabulary.target.encode(best.lines)) > _repeated(vocabulary.target.encode(references)) + _LOOPING:
        best = winner([*found, *trials(_RUN)], references)
    chosen = {name: getattr(best.search, name) for name in TUNED}
    log.info(
        "Testing and translating use %s. On %d sentences of %s, that takes BLEU plus chrF from %.1f to %.1f.",
        " ".join(f"--{name}={as_typed(value)}" for name, value in chosen.items() if value is not None),
        *(len(references), sets[0].name, found[0].score, best.score),
    )
    return chosen


def _sample(whole: EvalSet, most: int) -> EvalSet:
    count = min(most, len(whole.sources))
    spread = [number * len(whole.sources) // count for number in range(count)]
    sources, *references = ([lines[place] for place in spread] for lines in (whole.sources, *whole.references))
    return dataclasses.replace(whole, sources=sources, references=references)


def _length(lines: Sequence[str]) -> int:
    return sum(map(len, lines))


def _tokens(side: Side, lines: Sequence[str]) -> int:
    return len(lines) + sum(map(len, side.encode(lines)))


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
