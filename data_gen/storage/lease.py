"""Keeps a second writer out of a folder in a bucket, and shows who reads it. Each sign ends when its holder dies.

The lease is the file with the highest number in its folder. It is taken by creating the next number, which the
server grants to one client only. Its holder keeps rewriting it, and empties it at the end. A file that stays the same
for the length of the lease is a dead holder's, so the machines' clocks need not agree.
"""

import contextlib
import dataclasses
import logging
import socket
import time
import uuid
from collections.abc import Iterator

import msgspec

from data_gen.base.errors import AccessDenied, TemporaryError, UserError
from data_gen.storage.bucket import BucketFolder, Entry, seconds_from, unconditional
from data_gen.storage.heartbeat import heartbeat
from data_gen.storage.stored import INVALID

_log = logging.getLogger(__name__)

_BEATS = 6  # In the length of a lease.
_READERS = ".readers"


class LeaseHeld(Exception):
    """Its argument is the name of the live holder's machine."""


class _Claim(msgspec.Struct):
    host: str
    seconds: float
    beat: str


def beat_seconds() -> float:
    """The time between two signs of life."""
    return seconds_from("LOCKSTEP_LEASE_SECONDS", 30) / _BEATS


class Lease:
    def __init__(self, url: str, name: str) -> None:
        self._url, self._folder, self._seconds = url, BucketFolder(url) / name, _BEATS * beat_seconds()
        self._number, self._ended = 0, False
        self._renewed = (0.0, 0.0)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Waits for a dead holder's lease to end. Raises `LeaseHeld` if the holder lives."""
        while not self._take():
            pass
        hasty = dataclasses.replace(self._folder, patient=False)
        try:
            with heartbeat(lambda: self._ended or self._renew(hasty), self._seconds / _BEATS):
                yield
        finally:
            self._ended = True
            if self._is_fresh():  # Otherwise the bucket is away, and the lease ends by itself.
                with contextlib.suppress(TemporaryError, UserError):
                    hasty.write(str(self._number), b"")

    def is_held(self) -> bool:
        """For a reader who cannot wait, so this alone compares the machine's clock with the server's."""
        files = _files(self._folder)
        newest = max(files, default=0)
        claim = _decoded(self._folder.read(str(newest)))  # None if it was given up, or never taken.
        return claim is not None and time.time() - files[newest].modified < claim.seconds

    def check(self) -> None:
        """Raises an error if the lease is known to be lost. It makes no request."""
        if self._ended:
            raise TemporaryError(
                f"another process has taken over {self._url}, because this one was paused or cut off for "
                f"{self._seconds:g} s. This one stops, and writes nothing more."
            )

    def confirm(self) -> None:
        """Returns only if nobody can take the lease for half its length."""
        while not self._ended and not self._is_fresh():
            self._renew(self._folder)
        self.check()

    def _is_fresh(self) -> bool:
        # The monotonic clock stands still while a machine sleeps, and the other may be set back.
        return max(now - then for now, then in zip(_clocks(), self._renewed, strict=True)) < self._seconds / 2

    def _take(self) -> bool:
        folder, claim = self._folder, _claim()
        old = max(_files(folder), default=0)
        seen, seconds = _outlast(folder, str(old), f"the last writer of {self._url}")
        self._number, self._ended = old + 1, False
        name = str(self._number)
        # A repeated request finds the file that its first attempt made.
        if not folder.create(name, claim) and folder.read(name) != claim:
            return False
        if seen and folder.read(str(old)) not in (seen, b"", None):
            time.sleep(seconds)  # The old holder woke just in time for one more beat. It will notice at the next.
        if folder.create(name, claim):
            folder.delete(name)
            raise unconditional(self._url)
        for number in self._renew(folder):
            if number < self._number:
                folder.delete(str(number))
        return not self._ended

    def _renew(self, folder: BucketFolder) -> list[int]:
        started = _clocks()
        folder.write(str(self._number), _claim())
        numbers = list(_files(folder))
        if max(numbers, default=0) > self._number:
            self._ended = True
        else:
            self._renewed = started
        return numbers


@contextlib.contextmanager
def marked_as_read(url: str) -> Iterator[None]:
    """Any number of readers can do this at once. One whose keys may not write leaves no mark."""
    folder, name = BucketFolder(url) / _READERS, uuid.uuid4().hex
    hasty = dataclasses.replace(folder, patient=False)

    def unmark() -> None:
        with contextlib.suppress(TemporaryError, UserError):  # Then it ends by itself.
            hasty.delete(name)

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(AccessDenied):
            folder.write(name, _claim())
            stack.callback(unmark)
            stack.enter_context(heartbeat(lambda: hasty.write(name, _claim()), beat_seconds()))
        yield


def require_unread(url: str) -> None:
    """Raises `LeaseHeld` if a reader lives. The marks of dead ones are deleted."""
    folder = BucketFolder(url) / _READERS
    while marks := folder.listing(recursive=True):
        newest = max(marks, key=lambda name: marks[name].modified)
        expired, _ = _outlast(folder, newest, f"the last reader of {url}")
        # In the time that one mark took to expire, every live reader has renewed its own.
        for name, entry in folder.listing(recursive=True).items():
            if name == newest or (expired and entry == marks.get(name)):
                folder.delete(name)


def _outlast(folder: BucketFolder, name: str, holder: str) -> tuple[bytes | None, float]:
    """Watches a claim until it is given up or has expired. Returns what is left of it, and its length."""
    if not (seen := folder.read(name)):
        return None, 0
    claim = _decoded(seen) or _Claim("an unknown machine", _BEATS * beat_seconds(), "")
    _log.info("Waiting up to %g s to see whether %s still lives.", claim.seconds, holder)
    # Pauses are counted rather than time, since the holder cannot renew while the bucket is away either.
    for _ in range(2 * _BEATS):
        time.sleep(max(0, claim.seconds) / (2 * _BEATS))
        if not (now := folder.read(name)):
            return None, 0
        if now != seen:
            raise LeaseHeld(claim.host)
    return seen, claim.seconds


def _claim() -> bytes:
    return msgspec.json.encode(_Claim(socket.gethostname(), _BEATS * beat_seconds(), uuid.uuid4().hex))


def _files(folder: BucketFolder) -> dict[int, Entry]:
    return {int(name): entry for name, entry in folder.listing(recursive=True).items() if name.isdecimal()}


def _decoded(content: bytes | None) -> _Claim | None:
    with contextlib.suppress(*INVALID):
        return msgspec.json.decode(content or b"", type=_Claim)
    return None


def _clocks() -> tuple[float, float]:
    return time.monotonic(), time.time()
