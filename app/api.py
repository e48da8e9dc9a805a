"""Lockstep from Python.

    from app.api import load

    model = load("runs/multi30k", beam_size=5)
    model.translate(["A dog runs on the beach."])

Bad input raises `UserError`, with the message that the command line would print.
"""

import dataclasses
import difflib
import functools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from app.cluster.group import WorkerGroup
from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions, TagOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.settings import Parser, Settings, names_of
from app.config.translating import TranslationOptions
from app.runs.trained_model import TrainedModel, require_same_languages
from data_gen.base.lines import normalise
from data_gen.corpora.corpus import NOT_UNICODE
from data_gen.errors import UserError
from data_gen.options import DataOptions
from data_gen.vocabulary import add_tag

if TYPE_CHECKING:
    from app.decoding.forced import PairScorer
    from app.model.transformer import Transformer
    from app.translation.translator import Translation, Translator

__all__ = ["Model", "PairScore", "UserError", "load"]

SECTIONS = (CheckpointOptions, TranslationOptions, SearchOptions, SamplingOptions, TagOptions, DeviceOptions)

_SEEDS = 2**31  # No --seed reaches this, so the second sample of one seed is never the first of another.


@dataclasses.dataclass(frozen=True)
class PairScore:
    loss: float  # The mean negative log-likelihood of a target token.
    log_probability: float
    tokens: int  # With EOS.


def load(run: str | os.PathLike[str], **options: Any) -> "Model":
    """Opens a run. `options` are the flags of `translate`, such as `checkpoint="average"` or `beam_size=1`."""
    known = [*names_of(*SECTIONS), "seed"]
    for name in options.keys() - known:
        nearest = difflib.get_close_matches(name, known, n=1)
        remedy = f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
        raise UserError(f"unknown option {name}. {remedy}")
    others = options.get("ensemble") or ()
    others = tuple(others) if isinstance(others, Iterable) and not isinstance(others, str) else (others,)
    # Through the parser of flags, which checks each value's type.
    arguments = Settings({**options, "ensemble": others, "output_dir": os.fspath(run)}).arguments()
    return Model.of(Parser((*SECTIONS, LocationOptions, DataOptions)).parse(arguments)[1])


class Model:
    """A run, or an ensemble of runs. Making one checks everything; TensorFlow loads on its first use."""

    def __init__(self, snapshots: list[TrainedModel], settings: Settings) -> None:
        self.snapshots, self._run = snapshots, snapshots[0].run
        for other in snapshots[1:]:
            if other.run.vocabulary.sha256 != self._run.vocabulary.sha256:
                raise UserError(
                    f"--ensemble: {other.run.path} has another vocabulary than {self._run.path}. "
                    "Train the runs of an ensemble on one --data_dir, or with one --vocab_file."
                )
        require_same_languages("ensemble", snapshots)
        self.source_lang, self.target_lang = self._run.languages
        self._source_tag = settings.section(TagOptions).source_tag
        self._tag(None)
        self._count = settings.section(TranslationOptions).n_best
        self._sampling, self._seed = settings.section(SamplingOptions), settings.section(DataOptions).seed
        self._search = settings.section(SearchOptions, self._run.record.options)
        if self._count > self._search.beam_size and not self._sampling.sampling:
            if "beam_size" in settings.typed:
                raise UserError(f"--n_best={self._count} needs a --beam_size of at least {self._count}.")
            self._search = dataclasses.replace(self._search, beam_size=self._count)
        self._team, self._devices = WorkerGroup(), settings.section(DeviceOptions)
        self.decoding_batches: float | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Model":
        choice, others = settings.section(CheckpointOptions).checkpoint, settings.section(TranslationOptions).ensemble
        first = TrainedModel.open(settings.section(LocationOptions).run, choice)
        # A step is a place in one run's history, and says nothing about another's.
        choice = "best" if choice.isdecimal() else choice
        return cls([first, *(TrainedModel.named("ensemble", value, choice) for value in others)], settings)

    def translate(self, lines: Iterable[str], source_tag: str | None = None) -> list[str]:
        """The best translation of each line. A blank line gives a blank one."""
        return [best.text for best, *_ in self.n_best(lines, source_tag)]

    def n_best(
        self,
        lines: Iterable[str],
        source_tag: str | None = None,
        *,
        first_line: int = 0,
        advance: Callable[[float], None] = lambda _: None,
    ) -> list[list["Translation"]]:
        """The `n_best` translations of each line, with their scores, best first.

        A sample depends on the seed and on its line's number, counted from `first_line`. `advance` is told how
        many more lines are done.
        """
        texts, tag, draws = _checked(lines), self._tag(source_tag), self._count if self._sampling.sampling else 1
        rounds = [
            self._translator.translate(
                texts,
                tag=tag,
                seed=self._seed + draw * _SEEDS,
                first_line=first_line,
                advance=lambda done: advance(done / draws),
            )
            for draw in range(draws)
        ]
        if draws == 1:
            return rounds[0]
        return [
            sorted((each for (each,) in drawn), key=lambda each: -each.score) for drawn in zip(*rounds, strict=True)
        ]

    def score(self, sources: Iterable[str], targets: Iterable[str], source_tag: str | None = None) -> list[PairScore]:
        """How likely the model finds each target as the translation of its source."""
        tag = self._tag(source_tag)
        left, right = [add_tag(tag, line) for line in _checked(sources)], _checked(targets)
        if len(left) != len(right):
            raise UserError(f"there are {len(left)} sources but {len(right)} targets. Give one target for each.")
        encode = self._run.vocabulary.encode
        found = [scores.log_probabilities for scores in self._scorer.score(encode(left), encode(right))]
        totals = [(float(each.sum(dtype="float64")), len(each)) for each in found]
        return [PairScore(abs(total) / tokens, total, tokens) for total, tokens in totals]

    def _tag(self, given: str | None) -> str | None:
        """The tag of a call, or else the model's own. Every run of an ensemble must know it."""
        first, *_ = [snapshot.run.check_tag(given or self._source_tag) for snapshot in self.snapshots]
        return first

    @functools.cached_property
    def _networks(self) -> list["Transformer"]:
        self._team.start(self._devices, decoding_batches=self.decoding_batches)
        strategy = self._team.strategy
        from app.translation.loading import load_model

        return [load_model(snapshot.run, snapshot.weights, strategy) for snapshot in self.snapshots]

    @functools.cached_property
    def _translator(self) -> "Translator":
        networks = self._networks
        from app.decoding.decoder import Decoder
        from app.translation.translator import Translator

        decoder = Decoder(networks, self._run.vocabulary, self._search, self._sampling, self._count)
        return Translator(decoder, self._team.devices, min(each.run.record.longest_source for each in self.snapshots))

    @functools.cached_property
    def _scorer(self) -> "PairScorer":
        networks = self._networks
        from app.decoding.forced import PairScorer

        return PairScorer(networks, self._run.vocabulary.eos_id, self._team.devices)


def _checked(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str | bytes):
        raise UserError("give a list of sentences, not one string: [text].")
    texts = list(lines)
    for index, text in enumerate(texts):
        if not isinstance(text, str) or NOT_UNICODE.search(text):
            raise UserError(f"item {index} is not valid text: {text!r:.60}. Give a string for each sentence.")
    return list(map(normalise, texts))
