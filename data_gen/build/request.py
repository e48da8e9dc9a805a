"""Turns the data flags into what is asked for: options, files and sets, given what is stored already."""

import dataclasses
import functools
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from data_gen.base.paths import expand_home, refuse_url
from data_gen.build.corpus_hashes import changed_text
from data_gen.build.eval_sets import read_eval_sets
from data_gen.corpora.specs import CorpusFiles, locate
from data_gen.dataset import EvalSet
from data_gen.dataset.manifest import ROLES
from data_gen.dataset.recipe import Recipe, kept_options
from data_gen.errors import UserError
from data_gen.options import DataOptions
from data_gen.vocabulary import Vocabulary, load_vocabulary


@dataclasses.dataclass(frozen=True)
class Stored:
    """What a data folder holds: a dataset, or a vocabulary alone. An imported dataset has no recipe."""

    vocabulary: Vocabulary
    recipe: Recipe | None
    is_dataset: bool
    # Of a vocabulary alone: the digest of the `Cleaner` that chose its text.
    cleaning: str | None = None


class Request:
    def __init__(self, options: DataOptions, given: Collection[str], stored: Stored | None) -> None:
        self.given, self.stored = given, stored
        self.options = stored.recipe.fill_in(options, given) if stored and stored.recipe else options
        self.download = None if options.train else options.download
        self.corpora: list[CorpusFiles] = []
        # By role; a role that no flag speaks of is absent.
        self.sets: dict[str, list[EvalSet]] = {}

    def find_files(self, building: bool) -> None:
        """Locates the corpora and reads the sets. A download that is stored already needs no network."""
        options, recipe = self.options, self.stored and self.stored.recipe
        specs = {flag: getattr(options, flag) for flag in ("train", *ROLES)}
        if self.download and (building or not recipe or recipe.download != self.download):
            from data_gen.download import fetch_corpus  # Its libraries are slow to import.

            fetched = fetch_corpus(self.download, options.source_lang, options.target_lang, options.download_dir)
            specs = {flag: specs[flag] or getattr(fetched, flag) for flag in specs}
            specs |= {role: getattr(options, role) for role in ROLES if role in self.given}
        if building and not specs["train"]:
            raise UserError("There is no training text. Give a corpus with --train, or name one with --download.")
        self.corpora = locate(specs["train"], "train", options)
        self.sets = {
            role: read_eval_sets(specs[role], role, options) for role in ROLES if specs[role] or role in self.given
        }

    def check_names(self, corpora: Sequence[str], sets: Mapping[str, Sequence[EvalSet]]) -> None:
        """No two sets share a name, and a flag that uses a name must mean something."""
        set_names = [each.name for members in sets.values() for each in members]
        names = dict.fromkeys([*corpora, *set_names])
        if clash := next((name for name in set_names if name == "train" or set_names.count(name) > 1), None):
            raise UserError(f"The name {clash} is taken, so a set cannot have it. Give another as NAME=PATH.")
        for flag, used in (("corpus_tag", self.options.tags), ("columns", self.options.chosen_columns)):
            inherited = self.stored.recipe.options[flag] if self.stored and self.stored.recipe else []
            for name in used:
                if name and name not in names and not any(old.startswith(f"{name}:") for old in inherited):
                    raise UserError(f"--{flag} names {name}, but the corpora and sets are: {', '.join(names)}.")
        tags = {self.options.tags.get(name) for name in corpora}
        for each in (each for members in sets.values() for each in members):
            if each.tag and each.tag not in tags:
                raise UserError(f"Set {each.name} has the tag {each.tag}, which no corpus has. Check --corpus_tag.")

    @functools.cached_property
    def own_vocabulary(self) -> Vocabulary | None:
        """The vocabulary that the user brings now, or brought before."""
        if self.options.vocab_file:
            refuse_url("vocab_file", self.options.vocab_file)
            return load_vocabulary(expand_home(self.options.vocab_file))
        stored = self.stored
        brought = stored and stored.recipe and stored.recipe.own_vocabulary and "vocab_file" not in self.given
        return stored.vocabulary if stored and brought else None

    def changes(self) -> list[str]:
        """How the request differs from what is stored, in ways that would give other bytes."""
        assert self.stored
        recipe, own = self.stored.recipe, self.own_vocabulary
        if own and own.sha256 != self.stored.vocabulary.sha256:
            return ["--vocab_file is another vocabulary"]
        if own and not self.stored.is_dataset:
            return []
        if not recipe:
            return ["it was imported, not built from text"] if self.corpora else []
        if recipe.own_vocabulary and not own:
            return ["its vocabulary came from --vocab_file"]
        # Where there is text, a vocabulary alone follows other cleaning by being learnt again.
        cleaning = self.stored.is_dataset or not self.corpora
        changes = recipe.changed_options(self.options, bool(self.corpora), cleaning)
        return changes or (changed_text(recipe, self.corpora, self.options) if self.corpora else [])

    def recipe(self, corpora: list[dict[str, Any]], sampled: bool) -> Recipe:
        return Recipe(kept_options(self.options), corpora, self.download, self.own_vocabulary is not None, sampled)

    def log_inherited(self) -> None:
        defaults = kept_options(DataOptions())
        for name, value in kept_options(self.options).items():
            if self.stored and name not in self.given and value != defaults[name]:
                shown = ", ".join(value) if isinstance(value, tuple) else value
                logging.getLogger(__name__).info("Keeping the stored --%s (%s).", name, shown)
