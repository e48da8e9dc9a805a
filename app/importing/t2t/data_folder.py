"""Finds the shards and the vocabulary in tensor2tensor's `--data_dir`."""

import dataclasses
import functools
import logging
import re
from pathlib import Path

from app.importing.t2t.problems import Problem
from data_gen.errors import UserError

log = logging.getLogger(__name__)

_SHARD = re.compile(r"(?P<problem>.+)-(?P<split>train|dev|test)-(?P<index>[0-9]{5})-of-(?P<total>[0-9]{5})")
_NOT_THEIRS = ("vocab.model", "vocab.recipe.json")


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
        files = [file for file in sorted(self.path.glob("vocab.*")) if file.name not in _NOT_THEIRS]
        own = [file for file in files if problem and file.name.startswith(f"vocab.{problem.base}.")]
        candidates = own or files
        names = ", ".join(file.name for file in candidates)
        if len(candidates) == 2 and candidates[0].stem == candidates[1].stem and _has_language(candidates[0]):
            raise UserError(
                f"{self.path} has a vocabulary for each language ({names}), and Lockstep has one for both. "
                "Build a dataset from the text with `lockstep datagen --train=CORPUS`, and train a new model."
            )
        if len(candidates) > 1:
            raise UserError(f"{self.path} has several vocabularies: {names}. Choose one with --vocab_file.")
        if candidates and not own:
            log.info("Taking %s as the vocabulary. --vocab_file names another.", candidates[0])
        return candidates[0] if candidates else None


def _has_language(file: Path) -> bool:
    return bool(re.fullmatch(r"\.[a-z]{2}", file.suffix))
