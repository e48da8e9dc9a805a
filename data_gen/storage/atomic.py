"""Files and folders that appear whole or not at all, even across a crash or a full disk.

Each write is on the disk, under its name, when it returns. So the caller may then delete older data.
"""

import contextlib
import errno
import fcntl
import json
import os
import shutil
import stat
import sys
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from data_gen.base.errors import UserError
from data_gen.storage.decompression import compressing

_PARTIAL = ".partial-"


@contextlib.contextmanager
def scratch_in(folder: Path, prefix: str = _PARTIAL) -> Iterator[Path]:
    """Yields an unused path. The file or folder that is there when the block ends is deleted."""
    scratch = folder / f"{prefix}{uuid.uuid4().hex[:12]}"
    try:
        yield scratch
    finally:
        _delete(scratch)


@contextlib.contextmanager
def _draft_of(path: Path, is_folder: bool = False) -> Iterator[Path]:
    """Yields an empty file or folder beside `path`, and deletes the drafts of it that killed writers left.

    A live writer holds a lock on its draft. Some file systems lock for one machine only, so the drafts of other paths
    are never touched.
    """
    make_directory(path.parent)
    prefix = f"{_PARTIAL}{zlib.crc32(os.fsencode(path.name)):08x}-"
    for other in path.parent.glob(f"{prefix}*"):
        with contextlib.suppress(OSError), _locked(other, os.O_RDONLY, fcntl.LOCK_SH):
            _delete(other)
    with scratch_in(path.parent, prefix) as draft, contextlib.ExitStack() as stack:
        draft.mkdir() if is_folder else draft.touch()
        with contextlib.suppress(OSError):  # Where nothing can be locked, nothing is deleted either.
            stack.enter_context(_locked(draft, os.O_RDONLY if is_folder else os.O_WRONLY, fcntl.LOCK_EX))
        yield draft


@contextlib.contextmanager
def _locked(path: Path, mode: int, kind: int) -> Iterator[None]:
    descriptor = os.open(path, mode | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a folder, and a folder may be writable but not readable.
        if not (path.is_dir() and error.errno in (errno.EINVAL, errno.ENOTSUP, errno.EACCES)):
            raise


def _rename(old: Path, new: Path) -> None:
    old.replace(new)
    _sync(new.parent)


def move_file(old: Path, new: Path) -> None:
    """Gives a finished file its name, on the same file system."""
    _sync(old)
    _rename(old, new)


def make_directory(path: Path) -> None:
    """Creates a folder and its missing parents, so that they survive a power failure."""
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for folder in missing:
        _sync(folder.parent)


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path` once the block has ended without an error."""
    make_directory(path.parent)
    with scratch_in(path.parent) as scratch:
        with scratch.open("wb") as file:
            yield file
        move_file(scratch, path)


@contextlib.contextmanager
def atomic_directory(path: Path) -> Iterator[Path]:
    """Yields a folder that becomes `path`, which must be absent or empty, once the block has ended."""
    with _draft_of(path, is_folder=True) as draft:
        yield draft
        for entry in (*draft.rglob("*"), draft):
            _sync(entry)
        _rename(draft, path)


def is_stream(path: Path) -> bool:
    """Whether a path is a pipe, a terminal or a socket, which can be read only once and cannot be replaced."""
    return path.is_fifo() or path.is_char_device() or path.is_socket()


def is_descriptor(path: Path) -> bool:
    """Whether a path stands for a file that the shell has opened, as in `>(gzip > out.gz)`."""
    return str(path).startswith(("/dev/fd/", "/dev/std", "/proc/"))


def _is_stdout(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(1))
    return False


@contextlib.contextmanager
def output_file(path: Path, flag: str = "output") -> Iterator[BinaryIO]:
    """Yields the file that the user named with `--flag`.

    A regular file is replaced only once all is written, so it may also be the input. It keeps its mode, and a
    symbolic link to it stays a link. A pipe, a device or an open descriptor is appended to. A suffix such as .gz
    compresses it.
    """
    with contextlib.ExitStack() as stack:
        try:
            if path.is_dir():
                raise UserError(f"--{flag}={path} is a folder. Give the name of a file.")
            if _is_stdout(path):
                file: BinaryIO = sys.stdout.buffer
            elif is_stream(path) or is_descriptor(path):
                file = stack.enter_context(path.open("ab"))
            else:
                file = stack.enter_context(_replacing(Path(os.path.realpath(path)), flag))
        except OSError as error:
            raise UserError(f"--{flag}={path} cannot be written: {error.strerror}. Give another path.") from None
        yield stack.enter_context(compressing(file, path, flag))


@contextlib.contextmanager
def _replacing(path: Path, flag: str) -> Iterator[BinaryIO]:
    """If somebody changes the file meanwhile, it stays, and the new one gets another name."""
    before = _version(path)
    with _draft_of(path) as draft:
        with draft.open("wb") as file:
            if before:
                os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
            yield file
        _sync(draft)
        if _version(path) not in (before, None):
            _rename(draft, aside := path.with_name(f"new-{draft.name[-6:]}-{path.name[-60:]}"))
            raise UserError(
                f"--{flag}={path} was changed while this command ran, so it was not replaced. "
                f"The output is in {aside}. Merge the two, or run the command again."
            )
        _rename(draft, path)


def _version(path: Path) -> tuple[int, int, int] | None:
    with contextlib.suppress(FileNotFoundError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns
    return None


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=2, sort_keys=True).encode() + b"\n")


def remove_directory(path: Path) -> None:
    """Removes a folder, or a file, so that no reader ever finds half of it under its name."""
    with scratch_in(path.parent) as scratch:
        _rename(path, scratch)


def remove_leftovers(directory: Path) -> None:
    """Deletes what killed writers left in a folder. The caller must be its only writer."""
    for entry in directory.glob(f"{_PARTIAL}*"):
        _delete(entry)
