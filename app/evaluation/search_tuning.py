"""Chooses the length penalty on a dev set, and whether repeats are forbidden. One search serves every penalty."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from app.cluster.group import WorkerGroup
from app.config.decoding import TUNED, SearchOptions
from app.config.scoring import ScoringOptions
from app.config.settings import as_typed
from app.config.training import SelectionOptions
from app.evaluation.text_scores import TextScorer
from app.model.transformer import Transformer
from app.runs.directory import Run
from app.translation.translator import Translator
from data_gen.dataset import EvalSet

log = logging.getLogger(__name__)

_ALPHAS = (1.0, 1.4, 2.0, 3.0)
_LENGTHS = (1.0, 1.2, 1.4)  # Where the penalty stops growing, against the length of a usual reference.
_RUN = 4  # Tokens.
_LOOPING = 0.02  # The share of repeated runs, beyond that of the references, at which a ban is tried.


class _Trial(NamedTuple):
    score: float
    search: SearchOptions
    lines: Sequence[str]


def best_search(model: Transformer, run: Run, group: WorkerGroup, dev: EvalSet) -> dict[str, Any]:
    """The values of the options in `TUNED` that give the most BLEU plus chrF. Every worker must call this."""
    count, usual = min(len(dev.sources), run.section(SelectionOptions).tune_search), run.section(SearchOptions)
    spread = [number * len(dev.sources) // count for number in range(count)]
    sources, *references = ([lines[place] for place in spread] for lines in (dev.sources, *dev.references))
    source_ids, target_ids = run.vocabulary.source.encode(sources), run.vocabulary.target.encode(references[0])
    ratio = (count + sum(map(len, target_ids))) / (count + sum(map(len, source_ids)))
    penalties = [(usual.alpha, usual.penalty_ratio)]
    penalties += [(alpha, min(max(round(ratio * length, 2), 0.01), 100)) for alpha in _ALPHAS for length in _LENGTHS]

    def trials(no_repeat: int) -> list[_Trial]:
        search = dataclasses.replace(usual, no_repeat=no_repeat)
        texts = _translate(Translator([run], [model], group.devices, search, tried=penalties), sources, dev.tag, group)
        scores = group.on_chief(lambda: _scores(run, texts, references))
        searches = (dataclasses.replace(search, alpha=alpha, penalty_ratio=own) for alpha, own in penalties)
        return list(map(_Trial, scores, searches, texts))

    found = trials(usual.no_repeat)
    best = max(found, key=lambda trial: trial.score)
    if _repeated(run.vocabulary.target.encode(best.lines)) > _repeated(target_ids) + _LOOPING:
        best = max([best, *trials(_RUN)], key=lambda trial: trial.score)
    chosen = {name: getattr(best.search, name) for name in TUNED}
    log.info(
        "Testing and translating use %s. On %d sentences of %s, that takes BLEU plus chrF from %.1f to %.1f.",
        " ".join(f"--{name}={as_typed(value)}" for name, value in chosen.items() if value is not None),
        *(count, dev.name, found[0].score, best.score),
    )
    return chosen


def _translate(translator: Translator, sources: list[str], tag: str | None, group: WorkerGroup) -> list[Sequence[str]]:
    """The translations under each penalty."""

    def own_share() -> list[list[str]]:
        found = translator.translate(sources[group.rank :: group.size], tag=tag, advance=lambda _: group.stop.check())
        # A blank line, or a greedy search, has one translation for all.
        return [[each[n % len(each)].text for n in range(len(translator.decoder.tried))] for each in found]

    texts: list[list[str]] = [[] for _ in sources]
    for rank, share in enumerate(group.all_gather(own_share)):
        texts[rank :: group.size] = share
    return list(zip(*texts, strict=True))


def _scores(run: Run, texts: Sequence[Sequence[str]], references: list[list[str]]) -> list[float]:
    metrics = TextScorer(run.section(ScoringOptions), run.languages[1]).metrics(references)
    return [sum(metrics[name].corpus_score(lines, references).score for name in ("bleu", "chrf")) for lines in texts]


def _repeated(sentences: Sequence[Sequence[int]]) -> float:
    """The share of the runs of tokens that their sentence had before."""
    runs = [[tuple(ids[start : start + _RUN]) for start in range(len(ids) - _RUN + 1)] for ids in sentences]
    return sum(len(own) - len(set(own)) for own in runs) / max(1, sum(map(len, runs)))
