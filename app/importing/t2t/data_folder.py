"""tensor2tensor's `--data_dir`: what a problem's name says, and where its shards and its vocabulary are."""

import dataclasses
import functools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from app.config.general import local_path
from data_gen.errors import UserError
from data_gen.vocabulary import Vocabulary, load_vocabulary

log = logging.getLogger(__name__)

_SHARD = re.compile(r"(?P<problem>.+)-(?P<split>train|dev|test)-(?P<index>[0-9]{5})-of-(?P<total>[0-9]{5})")
_LOCKSTEP_FILES = ("vocab.model", "vocab.recipe.json")
# tensor2tensor's corpus has a later News Commentary, and is otherwise the same.
_WMT_VOCAB_SIZES = {"translate_ende_wmt32k": 32768, "translate_ende_wmt8k": 8192}
_TRANSLATION = re.compile(r"translate_(?=en|..en)(?P<source>[a-z]{2})(?P<target>[a-z]{2})(?![a-z])_?(?P<corpus>.*)")


@dataclasses.dataclass(frozen=True)
class Problem:
    name: str

    def __post_init__(self) -> None:
        if self.base.endswith(("_copy", "_characters")):
            raise UserError(
                f"the problem {self.name} is not supported: Lockstep imports translation on subwords or tokens. "
                "Build a dataset from its text with `lockstep datagen --train=CORPUS`."
            )

    @property
    def base(self) -> str:
        """The name in its files' names, which has no `_rev`."""
        return self.name.removesuffix("_rev")

    @property
    def is_reversed(self) -> bool:
        return self.name != self.base

    @property
    def names_languages(self) -> bool:
        return bool(_TRANSLATION.fullmatch(self.base))

    def languages(self) -> dict[str, str]:
        """`source_lang` and `target_lang`. A name without language codes counts as English to German."""
        match = _TRANSLATION.fullmatch(self.base)
        codes = [match["source"], match["target"]] if match else ["en", "de"]
        return dict(zip(("source_lang", "target_lang"), codes[::-1] if self.is_reversed else codes, strict=True))

    def download_options(self) -> dict[str, Any] | None:
        """The options that fetch its corpus, if `download` knows it."""
        from data_gen.download.catalogue import knows  # Its libraries are slow to import.

        if self.base in _WMT_VOCAB_SIZES:
            return {"download": "wmt14", "vocab_size": _WMT_VOCAB_SIZES[self.base], **self.languages()}
        match = _TRANSLATION.fullmatch(self.base)
        corpus = match["corpus"] if match else self.base.removeprefix("translate_")
        return {"download": corpus, **self.languages()} if knows(corpus) else None


@dataclasses.dataclass(frozen=True)
class DataFolder:
    path: Path

    @functools.cached_property
    def _shards(self) -> list[re.Match[str]]:
        matches = (_SHARD.fullmatch(file.name) for file in sorted(self.path.glob("*-of-*")))
        return [match for match in matches if match and not match["problem"].endswith("-unshuffled")]

    def problems(self) -> list[str]:
        """The problems that have shards here."""
        return sorted({match["problem"] for match in self._shards})

    def shards(self, problem: Problem, split: str) -> list[Path]:
        found = [match for match in self._shards if (match["problem"], match["split"]) == (problem.base, split)]
        names = [match[0] for match in found]
        for total in sorted({match["total"] for match in found}):
            expected = (f"{problem.base}-{split}-{index:05d}-of-{total}" for index in range(int(total)))
            if missing := sorted(set(expected).difference(names)):
                more = f", and so are {len(missing) - 1} more" if missing[1:] else ""
                raise UserError(f"the shard {self.path / missing[0]} is missing{more}. Copy every shard.")
        return [self.path / name for name in names]

    def vocabulary_file(self, problem: Problem | None) -> Path | None:
        """The problem's own, or else the only one: some problems use another's, and older versions other names."""
        files = [file for file in sorted(self.path.glob("vocab.*")) if file.name not in _LOCKSTEP_FILES]
        own = [file for file in files if problem and file.name.startswith(f"vocab.{problem.base}.")]
        candidates = own or files
        names = ", ".join(file.name for file in candidates)
        if (
            len(candidates) == 2
            and candidates[0].stem == candidates[1].stem
            and re.fullmatch(r"\.[a-z]{2}", candidates[0].suffix)
        ):
            raise UserError(
                f"{self.path} has a vocabulary for each language ({names}), and Lockstep has one for both. "
                "Build a dataset from the text with `lockstep datagen --train=CORPUS`, and train a new model."
            )
        if len(candidates) > 1:
            raise UserError(f"{self.path} has several vocabularies: {names}. Choose one with --vocab_file.")
        if candidates and not own:
            log.info("Taking %s as the vocabulary. --vocab_file names another.", candidates[0])
        return candidates[0] if candidates else None


def read_vocabulary(
    named: str | None, folders: Sequence[DataFolder], problem: Problem | None
) -> tuple[Path, Vocabulary]:
    """The file of `--vocab_file`, or else that of the first folder that has one, and its content."""
    found = (folder.vocabulary_file(problem) for folder in folders)
    if not (file := local_path("vocab_file", named) if named else next(filter(None, found), None)):
        raise UserError(f"{folders[0].path} has no vocabulary (vocab.*). Give the problem's as --vocab_file.")
    return file, load_vocabulary(file)
