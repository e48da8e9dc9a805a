"""Lists and reads the members of zip and tar archives in place. Nothing is unpacked to the disk."""

import contextlib
import dataclasses
import fnmatch
import functools
import posixpath
import re
import tarfile
import types
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from data_gen.base.errors import UserError
from data_gen.storage.decompression import TAR, ZIP, blocks_of, reporting_damage, uncompressed

SEPARATOR = "::"
# Text packs to about a quarter of its size. Up to the floor, any ratio is allowed.
_MOST_RATIO = 100
_FLOOR_BYTES = 100_000_000
_MOST_MEMBERS = 100_000
_TAR_BYTES = 1 << 16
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


class Entry(NamedTuple):
    name: str
    size: int
    open: Callable[[], Any] | None  # None for a folder or a link. It works only until the next entry is taken.
    link: str = ""  # The name of the entry that it stands for.


def _check_size(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(_FLOOR_BYTES, _MOST_RATIO * packed):
        raise UserError(
            f"{name} unpacks to over {_FLOOR_BYTES // 10**6} MB and over {_MOST_RATIO} times its size, which is the "
            "limit. If you trust it, unpack it yourself and name the files."
        )


def bounded(blocks: Iterable[bytes], name: str, packed: int) -> Iterator[bytes]:
    """Refuses to unpack beyond the limit, whatever sizes the headers state."""
    done = 0
    for block in blocks:
        _check_size(name, done := done + len(block), packed)
        yield block


def check_zip(name: str, file: zipfile.ZipFile, packed: int) -> int:
    """Returns the size of all members. `zipfile` reads no more of a member than its stated size."""
    members = file.infolist()
    _check_size(name, size := sum(each.file_size for each in members), packed)
    if any(each.flag_bits & 1 for each in members):
        raise UserError(f"{name} has a password. Unpack it yourself and name the files.")
    # With other methods, `zipfile` would unpack any amount in one step, before it looks at the stated size.
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
        raise UserError(f"{name} is packed with another method than deflate. Unpack it yourself and name the files.")
    return size


def kind_of(path: Path) -> str | None:
    """`archive`, or `document` for an Office or OpenDocument file, which is a zip file too."""
    if not path.is_file():
        return None
    with reporting_damage(str(path), *DAMAGE), path.open("rb") as file:
        if re.match(ZIP, file.peek(4)):
            with zipfile.ZipFile(file) as archive:
                return "document" if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()) else "archive"
        with uncompressed(file) as stream:
            return "archive" if re.match(TAR, stream.read(512)) else None


def matches(archive: Path, pattern: str) -> list[Member]:
    """The members of that name, or that fit that pattern. `*` also matches `/`."""
    state = archive.stat()
    names = _sizes(archive, state.st_size, state.st_mtime_ns)
    found = [pattern] if pattern in names else [name for name in names if fnmatch.fnmatchcase(name, pattern)]
    return [Member(archive, name) for name in found]


@functools.lru_cache(maxsize=256)
def _sizes(archive: Path, _packed: int, _changed: int) -> dict[str, int]:
    """The size of each member, by name. Listing a tar file reads all of it, so the result is kept."""
    sizes: dict[str, int] = {}
    for count, entry in enumerate(entries(archive)):
        if count == _MOST_MEMBERS:
            raise UserError(f"{archive} has over {_MOST_MEMBERS:,} members. Unpack it and name the files.")
        if entry.name in sizes:
            raise UserError(f"{archive} has two members called {entry.name[:200]}. Unpack it and name the files.")
        # Archives made on macOS have a "._" twin of each file.
        if entry.open and not posixpath.basename(entry.name).startswith("."):
            sizes[entry.name] = entry.size
    return sizes


def read_member(member: Member, on_read: Callable[[int], None] | None = None) -> Iterator[bytes]:
    """Yields a member's content, uncompressed if it is itself compressed."""
    state = member.archive.stat()
    share = state.st_size / max(1, sum(_sizes(member.archive, state.st_size, state.st_mtime_ns).values()))
    with reporting_damage(str(member.archive), *DAMAGE), contextlib.closing(entries(member.archive)) as listed:
        for entry in listed:
            if entry.name == member.name and entry.open:
                for block in bounded(blocks_of(entry.open()), str(member), state.st_size):
                    if on_read:
                        on_read(int(share * len(block)))
                    yield block
                return
    raise UserError(f"{member.archive} changed while it was being read. Run the command again once it is whole.")


def entries(archive: Path) -> Generator[Entry, None, None]:
    name, packed = str(archive), archive.stat().st_size
    with reporting_damage(name, *DAMAGE), archive.open("rb") as file:
        if re.match(ZIP, file.peek(4)):
            with zipfile.ZipFile(file) as zip_file:
                check_zip(name, zip_file, packed)
                for each in zip_file.infolist():
                    opener = None if each.is_dir() else functools.partial(zip_file.open, each)
                    yield Entry(_tidy(each.filename), each.file_size, opener)
        else:
            with uncompressed(file) as stream:
                blocks = bounded(iter(lambda: stream.read(_TAR_BYTES), b""), name, packed)
                yield from _tar_entries(types.SimpleNamespace(read=lambda _: next(blocks, b"")), name, packed)


def _tar_entries(stream: Any, name: str, packed: int) -> Iterator[Entry]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=_TAR_BYTES) as tar:
        for each in tar:
            _check_size(name, each.offset_data + each.size, packed)
            opener = functools.partial(tar.extractfile, each) if each.isfile() else None
            link = posixpath.join(posixpath.dirname(each.name), each.linkname) if each.issym() else each.linkname
            yield Entry(_tidy(each.name), each.size, opener, link and _tidy(link))
        # `tarfile` takes a damaged header for the end, after which there are only zeros.
        while block := tar.fileobj.read(_TAR_BYTES):
            if block.strip(b"\0"):
                raise tarfile.ReadError("a member's header is not valid")


def _tidy(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))
