"""How mounted storage differs from a local disk: it may lack operations, lag behind, or be away for a while."""

import contextlib
import errno
import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from data_gen.base.errors import TemporaryError, UserError
from data_gen.storage.atomic import scratch_in

# NFS caches a missing name for up to 60 s, and keeps a dead client's locks for 90 s.
SETTLING_SECONDS = 120
# What a file system answers to an operation that it does not have. gcsfuse gives EMFILE for renaming a folder.
UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK, errno.EXDEV, errno.EINVAL, errno.EMFILE, errno.EPERM)
READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)

_AWAY = (errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN, errno.ESHUTDOWN)
_NETWORKED = re.compile(r"nfs4?|cifs|smb3|lustre|ceph|gpfs|beegfs|wekafs|9p|virtiofs|fuse(\..+)?")
_MOUNTS = Path("/proc/self/mounts")


def is_away(error: BaseException) -> bool:
    """Whether a mount has lost its server, or a file was replaced by another machine. Both pass."""
    return isinstance(error, OSError) and error.errno in _AWAY


@contextlib.contextmanager
def outages_as_temporary() -> Iterator[None]:
    """Also corrects a reader that took the outage for a damaged or unreadable file."""
    try:
        yield
    except (OSError, UserError) as error:
        cause = error.__context__ if isinstance(error, UserError) else error
        if not (cause and is_away(cause)):
            raise
        raise TemporaryError(f"a file system or its server is out of reach ({cause}). Run the command again.") from None


def is_networked(path: Path) -> bool:
    """Whether other machines may share the file system of a path. Only Linux tells."""
    kinds = {}
    for line in _MOUNTS.read_bytes().splitlines() if _MOUNTS.exists() else ():
        _, point, kind, *_ = line.split(b" ")
        kinds[os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point))] = kind.decode()
    path = Path(os.path.realpath(path))
    own = next((kinds[str(folder)] for folder in (path, *path.parents) if str(folder) in kinds), "")
    return bool(_NETWORKED.fullmatch(own))


def becomes_visible(path: Path, is_visible: Callable[[], bool], seconds: float) -> bool:
    """Waits for what another process has written in a folder. A network file system gets longer, and a retry."""
    networked = is_networked(path)
    deadline = time.monotonic() + (SETTLING_SECONDS if networked else seconds)
    while True:
        try:
            if is_visible():
                return True
        except OSError as error:
            if not is_away(error):
                raise
        if time.monotonic() >= deadline:
            break
        # Opening a folder makes an NFS client ask the server about it, and forget the names that were missing.
        for folder in (*reversed(path.absolute().parents), path):
            with contextlib.suppress(OSError):
                os.close(os.open(folder, os.O_RDONLY))
        time.sleep(0.2)
    if networked:
        raise TemporaryError(
            f"after {SETTLING_SECONDS} s, {path} still lacks what the chief wrote there. Run the command again. "
            "If this lasts, check that every worker mounts the same folder."
        )
    return False


def ownership(error: OSError) -> str:
    """Where access was denied because a folder is another user's: sentences that say so, after a space."""
    if error.errno != errno.EACCES or not isinstance(error.filename, str | Path):
        return ""
    path = Path(error.filename).absolute()
    found = next(each for each in (path, *path.parents) if os.access(each, os.F_OK))
    status, user = found.stat(), os.geteuid()
    if status.st_uid == user or not found.is_dir():
        return ""
    return (
        f" {found} belongs to user {status.st_uid}, and this process is user {user}. Have it given to that user "
        f"(`chown -R {user}`): Kubernetes' fsGroup does not do that on most shared volumes."
    )


@contextlib.contextmanager
def writing_to(flag: str) -> Iterator[None]:
    """Names the flag where the remedy for an error is another folder."""
    try:
        yield
    except OSError as error:
        if error.errno not in (*READ_ONLY, errno.ENOTDIR, errno.EEXIST):
            raise
        raise UserError(
            f"Cannot write {error.filename}: {error.strerror}. Pass another --{flag}.{ownership(error)}"
        ) from None


def require_posix(folder: Path) -> None:
    """Tries what writing a run or a dataset needs, so that a mount which lacks it is refused before any work."""
    with scratch_in(folder) as scratch:
        (scratch / "a").mkdir(parents=True)
        old, new = scratch / "a" / "old", scratch / "a" / "new"
        for file in (old, new):
            file.write_bytes(b".")
        with needing("append to a file", folder), old.open("ab") as appended:
            appended.write(b".")
        with needing("lock a file", folder), old.open("r+b") as locked:
            fcntl.flock(locked, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with needing("replace a file", folder):
            new.replace(old)
        with needing("rename a folder", folder):
            (scratch / "a").replace(scratch / "b")


@contextlib.contextmanager
def needing(operation: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        remedy = "For a mounted bucket, give its s3:// or gs:// URL instead. Otherwise give another folder."
        if "lock" in operation:
            remedy = f"Mount it with locks: Lustre needs `-o flock`, and NFS its lock service. {remedy}"
        raise UserError(f"the file system of {folder} cannot {operation} ({error.strerror}). {remedy}") from None
