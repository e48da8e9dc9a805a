"""Reads a stored dataset. docs/dataset-format.md describes the files."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from data_gen import locks
from data_gen.errors import UserError
from data_gen.summary import summarise
from data_gen.vocabulary import Vocabulary, load_vocabulary

FORMAT = 1
MANIFEST = "manifest.json"
SIDES = ("source", "target")
ROLES = ("dev", "test")
OFFSET_TYPE = np.dtype("<i8")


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


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    path: Path
    manifest: dict[str, Any] = dataclasses.field(repr=False)
    fingerprint: str
    vocabulary: Vocabulary
    source_lang: str
    target_lang: str
    tags: dict[str, str]
    corpora: list[StoredCorpus] = dataclasses.field(repr=False)
    dev_sets: list[EvalSet] = dataclasses.field(repr=False)
    test_sets: list[EvalSet] = dataclasses.field(repr=False)

    @staticmethod
    def exists(data_dir: Path) -> bool:
        return (data_dir / MANIFEST).is_file()

    @classmethod
    def open(cls, data_dir: Path) -> "Dataset":
        """Maps the training ids without reading them, so this is as quick for any size."""
        manifest = read_manifest(data_dir)
        try:
            return _load(data_dir, manifest)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, UserError) as error:
            if read_manifest(data_dir) != manifest:  # It was replaced meanwhile.
                return cls.open(data_dir)
            raise _damaged(data_dir, error) from None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """No job can replace the dataset until the block ends."""
        with locks.using(self.path):
            if read_manifest(self.path)["fingerprint"] != self.fingerprint:
                raise UserError(f"The dataset in {self.path} has just been replaced. Run the command again.")
            yield

    def summary(self) -> list[str]:
        """What a person should know of the data before training on it."""
        sets = [("Dev", self.dev_sets), ("Test", self.test_sets)]
        return summarise(self.manifest, [(role, each) for role, members in sets for each in members])


def read_manifest(data_dir: Path) -> dict[str, Any]:
    if not Dataset.exists(data_dir):
        raise UserError(f"There is no dataset in {data_dir}. Check --data_dir, or build one with --train.")
    try:
        manifest = json.loads((data_dir / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(data_dir, error) from None
    if not (isinstance(manifest, dict) and isinstance(manifest.get("format"), int)):
        raise UserError(f"{data_dir / MANIFEST} is not a dataset's manifest. Pass another --data_dir.")
    if manifest["format"] > FORMAT:
        raise NewerFormatError(
            f"The dataset in {data_dir} has format {manifest['format']}, but this version reads format "
            f"{FORMAT}. Upgrade Lockstep, or build the dataset again in another --data_dir."
        )
    return manifest


def _damaged(data_dir: Path, cause: Exception) -> UserError:
    detail = f"its manifest lacks {cause}" if isinstance(cause, KeyError) else str(cause).rstrip(".")
    return UserError(
        f"The dataset in {data_dir} is damaged ({detail}). "
        "Restore it, or build it again with `datagen --rebuild` and its data flags."
    )


def _load(data_dir: Path, manifest: dict[str, Any]) -> Dataset:
    folder = data_dir / manifest["folder"]
    vocabulary = load_vocabulary(folder / manifest["vocabulary"]["file"])
    if vocabulary.sha256 != manifest["vocabulary"]["sha256"]:
        raise ValueError("its vocabulary is not the one it was built with")
    entries = sorted(manifest["corpora"].items(), key=lambda item: item[1]["index"])
    corpora = [
        StoredCorpus(name, *(_map_side(folder, entry, side, manifest["id_type"]) for side in SIDES))
        for name, entry in entries
        if entry["kept"]
    ]
    dev, test = ([_load_set(data_dir, entry) for entry in manifest[role]] for role in ROLES)
    tags = {name: entry["tag"] for name, entry in entries} | {each.name: each.tag for each in dev + test}
    return Dataset(
        path=data_dir,
        manifest=manifest,
        fingerprint=manifest["fingerprint"],
        vocabulary=vocabulary,
        source_lang=manifest["source_lang"],
        target_lang=manifest["target_lang"],
        tags={name: tag for name, tag in tags.items() if tag},
        corpora=corpora,
        dev_sets=dev,
        test_sets=test,
    )


def _map_side(folder: Path, entry: dict[str, Any], side: str, id_type: str) -> TokenArray:
    stem = f"{entry['index']}.{side}"
    if id_type not in ("<u2", "<u4"):
        raise ValueError(f"{id_type} is not a type of token id")
    ids = _map(folder / f"{stem}.ids", np.dtype(id_type), entry[side]["tokens"])
    offsets = _map(folder / f"{stem}.offsets", OFFSET_TYPE, entry["kept"] + 1)
    if offsets[0] != 0 or offsets[-1] != len(ids):
        raise ValueError(f"{stem}.offsets does not match {stem}.ids")
    return TokenArray(ids, offsets, entry[side]["longest"])


def _map(path: Path, dtype: np.dtype, count: int) -> np.ndarray:
    if (size := path.stat().st_size) != count * dtype.itemsize:
        raise ValueError(f"{path.name} has {size:,} bytes instead of {count * dtype.itemsize:,}")
    return np.memmap(path, dtype, mode="r")


def _load_set(data_dir: Path, entry: dict[str, Any]) -> EvalSet:
    content = (data_dir / entry["file"]).read_bytes()
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise ValueError(f"{entry['file']} has changed")
    text = json.loads(content)
    return EvalSet(entry["name"], text["sources"], text["references"], entry["tag"])
