"""Chooses the search's length penalty on a dev set, from one search whose hypotheses each penalty ranks anew."""

import dataclasses
from collections.abc import Sequence

from app.cluster.group import WorkerGroup
from app.config.decoding import SearchOptions
from app.config.scoring import ScoringOptions
from app.config.training import SelectionOptions
from app.evaluation.text_scores import TextScorer
from app.model.transformer import Transformer
from app.runs.directory import Run
from app.translation.results import Translation
from app.translation.translator import Translator
from data_gen.dataset import EvalSet

ALPHAS = (0.6, 1.0, 1.4, 1.8, 2.2, 2.6, 3.0)
_HYPOTHESES = 16  # Enough to hold the best under each penalty.


def best_alpha(model: Transformer, run: Run, group: WorkerGroup, dev: EvalSet) -> tuple[float, dict[str, float]]:
    """The penalty with the most BLEU plus chrF, and each one's sum. Every worker must call this."""
    count = min(len(dev.sources), run.section(SelectionOptions).tune_alpha)
    spread = [number * len(dev.sources) // count for number in range(count)]
    sources, *references = ([lines[place] for place in spread] for lines in (dev.sources, *dev.references))
    search = dataclasses.replace(run.section(SearchOptions), alpha=ALPHAS[len(ALPHAS) // 2])
    translator = Translator([run], [model], group.devices, search, n_best=_HYPOTHESES)

    def own_share() -> list[list[str]]:
        own = sources[group.rank :: group.size]
        found = translator.translate(own, tag=dev.tag, advance=lambda _: group.stop.check())
        return [[_best(ranked, alpha) for alpha in ALPHAS] for ranked in found]

    texts: list[list[str]] = [[] for _ in sources]
    for rank, share in enumerate(group.all_gather(own_share)):
        texts[rank :: group.size] = share

    def sums() -> dict[str, float]:
        metrics = TextScorer(run.section(ScoringOptions), run.languages[1]).metrics(references)
        return {
            str(alpha): sum(metrics[name].corpus_score(lines, references).score for name in ("bleu", "chrf"))
            for alpha, lines in zip(ALPHAS, zip(*texts, strict=True), strict=True)
        }

    scores = group.on_chief(sums)
    return float(max(scores, key=scores.__getitem__)), scores


def _best(ranked: Sequence[Translation], alpha: float) -> str:
    """As the search ranks them: one that was cut off comes after all that ended."""
    return max(ranked, key=lambda each: (not each.cut_off, each.log_probability / (5 + each.tokens) ** alpha)).text
