"""The options of training: what each update is, how often things happen, and when to stop."""

import dataclasses
import math
import re
from typing import Any

import pytimeparse2

from app.config.stop_metric import parse_stop_metric
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.options import temperature_option

_PIECE_COUNT = re.compile(r"[1-9][0-9]{0,4}")
_BEND = re.compile(r"([1-9][0-9]{0,11}):([1-9][0-9]{0,11})")
_NEW_LANGUAGE = re.compile(r"([A-Za-z][\w-]*):([A-Za-z][\w-]*)", re.ASCII)


@dataclasses.dataclass(frozen=True)
class BatchOptions(Section):
    """Batches."""

    batch_tokens: int = option(2048, "Target tokens per update, over the whole cluster.", minimum=1)
    corpus_weight: tuple[str, ...] = option(
        (),
        "NAME:WEIGHT. A corpus gets this share of each batch, for all its directions, out of the sum of the weights; "
        "one that is not named has weight 1. Without any weight, shares follow the sizes.",
    )
    sampling_temperature: float = temperature_option()
    row_length: int | None = option(
        None,
        "Target tokens in a row of a batch; longer pairs get wider rows. 0 makes every row fit the longest pair. "
        "By default a new run takes the quicker.",
        minimum=0,
    )

    def check(self) -> None:
        self.weights()

    def weights(self) -> dict[str, float]:
        weights = {}
        for entry in self.corpus_weight:
            name, _, text = entry.replace("=", ":").rpartition(":")
            try:
                weights[name] = float(text)
            except ValueError:
                weights[name] = math.nan
            if not name or not 0 < weights[name] < math.inf:
                raise UserError(f"--corpus_weight={entry} is not allowed: write NAME:WEIGHT, with a weight above 0.")
        return weights


@dataclasses.dataclass(frozen=True)
class AugmentationOptions(Section):
    """Augmentation, drawn anew for each pass."""

    subword_dropout: float = option(
        0.0, "The chance that a merge of the vocabulary is left out, so that words split anew.", minimum=0, below=1
    )
    join_sentences: float = option(0.0, "The share of pairs that are joined to another.", minimum=0, maximum=1)
    upper_case: float = option(0.0, "The share of pairs that are put into capitals.", minimum=0, maximum=1)
    copy_spans: float = option(
        0.0, "The share of pairs that get a name, number or placeholder on both sides.", minimum=0, maximum=1
    )
    teach_spans: float = option(
        0.0,
        "The share of pairs that get tags, placeholders or a glossary's term, as the text path shows them.",
        minimum=0,
        maximum=1,
    )


@dataclasses.dataclass(frozen=True)
class OptimizerOptions(Section):
    """The optimizer."""

    optimizer: str = option("muon", "muon leaves the embedding, norms and biases to Adam.", choices=("muon", "adam"))
    learning_rate: float = option(0.003, "Adam's peak rate.", above=0)
    muon_learning_rate: float = option(0.01, "Muon's peak rate.", above=0)
    muon_iterations: int = option(
        5, "Iterations that orthogonalize Muon's update. 3 are quicker, and a little rougher.", choices=(3, 5)
    )
    adam_beta1: float = option(0.9, "Decay of Adam's mean gradient.", minimum=0, below=1)
    adam_beta2: float = option(0.98, "Decay of Adam's mean squared gradient.", minimum=0, below=1)
    adam_epsilon: float = option(1e-8, "Added to Adam's denominator.", above=0)
    weight_decay: float = option(0.0, "Decoupled decay (AdamW) of matrices, times the rate.", minimum=0)
    clip_norm: float = option(1.0, "The largest norm of the whole step's gradient; 0 for no limit.", minimum=0)
    ema_decay: float = option(
        0.0, "Keep a moving average of the weights for evaluation and export; 0 for none.", minimum=0, below=1
    )
    precision: str = option(
        "float32", "The type of activations. Weights stay float32.", choices=("float32", "bfloat16")
    )
    relative_learning_rate: float | None = option(
        None,
        "Adam's peak rate as a share of each weight's size at the start, in place of --learning_rate. "
        "It suits pretrained weights, whose sizes differ.",
        above=0,
    )
    zero_start: bool = option(False, "Start the output kernel of each block at zero, so that it first changes nothing.")
    lexical_start: bool = option(
        False, "Start the embeddings of pieces close together if they are spelt or used alike, or translate each other."
    )
    freeze: tuple[str, ...] = option(
        (),
        "A part of the model that keeps its weights: embedding, encoder, decoder, a layer such as encoder_0, "
        "or a block such as decoder_2_feed_forward.",
    )

    @property
    def adam_rate(self) -> float:
        return self.relative_learning_rate or self.learning_rate


@dataclasses.dataclass(frozen=True)
class ScheduleOptions(Section):
    """The learning-rate schedule."""

    schedule: str = option("inverse_sqrt", "The decay after warm-up.", choices=("inverse_sqrt", "linear"))
    warmup_steps: int = option(400, "Steps over which the rate rises to its peak.", minimum=0)
    decay_steps: int | None = option(
        None, "The step at which linear decay ends. By default the run's first --train_steps.", minimum=1
    )
    decay_share: float = option(
        1.0, "The share of --decay_steps spent in linear decay; the rate is flat before.", above=0, maximum=1
    )
    decay_bends: tuple[str, ...] = option(
        (),
        "STEP:END. Up to STEP, the rate is as if --decay_steps were END. From there it falls in a straight line to "
        "the next end. --time_budget records so how it kept the time.",
    )

    def check(self) -> None:
        self.bends()

    def bends(self) -> list[tuple[int, int]]:
        for entry in self.decay_bends:
            if not _BEND.fullmatch(entry):
                raise UserError(f"--decay_bends={entry} is not allowed: write STEP:END, as in 700:1000.")
        return sorted((int(step), int(end)) for step, end in (entry.split(":") for entry in self.decay_bends))


