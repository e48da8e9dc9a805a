"""The locks of runs, datasets and downloads. The system releases them when a process ends, however it ends."""

import contextlib
import errno
import fcntl
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from data_gen.base.errors import TemporaryError, UserError
from data_gen.storage import mounts
from data_gen.storage.atomic import make_directory

_log = logging.getLogger(__name__)

_WATCHING_SECONDS = 3  # Several times the pause between two signs of life.


@contextlib.contextmanager
def in_turn(path: Path, holder: str) -> Iterator[None]:
    """Holds the lock file `path`. If that means waiting, the log says so and names the `holder`."""
    lock, timeout = filelock.FileLock(path), 0
    while not lock.is_locked:
        make_directory(path.parent)
        try:
            with mounts.needing("lock a file", path.parent):
                lock.acquire(timeout)
        except (filelock.Timeout, FileNotFoundError):  # A writer that fails removes the folder that it made.
            _log.info("Waiting for %s.", holder)
            timeout = -1
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def alone(path: Path, refusal: str, sign_of_life: Path) -> Iterator[None]:
    """Holds the lock file `path`, or raises the `refusal` if a live process has it.

    A server keeps a dead machine's lock for a while. So on a network file system a holder is taken to live only
    if it keeps touching the file `sign_of_life`. That also shows a holder on another machine where locks hold only
    within one, as with NFS's `nolock`.
    """
    lock, deadline = filelock.FileLock(path), time.monotonic() + mounts.SETTLING_SECONDS
    touched, waiting = _touched(sign_of_life), False
    while not lock.is_locked:
        try:
            with mounts.needing("lock a file", path.parent):
                lock.acquire(timeout=1)
        except filelock.Timeout:
            if not mounts.is_networked(path) or _touched(sign_of_life) not in (touched, None):
                raise UserError(refusal) from None
            if time.monotonic() > deadline:
                raise TemporaryError(
                    f"{path} is still locked after {mounts.SETTLING_SECONDS} s, though its holder shows no sign of "
                    "life. Run the command again. If this lasts, end the earlier job, or have the file server "
                    "release its machine's locks."
                ) from None
            if not waiting:
                _log.info("Waiting for %s, whose holder shows no sign of life.", path)
            waiting = True
    try:
        if mounts.is_networked(path) and (touched := _touched(sign_of_life)):
            time.sleep(_WATCHING_SECONDS)
            if _touched(sign_of_life) not in (touched, None):
                raise UserError(refusal)
        mounts.require_posix(path.parent)
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    """Whether a process is `alone` with this lock file. One that asks for it meanwhile waits an instant."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:
        # Where nothing can be locked, writers are refused.
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, *mounts.UNSUPPORTED):
            raise
    return False


def _touched(path: Path) -> int | None:
    with contextlib.suppress(OSError), path.open("rb") as file:  # NFS may answer a plain `stat` from its cache.
        return os.fstat(file.fileno()).st_mtime_ns
    return None


@contextlib.contextmanager
def writing(data_dir: Path) -> Iterator[None]:
    """Makes this process the folder's only writer, after waiting for any other. It leaves no file behind."""
    path, is_new = data_dir / ".build.lock", not data_dir.exists()
    with in_turn(path, f"another job that is writing {data_dir}"):
        try:
            mounts.require_posix(data_dir)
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
            # A read-only copy may have come without its lock file. Where nothing can be locked, writers are refused.
            if exclusive or error.errno not in (*mounts.READ_ONLY, *mounts.UNSUPPORTED):
                raise
        yield
