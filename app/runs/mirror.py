"""Keeps the local copy of a run in step with its bucket, which holds the same files as a run on a disk.

A checkpoint's `state.json` is uploaded last and deleted first, and a checkpoint without one does not count.
Changes are uploaded in the order in which they were made, so the bucket always holds what the disk once held.
"""

import contextlib
import dataclasses
import logging
import os
import queue
import re
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.storage import copies
from data_gen.storage.bucket import BucketFolder
from data_gen.storage.lease import Lease, LeaseHeld
from data_gen.storage.store import BucketStore

log = logging.getLogger(__name__)

MOST_QUEUED = 3  # Checkpoints that wait for their upload. Beyond that, training waits.

_MARKER, _NOTICE, _LEASE = "state.json", "evaluator/notice.json", ".lease"
_RECORDS = re.compile(
    r"(run|sets|corrections)\.json|metrics\.jsonl|vocab\.\w+|plan\.flags|mlflow\.id|evaluator/job\.json"
)
_FOLDERS = ("checkpoints", "eval", "tensorboard")
HISTORY_SECONDS = 30  # The least time between two uploads of the history alone.


@dataclasses.dataclass(frozen=True)
class _Change:
    """What happened to the run between two pushes. `files` are copies, in the order of their upload."""

    folder: BucketFolder
    replaced: list[str]  # The checkpoints whose arrays are written again.
    files: dict[str, Path]
    pruned: list[str]
    deleted: list[str]

    @property
    def is_large(self) -> bool:
        return any(map(_is_array, self.files))


def _is_array(name: str) -> bool:
    return name.startswith("checkpoints/") and not _is_marker(name)


def _is_marker(name: str) -> bool:
    return name.startswith("checkpoints/") and name.endswith(f"/{_MARKER}")


def _checkpoint_of(name: str) -> str:
    return name.rpartition("/")[0]


def _upload_order(name: str) -> tuple[int, int, str]:
    """A marker needs the history that it counts, and a notice needs the checkpoints that it offers."""
    stage = -2 if _is_array(name) else 1 if _is_marker(name) else {"run.json": -1, _NOTICE: 2}.get(name, 0)
    return stage, len(name), name  # So step-9 comes before step-10.


