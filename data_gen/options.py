"""The options that say what text to read and how it becomes a dataset."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.text.directions import Directions
from data_gen.text.languages import Direction
from data_gen.text.lines import check_encoding

_TAG = re.compile(r"(?P<name>[^:]+):(?:<(?P<bracketed>[\w.+-]+)>|(?P<bare>[\w.+-]+))")
_COLUMNS = re.compile(r"(?:(?P<name>[^:,]+):)?(?P<columns>[^,]+(?:,[^,]+)+)")
REPAIRS = ("colour_codes", "pieces", "entities", "mojibake", "c1_controls", "unicode_form", "tokenised")
CERTAIN = "certain"
# One line is enough to be certain of these. The other kinds need a look at the whole corpus.
_PLAIN_DAMAGE = ("colour_codes", "entities", "mojibake", "c1_controls")
ACCELERATORS = "accelerators"


@dataclasses.dataclass(frozen=True)
class DataOptions(Section):
    """The text, and how it becomes a dataset."""

    train: tuple[str, ...] = option(
        (),
        "A training corpus, as [NAME=]PATH. PATH is a prefix (train finds train.en and train.de), "
        "SOURCE,TARGET, one bilingual file (TSV, CSV, JSON, Parquet, xlsx, TMX, XLIFF, PO, TBX, WMT's XML) or an "
        "archive, with ::MEMBER if it holds several corpora. Files may be compressed; globs are allowed.",
    )
    dev: tuple[str, ...] = option(
        (), "A set to score during training, written like --train, or as SOURCE,REFERENCE,REFERENCE."
    )
    test: tuple[str, ...] = option((), "A set to score at the end, written like --dev.")
    hold_out: int = option(
        0, "Take so many seeded pairs out of the training text as the dev set.", minimum=0, maximum=100_000
    )
    download: str | None = option(None, "A corpus to download, such as multi30k. Ignored with --train.")
    download_dir: str | None = option(None, "Where downloads are kept. By default, in the user's cache.")
    source_lang: str = option("en", "The code of the language to translate from. By default, the files' own.")
    target_lang: str = option("de", "The code of the language to translate into. By default, the files' own.")
    both_directions: bool = option(False, "Train and score one model from each of the two languages into the other.")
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
            if not re.fullmatch(r"\w[\w.-]*", code := getattr(self, flag)):
                raise UserError(f"--{flag}={code} is not a language code. Give one such as en or pt-BR.")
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
        return Direction.of(self.source_lang, self.target_lang)

    @property
    def directions(self) -> Directions:
        return Directions([self.direction, self.direction.reversed] if self.both_directions else [self.direction])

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
        """The tag, without its brackets, of each corpus or set that has one."""
        matches = filter(None, map(_TAG.fullmatch, self.corpus_tag))
        return {match["name"]: match["bracketed"] or match["bare"] for match in matches}

    @property
    def chosen_columns(self) -> dict[str | None, list[str]]:
        """The columns given for each corpus or set; those for all the others are under None."""
        matches = filter(None, map(_COLUMNS.fullmatch, self.columns))
        return {match["name"]: [cell.strip() for cell in match["columns"].split(",")] for match in matches}


def direction_flags(directions: Sequence[Direction]) -> dict[str, Any]:
    """The values of `DataOptions` that ask for these directions."""
    source, target = map(str, directions[0])
    return {"source_lang": source, "target_lang": target, "both_directions": len(directions) > 1}


@dataclasses.dataclass(frozen=True)
class RebuildOptions(Section):
    """Replacing what is stored."""

    rebuild: bool = option(False, "Replace what --data_dir holds. Flags left out, but for --limit, keep their values.")
