"""The locks of datasets and downloads. The system releases them when a process ends, however it ends."""

import contextlib
import errno
import fcntl
import logging
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from data_gen.base.atomic import make_directory
from data_gen.errors import UserError

_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
# The errors for which the remedy is another folder.
UNWRITABLE = (*_READ_ONLY, errno.ENOTDIR, errno.EEXIST)


@contextlib.contextmanager
def in_turn(path: Path, holder: str) -> Iterator[None]:
    """Holds the lock file `path`. If that means waiting, the log says so and names the `holder`."""
    lock, timeout = filelock.FileLock(path), 0
    while not lock.is_locked:
        make_directory(path.parent)
        try:
            lock.acquire(timeout)
        except (filelock.Timeout, FileNotFoundError):  # A writer that fails removes the folder that it made.
            logging.getLogger(__name__).info("Waiting for %s.", holder)
            timeout = -1
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def writing(data_dir: Path) -> Iterator[None]:
    """Makes this process the folder's only writer, after waiting for any other. It leaves no file behind."""
    path, is_new = data_dir / ".build.lock", not data_dir.exists()
    with in_turn(path, f"another job that is writing {data_dir}"):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            if is_new:
                with contextlib.suppress(OSError):
                    data_dir.rmdir()  # Only if it is empty.


@contextlib.contextmanager
def using(data_dir: Path, *, exclusive: bool = False) -> Iterator[None]:
    """Any number of readers can hold this lock at once. Replacing the dataset needs it `exclusive`."""
    # filelock's shared lock is a database, which a read-only copy cannot open.
    mode, kind = (os.O_RDWR, fcntl.LOCK_EX | fcntl.LOCK_NB) if exclusive else (os.O_RDONLY, fcntl.LOCK_SH)
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(data_dir / ".use.lock", mode | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, kind)
        except BlockingIOError:
            raise UserError(
                f"The dataset in {data_dir} is in use by a running job, so it cannot be replaced. "
                "Wait for that job, or pass another --data_dir."
            ) from None
        except OSError as error:
            if exclusive or error.errno not in _READ_ONLY:  # A read-only copy may have come without its lock file.
                raise
        yield
