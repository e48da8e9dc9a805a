"""Scores a model on a set. Workers share the sentences, and each sentence counts exactly once."""

import collections
import dataclasses
from typing import Any

from app.cluster.group import WorkerGroup
from app.config.decoding import BARE_MODEL, SearchOptions
from app.config.model import RegularizationOptions
from app.config.scoring import ScoringOptions
from app.engines.tensorflow_engine import TensorFlowEngine
from app.evaluation import token_metrics
from app.evaluation.text_scores import TextScorer
from app.model.transformer import Transformer
from app.runs.directory import Run
from app.runs.history import Result, scoring_basis
from app.translation.pipeline import LimitCounts
from app.translation.text.path import TextPath
from app.translation.translator import Translator
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions
from data_gen.text.languages import Direction
from data_gen.text.segment import Segment


class Evaluation:
    """Uses whatever weights the model holds when `score` is called. Options that are None are the run's own."""

    def __init__(
        self,
        model: Transformer,
        run: Run,
        group: WorkerGroup,
        search: SearchOptions | None = None,
        scoring: ScoringOptions | None = None,
        target_lang: str | None = None,
        text_path: TextPath | None = None,
    ) -> None:
        """With `text_path`, the translations go through it. Loss and accuracy are always the bare model's."""
        self._path = text_path or TextPath(BARE_MODEL, run.section(DataOptions))
        self._group, self._smoothing = group, run.section(RegularizationOptions).label_smoothing
        self._search, self._scoring = search or run.section(SearchOptions), scoring or run.section(ScoringOptions)
        engine = TensorFlowEngine([model], run.vocabulary, group.devices, self._search)
        self._translator = Translator(engine, run.vocabulary, run.record.longest_source)
        self._target_lang = target_lang or run.languages[1]
        self._text, self._run = TextScorer(self._scoring, self._target_lang), run
        self._text_back = TextScorer(self._scoring, run.languages[0]) if run.reverse_tag else self._text

    def score(self, eval_set: EvalSet, step: int) -> Result:
        """Every worker must call this."""
        group, text = self._group, self._text_back if eval_set.tag == self._run.reverse_tag else self._text
        shares = group.all_gather(lambda: self._own_share(eval_set, slice(group.rank, None, group.size)))
        hypotheses = [""] * len(eval_set.sources)
        for rank, share in enumerate(shares):
            hypotheses[rank :: group.size] = share["hypotheses"]
        sums = token_metrics.add(share["sums"] for share in shares)
        split, cut_off = (sum(share[key] for share in shares) for key in ("split", "cut_off"))
        LimitCounts(split).warn(eval_set.name)
        event = {
            "event": "eval",
            "step": step,
            "set": eval_set.name,
            **token_metrics.divide(sums, self._smoothing),
            **group.on_chief(lambda: text.score(hypotheses, eval_set.references)),
            "cut_off": cut_off,
            "basis": scoring_basis(self._search, self._scoring, [eval_set], self._target_lang),
        }
        if self._path.options != BARE_MODEL:
            repairs = sum((collections.Counter(share["repairs"]) for share in shares), collections.Counter())
            event |= {"text_path": dataclasses.asdict(self._path.options), "repairs": dict(repairs)}
            del event["basis"]  # It would say that this score can be compared with those of training.
        return Result(event, hypotheses)

    def _own_share(self, eval_set: EvalSet, own: slice) -> dict[str, Any]:
        lines, tag, limits = eval_set.sources[own], eval_set.tag, LimitCounts()

        def check(_done: float) -> None:
            self._group.stop.check()

        path = self._path.towards(Direction.of(*self._run.direction(tag))) if self._run.reverse_tag else self._path
        found = path.translate(self._translator, list(map(Segment, lines)), tag, advance=check)
        limits.add(found)
        scores = self._translator.score(lines, eval_set.references[0][own], tag, check)
        sums = token_metrics.add(map(token_metrics.sentence_sums, scores))
        return {"hypotheses": [str(best.text) for best, *_ in found], "sums": sums, **dataclasses.asdict(limits)}
