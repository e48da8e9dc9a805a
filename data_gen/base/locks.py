"""The two locks of a dataset folder. The system releases them when a process ends, however it ends."""

import contextlib
import errno
import fcntl
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from data_gen.errors import UserError

_BUILD = ".build.lock"
_USE = ".use.lock"


def is_read_only(error: OSError) -> bool:
    return error.errno in (errno.EROFS, errno.EACCES, errno.EPERM)


@contextlib.contextmanager
def _opened(path: Path, mode: int) -> Iterator[int]:
    descriptor = os.open(path, mode | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def writing(data_dir: Path) -> Iterator[None]:
    """Makes this process the folder's only writer, after waiting for any other. It leaves no trace."""
    path, is_new = data_dir / _BUILD, not data_dir.exists()
    while True:
        data_dir.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            lock = None
            try:
                lock = stack.enter_context(_opened(path, os.O_RDWR))
                if not _try_exclusive(lock):
                    logging.getLogger(__name__).info("Waiting for another job that is writing %s.", data_dir)
                    fcntl.flock(lock, fcntl.LOCK_EX)
                # The writer before this one has removed the file that it held.
                if not os.path.samestat(os.fstat(lock), path.stat()):
                    continue
            except FileNotFoundError:
                if lock is None and data_dir.exists():
                    raise
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
                if is_new:
                    with contextlib.suppress(OSError):
                        data_dir.rmdir()  # Only if it is empty.
            return


def _try_exclusive(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def using(data_dir: Path) -> Iterator[None]:
    """Keeps `replacing` out. Any number of processes can hold this at once."""
    with contextlib.ExitStack() as stack:
        try:
            fcntl.flock(stack.enter_context(_opened(data_dir / _USE, os.O_RDONLY)), fcntl.LOCK_SH)
        except OSError as error:
            # A read-only copy may have come without its lock file.
            if not is_read_only(error):
                raise
        yield


@contextlib.contextmanager
def replacing(data_dir: Path) -> Iterator[None]:
    with _opened(data_dir / _USE, os.O_RDWR) as lock:
        if not _try_exclusive(lock):
            raise UserError(
                f"The dataset in {data_dir} is in use by a running job, so it cannot be replaced. "
                "Wait for that job, or pass another --data_dir."
            )
        yield
