"""Reads a stored dataset. docs/dataset-format.md describes the files."""

import contextlib
import dataclasses
import errno
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from data_gen.base.errors import UserError
from data_gen.dataset import mirror
from data_gen.dataset.arrays import MOST_HASHED_BYTES, OFFSET_TYPE, CheckedFile, TokenArray, scan
from data_gen.dataset.manifest import MANIFEST, ROLES, SIDES, damaged, in_order, read_manifest
from data_gen.dataset.provenance import Provenance
from data_gen.storage.store import Store
from data_gen.storage.stored import INVALID
from data_gen.text.directions import Directions, Task, convert
from data_gen.text.languages import Direction
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary, load_vocabulary, tag_token

_LARGE_COUNT = 100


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
    direction: Direction
    tag: str | None = None
    # The numbers of the sentences that a run was trained on. None where that is not known, as in a dataset.
    trained_on: tuple[int, ...] | None = None

    @classmethod
    def of_rows(
        cls, name: str, rows: Sequence[Sequence[str]], direction: Direction, tag: str | None = None
    ) -> "EvalSet":
        """Each row is a source and its references, as they were read."""
        # A line break inside a cell would make the references longer than the hypotheses when written out.
        references = [[text.replace("\n", " ").rstrip() for text in column] for column in zip(*rows, strict=True)]
        return cls(name, [normalise(row[0]) for row in rows], references[1:], direction, tag)

    @classmethod
    def in_each(cls, directions: Directions, name: str, rows: Sequence[Sequence[str]], task: Task) -> list["EvalSet"]:
        """The set of these rows, each way that `directions` have. The way back translates the first reference."""
        ways = {task.direction.reversed: [row[1::-1] for row in rows], task.direction: rows}
        return [
            cls.of_rows(directions.name(name, each), ways[each], each, task.tag) for each in directions if each in ways
        ]

    @property
    def task(self) -> Task:
        return Task(self.direction, self.tag)

    def part(self, numbers: Sequence[int]) -> "EvalSet":
        sources, *references = ([lines[n] for n in numbers] for lines in (self.sources, *self.references))
        return dataclasses.replace(self, sources=sources, references=references, trained_on=None)

    def sample(self, most: int) -> "EvalSet":
        """At most so many sentences, evenly spaced."""
        count, seen = min(most, len(self.sources)), set(self.trained_on or ())
        numbers = [place * len(self.sources) // count for place in range(count)]
        trained_on = self.trained_on and tuple(place for place, number in enumerate(numbers) if number in seen)
        return dataclasses.replace(self.part(numbers), trained_on=trained_on)

    @property
    def unseen(self) -> list[int]:
        """The numbers of the sentences that were not trained on."""
        return sorted(set(range(len(self.sources))).difference(self.trained_on or ()))

    def pairs(self) -> list[tuple[str, str]]:
        """Each source with its first reference."""
        return list(zip(self.sources, self.references[0], strict=True))

    def has_text(self) -> bool:
        return any(self.sources) and any(map(any, self.references))


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    store: Store
    manifest: dict[str, Any] = dataclasses.field(repr=False)
    fingerprint: str
    vocabulary: Vocabulary
    directions: Directions
    corpora: list[StoredCorpus] = dataclasses.field(repr=False)
    sets: dict[str, list[EvalSet]] = dataclasses.field(repr=False)  # By role: dev and test.

    @staticmethod
    def exists(location: Store | Path) -> bool:
        mirror.refresh(store := Store.at(location))
        return (store.path / MANIFEST).is_file()

    @classmethod
    def open(cls, location: Store | Path) -> "Dataset":
        """Maps the training ids without reading the large files, so this is quick for any size."""
        mirror.refresh(store := Store.at(location))
        manifest = read_manifest(store.path)
        try:
            return _load(store, manifest)
        except (OSError, UserError, *INVALID) as error:
            if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise  # The machine's limit says nothing about the files.
            if read_manifest(store.path) != manifest:  # It was replaced meanwhile.
                return cls.open(store)
            raise damaged(store.path, error) from None

    @property
    def path(self) -> Path:
        return self.store.path

    @property
    def provenance(self) -> Provenance | None:
        """None for a dataset that was imported."""
        return Provenance.from_json(self.manifest["recipe"]) if "recipe" in self.manifest else None

    def task_of(self, corpus: str) -> Task:
        entry = self.manifest["corpora"][corpus]
        return Task(Direction.of(*entry["direction"]), entry["tag"])

    @property
    def tasks(self) -> list[Task]:
        """What a model learns from it."""
        return list(dict.fromkeys(self.task_of(corpus.name) for corpus in self.corpora))

    @property
    def tags(self) -> dict[str, str]:
        """The tag of each corpus or set that has one, by the name that the user gave."""
        tasks = {name: self.task_of(name) for name in in_order(self.manifest["corpora"])}
        tasks |= {each.name: each.task for each in itertools.chain(*self.sets.values())}
        return {self.directions.given_name(name, way): tag for name, (way, tag) in tasks.items() if tag}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """No job can replace the dataset until the block ends."""
        with self.store.in_use():
            if read_manifest(self.path)["fingerprint"] != self.fingerprint:
                raise UserError(f"The dataset in {self.path} has just been replaced. Run the command again.")
            yield

    def dropped(self, corpus: str) -> Iterator[str]:
        """Each pair that a corpus lost, as a line of TSV: its place, the reason, the source and the target."""
        entry = self.manifest["corpora"][corpus]
        if not entry["dropped"]:
            return
        if "dropped_list" not in entry:
            raise UserError(
                f"The dataset in {self.path} was imported or built by an earlier version, and has no list of its "
                "dropped pairs. Build it from text in another --data_dir."
            )
        path = self.path / self.manifest["folder"] / entry["dropped_list"]["file"]
        if not path.is_file() or scan(path)[0] != entry["dropped_list"]["sha256"]:
            raise damaged(self.path, f"{path.name} is missing or has changed")
        with path.open(encoding="utf-8", newline="\n") as file:
            yield from (line[:-1] for line in file)

    def summary(self) -> list[str]:
        """What a person should know of the data before training on it."""
        size = f"{self.vocabulary.size:,} pieces"
        lines = [f"Dataset {self.fingerprint[:12]}: {self.directions}, with a vocabulary of {size}"]
        for name, entry in in_order(self.manifest["corpora"]).items():
            lines.append(
                f"Corpus {name}{self._tagged(self.task_of(name))}: "
                f"{entry['read']:,} pairs read, {entry['kept']:,} kept; "
                f"{entry['source']['tokens']:,} source and {entry['target']['tokens']:,} target tokens"
            )
            lines += [f"  {line}" for line in (*entry["reading"], *entry.get("notes", []))]
            for verb in ("dropped", "repaired"):
                for reason, count in entry[verb].items():
                    places = [example["where"] for example in entry["examples"].get(reason, [])]
                    places += ["..."] if count > len(places) else []
                    share = f", {count / entry['read']:.1%} of all" if count >= _LARGE_COUNT else ""
                    lines.append(f"  {verb} {count:,}: {reason.replace('_', ' ')} ({', '.join(places)}){share}")
        for role, sets in self.sets.items():
            for each in sets:
                size = f"{len(each.sources):,} sentences"
                size += f", {len(each.references)} references" if len(each.references) > 1 else ""
                lines.append(f"{role.capitalize()} set {each.name}{self._tagged(each.task)}: {size}")
                lines += [f"  {line}" for line in self.manifest["set_readings"].get(each.name, [])]
        return lines + [f"Warning: {warning}" for warning in self.manifest["warnings"]]

    def _tagged(self, task: Task) -> str:
        return f", tagged {tag_token(tag)}" if (tag := self.directions.source_tag(task)) else ""


def _load(store: Store, manifest: dict[str, Any]) -> Dataset:
    folder = store.path / manifest["folder"]
    vocabulary = load_vocabulary(folder / manifest["vocabulary"]["file"])
    if vocabulary.sha256 != manifest["vocabulary"]["sha256"]:
        raise ValueError("its vocabulary is not the one it was built with")
    corpora = [
        StoredCorpus(name, *(_map_side(folder, entry, side, manifest["id_type"]) for side in SIDES))
        for name, entry in in_order(manifest["corpora"]).items()
        if entry["kept"] or entry["source"]["tokens"]
    ]
    sets = {role: [_load_set(store.path, entry) for entry in manifest[role]] for role in ROLES}
    directions = Directions(convert(manifest["directions"], Directions), manifest.get("tagged"))
    return Dataset(store, manifest, manifest["fingerprint"], vocabulary, directions, corpora, sets)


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
    eval_set = convert(msgspec.json.decode(content, type=dict) | entry, EvalSet)
    if {len(lines) for lines in eval_set.references} != {len(eval_set.sources)}:
        raise ValueError(f"{entry['file']} lacks a reference for some source")
    return eval_set
