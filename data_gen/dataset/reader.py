"""Reads a stored dataset. docs/dataset-format.md describes the files."""

import contextlib
import dataclasses
import errno
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from data_gen.base.errors import UserError
from data_gen.dataset import mirror
from data_gen.dataset.arrays import MOST_HASHED_BYTES, OFFSET_TYPE, CheckedFile, TokenArray
from data_gen.dataset.manifest import MANIFEST, ROLES, SIDES, damaged, in_order, read_manifest
from data_gen.options import REVERSED
from data_gen.storage import locks
from data_gen.storage.stored import INVALID
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary, load_vocabulary, tag_token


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

    @classmethod
    def each_way(
        cls, name: str, rows: Sequence[Sequence[str]], tag: str | None, reverse_tag: str | None
    ) -> list["EvalSet"]:
        """With a `reverse_tag`, the set is followed by one that translates its first reference into its source."""
        back = [cls.of_rows(name + REVERSED, [row[1::-1] for row in rows], reverse_tag)] if reverse_tag else []
        return [cls.of_rows(name, rows, tag), *back]

    def pairs(self) -> list[tuple[str, str]]:
        """Each source with its first reference."""
        return list(zip(self.sources, self.references[0], strict=True))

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
        mirror.pull(data_dir)
        return (data_dir / MANIFEST).is_file()

    @classmethod
    def open(cls, data_dir: Path) -> "Dataset":
        """Maps the training ids without reading the large files, so this is quick for any size."""
        mirror.pull(data_dir)
        manifest = read_manifest(data_dir)
        try:
            return _load(data_dir, manifest)
        except (OSError, UserError, *INVALID) as error:
            if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise  # The machine's limit says nothing about the files.
            if read_manifest(data_dir) != manifest:  # It was replaced meanwhile.
                return cls.open(data_dir)
            raise damaged(data_dir, error) from None

    @property
    def sets(self) -> dict[str, list[EvalSet]]:
        """By role."""
        return {"dev": self.dev_sets, "test": self.test_sets}

    @property
    def both_directions(self) -> bool:
        return bool(self.manifest.get("recipe", {}).get("options", {}).get("both_directions"))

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
        lines = [
            f"Dataset {self.fingerprint[:12]}: "
            f"{self.source_lang} to {self.target_lang}{' and back' * self.both_directions}, "
            f"with a vocabulary of {self.vocabulary.size:,} pieces"
        ]
        for name, entry in in_order(self.manifest["corpora"]).items():
            lines.append(
                f"Corpus {name}{_tagged(entry['tag'])}: {entry['read']:,} pairs read, {entry['kept']:,} kept; "
                f"{entry['source']['tokens']:,} source and {entry['target']['tokens']:,} target tokens"
            )
            lines += [f"  {line}" for line in entry.get("reading", [])]
            for verb in ("dropped", "repaired"):
                for reason, count in entry[verb].items():
                    places = [example["where"] for example in entry["examples"].get(reason, [])]
                    places += ["..."] if count > len(places) else []
                    lines.append(f"  {verb} {count:,}: {reason.replace('_', ' ')} ({', '.join(places)})")
        for role, sets in self.sets.items():
            for each in sets:
                size = f"{len(each.sources):,} sentences"
                size += f", {len(each.references)} references" if len(each.references) > 1 else ""
                lines.append(f"{role.capitalize()} set {each.name}{_tagged(each.tag)}: {size}")
                lines += [f"  {line}" for line in self.manifest.get("set_readings", {}).get(each.name, [])]
        return lines + [f"Warning: {warning}" for warning in self.manifest["warnings"]]


def _tagged(tag: str | None) -> str:
    return f", tagged {tag_token(tag)}" if tag else ""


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
    languages = manifest["source_lang"], manifest["target_lang"]
    return Dataset(data_dir, manifest, manifest["fingerprint"], vocabulary, *languages, corpora, dev, test)


def _map_side(folder: Path, entry: dict[str, Any], side: str, id_type: str) -> TokenArray:
    stem, facts = f"{entry['index']}.{side}", entry[side]
    ids = CheckedFile(folder / f"{stem}.ids", np.dtype(id_type), facts["tokens"], facts["ids_sha256"])
    offsets = CheckedFile(folder / f"{stem}.offsets", OFFSET_TYPE, entry["kept"] + 1, facts["offsets_sha256"])
    if offsets.values[0] != 0 or offsets.values[-1] != facts["tokens"]:
        raise ValueError(f"{stem}.offsets does not match {stem}.ids")
    if offsets.values.nbytes <= MOST_HASHED_BYTES and np.diff(offsets.values).max() != facts["longest"]:
        raise ValueError(f"the longest sentence of {stem}.ids is not the one in its manifest")
    return TokenArray(ids.values, offsets.values, facts["longest"], (ids, offsets))


def _load_set(data_dir: Path, entry: dict[str, Any]) -> EvalSet:
    if hashlib.sha256(content := (data_dir / entry["file"]).read_bytes()).hexdigest() != entry["sha256"]:
        raise ValueError(f"{entry['file']} has changed")
    eval_set = msgspec.convert(msgspec.json.decode(content, type=dict) | entry, EvalSet)
    if {len(lines) for lines in eval_set.references} != {len(eval_set.sources)}:
        raise ValueError(f"{entry['file']} lacks a reference for some source")
    return eval_set