class RunMirror:
    def __init__(self, store: BucketStore) -> None:
        self.store, self.path = store, store.path
        self._changes: queue.Queue[_Change] = queue.Queue()
        self._room = threading.Semaphore(MOST_QUEUED)
        self._uploader: threading.Thread | None = None
        self._failure: Exception | None = None
        self._pushed_at = time.monotonic()

    def pull(self) -> None:
        """Downloads what has changed, apart from arrays and translations, which `fetch` gets when they are read."""
        if not self.store.lease:
            self._pull()

    def _pull(self) -> None:
        folder = self.store.bucket
        listed = {f"checkpoints/{name}": e for name, e in (folder / "checkpoints").listing(recursive=True).items()}
        entries = {name: entry for name, entry in listed.items() if f"{_checkpoint_of(name)}/{_MARKER}" in listed}
        listed = {f"evaluator/{name}": e for name, e in (folder / "evaluator").listing(recursive=True).items()}
        entries |= {name: e for name, e in (listed | folder.listing()).items() if _RECORDS.fullmatch(name)}
        for marker in filter(_is_marker, self.store.stamps.keys() - entries):
            shutil.rmtree(self.path / _checkpoint_of(marker), ignore_errors=True)
        self.store.pull(entries, is_deferred=_is_array)

    def fetch(self, path: Path) -> None:
        name = path.relative_to(self.path).as_posix()
        for each in [each for each in self.store.versions if _checkpoint_of(each) == name] or [name]:
            if not (self.path / each).exists() and not self.store.download(each):
                self.pull()  # It may have been pruned, which the caller should see.
                return

    @contextlib.contextmanager
    def leased(self) -> Iterator[None]:
        """Makes this process the run's only writer, and uploads what it has left at the end."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self.store.leased(_LEASE))
            except LeaseHeld as holder:
                raise UserError(
                    f"another process, on {holder}, is training in {self.store}. "
                    "Wait for it to end, or give another --output_dir."
                ) from None
            self._pull()
            self._failure = None
            try:
                self._remove_unfinished()
                yield
            except Exception:
                with contextlib.suppress(Exception):  # The first error is the one to report.
                    self.push(wait=True)
                raise
            self.push(wait=True)

    def is_leased(self) -> bool:
        return Lease(self.store.location, _LEASE).is_held()

    def _remove_unfinished(self) -> None:
        """Deletes the arrays that a killed writer left without their marker."""
        for name in (self.store.bucket / "checkpoints").listing(recursive=True, prefix="step-"):
            if f"checkpoints/{name}" not in self.store.versions:
                self.store.bucket.delete(f"checkpoints/{name}")

    def push_history(self) -> None:
        """As `push`, but only now and then."""
        self._check()
        if time.monotonic() - self._pushed_at > HISTORY_SECONDS and not self._changes.unfinished_tasks:
            self.push()

    def push(self, wait: bool = False) -> None:
        """Uploads what has changed on the disk, in the background unless `wait` is set."""
        self._check()
        change, self._pushed_at = self._change(), time.monotonic()
        if change.is_large and not self._room.acquire(blocking=False):
            log.warning("training waits, because %d checkpoints have yet to be uploaded.", MOST_QUEUED)
            self._room.acquire()
        if not self._uploader:
            self._uploader = threading.Thread(target=self._upload_changes, daemon=True)
            self._uploader.start()
        self._changes.put(change)
        if wait:
            self._changes.join()
            self._check()

    def _check(self) -> None:
        if self._failure:
            raise self._failure
        if self.store.lease:
            self.store.lease.check()

    def _local_files(self) -> list[str]:
        paths = [*self.path.glob("*"), *self.path.glob("evaluator/*")]
        names = [path.relative_to(self.path).as_posix() for path in paths]
        names = [name for name in names if _RECORDS.fullmatch(name) or name == _NOTICE]
        for top in _FOLDERS:
            for folder, _, files in os.walk(self.path / top):
                parent = Path(folder).relative_to(self.path).as_posix()
                names += [f"{parent}/{file}" for file in files]
        return [name for name in names if "/.partial-" not in name]

    def _change(self) -> _Change:
        before, files = set(self.store.stamps), {}
        written, gone = self.store.changes(self._local_files())
        for name in sorted(written, key=_upload_order):
            files[name] = copies.scratch_path()
            # Arrays are never changed in place, so a link keeps them as they are, even once they are pruned.
            (os.link if _is_array(name) else shutil.copyfile)(self.path / name, files[name])
        rewritten = {_checkpoint_of(name) for name in files if _is_array(name)}
        return _Change(
            self.store.bucket,
            [checkpoint for checkpoint in rewritten if f"{checkpoint}/{_MARKER}" in before],
            files,
            [_checkpoint_of(name) for name in gone if _is_marker(name)],
            [name for name in gone if name.startswith("evaluator/")],
        )

    def _upload_changes(self) -> None:
        while change := self._changes.get():
            try:
                if not self._failure:
                    self._upload(change)
            except Exception as error:
                self._failure = error
            for copy in change.files.values():
                copy.unlink(missing_ok=True)
            if change.is_large:
                self._room.release()
            self._changes.task_done()

    @staticmethod
    def _upload(change: _Change) -> None:
        folder = change.folder
        for checkpoint in change.replaced:
            folder.delete(f"{checkpoint}/{_MARKER}")
        for name, copy in change.files.items():
            folder.upload(name, copy)
        for checkpoint in change.pruned:
            folder.delete(f"{checkpoint}/{_MARKER}")
            for name in (folder / checkpoint).listing(recursive=True):
                folder.delete(f"{checkpoint}/{name}")
        for name in change.deleted:
            folder.delete(name)
