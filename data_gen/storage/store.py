"""Where a run or a dataset is kept: a folder on a disk, or one in a bucket.

Either is read and written as files under `path`. A bucket's store keeps that folder in step with the bucket, one
file at a time. Which files those are, and in which order they go, is for the run or the dataset to say.
"""

import contextlib
import dataclasses
import functools
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.base.paths import checked_bucket, expand_home, is_bucket, refuse_url
from data_gen.storage import copies, locks
from data_gen.storage.bucket import BucketFolder, Entry
from data_gen.storage.lease import Lease, LeaseHeld, marked_as_read, require_unread


class Store:
    """A folder on a disk. Two stores are equal if they name the same folder."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def at(location: "Store | Path | str", flag: str = "data_dir") -> "Store":
        """The store of a path or a URL. A message about a bad one names `flag`."""
        if isinstance(location, Store):
            return location
        if is_bucket(str(location)):
            url = checked_bucket(flag, str(location))
            return BucketStore(url, copies.place_of(url, uuid.uuid4().hex))
        refuse_url(flag, str(location))
        return Store(expand_home(location))

    @property
    def location(self) -> str:
        """What names it for any process."""
        return str(self.path.absolute())

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "Store":
        return Store(self.path / name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> str:
        return str(self.path.resolve())

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """Until the block ends, `require_unused` refuses."""
        return locks.using(self.path)

    def require_unused(self) -> None:
        """For one who is about to replace the dataset that is here."""
        with locks.using(self.path, exclusive=True):
            pass


class BucketStore(Store):
    """A folder in a bucket. `path` is a copy that only this object changes."""

    def __init__(self, url: str, path: Path) -> None:
        super().__init__(path)
        self._url = url
        self.lease: Lease | None = None  # While it is held, nobody has anything newer than the copy.
        self.versions: dict[str, str] = {}  # Of the bucket's files, at the last pull.
        self.stamps: dict[str, copies.Stamp] = {}  # Of the local files that need no upload.

    @property
    def location(self) -> str:
        return self._url

    def __str__(self) -> str:
        return self._url

    def __truediv__(self, name: str) -> "BucketStore":
        return BucketStore(f"{self._url}/{name}", self.path / name)

    def _identity(self) -> str:
        return self._url

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return marked_as_read(self._url)

    def require_unused(self) -> None:
        try:
            require_unread(self._url)
        except LeaseHeld as reader:
            raise UserError(
                f"The dataset in {self} is in use by a running job on {reader}, so it cannot be replaced. "
                "Wait for that job, or pass another --data_dir."
            ) from None

    @functools.cached_property
    def bucket(self) -> BucketFolder:
        return BucketFolder(self._url)

    def pull(self, entries: Mapping[str, Entry], is_deferred: Callable[[str], bool] = lambda _: False) -> None:
        """Makes the copy hold these files of the bucket. Deferred ones are left for `download`."""
        for name in {*self.stamps, *self.versions} - {*entries}:
            self._forget(name)
        for name, entry in entries.items():
            if self.versions.get(name) != entry.version:
                if is_deferred(name):
                    self._forget(name)
                if is_deferred(name) or self.download(name):
                    self.versions[name] = entry.version

    def download(self, name: str) -> bool:
        """Returns False if the bucket has no such file."""
        if found := copies.download(self.bucket, name, self.path / name):
            self.stamps[name] = copies.stamp(self.path / name)
        return found

    def _forget(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)
        self.stamps.pop(name, None)
        self.versions.pop(name, None)

    def changes(self, names: Iterable[str]) -> tuple[list[str], list[str]]:
        """Given the files that the copy now has: those written since the last call or download, and those removed."""
        before, self.stamps = self.stamps, {name: copies.stamp(self.path / name) for name in names}
        return [name for name in self.stamps if self.stamps[name] != before.get(name)], [*before.keys() - self.stamps]

    @contextlib.contextmanager
    def leased(self, name: str) -> Iterator[None]:
        """Makes this the only writer, or raises `LeaseHeld`. Each write to `bucket` then first confirms the lease."""
        lease, reading = Lease(self._url, name), self.bucket
        with lease.held():
            self.bucket, self.lease = dataclasses.replace(reading, guard=lease.confirm), lease
            try:
                yield
            finally:
                self.bucket, self.lease, self.versions = reading, None, {}
