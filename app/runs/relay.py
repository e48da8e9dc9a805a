"""Carries the messages of the chief and the evaluator through a bucket, where they share no folder."""

import contextlib
import dataclasses
import os
import time

from app.runs.mirror import RunMirror
from data_gen.base.errors import TemporaryError, UserError
from data_gen.storage import copies


class Relay:
    """One side's end. The chief's notices travel with the run's other files, behind the checkpoints that they offer."""

    def __init__(self, mirror: RunMirror, who: str) -> None:
        self._path, self._is_chief = mirror.path / "evaluator", who == "chief"
        self._folder = dataclasses.replace(mirror.store.bucket, guard=None) / "evaluator"
        self._hasty = dataclasses.replace(self._folder, patient=False)
        self._own, self._other = f"{who}.alive", f"{'evaluator' if self._is_chief else 'chief'}.alive"
        self._versions: dict[str, str] = {}
        self._exchange(patient=True)

    def beat(self) -> None:
        self._exchange(patient=False)

    def leave(self) -> None:
        with contextlib.suppress(TemporaryError, UserError):
            self._hasty.delete(self._own)

    def _exchange(self, patient: bool) -> None:
        folder = self._folder if patient else self._hasty
        folder.write(self._own, b"")
        entries, other = folder.listing(recursive=True), self._path / self._other
        if self._own in entries and self._other in entries:
            # Both times are the server's, so the machines' clocks need not agree.
            heard = time.time() - max(0, entries[self._own].modified - entries[self._other].modified)
            other.touch()
            os.utime(other, (heard, heard))
        else:
            other.unlink(missing_ok=True)
        for name, entry in entries.items():
            if not (name.startswith("step-") if self._is_chief else name == "notice.json"):
                continue
            if self._versions.get(name) != entry.version:
                if copies.download(folder, name, self._path / name):
                    self._versions[name] = entry.version
            elif self._is_chief and not (self._path / name).exists():  # The chief has discarded this result.
                folder.delete(name)
                del self._versions[name]
