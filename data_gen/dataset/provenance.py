"""What a dataset or a vocabulary was made from, and whether a new request asks for the same."""

import dataclasses
import itertools
from collections.abc import Collection
from typing import Any

import msgspec

from data_gen.options import DataOptions

# These matter only through the text that they give.
_READING = ("columns", "encoding", "skip_undecodable")
_LEARNING = ("vocab_size", "vocab_sample")
_SELECTING = ("source_lang", "target_lang", "both_directions", "limit")
_CLEANING = (
    "max_length",
    "length_ratio",
    "keep_copies",
    "keep_duplicates",
    "keep_overlap",
    "repair",
    "strip_accelerators",
    "filter",
    "allow_misaligned",
)
_OTHERS = ("hold_out", "seed", "corpus_tag", "sampling_temperature")
STORED_OPTIONS = (*_READING, *_LEARNING, *_SELECTING, *_CLEANING, *_OTHERS)


@dataclasses.dataclass(frozen=True)
class CorpusHashes:
    name: str
    files: list[str]
    text: str | None  # Of the normalised pairs.


@dataclasses.dataclass(frozen=True)
class Provenance:
    """Stored under the key `recipe`. It holds no path and no time, so it is the same wherever the files lie."""

    options: DataOptions  # Only STORED_OPTIONS are stored.
    corpora: list[CorpusHashes]  # In flag order.
    download: str | None
    own_vocabulary: bool  # Whether it came from --vocab_file.
    sampled: bool  # Whether the vocabulary was learnt from a part of the text, which the seed chose.

    @classmethod
    def from_json(cls, stored: Any) -> "Provenance":
        provenance = msgspec.convert(stored, cls)
        if missing := set(STORED_OPTIONS) - stored["options"].keys():
            raise ValueError(f"its recipe lacks the option {min(missing)}")
        return provenance

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"options": {name: getattr(self.options, name) for name in STORED_OPTIONS}}

    def fill_in(self, options: DataOptions, given: Collection[str]) -> DataOptions:
        """Takes from here every option that the user did not give."""
        values = {name: getattr(self.options, name) for name in STORED_OPTIONS if name not in given}
        if options.dev:
            values.pop("hold_out", None)
        if options.train or options.download:
            # A corpus given without --limit means all of it, even if an earlier build used only its start.
            values.pop("limit", None)
        elif "corpus_tag" in given:
            # Tagging a set that is added later must not untag the training corpora.
            kept = (entry for entry in self.options.corpus_tag if entry.partition(":")[0] not in options.tags)
            values["corpus_tag"] = (*kept, *options.corpus_tag)
        return dataclasses.replace(options, **values)

    def changed_options(self, options: DataOptions, reads_text: bool, cleaning: bool) -> list[str]:
        """Describes the options that would give other bytes. `cleaning` includes the options of that step."""
        names = [*_SELECTING, *(_CLEANING if cleaning else ()), *(() if self.own_vocabulary else _LEARNING)]
        names += ["hold_out"] if cleaning and not options.dev else []  # A dev set may be added to any dataset.
        # Without a corpus, --seed is meant for training.
        names += ["seed"] if (self.sampled or self.options.hold_out) and reads_text else []
        if reads_text and not self.own_vocabulary and len(options.directions.pairs) > 1:
            names.append("sampling_temperature")
        if options.repairs == self.options.repairs:  # However they are spelt.
            options = dataclasses.replace(options, repair=self.options.repair)
        values = [(f"--{name}", getattr(self.options, name), getattr(options, name)) for name in names]
        named = ((corpus.name, way) for corpus in self.corpora for way in self.options.directions)
        for name in dict.fromkeys(itertools.starmap(self.options.directions.given_name, named)):
            values.append((f"the --corpus_tag of {name}", self.options.tags.get(name), options.tags.get(name)))
        return [f"{what} was {_shown(old)} and is now {_shown(new)}" for what, old, new in values if old != new]

    def reads_alike(self, options: DataOptions) -> bool:
        """Whether these options would take the same text from the same files."""
        return all(getattr(self.options, name) == getattr(options, name) for name in _READING)


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
