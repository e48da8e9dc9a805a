"""Lists and reads the members of zip and tar archives in place. Nothing is unpacked to the disk."""

import contextlib
import dataclasses
import fnmatch
import functools
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from data_gen.base.errors import UserError
from data_gen.storage.decompression import TAR, ZIP, blocks_of, reporting_damage, uncompressed

SEPARATOR = "::"
# Text packs to about a quarter of its size. Up to the floor, any ratio is allowed.
_MOST_RATIO = 100
_FLOOR_BYTES = 100_000_000
_MOST_MEMBERS = 100_000
# zipfile raises the last three for a password, an unknown method, and a name or an offset that is damaged.
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, RuntimeError, NotImplementedError, ValueError)


@dataclasses.dataclass(frozen=True)
class Member:
    """A file in an archive, or a sheet of a workbook."""

    archive: Path
    name: str
    is_sheet: bool = False

    def __str__(self) -> str:
        return f"{self.archive}{SEPARATOR}{self.name}"


def check_size(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(_FLOOR_BYTES, _MOST_RATIO * packed):
        raise UserError(
            f"{name} unpacks to over {_FLOOR_BYTES // 10**6} MB and over {_MOST_RATIO} times its size, which is the "
            "limit. If you trust it, unpack it yourself and name the files."
        )


def check_zip(name: str, file: zipfile.ZipFile, packed: int) -> int:
    """Returns the size of all members. `zipfile` reads no more of a member than its stated size."""
    entries = file.infolist()
    check_size(name, size := sum(entry.file_size for entry in entries), packed)
    if any(entry.flag_bits & 1 for entry in entries):
        raise UserError(f"{name} has a password. Unpack it yourself and name the files.")
    # With other methods, `zipfile` would unpack any amount in one step, before it looks at the stated size.
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise UserError(f"{name} is packed with another method than deflate. Unpack it yourself and name the files.")
    return size


def kind_of(path: Path) -> str | None:
    """`zip`, `tar` or `document` (an Office or OpenDocument file, which is a zip file too)."""
    if not path.is_file():
        return None
    with reporting_damage(str(path), *DAMAGE), path.open("rb") as file:
        if re.match(ZIP, file.peek(4)):
            with zipfile.ZipFile(file) as archive:
                return "document" if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()) else "zip"
        with uncompressed(file) as stream:
            return "tar" if re.match(TAR, stream.read(512)) else None


def matches(archive: Path, pattern: str) -> list[Member]:
    """The members of that name, or that fit that pattern. `*` also matches `/`."""
    state = archive.stat()
    names = _sizes(archive, state.st_size, state.st_mtime_ns)
    found = [pattern] if pattern in names else [name for name in names if fnmatch.fnmatchcase(name, pattern)]
    return [Member(archive, name) for name in found]


@functools.lru_cache(maxsize=256)
def _sizes(archive: Path, packed: int, _changed: int) -> dict[str, int]:
    """The size of each member, by name. Listing a tar file reads all of it, so the result is kept."""
    sizes: dict[str, int] = {}
    with _entries(archive) as entries:
        for count, (name, size, _) in enumerate(entries):
            if count == _MOST_MEMBERS:
                raise UserError(f"{archive} has over {_MOST_MEMBERS:,} members. Unpack it and name the files.")
            if name in sizes:
                raise UserError(f"{archive} has two members called {name[:200]}. Unpack it and name the files.")
            # Archives made on macOS have a "._" twin of each file.
            if size >= 0 and not posixpath.basename(name).startswith("."):
                sizes[name] = size
    return sizes


def read_member(member: Member, on_read: Callable[[int], None] | None = None) -> Iterator[bytes]:
    """Yields a member's content, uncompressed if it is itself compressed."""
    state, done = member.archive.stat(), 0
    share = state.st_size / max(1, sum(_sizes(member.archive, state.st_size, state.st_mtime_ns).values()))
    with _entries(member.archive) as entries:
        for name, size, open_member in entries:
            if name == member.name and size >= 0:
                for block in blocks_of(open_member()):
                    check_size(str(member), done := done + len(block), state.st_size)
                    if on_read:
                        on_read(int(share * len(block)))
                    yield block
                return
    raise UserError(f"{member.archive} changed while it was being read. Run the command again once it is whole.")


@contextlib.contextmanager
def _entries(archive: Path) -> Iterator[Iterator[tuple[str, int, Callable[[], Any]]]]:
    """Each entry's name, its size (-1 for a folder or a link), and a function that opens it."""
    name, packed = str(archive), archive.stat().st_size
    with reporting_damage(name, *DAMAGE), archive.open("rb") as file:
        if re.match(ZIP, file.peek(4)):
            with zipfile.ZipFile(file) as zip_file:
                check_zip(name, zip_file, packed)
                yield (
                    (
                        _tidy(each.filename),
                        -1 if each.is_dir() else each.file_size,
                        functools.partial(zip_file.open, each),
                    )
                    for each in zip_file.infolist()
                )
        else:
            with uncompressed(file) as stream:
                yield _tar_entries(_Bounded(stream, name, packed))


class _Bounded:
    """A stream that refuses to grow beyond the limit, whatever the headers in it say."""

    def __init__(self, stream: IO[bytes], name: str, packed: int) -> None:
        self._stream, self._name, self._packed, self._done = stream, name, packed, 0

    def check(self, size: int) -> None:
        check_size(self._name, size, self._packed)

    def read(self, size: int) -> bytes:
        block = self._stream.read(size)
        self._done += len(block)
        self.check(self._done)
        return block


def _tar_entries(stream: Any) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as tar:
        for each in tar:
            stream.check(each.offset_data + each.size)
            yield _tidy(each.name), each.size if each.isfile() else -1, functools.partial(tar.extractfile, each)
        # `tarfile` takes a damaged header for the end, after which there are only zeros.
        while block := tar.fileobj.read(1 << 16):
            if block.strip(b"\0"):
                raise tarfile.ReadError("a member's header is not valid")


def _tidy(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))
