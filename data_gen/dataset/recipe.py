"""What a dataset or a vocabulary was made from, and whether a new request asks for the same."""

import dataclasses
import typing
from collections.abc import Collection, Mapping
from typing import Any

from data_gen.options import DataOptions

# These matter only through the text that they give.
_READING = ("columns", "encoding", "skip_undecodable")
_LEARNING = ("vocab_size", "vocab_sample")
_SELECTING = ("source_lang", "target_lang", "limit")
_CLEANING = ("max_length", "length_ratio", "keep_copies", "keep_duplicates", "keep_overlap")
_KEPT = (*_READING, *_LEARNING, *_SELECTING, *_CLEANING, "seed", "corpus_tag", "allow_misaligned")

_TYPES = typing.get_type_hints(DataOptions)
_AS_JSON = {tuple[str, ...]: [str], float: float | int}
RECIPE_SHAPE = {
    "options": {name: _AS_JSON.get(_TYPES[name], _TYPES[name]) for name in _KEPT},
    "corpora": [{"name": str, "files": [str], "text": str | None}],
    "download": str | None,
    "own_vocabulary": bool,
    "sampled": bool,
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Holds no path and no time, so it is the same wherever the files lie."""

    options: dict[str, Any]
    # In flag order: each corpus's `name`, and the hashes of its `files` and of its normalised `text`.
    corpora: list[dict[str, Any]]
    download: str | None
    # Whether the user brought the vocabulary, and else whether the seed chose the text it was learnt from.
    own_vocabulary: bool
    sampled: bool

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Recipe":
        return cls(**{name: stored[name] for name in RECIPE_SHAPE})

    def fill_in(self, options: DataOptions, given: Collection[str]) -> DataOptions:
        """Takes from here every option that the user did not give."""
        values = {name: self.options[name] for name in _KEPT if name not in given}
        if options.train or options.download:
            # A corpus named without --limit is all of it: a trial must not pass for the real thing.
            values.pop("limit", None)
        if "corpus_tag" in given and not (options.train or options.download):
            # Tagging a set that is added later must not untag the training corpora.
            values["corpus_tag"] = [*self.options["corpus_tag"], *options.corpus_tag]
        return dataclasses.replace(options, **_with_tuples(values))

    def changed_options(self, options: DataOptions, reads_text: bool, cleaning: bool) -> list[str]:
        """Describes the options that would give something else. `cleaning` adds those of that step."""
        names = [*_SELECTING, *(_CLEANING if cleaning else ()), *(() if self.own_vocabulary else _LEARNING)]
        # On its own, --seed is meant for training.
        names += ["seed"] if self.sampled and reads_text else []
        changes = [
            f"--{name} was {_shown(self.options[name])} and is now {_shown(getattr(options, name))}"
            for name in names
            if self.options[name] != getattr(options, name)
        ]
        tags = DataOptions(corpus_tag=tuple(self.options["corpus_tag"])).tags
        for name in (corpus["name"] for corpus in self.corpora):
            if (old := tags.get(name)) != (new := options.tags.get(name)):
                changes.append(f"the --corpus_tag of {name} was {_shown(old)} and is now {_shown(new)}")
        return changes

    def reads_alike(self, options: DataOptions) -> bool:
        """Whether these options would take the same text from the same files."""
        stored = _with_tuples(self.options)
        return all(stored[name] == getattr(options, name) for name in _READING)


def kept_options(options: DataOptions) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _KEPT}


def _with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
