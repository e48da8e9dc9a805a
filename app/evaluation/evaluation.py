"""Scores a model on a set. Workers share the sentences, and each sentence counts exactly once."""

from typing import Any

from app.cluster.group import WorkerGroup
from app.config.decoding import SearchOptions
from app.config.model import RegularizationOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings
from app.decoding.decoder import Decoder
from app.decoding.forced import PairScorer
from app.evaluation import token_sums
from app.evaluation.text_scores import TextScorer
from app.model.transformer import Transformer
from app.runs.directory import Run
from app.runs.results import Result
from app.translation.translator import Translator, warn_of_limits
from data_gen.base.lines import normalise
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions
from data_gen.vocabulary import add_tag


class Evaluation:
    """Uses whatever weights the model holds when `score` is called."""

    def __init__(self, model: Transformer, run: Run, settings: Settings, team: WorkerGroup) -> None:
        stored = run.record.options
        self._team, self._eos_id = team, run.vocabulary.eos_id
        decoder = Decoder([model], run.vocabulary, settings.section(SearchOptions, stored))
        self._translator = Translator(decoder, team.devices, run.record.longest_source)
        self._pairs = PairScorer([model], self._eos_id, team.devices)
        self._text = TextScorer(
            settings.section(ScoringOptions, stored), settings.section(DataOptions, stored).target_lang
        )
        self._smoothing = run.section(RegularizationOptions).label_smoothing

    def score(self, eval_set: EvalSet, step: int) -> Result:
        """Every worker must call this."""
        team = self._team
        shares = team.all_gather(lambda: self._own_share(eval_set, slice(team.rank, None, team.size)))
        hypotheses = [""] * len(eval_set.sources)
        for rank, share in enumerate(shares):
            hypotheses[rank :: team.size] = share["hypotheses"]
        sums = token_sums.add(share["sums"] for share in shares)
        split, cut_off = (sum(share[key] for share in shares) for key in ("split", "cut_off"))
        warn_of_limits(split, 0, eval_set.name)
        event = {
            "event": "eval",
            "step": step,
            "set": eval_set.name,
            **token_sums.divide(sums, self._smoothing),
            **team.on_chief(lambda: self._text.score(hypotheses, eval_set.references)),
            "cut_off": cut_off,
        }
        return Result(event, hypotheses)

    def _own_share(self, eval_set: EvalSet, own: slice) -> dict[str, Any]:
        check, encode = self._team.stop.check, self._translator.tokenizer.encode
        lines = eval_set.sources[own]
        best = [found[0] for found in self._translator.translate(lines, tag=eval_set.tag, advance=lambda _: check())]
        targets = encode([normalise(line) for line in eval_set.references[0][own]])
        scores = self._pairs.score(encode([add_tag(eval_set.tag, line) for line in lines]), targets, check)
        sums = (
            token_sums.sentence_sums(found, [*ids, self._eos_id]) for found, ids in zip(scores, targets, strict=True)
        )
        return {
            "hypotheses": [translation.text for translation in best],
            "sums": token_sums.add(sums),
            "split": sum(translation.pieces > 1 for translation in best),
            "cut_off": sum(translation.cut_off for translation in best),
        }
