"""Scores a set with any way of translating it. Workers share the sentences, and each counts exactly once."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from app.cluster.group import WorkerGroup
from app.config.decoding import BARE_MODEL, SearchOptions, TextOptions
from app.config.scoring import ScoringOptions
from app.evaluation import token_metrics
from app.evaluation.bands import scores_by_band
from app.evaluation.text_scores import TextScorer
from app.runs.directory import Run
from app.runs.history import Result, scoring_id
from app.translation.pipeline import LimitCounts, Pipeline
from app.translation.results import Translation
from app.translation.translator import Advance, Translator
from data_gen.dataset import EvalSet

# From lines to the translations of each line, best first.
Translate = Callable[[list[str], Advance], Sequence[Sequence[Translation[Any]]]]


@dataclasses.dataclass(frozen=True)
class SetScorer:
    """`search` and `text` say how `translate` works. Loss and accuracy are always those of the bare `translator`."""

    translate: Translate
    translator: Translator
    run: Run
    search: SearchOptions
    text: TextOptions
    scoring: ScoringOptions
    group: WorkerGroup = dataclasses.field(default_factory=WorkerGroup)
    has_memory: bool = False

    @classmethod
    def of(cls, pipeline: Pipeline, scoring: ScoringOptions) -> "SetScorer":
        def translate(lines: list[str], advance: Advance) -> list[list[Translation[str]]]:
            return pipeline.n_best(lines, advance=advance)

        run = pipeline.trained[0].run
        return cls(
            translate,
            pipeline.start(),
            run,
            pipeline.search,
            pipeline.text_path.options,
            scoring,
            has_memory=bool(pipeline.memories),
        )

    def score(self, eval_set: EvalSet, step: int) -> Result:
        """Every worker must call this."""
        group, text = self.group, TextScorer(self.scoring, eval_set.direction.target)
        shares = group.all_gather(lambda: self._own_share(eval_set, slice(group.rank, None, group.size)))
        hypotheses, sums = (_merged([share[key] for share in shares]) for key in ("hypotheses", "sums"))
        split, cut_off = (sum(share[key] for share in shares) for key in ("split", "cut_off"))
        LimitCounts(split).warn(eval_set.name)

        def metrics(numbers: Sequence[int]) -> dict[str, Any]:
            added, lines = token_metrics.add(sums[n] for n in numbers), [hypotheses[n] for n in numbers]
            teacher_forced = token_metrics.divide(added, self.run.options.regularization.label_smoothing)
            return teacher_forced | group.on_chief(lambda: text.score(lines, eval_set.part(numbers).references))

        event = {
            "event": "eval",
            "step": step,
            "set": eval_set.name,
            **metrics(range(len(hypotheses))),
            "trained_on": trained_share(eval_set),
            **({"unseen": metrics(eval_set.unseen)} if eval_set.trained_on and eval_set.unseen else {}),
            "cut_off": cut_off,
            "basis": scoring_id(self.search, self.scoring, [eval_set], self.run.directions),
        }
        if self.text != BARE_MODEL:
            repairs = sum((collections.Counter(share["repairs"]) for share in shares), collections.Counter())
            event |= {"text_path": dataclasses.asdict(self.text), "repairs": dict(repairs)}
        if self.has_memory:
            similarities = _merged([share["similarities"] for share in shares])
            event["bands"] = scores_by_band(text, similarities, hypotheses, eval_set.references)
        if self.has_memory or self.text != usual_text(self.scoring):
            del event["basis"]  # It would say that this score can be compared with those of training.
        return Result(event, hypotheses)

    def _own_share(self, eval_set: EvalSet, own: slice) -> dict[str, Any]:
        lines, limits = eval_set.sources[own], LimitCounts()

        def check(_done: float) -> None:
            self.group.stop.check()

        limits.add(found := self.translate(lines, check))
        scores = self.translator.score(lines, eval_set.references[0][own], check)
        sums = list(map(token_metrics.sentence_sums, scores))
        similarities = [best.match and best.match.similarity for best, *_ in found]
        hypotheses = [str(best.text) for best, *_ in found]
        return {"hypotheses": hypotheses, "similarities": similarities, "sums": sums, **vars(limits)}


def usual_text(scoring: ScoringOptions) -> TextOptions:
    """The options of the text path in training."""
    return TextOptions() if scoring.text_path else BARE_MODEL


def trained_share(eval_set: EvalSet) -> float | None:
    """None where the training data is not at hand."""
    return None if eval_set.trained_on is None else len(eval_set.trained_on) / len(eval_set.sources)


def _merged(shares: Sequence[list[Any]]) -> list[Any]:
    """The workers' values for every nth sentence, in the order of the set."""
    whole: list[Any] = [None] * sum(map(len, shares))
    for rank, share in enumerate(shares):
        whole[rank :: len(shares)] = share
    return whole