@dataclasses.dataclass(frozen=True)
class LimitOptions(Section):
    """When to stop: the first limit reached ends the run."""

    train_steps: int | None = option(None, "Stop at this step.", minimum=1)
    max_epochs: int | None = option(None, "Stop after this many passes of the first corpus.", minimum=1)
    max_minutes: float | None = option(None, "Stop after this long, summed over restarts.", above=0)
    patience: int | None = option(None, "Stop after this many evaluations without a gain.", minimum=1)


@dataclasses.dataclass(frozen=True)
class SelectionOptions(Section):
    """What counts as better."""

    stop_metric: str = option(
        "bleu",
        "The score behind the best checkpoint and --patience: [SET/]METRIC[:WEIGHT],... for example "
        "bleu:0.8,chrf:0.2. The default set is the mean of each direction's first. loss and ter count as negative.",
    )
    dev_sentences: int = option(
        0, "In training, score at most so many evenly spaced sentences of each dev set; 0 for all.", minimum=0
    )
    min_gain: float = option(0.0, "A gain must exceed this to reset --patience.", minimum=0)
    tune_search: int = option(
        0,
        "At the end, choose the --alpha, --beam_patience, --penalty_ratio, --repetition_penalty and --no_repeat of "
        "each direction, on at most so many dev sentences in all. Giving one of those turns it off.",
        minimum=0,
    )

    def check(self) -> None:
        parse_stop_metric(self.stop_metric)


@dataclasses.dataclass(frozen=True)
class IntervalOptions(Section):
    """How often things happen. The last step is always logged, evaluated and saved."""

    log_every: int = option(100, "Steps between log lines; 0 for the last step only.", minimum=0)
    eval_every: int = option(1000, "Steps between evaluations; 0 for the last step only.", minimum=0)
    checkpoint_every: int = option(1000, "Steps between checkpoints; 0 for the last step only.", minimum=0)
    checkpoint_minutes: float = option(15.0, "Also save after this long; 0 for never.", minimum=0)
    keep_checkpoints: int = option(5, "How many of the latest checkpoints stay, beside the best.", minimum=1)


@dataclasses.dataclass(frozen=True)
class AdaptationOptions(Section):
    """Fitting the vocabulary of --warm_start_from to the new corpus."""

    extend_vocabulary: tuple[str, ...] = option(
        (),
        "A number adds that many pieces, learnt from the corpus. LANGUAGE:RELATED, such as bzd:es, adds a token "
        "for a language that starts as a copy of another's.",
    )
    trim_vocabulary: bool = option(
        False, "Keep only the pieces that the corpus uses, the single characters and the special tokens."
    )

    def check(self) -> None:
        for entry in self.extend_vocabulary:
            if not (_PIECE_COUNT.fullmatch(entry) or _NEW_LANGUAGE.fullmatch(entry)):
                raise UserError(
                    f"--extend_vocabulary={entry} is not allowed: give a number of pieces from 1 to 99999, "
                    "or LANGUAGE:RELATED, such as bzd:es."
                )
        if sum(map(str.isdecimal, self.extend_vocabulary)) > 1:
            raise UserError("--extend_vocabulary has several numbers. Give one.")

    @property
    def new_pieces(self) -> int:
        return sum(int(entry) for entry in self.extend_vocabulary if entry.isdecimal())

    @property
    def new_languages(self) -> dict[str, str]:
        """Each with its related language."""
        return {match[1]: match[2] for match in map(_NEW_LANGUAGE.fullmatch, self.extend_vocabulary) if match}


@dataclasses.dataclass(frozen=True)
class StartOptions(Section):
    """Starting and resuming."""

    allow_changes: bool = option(False, "Resume although options or data that alter the run have changed.")
    warm_start_from: str | None = option(
        None,
        "What a new run takes its weights, architecture and vocabulary from: a run (see --checkpoint), "
        "a Hugging Face model as hf:ORG/NAME[@REVISION], or a folder with one.",
    )
    time_budget: str | None = option(
        None,
        "How long the whole command may take, such as 90s, 20m or 1h30m. Chooses the vocabulary, the model and "
        "the course of training, apart from the flags that are given, and stores that in plan.flags.",
    )
    profile_steps: str | None = option(None, "FIRST-LAST: trace these steps for TensorBoard's profiler.")

    def check(self) -> None:
        self.profiled()
        self.budget_seconds()

    def budget_seconds(self) -> float | None:
        if not self.time_budget:
            return None
        seconds: Any = pytimeparse2.parse(self.time_budget)
        # The library would take 20 for seconds, and 1:30 for minutes and seconds.
        if not (seconds and 1 <= seconds < math.inf and self.time_budget.rstrip()[-1].isalpha()):
            raise UserError(f"--time_budget={self.time_budget} is not allowed: give a time such as 90s, 20m or 1h30m.")
        return seconds

    def profiled(self) -> range:
        if not self.profile_steps:
            return range(0)
        first, _, last = self.profile_steps.replace(",", "-").partition("-")
        if not (first.isdecimal() and last.isdecimal() and 0 < int(first) <= int(last)):
            raise UserError(f"--profile_steps={self.profile_steps} is not allowed: write FIRST-LAST, as in 10-15.")
        return range(int(first), int(last) + 1)
