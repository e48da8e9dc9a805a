"""The options of decoding."""

import dataclasses
import re

from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option


@dataclasses.dataclass(frozen=True)
class SearchOptions(Section):
    """Search."""

    beam_size: int = option(4, "Hypotheses kept at each step; 1 is greedy search.", minimum=1, maximum=256)
    alpha: float = option(0.6, "A score is log-probability / ((5 + tokens) / 6) ** alpha.", minimum=0, maximum=10)
    beam_patience: int = option(
        0,
        "Above 0, search as CTranslate2 does: a score is log-probability / tokens ** alpha, and a search ends once "
        "so many times --beam_size hypotheses have.",
        minimum=0,
        maximum=64,
    )
    penalty_ratio: float | None = option(
        None, "The tokens in that formula count only up to this multiple of the source's.", above=0, maximum=100
    )
    no_repeat: int = option(
        0, "Beam search never repeats a run of so many tokens; 0 allows any repeat.", minimum=0, maximum=32
    )
    repetition_penalty: float | None = option(
        None,
        "Beam search divides the logit of each token that it has written by this, or multiplies a negative one.",
        minimum=1,
        maximum=100,
    )
    min_length: int = option(1, "The fewest visible tokens in a translation.", minimum=0)
    max_length_ratio: float = option(2.0, "Output tokens allowed for each source token.", minimum=0, maximum=100)
    extra_length: int = option(10, "Output tokens allowed beyond that.", minimum=1, maximum=10_000)
    decode_batch_size: int = option(64, "The most sentences in a batch. A CPU takes several batches.", minimum=1)

    @property
    def forbidden_run(self) -> int:
        """`no_repeat` for a library that would also apply it to a greedy search."""
        return self.no_repeat if self.beam_size > 1 else 0


TUNED = ("alpha", "beam_patience", "penalty_ratio", "no_repeat", "repetition_penalty")  # By --tune_search.


@dataclasses.dataclass(frozen=True)
class SamplingOptions(Section):
    """Sampling."""

    sampling: bool = option(False, "Draw each token at random, from --seed, in place of beam search.")
    temperature: float = option(1.0, "Below 1 sharpens the distribution that is sampled.", above=0)
    top_k: int = option(10, "Sample among this many likeliest tokens; 0 for all.", minimum=0)


@dataclasses.dataclass(frozen=True)
class TagOptions(Section):
    """Source tags."""

    source_tag: str | None = option(None, "A tag from training (--corpus_tag) to put before each source line.")


@dataclasses.dataclass(frozen=True)
class TranslationOptions(Section):
    """Ensembles and n-best lists."""

    ensemble: tuple[str, ...] = option(
        (), "Another run with the same vocabulary, as RUN[:CHECKPOINT], whose probabilities are averaged in."
    )
    n_best: int = option(1, "Translations of each line: the best of the beam, or samples.", minimum=1, maximum=256)


@dataclasses.dataclass(frozen=True)
class TextOptions(Section):
    """The text path."""

    split_sentences: bool = option(True, "Translate each sentence of a line by itself.")
    protect: bool = option(
        True,
        "Keep placeholders, tags, addresses, numbers and emoji, handle capitals and invisible characters, pass "
        "through what has no words, and shorten loops.",
    )
    glossary: str | None = option(None, "Terms and the translations that they must get, as TSV, CSV or TBX.")
    placeholder: tuple[str, ...] = option((), "A regular expression for a further kind of text that must be kept.")
    accelerator: str | None = option(
        None,
        "The character that marks a menu's key, such as & or _, or none. By default the catalogue's, or else any of "
        "_ & ~ in a short label.",
    )

    def check(self) -> None:
        for flag in ("glossary", "placeholder", "accelerator"):
            if getattr(self, flag) and not self.protect:
                raise UserError(f"--{flag} protects its text, so it cannot go with --noprotect. Remove one.")
        if self.accelerator not in (None, "none") and not re.fullmatch(r"_|[^\w\s]", self.accelerator or ""):
            raise UserError(f"--accelerator={self.accelerator} is not allowed: give one mark, such as & or _, or none.")
        for pattern in self.placeholder:
            try:
                if re.fullmatch(pattern, ""):
                    raise re.error("it matches an empty text")
            except (re.error, OverflowError) as error:
                raise UserError(f"--placeholder={pattern} is not allowed: {error}. Mend the expression.") from None


BARE_MODEL = TextOptions(split_sentences=False, protect=False)
