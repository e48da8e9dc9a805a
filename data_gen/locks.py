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
    descriptor = os.open(path, mode | os.O_CREAT, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def writing(data_dir: Path) -> Iterator[None]:
    """Makes this process the folder's only writer, after waiting for any other."""
    data_dir.mkdir(parents=True, exist_ok=True)
    with _opened(data_dir / _BUILD, os.O_RDWR) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logging.getLogger(__name__).info("Waiting for another job that is writing %s.", data_dir)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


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
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"The dataset in {data_dir} is in use by a running job, so it cannot be replaced. "
                "Wait for that job, or pass another --data_dir."
            ) from None
        yield
