"""Writes a dataset. Its files go under names made from their content, and the manifest comes last.

So a reader finds the old dataset or the new one, wherever a writer is stopped.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_gen.dataset import arrays, mirror
from data_gen.dataset.arrays import OFFSET_TYPE, EncodedText
from data_gen.dataset.manifest import FORMAT, MANIFEST, ROLES, SIDES, fingerprint_of
from data_gen.dataset.reader import EvalSet
from data_gen.storage import atomic, locks, mounts
from data_gen.storage.store import Store
from data_gen.text.directions import Directions, Task
from data_gen.vocabulary import Vocabulary

_OWN_NAMES = re.compile(r"train-[0-9a-f]{16}|set-[0-9a-f]{16}\.json")


def id_type(vocabulary: Vocabulary) -> np.dtype:
    return np.dtype("<u2" if vocabulary.size <= 1 << 16 else "<u4")


class _SideWriter:
    def __init__(self, stem: Path, files: contextlib.ExitStack) -> None:
        self._paths = {kind: Path(f"{stem}.{kind}") for kind in ("ids", "offsets")}
        self._ids, self._offsets = (files.enter_context(path.open("wb")) for path in self._paths.values())
        self._offsets.write(bytes(OFFSET_TYPE.itemsize))
        self._tokens = self._longest = 0

    def add(self, text: EncodedText) -> None:
        self._ids.write(text.ids.data)
        self._offsets.write((self._tokens + np.cumsum(text.lengths, dtype=np.int64)).astype(OFFSET_TYPE).data)
        self._tokens += len(text.ids)
        self._longest = max(self._longest, int(text.lengths.max(initial=0)))

    def finish(self) -> dict[str, Any]:
        """Stores the checksums of the closed files, and returns the side's manifest entry."""
        entry: dict[str, Any] = {"tokens": self._tokens, "longest": self._longest}
        for kind, path in self._paths.items():
            sha256, checksums = arrays.scan(path)
            entry[f"{kind}_sha256"] = sha256
            if path.stat().st_size > arrays.MOST_HASHED_BYTES:
                arrays.checksums_path(path, sha256).write_bytes(checksums.tobytes())
        return entry


class DatasetWriter:
    """Collects corpora in a scratch folder. Nothing shows in the dataset's folder before `publish`."""

    def __init__(self, data_dir: Path, scratch: Path, vocabulary: Vocabulary, directions: Directions) -> None:
        self._data_dir, self.scratch, self.vocabulary, self.directions = data_dir, scratch, vocabulary, directions
        self._folder = scratch / "train"
        self._folder.mkdir()
        self.corpora: dict[str, dict[str, Any]] = {}

    def add_corpus(self, name: str, task: Task, chunks: Iterable[Sequence[EncodedText]]) -> dict[str, Any]:
        """Stores chunks of (source, target) text. Returns the corpus's manifest entry, to be filled in."""
        index, kept = len(self.corpora), 0
        with contextlib.ExitStack() as files:
            writers = [_SideWriter(self._folder / f"{index}.{side}", files) for side in SIDES]
            for chunk in chunks:
                for writer, text in zip(writers, chunk, strict=True):
                    writer.add(text)
                kept += len(chunk[0].lengths)
        self.corpora[name] = {
            "index": index,
            **task._asdict(),
            "read": kept,
            "reading": [],
            "kept": kept,
            "dropped": {},
            "repaired": {},
            "examples": {},
            **{side: writer.finish() for side, writer in zip(SIDES, writers, strict=True)},
        }
        return self.corpora[name]

    def add_dropped(self, entry: dict[str, Any], path: Path) -> None:
        """Takes the list of a corpus's dropped pairs. It is no part of the fingerprint, so its name has its hash."""
        if path.stat().st_size:
            sha256, _ = arrays.scan(path)
            entry["dropped_list"] = {"file": f"dropped-{sha256[:16]}.tsv", "sha256": sha256}
            path.replace(self._folder / entry["dropped_list"]["file"])

    def publish(self, sets: Mapping[str, Sequence[EvalSet]], **fields: Any) -> None:
        """Makes the dataset current. `sets` are by role, and `fields` go into the manifest."""
        vocabulary = self.vocabulary
        fingerprint = fingerprint_of(vocabulary.sha256, self.corpora)
        folder = self._data_dir / f"train-{fingerprint[:16]}"
        (self._folder / vocabulary.filename).write_bytes(vocabulary.content)
        with locks.using(self._data_dir, exclusive=True):
            # If the folder exists, it has the same content unless it is damaged. So its files can be replaced singly.
            atomic.make_directory(folder)
            for file in list(self._folder.iterdir()):
                atomic.move_file(file, folder / file.name)
            manifest = {
                "format": FORMAT,
                "fingerprint": fingerprint,
                "folder": folder.name,
                "id_type": id_type(vocabulary).str,
                "vocabulary": {
                    "kind": vocabulary.kind,
                    "file": vocabulary.filename,
                    "size": vocabulary.size,
                    "sha256": vocabulary.sha256,
                },
                "directions": self.directions,
                "tagged": self.directions.tagged,
                "corpora": self.corpora,
                "set_readings": {},
                "warnings": [],
                **{role: [store_set(self._data_dir, each) for each in sets.get(role, [])] for role in ROLES},
                **fields,
            }
            atomic.write_json(self._data_dir / MANIFEST, manifest)
            _remove_unused(self._data_dir, manifest)


def has_dataset_files(data_dir: Path) -> bool:
    return any(_OWN_NAMES.fullmatch(path.name) for path in data_dir.iterdir())


def _remove_unused(data_dir: Path, manifest: dict[str, Any]) -> None:
    used = {manifest["folder"]} | {entry["file"] for role in ROLES for entry in manifest[role]}
    for path in data_dir.iterdir():
        if _OWN_NAMES.fullmatch(path.name) and path.name not in used:
            atomic.remove_directory(path)


def set_entry(eval_set: EvalSet) -> tuple[dict[str, Any], bytes]:
    """A set's manifest entry, and the content of its file."""
    text = {"sources": eval_set.sources, "references": eval_set.references}
    content = json.dumps(text, ensure_ascii=False, indent=0).encode() + b"\n"
    digest = hashlib.sha256(content).hexdigest()
    entry = {"name": eval_set.name, "direction": list(eval_set.direction), "tag": eval_set.tag}
    return entry | {"file": f"set-{digest[:16]}.json", "sha256": digest}, content


def store_set(data_dir: Path, eval_set: EvalSet) -> dict[str, Any]:
    entry, content = set_entry(eval_set)
    atomic.write_bytes(data_dir / entry["file"], content)
    return entry


@contextlib.contextmanager
def workspace(store: Store) -> Iterator[Path]:
    """Takes the writer's lock, and yields a scratch folder on the dataset's own file system."""
    with contextlib.ExitStack() as stack:
        with mounts.writing_to("data_dir"):
            stack.enter_context(mirror.writing(store))
        atomic.remove_leftovers(store.path)
        scratch = stack.enter_context(atomic.scratch_in(store.path))
        scratch.mkdir()
        yield scratch
