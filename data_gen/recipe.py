"""What a dataset or a vocabulary was made from, and whether a new request asks for the same."""

import dataclasses
import hashlib
import logging
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from data_gen.errors import UserError
from data_gen.formats.batch import Batch
from data_gen.options import DataOptions
from data_gen.pipeline.cleaning import normalised
from data_gen.pipeline.workers import Workers
from data_gen.specs import CorpusFiles

# These matter only through the text that they give.
_READING = ("columns", "encoding", "skip_undecodable")
_LEARNING = ("vocab_size", "vocab_sample")
_SELECTING = ("source_lang", "target_lang", "limit")
_CLEANING = ("max_length", "length_ratio", "keep_copies", "keep_duplicates", "keep_overlap")
_KEPT = (*_READING, *_LEARNING, *_SELECTING, *_CLEANING, "seed", "corpus_tag", "allow_misaligned")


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

    def changed_text(self, corpora: Sequence[CorpusFiles], options: DataOptions) -> list[str]:
        """Describes the corpora whose text differs. Files that were only moved or saved anew are the same."""
        old, new = [corpus["name"] for corpus in self.corpora], [files.name for files in corpora]
        if old != new:
            return [f"the training corpora were {', '.join(old)} and are now {', '.join(new)}"]
        stored = _with_tuples(self.options)
        reads_alike = all(stored[name] == getattr(options, name) for name in _READING)
        return [
            f"the text of corpus {files.name} ({files.paths[0]}) has changed"
            for corpus, files in zip(self.corpora, corpora, strict=True)
            if not (reads_alike and corpus["files"] == file_digests(files))
            and corpus["text"] != _text_digest(files, options)
        ]


def kept_options(options: DataOptions) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _KEPT}


def _with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def file_digests(files: CorpusFiles) -> list[str]:
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(_file_digest, files.paths))


def _file_digest(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is a pipe or a device, but a corpus is read more than once. Save it to a file.")
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _content(batch: Batch, _tag: str | None) -> bytes:
    return normalised(batch).content()


def _text_digest(files: CorpusFiles, options: DataOptions) -> str:
    logging.getLogger(__name__).info("The files of corpus %s differ, so their text is compared.", files.name)
    digest = hashlib.sha256()
    with Workers(_content, [files], options) as workers:
        for content in workers.run("Comparing", files):
            digest.update(content)
    return digest.hexdigest()
