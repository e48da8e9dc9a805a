"""The folder through which the chief and a separate evaluator talk. Every file in it is replaced atomically.

For a run in a bucket each has a folder of its own, and its heartbeat carries the files across. Only the chief's notices
travel with the run's other files, behind the checkpoints that they offer.
"""

import contextlib
import dataclasses
import errno
import json
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from app.runs.checkpoints import Checkpoint
from app.runs.directory import Run
from app.runs.history import Result
from data_gen.base.errors import TemporaryError, UserError
from data_gen.storage import copies
from data_gen.storage.atomic import write_json
from data_gen.storage.bucket import BucketFolder
from data_gen.storage.heartbeat import heartbeat
from data_gen.storage.lease import beat_seconds
from data_gen.storage.stored import INVALID

T = TypeVar("T")

_BEAT_SECONDS = 0.5
_ABSENT = (errno.ENOENT, errno.ESTALE)  # NFS gives the second for a file that another machine has just replaced.


@dataclasses.dataclass(frozen=True)
class Notice:
    """What the chief tells the evaluator."""

    pending: list[int] = dataclasses.field(default_factory=list)  # The steps that wait for a score.
    finished: bool = False
    limits: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those under which it finished.


@dataclasses.dataclass(frozen=True)
class _Reply:
    subject: str = ""
    results: list[Result] = dataclasses.field(default_factory=list)


def subject_of(checkpoint: Checkpoint, scoring_id: str) -> str:
    """Identifies what was scored. The step is not enough: after a restart it may have other weights or sets."""
    return f"{checkpoint.weights_sha256}/{scoring_id}"


class Exchange:
    def __init__(self, run: Run) -> None:
        self.path, self._mirror = run.path / "evaluator", run.mirror
        self.beat_seconds = beat_seconds() if self._mirror else _BEAT_SECONDS
        self._versions: dict[str, str] = {}  # Of the messages that were downloaded.

    @contextlib.contextmanager
    def alive(self, who: str) -> Iterator[None]:
        """Keeps touching a file, as a sign of life of the `chief` or the `evaluator`."""
        self.path.mkdir(parents=True, exist_ok=True)
        (file := self.path / f"{who}.alive").touch()
        bucket = None
        if self._mirror:
            bucket = dataclasses.replace(self._mirror.store.bucket / "evaluator", guard=None, patient=False)
            self._relay(dataclasses.replace(bucket, patient=True), who)

        def beat() -> None:
            file.touch()
            if bucket:
                self._relay(bucket, who)

        try:
            with heartbeat(beat, self.beat_seconds):
                yield
        finally:
            with contextlib.suppress(OSError):
                file.unlink()
            if bucket:
                with contextlib.suppress(TemporaryError, UserError):
                    bucket.delete(file.name)

    def _relay(self, bucket: BucketFolder, who: str) -> None:
        own, other = f"{who}.alive", self.path / ("evaluator.alive" if who == "chief" else "chief.alive")
        bucket.write(own, b"")
        entries = bucket.listing(recursive=True)
        if own in entries and other.name in entries:
            # Both times are the server's, so the machines' clocks need not agree.
            heard = time.time() - max(0, entries[own].modified - entries[other.name].modified)
            other.touch()
            os.utime(other, (heard, heard))
        else:
            other.unlink(missing_ok=True)
        for name, entry in entries.items():
            if not name.startswith("step-" if who == "chief" else "notice.json"):
                continue
            if self._versions.get(name) != entry.version:
                if copies.download(bucket, name, self.path / name):
                    self._versions[name] = entry.version
            elif who == "chief" and not (self.path / name).exists():  # The chief has discarded this result.
                bucket.delete(name)
                del self._versions[name]

    def silence(self, who: str, listener: str) -> float | None:
        """Seconds since a sign of life, or None for one who is absent.

        Both times come from the file system's own clock, so the machines' clocks need not agree.
        """
        try:
            (self.path / f"{listener}.alive").touch()
            now, then = ((self.path / f"{name}.alive").stat().st_mtime for name in (listener, who))
        except OSError as error:
            if error.errno not in _ABSENT:
                raise
            return None
        return now - then

    def post(self, notice: Notice) -> None:
        write_json(self.path / "notice.json", dataclasses.asdict(notice))
        if self._mirror:
            self._mirror.push()

    def notice(self) -> Notice:
        return self._read("notice.json", Notice)

    def publish(self, step: int, subject: str, results: Sequence[Result]) -> None:
        write_json(file := self.path / f"step-{step}.json", {"subject": subject, "results": results})
        if self._mirror:
            self._mirror.store.bucket.upload(f"evaluator/{file.name}", file)

    def results(self, step: int, subject: str) -> list[Result] | None:
        reply = self._read(f"step-{step}.json", _Reply)
        return reply.results if reply.subject == subject else None

    def discard_results(self, keep: Sequence[int]) -> None:
        for file in self.path.glob("step-*.json"):
            if file.name not in {f"step-{step}.json" for step in keep}:
                file.unlink(missing_ok=True)

    def _read(self, name: str, kind: type[T]) -> T:
        """An absent or damaged message counts as an empty one."""
        try:
            return msgspec.convert(json.loads((self.path / name).read_bytes()), kind)
        except (*INVALID, OSError) as error:
            if isinstance(error, OSError) and error.errno not in _ABSENT:
                raise
            return kind()
