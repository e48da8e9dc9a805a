"""Reads a stored dataset. docs/dataset-format.md describes the files."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_gen.base import locks
from data_gen.base.json_shapes import parse_json
from data_gen.base.lines import normalise
from data_gen.dataset.manifest import MANIFEST, ROLES, SIDES, check_manifest, in_order
from data_gen.dataset.summary import summarise
from data_gen.errors import UserError
from data_gen.vocabulary import Vocabulary, load_vocabulary

FORMAT = 1
OFFSET_TYPE = np.dtype("<i8")
# A larger file of ids is checked by its size alone, so that a dataset of any size opens at once.
_MOST_HASHED_BYTES = 1 << 24


class NewerFormatError(UserError):
    """The dataset is whole, but this version cannot read it."""


@dataclasses.dataclass(frozen=True, eq=False)
class TokenArray:
    """One side of a corpus: sentence i is `ids[offsets[i]:offsets[i + 1]]`, and ends in EOS."""

    ids: np.ndarray
    offsets: np.ndarray
    longest: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        return self.ids[self.offsets[index] : self.offsets[index + 1]]


@dataclasses.dataclass(frozen=True, eq=False)
class StoredCorpus:
    """The kept pairs of one training corpus, in input order. There is at least one."""

    name: str
    source: TokenArray
    target: TokenArray

    def __len__(self) -> int:
        return len(self.source)


@dataclasses.dataclass(frozen=True)
class EvalSet:
    """A dev or test set: normalised, untagged sources, and one verbatim list for each reference."""

    name: str
    sources: list[str]
    references: list[list[str]]
    tag: str | None = None

    @classmethod
    def of_rows(cls, name: str, rows: Sequence[Sequence[str]], tag: str | None = None) -> "EvalSet":
        """Each row is a source and its references, as they were read."""
        # A line break inside a cell would make the references longer than the hypotheses when written out.
        references = [[text.replace("\n", " ").rstrip() for text in column] for column in zip(*rows, strict=True)]
        return cls(name, [normalise(row[0]) for row in rows], references[1:], tag)

    def has_text(self) -> bool:
        return any(self.sources) and any(map(any, self.references))


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    path: Path
    manifest: dict[str, Any] = dataclasses.field(repr=False)
    fingerprint: str
    vocabulary: Vocabulary
    source_lang: str
    target_lang: str
    corpora: list[StoredCorpus] = dataclasses.field(repr=False)
    dev_sets: list[EvalSet] = dataclasses.field(repr=False)
    test_sets: list[EvalSet] = dataclasses.field(repr=False)

    @staticmethod
    def exists(data_dir: Path) -> bool:
        return (data_dir / MANIFEST).is_file()

    @classmethod
    def open(cls, data_dir: Path) -> "Dataset":
        """Maps the training ids, and reads only small files of them, so this is quick for any size."""
        manifest = read_manifest(data_dir)
        try:
            return _load(data_dir, manifest)
        except (OSError, ValueError, UserError) as error:
            if read_manifest(data_dir) != manifest:  # It was replaced meanwhile.
                return cls.open(data_dir)
            raise _damaged(data_dir, error) from None

    @property
    def sets(self) -> dict[str, list[EvalSet]]:
        """By role."""
        return {"dev": self.dev_sets, "test": self.test_sets}

    @property
    def tags(self) -> dict[str, str]:
        """The tag of each corpus or set that has one."""
        tags = {name: entry["tag"] for name, entry in in_order(self.manifest["corpora"]).items()}
        tags |= {each.name: each.tag for each in self.dev_sets + self.test_sets}
        return {name: tag for name, tag in tags.items() if tag}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """No job can replace the dataset until the block ends."""
        with locks.using(self.path):
            if read_manifest(self.path)["fingerprint"] != self.fingerprint:
                raise UserError(f"The dataset in {self.path} has just been replaced. Run the command again.")
            yield

    def summary(self) -> list[str]:
        """What a person should know of the data before training on it."""
        return summarise(self.manifest, self.sets)


def read_manifest(data_dir: Path) -> dict[str, Any]:
    if not (file := data_dir / MANIFEST).is_file():
        raise UserError(f"There is no dataset in {data_dir}. Check --data_dir, or build one with --train.")
    try:
        manifest = parse_json(file.read_bytes())
        if not (isinstance(manifest, dict) and isinstance(manifest.get("format"), int)):
            raise UserError(f"{file} is not a dataset's manifest. Pass another --data_dir.")
        if manifest["format"] > FORMAT:
            raise NewerFormatError(
                f"The dataset in {data_dir} has format {manifest['format']}, but this version reads format "
                f"{FORMAT}. Upgrade Lockstep, or build the dataset again in another --data_dir."
            )
        check_manifest(manifest)
    except (OSError, ValueError) as error:
        raise _damaged(data_dir, error) from None
    return manifest


def _damaged(data_dir: Path, cause: Exception) -> UserError:
    return UserError(
        f"The dataset in {data_dir} is damaged ({str(cause).rstrip('.')}). "
        "Restore it, or build it again with `datagen --rebuild` and its data flags."
    )


def _load(data_dir: Path, manifest: dict[str, Any]) -> Dataset:
    folder = data_dir / manifest["folder"]
    vocabulary = load_vocabulary(folder / manifest["vocabulary"]["file"])
    if vocabulary.sha256 != manifest["vocabulary"]["sha256"]:
        raise ValueError("its vocabulary is not the one it was built with")
    corpora = [
        StoredCorpus(name, *(_map_side(folder, entry, side, manifest["id_type"]) for side in SIDES))
        for name, entry in in_order(manifest["corpora"]).items()
        if entry["kept"] or entry["source"]["tokens"]
    ]
    dev, test = ([_load_set(data_dir, entry) for entry in manifest[role]] for role in ROLES)
    return Dataset(
        path=data_dir,
        manifest=manifest,
        fingerprint=manifest["fingerprint"],
        vocabulary=vocabulary,
        source_lang=manifest["source_lang"],
        target_lang=manifest["target_lang"],
        corpora=corpora,
        dev_sets=dev,
        test_sets=test,
    )


def _map_side(folder: Path, entry: dict[str, Any], side: str, id_type: str) -> TokenArray:
    stem, facts = f"{entry['index']}.{side}", entry[side]
    ids = _map(folder / f"{stem}.ids", np.dtype(id_type), facts["tokens"], facts["ids_sha256"])
    offsets = _map(folder / f"{stem}.offsets", OFFSET_TYPE, entry["kept"] + 1, facts["offsets_sha256"])
    if offsets[0] != 0 or offsets[-1] != len(ids):
        raise ValueError(f"{stem}.offsets does not match {stem}.ids")
    if offsets.nbytes <= _MOST_HASHED_BYTES and np.diff(offsets).max() != facts["longest"]:
        raise ValueError(f"the longest sentence of {stem}.ids is not the one in its manifest")
    return TokenArray(ids, offsets, facts["longest"])


def _map(path: Path, dtype: np.dtype, count: int, sha256: str) -> np.ndarray:
    if (size := path.stat().st_size) != count * dtype.itemsize:
        raise ValueError(f"{path.name} has {size:,} bytes instead of {count * dtype.itemsize:,}")
    if size <= _MOST_HASHED_BYTES:
        _read_checked(path, sha256)
    return np.memmap(path, dtype, mode="r")


def _read_checked(path: Path, sha256: str) -> bytes:
    if hashlib.sha256(content := path.read_bytes()).hexdigest() != sha256:
        raise ValueError(f"{path.name} has changed")
    return content


def _load_set(data_dir: Path, entry: dict[str, Any]) -> EvalSet:
    text = parse_json(_read_checked(data_dir / entry["file"], entry["sha256"]), {"sources": list, "references": list})
    return EvalSet(entry["name"], text["sources"], text["references"], entry["tag"])
