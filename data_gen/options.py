"""The options that say what text to read and how it becomes a dataset."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any

from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.text.directions import Directions
from data_gen.text.languages import Direction, Language
from data_gen.text.lines import check_encoding

_TAG = re.compile(r"(?P<name>[^:]+):(?:<(?P<bracketed>[\w.+-]+)>|(?P<bare>[\w.+-]+))")
_COLUMNS = re.compile(r"(?:(?P<name>[^:,]+):)?(?P<columns>[^,]+(?:,[^,]+)+)")
REPAIRS = ("colour_codes", "pieces", "entities", "mojibake", "c1_controls", "unicode_form", "apostrophes", "tokenised")
CERTAIN = "certain"
# One line is enough to be certain of these. The other kinds need a look at the whole corpus.
_PLAIN_DAMAGE = ("colour_codes", "entities", "mojibake", "c1_controls")
ACCELERATORS = "accelerators"
_MOST_LANGUAGES = 250


def temperature_option() -> Any:
    """One flag serves the vocabulary's sample and the batches."""
    return option(
        3.0,
        "Each direction's share of the batches, and of the text that the vocabulary is learnt from, follows its "
        "size to the power of one over this. 1 follows the sizes, and a high value gives equal shares.",
        minimum=1,
    )


@dataclasses.dataclass(frozen=True)
class DataOptions(Section):
    """The text, and how it becomes a dataset."""

    train: tuple[str, ...] = option(
        (),
        "A training corpus, as [NAME=]PATH. PATH is a prefix (train finds train.en and train.de), "
        "SOURCE,TARGET, one bilingual file (TSV, CSV, JSON, Parquet, xlsx, TMX, XLIFF, PO, TBX, WMT's XML) or an "
        "archive, with ::MEMBER if it holds several corpora. Files may be compressed; globs are allowed, and "
        "{lang} stands for each language.",
    )
    dev: tuple[str, ...] = option(
        (), "A set to score during training, written like --train, or as SOURCE,REFERENCE,REFERENCE."
    )
    test: tuple[str, ...] = option((), "A set to score at the end, written like --dev.")
    hold_out: int = option(
        0,
        "Take so many seeded pairs of each two languages out of training, as the dev set.",
        minimum=0,
        maximum=100_000,
    )
    download: str | None = option(None, "A corpus to download, such as multi30k. Ignored with --train.")
    download_dir: str | None = option(None, "Where downloads are kept. By default, in the user's cache.")
    source_lang: str = option(
        "en", "The code of the language to translate from, or several joined by commas. By default, the files' own."
    )
    target_lang: str = option(
        "de", "The code of the language to translate into, or several joined by commas. By default, the files' own."
    )
    both_directions: bool = option(False, "Also train and score the way back, from each target into each source.")
    sampling_temperature: float = temperature_option()
    columns: tuple[str, ...] = option(
        (),
        "Which columns, JSON keys or TMX languages to read, as [NAME:]SOURCE,TARGET: names, or numbers "
        "from 1. NAME limits it to one corpus or set.",
    )
    encoding: str | None = option(None, "The encoding of files that have no BOM and name none, such as cp1252.")
    skip_undecodable: bool = option(False, "Drop and count training pairs whose bytes are not valid text.")
    corpus_tag: tuple[str, ...] = option(
        (), "NAME:TAG puts the token <TAG> before each source sentence of that corpus or set."
    )
    limit: int | None = option(None, "Use only the first so many pairs of each corpus.", minimum=1)
    max_length: int = option(256, "Drop training pairs with more tokens than this on a side, counting EOS.", minimum=2)
    length_ratio: float = option(
        4.0, "Drop training pairs with one side this many times as long as the other; 0 keeps all.", minimum=0
    )
    keep_copies: bool = option(
        False, "Keep pairs with the same text on both sides, even in words that others translate."
    )
    keep_duplicates: bool = option(False, "Keep repeats of a training pair.")
    keep_overlap: bool = option(False, "Keep training pairs that share a sentence with a dev or test set.")
    repair: str = option(
        CERTAIN,
        f"What to repair in the training text: what is certain, all, none, or some of {', '.join(REPAIRS)}, "
        "joined by commas.",
    )
    strip_accelerators: bool = option(False, "Take the marks of menus' keys, as in _Open, out of the training pairs.")
    filter: bool = option(
        True, "Learn from each corpus which pairs are misaligned, incomplete or in another language, and drop them."
    )
    allow_misaligned: bool = option(False, "Train on pairs, ranges and corpora that look misaligned or swapped.")
    vocab_size: int = option(
        8000, "The most pieces in the joint vocabulary. A small corpus gets fewer.", minimum=1, maximum=10**6
    )
    vocab_sample: int = option(
        500_000, "The most pairs to learn the vocabulary from: a seeded sample of all corpora.", minimum=1
    )
    vocab_file: str | None = option(
        None, "Your own SentencePiece model or tensor2tensor vocabulary, to use instead of learning one."
    )
    seed: int = option(1, "The seed of everything random.", minimum=0, maximum=2**31 - 1)
    data_processes: int | None = option(
        None, "Processes that build the dataset. By default, one per core.", minimum=1, maximum=256
    )

    def check(self) -> None:
        for flag in ("source_lang", "target_lang"):
            codes = _listed(value := getattr(self, flag))
            if not all(re.fullmatch(r"\w[\w.-]*", code) for code in codes):
                raise UserError(f"--{flag}={value} is not a language code. Give one such as pt-BR, or a list: de,fr.")
            if len(set(codes)) < len(codes) or len(codes) > _MOST_LANGUAGES:
                raise UserError(f"--{flag}={value} may list each language once, and {_MOST_LANGUAGES} in all.")
            spelt: dict[str, str] = {}
            for each in map(Language, codes if codes[1:] else ()):
                if (first := spelt.setdefault(each.tag, each)) != each and each.closeness(first):
                    raise UserError(f"--{flag}={value}: {first} and {each} are one language. List only one of them.")
        if self.hold_out and self.dev:
            raise UserError("--hold_out makes a dev set, and --dev gives one. Remove one of them.")
        if 0 < self.length_ratio < 1:
            raise UserError(f"--length_ratio={self.length_ratio} must be at least 1, or 0 to keep all pairs.")
        for entry in self.corpus_tag:
            if not _TAG.fullmatch(entry):
                raise UserError(f"--corpus_tag={entry} must be NAME:TAG, with a tag of letters, digits and . _ + -")
        for entry in self.columns:
            if not _COLUMNS.fullmatch(entry):
                raise UserError(f"--columns={entry} must be [NAME:]SOURCE,TARGET, such as 2,3 or news:en,de.")
        if not {*self._repair_names} <= {*REPAIRS, "all", "none", CERTAIN}:
            raise UserError(f"--repair={self.repair} must be certain, all, none, or some of {','.join(REPAIRS)}.")
        if self.encoding is not None:
            check_encoding(self.encoding)

    @property
    def direction(self) -> Direction:
        """The first."""
        return self.directions[0]

    @functools.cached_property
    def directions(self) -> Directions:
        """All that the flags ask for. A dataset has those for which there is text."""
        sources, targets = (list(map(Language, _listed(each))) for each in (self.source_lang, self.target_lang))
        if len(sources + targets) > 2:  # One language has one spelling.
            targets = [next((each for each in sources if each.closeness(own) == 2), own) for own in targets]
        ways = list(itertools.starmap(Direction, itertools.product(sources, targets)))
        ways = [each for each in ways if len(ways) == 1 or each.source != each.target] or ways[:1]
        return Directions(dict.fromkeys([*ways, *(each.reversed for each in ways if self.both_directions)]))

    @property
    def _repair_names(self) -> list[str]:
        return self.repair.replace(",", " ").split()

    @property
    def repairs(self) -> tuple[str, ...]:
        names = {*self._repair_names, *([ACCELERATORS] if self.strip_accelerators else [])}
        names |= {*(REPAIRS if "all" in names else ()), *(_PLAIN_DAMAGE if CERTAIN in names else ())}
        return tuple(kind for kind in (*REPAIRS, CERTAIN, ACCELERATORS) if kind in names)

    @property
    def tags(self) -> dict[str, str]:
        """The tags, without their brackets, of each corpus or set that has any. Spaces lie between several."""
        found: dict[str, dict[str, None]] = {}
        for match in filter(None, map(_TAG.fullmatch, self.corpus_tag)):
            found.setdefault(match["name"], {})[match["bracketed"] or match["bare"]] = None
        return {name: " ".join(tags) for name, tags in found.items()}

    @property
    def chosen_columns(self) -> dict[str | None, list[str]]:
        """The columns given for each corpus or set; those for all the others are under None."""
        matches = filter(None, map(_COLUMNS.fullmatch, self.columns))
        return {match["name"]: [cell.strip() for cell in match["columns"].split(",")] for match in matches}


def _listed(languages: str) -> list[str]:
    return [code.strip() for code in languages.split(",")]


def direction_flags(directions: Sequence[Direction]) -> dict[str, Any]:
    """The values of `DataOptions` that ask for these directions."""
    there, back = directions[: len(directions) // 2], directions[len(directions) // 2 :]
    both = [each.reversed for each in there] == list(back)
    ways = Directions(there if both else directions)
    source, target = (
        ",".join(each for each in ways.languages if each in side) for side in (ways.sources, ways.targets)
    )
    return {"source_lang": source, "target_lang": target, "both_directions": both}


@dataclasses.dataclass(frozen=True)
class RebuildOptions(Section):
    """Replacing what is stored."""

    rebuild: bool = option(False, "Replace what --data_dir holds. Flags left out, but for --limit, keep their values.")
