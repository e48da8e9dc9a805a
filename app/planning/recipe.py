"""The rules that turn a corpus, a machine and a time into a vocabulary, a model and a way to train it.

docs/reference/time-budget.md states each rule, and where it was measured.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from app.config.model import ModelOptions
from app.config.settings import section_of
from app.model.shapes import parameter_count
from app.planning.budget import Choice, rounded
from app.planning.machine import Machine

_USEFUL = 0.4  # The share of a machine's matrix-multiply limit that training reaches, over a whole command.
_SPECIAL_PIECES = 259
_LEAST_SECONDS_FOR_XLA = 90


@dataclasses.dataclass(frozen=True)
class Text:
    """A sample of the training text, or all of it."""

    pairs: int  # That a dev set could be drawn from.
    size: int  # The UTF-8 bytes of both sides.
    alphabet: int

    @classmethod
    def of(cls, sources: Sequence[str], targets: Sequence[str], pairs: int) -> "Text":
        text = "".join((*sources, *targets))
        return cls(pairs, len(text.encode()), len(set(text)))


@dataclasses.dataclass(frozen=True)
class Corpus:
    """A built dataset."""

    tokens: int  # Of the target.
    source_tokens: int
    longest: int  # Target.
    vocab_size: int
    augmentable: bool = True
    # With several directions: the size of one corpus whose tokens would be seen as often, and that of a direction.
    effective: tuple[int, int] | None = None


class _Rules:
    """Collects choices. A rule gets the user's value back where there is one, so later rules follow that."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given, self.choices = given, dict[str, Choice]()

    def __call__(self, name: str, value: Any, reason: str) -> Any:
        if name in self.given:
            return self.given[name]
        self.choices[name] = Choice(value, reason)
        return value

    def values(self) -> dict[str, Any]:
        return {name: choice.value for name, choice in self.choices.items()} | {**self.given}


