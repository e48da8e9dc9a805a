"""Scores a model on a set. Workers share the sentences, and each sentence counts exactly once."""

import collections
import dataclasses
from typing import Any

from app.cluster.group import WorkerGroup
from app.config.decoding import BARE_MODEL, SearchOptions
from app.config.scoring import ScoringOptions
from app.engines.tensorflow_engine import TensorFlowEngine
from app.evaluation import token_metrics
from app.evaluation.text_scores import TextScorer
from app.model.transformer import Transformer
from app.runs.directory import Run
from app.runs.history import Result, scoring_id
from app.translation.pipeline import LimitCounts
from app.translation.text.path import TextPath
from app.translation.translator import Translator
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions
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
        text_path: TextPath | None = None,
    ) -> None:
        """With `text_path`, the translations go through it. Loss and accuracy are always the bare model's."""
        self._run, self._group, self._path = run, group, text_path or TextPath(BARE_MODEL, DataOptions())
        self._search, self._scoring = search or run.options.search, scoring or run.options.scoring
        engine = TensorFlowEngine([model], run.vocabulary, group.devices, self._search)
        self._translator = Translator(engine, run.vocabulary, run.record.longest_source)

    def score(self, eval_set: EvalSet, step: int) -> Result:
        """Every worker must call this."""
        group, text = self._group, TextScorer(self._scoring, eval_set.direction.target)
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
            **token_metrics.divide(sums, self._run.options.regularization.label_smoothing),
            **group.on_chief(lambda: text.score(hypotheses, eval_set.references)),
            "cut_off": cut_off,
            "basis": scoring_id(self._search, self._scoring, [eval_set], self._run.directions),
        }
        if self._path.options != BARE_MODEL:
            repairs = sum((collections.Counter(share["repairs"]) for share in shares), collections.Counter())
            event |= {"text_path": dataclasses.asdict(self._path.options), "repairs": dict(repairs)}
            del event["basis"]  # It would say that this score can be compared with those of training.
        return Result(event, hypotheses)

    def _own_share(self, eval_set: EvalSet, own: slice) -> dict[str, Any]:
        lines, tag, limits = eval_set.sources[own], self._run.directions.source_tag(eval_set.task), LimitCounts()

        def check(_done: float) -> None:
            self._group.stop.check()

        path = self._path.towards(eval_set.direction)
        found = path.translate(self._translator, list(map(Segment, lines)), tag, advance=check)
        limits.add(found)
        scores = self._translator.score(lines, eval_set.references[0][own], tag, check)
        sums = token_metrics.add(map(token_metrics.sentence_sums, scores))
        return {"hypotheses": [str(best.text) for best, *_ in found], "sums": sums, **dataclasses.asdict(limits)}
