"""The local copies of what is in buckets.

They lie in a folder that goes with the process. Large files that many commands read are kept in a cache, and linked
into that folder.
"""

import atexit
import contextlib
import hashlib
import logging
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from data_gen.base.errors import UserError
from data_gen.base.paths import cache_folder
from data_gen.storage.atomic import move_file
from data_gen.storage.bucket import BucketFolder, Entry

_log = logging.getLogger(__name__)

Stamp = tuple[int, int, int]

_WORTH_MENTIONING = 50_000_000  # Bytes.

_own: list[tuple[Path, filelock.BaseFileLock]] = []  # The process's folder, once it has one.


def _own_folder() -> Path:
    if not _own:
        parent = cache_folder() / "buckets" / "processes"
        try:
            parent.mkdir(parents=True, exist_ok=True)
            _remove_orphans(parent)
            folder = parent.resolve() / uuid.uuid4().hex
            lock = filelock.FileLock(f"{folder}.lock", thread_local=False)
            lock.acquire()
            folder.mkdir()
        except OSError as error:
            raise UserError(
                f"a bucket needs a local folder, and {parent} cannot be written: {error.strerror}. "
                "Set XDG_CACHE_HOME to a folder that can."
            ) from None
        _own.append((folder, lock))
        atexit.register(remove_copies)
    return _own[0][0]


def _remove_orphans(parent: Path) -> None:
    """Deletes the folders of processes that were killed."""
    for folder in filter(Path.is_dir, list(parent.iterdir())):
        with contextlib.suppress(filelock.Timeout, OSError), filelock.FileLock(f"{folder}.lock", timeout=0):
            shutil.rmtree(folder, ignore_errors=True)
            Path(f"{folder}.lock").unlink(missing_ok=True)


def remove_copies() -> None:
    """For the end of the process. The cache stays."""
    for folder, lock in _own:
        shutil.rmtree(folder, ignore_errors=True)
        Path(lock.lock_file).unlink(missing_ok=True)


def place_of(url: str, owner: str) -> Path:
    """Where an owner keeps its copy of what a URL names."""
    return _own_folder() / owner / url.replace("://", "/", 1)


def with_urls(text: str) -> str:
    """A message as the user should read it, with the URL in place of the path of each copy."""
    return re.sub(rf"{re.escape(str(_own[0][0]))}/\w+/(s3|gs)/", r"\1://", text) if _own else text


def stamp(path: Path) -> Stamp:
    """Differs once a file has been replaced or has grown."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def scratch_path() -> Path:
    return _own_folder() / f"scratch-{uuid.uuid4().hex}"


def download(folder: BucketFolder, name: str, path: Path) -> bool:
    """Replaces `path` with a whole file. Returns False if the bucket has none."""
    scratch = scratch_path()
    try:
        if found := folder.download(name, scratch):
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.replace(path)
        return found
    finally:
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def _cached(key: str, entry: Entry) -> Iterator[Path]:
    """Yields the place of one version of a file in the cache, and removes its other versions."""
    folder = cache_folder() / "buckets" / key
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"version-{hashlib.sha256(entry.version.encode()).hexdigest()[:16]}"
    with filelock.FileLock(folder / ".lock"):
        for other in folder.glob("version-*"):
            if other != path or other.stat().st_size != entry.size:
                other.unlink()
        yield path


def download_once(folder: BucketFolder, name: str, entry: Entry, key: str, path: Path) -> bool:
    """As `download`, through the cache, where `key` is the file's place."""
    with _cached(key, entry) as cached:
        if not cached.exists():
            if entry.size >= _WORTH_MENTIONING:
                _log.info("Downloading %s/%s (%s MB).", folder.url, name, f"{entry.size // 10**6:,}")
            if not download(folder, name, scratch := scratch_path()):
                return False
            move_file(scratch, cached)
        if not (path.exists() and path.samefile(cached)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            os.link(cached, path)
    return True


def keep(path: Path, entry: Entry, key: str) -> None:
    """Puts a file that was just uploaded in the cache."""
    with _cached(key, entry) as cached:
        cached.unlink(missing_ok=True)
        os.link(path, cached)