def for_text(text: Text, machine: Machine, seconds: float, given: Mapping[str, Any]) -> dict[str, Choice]:
    """What must be chosen before the dataset is built."""
    choose = _Rules(given)
    if not given.get("vocab_file"):
        width = given.get("hidden_size") or _width(_work(machine, seconds), tokens=text.size / 8)
        merges = 1 / (500 / text.size + 1 / (1450 * math.sqrt(width)))
        size = 8 * math.ceil((_SPECIAL_PIECES + text.alphabet + merges) / 8)
        choose("vocab_size", size, f"for {text.size / 1e6:.2g} MB of text in {text.alphabet:,} characters")
    choose("strip_accelerators", True, "the text path places the marks of menus' keys, so no model need learn that")
    if "dev" not in given and (held := min(text.pairs // 25, 1000)) >= 10:
        choose("hold_out", held, "there is no --dev")
    return choose.choices


def for_new_model(corpus: Corpus, machine: Machine, seconds: float, given: Mapping[str, Any]) -> dict[str, Choice]:
    choose, work = _Rules(given), _work(machine, seconds)
    reason = f"for {work:.1e} operations and {corpus.tokens:,} target tokens"
    step = 2 * given.get("num_heads", 1)
    width = choose("hidden_size", step * math.ceil(_width(work, corpus.tokens) / step), reason)
    heads = max((n for n in range(1, max(4, width // 64) + 1) if width % (2 * n) == 0), default=1)
    choose("num_heads", heads, "four, or one for each 64 of the width")
    gated = choose("activation", "swiglu", "a gated block learns more for its cost").endswith("glu")
    choose("filter_size", 16 * math.ceil(width * (2.75 if gated else 4) / 16), "in proportion to the width")
    for side, layers in (("encoder", 3), ("decoder", 2)):
        choose(f"{side}_layers", max(2, round(layers * math.sqrt(width / 128))), "by the root of the width")

    model = section_of(ModelOptions, choose.values())
    drawn = choose("sampled_softmax", _shortlist(model, corpus, machine), "a large output layer would take most time")
    tokens = trained_tokens(model, corpus, machine, seconds, drawn)
    batch = max(1792 * (tokens / 5e6) ** 0.38, 2048 * machine.replicas if machine.gpu else 0, corpus.longest)
    batch = min(batch, max(corpus.tokens / 8, corpus.longest))
    batch = choose("batch_tokens", 256 * math.ceil(batch / 256), f"for about {tokens:,.0f} tokens in all")
    if given.get("train_steps"):
        tokens = given["train_steps"] * batch
    whole, typical = corpus.effective or (corpus.tokens, corpus.tokens)
    passes = min(tokens / whole, given.get("max_epochs") or math.inf)

    if choose("optimizer", "muon", "it needs fewer steps than Adam") == "muon":
        choose("muon_learning_rate", rounded(0.015 * (128 / width) ** 0.5), "lower for a wider model")
        choose("muon_iterations", 3 if batch < 32 * width else 5, "with a small batch they take much of a step")
    choose("learning_rate", rounded(0.006 * (128 / width) ** 0.75), "lower for a wider model")
    choose("weight_decay", rounded(0.07 * min(1, 3000 * batch / tokens) ** 0.5), "lower for a longer run")
    newest_share = rounded(min(1, max(15 * batch / tokens, 1e-4)))
    choose("ema_decay", round(1 - newest_share, 5), "the mean of the last fifteenth of the steps")
    choose("zero_start", True, "it learns sooner")
    choose("lexical_start", True, "a short run sees most pieces too seldom to place them")
    repeated = f"for about {passes:,.1f} passes over the corpus"
    # A model that is too small to learn the corpus by heart only loses by noise.
    recall = passes * min(1, parameter_count(model, corpus.vocab_size) / (2.5 * whole))
    choose("dropout", round(min(0.3, 0.04 * math.log(max(1, recall))), 2), repeated)
    if seconds >= _LEAST_SECONDS_FOR_XLA:
        choose("xla", True, "the run is long enough to pay for compiling")
    if corpus.augmentable:
        choose("subword_dropout", round(min(0.1, 0.075 * math.log(max(1, recall / 10))), 3), repeated)
        # A small corpus shows few long sentences and names, and has passes to spare for made-up ones.
        scarce = 1 / (1 + (typical / 250_000) ** 2)
        choose("join_sentences", rounded(0.05 + 0.65 * scarce), "for long lines, and lines of several sentences")
        choose("upper_case", 0.003, "for text in capitals")
        choose("copy_spans", rounded(0.01 + 0.14 * scarce), "names, numbers and placeholders are copied")
        # About six thousand sentences teach it, however long the run is.
        choose("teach_spans", rounded(min(0.12, max(0.02, 140_000 / tokens))), "for tags, placeholders and terms")
    return choose.choices


def for_any_model(
    model: ModelOptions, corpus: Corpus, machine: Machine, has_dev: bool, given: Mapping[str, Any], pretrained: bool
) -> dict[str, Choice]:
    """What also holds for fine-tuning. `given` has the batch."""
    choose = _Rules(given)
    if machine.bfloat16 and not pretrained:
        choose("precision", "bfloat16", "this machine has instructions for it")
    layers = model.encoder_layers * corpus.source_tokens / corpus.tokens + 1.5 * model.decoder_layers
    token_bytes = 4 * (layers * (16 * model.hidden_size + 4 * model.filter_size) + 3 * corpus.vocab_size)
    if (parts := math.ceil(given["batch_tokens"] * token_bytes / (machine.memory / 2))) > machine.replicas:
        choose("micro_batches", parts, "a part fits in memory")
    if has_dev:
        choose("stop_metric", "bleu,chrf", "BLEU alone is mostly chance while it is low")
    return choose.choices


def trained_tokens(model: ModelOptions, corpus: Corpus, machine: Machine, seconds: float, drawn: int = 0) -> float:
    """About how many target tokens a run trains on, at six operations for each weight. `drawn` is --sampled_softmax."""
    pieces = min(drawn or corpus.vocab_size, corpus.vocab_size)
    return _work(machine, seconds) / (6 * (pieces * model.hidden_size + _layer_weights(model, corpus)))


def _work(machine: Machine, seconds: float) -> float:
    return _USEFUL * machine.flops * seconds


def _width(work: float, tokens: float) -> int:
    """More work affords a wider model, as far as the corpus can fill one."""
    width = min(136 * (work / 5e13) ** 0.15, 256 * (tokens / 450_000) ** 0.3)
    step = 32 if width < 256 else 64
    return max(64, step * round(width / step))


def _shortlist(model: ModelOptions, corpus: Corpus, machine: Machine) -> int:
    """So many pieces cost a sixth of the layers. A GPU multiplies so quickly that it may gain nothing."""
    pieces = max(_layer_weights(model, corpus) / (6 * model.hidden_size), corpus.vocab_size / 8, 1024)
    return 0 if machine.gpu or 2 * pieces > corpus.vocab_size else 128 * int(pieces / 128) + 64


def _layer_weights(model: ModelOptions, corpus: Corpus) -> float:
    """That work for each target token. About half of them work on the source."""
    return parameter_count(model, 0) * (1 + corpus.source_tokens / corpus.tokens) / 2
