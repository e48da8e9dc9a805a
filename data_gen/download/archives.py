"""Unpacks text from downloaded archives. A folder appears only when all its files are written."""

import logging
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from data_gen.base.errors import UserError
from data_gen.download.transfer import Remote, download, locked, set_aside
from data_gen.storage import archives, atomic
from data_gen.storage.decompression import reporting_damage
from data_gen.storage.stored import read_stored

_SIZES = "sizes.json"

_log = logging.getLogger(__name__)


def fetch_original(remote: Remote, root: Path) -> Path:
    """Downloads a file into a tree that can itself be served as a mirror."""
    path = root / "originals" / remote.location
    download(remote, path)
    return path


def extract(archive: Path, destination: Callable[[str], Path | None]) -> None:
    """Copies each member of a zip or tar file to `destination(name)`, unless that is None.

    Only bytes are copied. No name, link or permission in the archive reaches the file system.
    """
    _log.info("Unpacking %s", archive)
    links = []
    try:
        for entry in archives.entries(archive):
            if path := destination(entry.name):
                _copy(archive, entry, path)
                if entry.link:
                    links.append((entry.link, path))
        for entry in archives.entries(archive) if links else ():
            for path in (path for target, path in links if target == entry.name):
                _copy(archive, entry, path)
    except UserError as error:
        raise UserError(f"{error} A download that is not deleted first is used again.") from None


def _copy(archive: Path, entry: archives.Entry, path: Path) -> None:
    def blocks(open_member: Callable[[], IO[bytes]]) -> Iterator[bytes]:
        with reporting_damage(str(archive), *archives.DAMAGE), open_member() as member:  # A full disk is no damage.
            yield from iter(lambda: member.read(1 << 20), b"")

    if entry.open:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(blocks(entry.open))


def build_once(folder: Path, fill: Callable[[Path], None]) -> None:
    """Has `fill` write the files of `folder`, unless they are all there from an earlier call."""
    if _is_whole(folder):
        return
    with locked(folder.parent):
        if _is_whole(folder):
            return
        atomic.remove_leftovers(folder.parent)
        with atomic.atomic_directory(folder) as scratch:
            fill(scratch)
            atomic.write_json(scratch / _SIZES, {path.name: path.stat().st_size for path in scratch.iterdir()})
            if folder.exists():
                set_aside(folder)


def _is_whole(folder: Path) -> bool:
    try:
        sizes = read_stored(folder / _SIZES, dict[str, int])
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (FileNotFoundError, UserError, ValueError):
        return False


def fetch_pairs(remotes: Mapping[str, Remote], languages: Sequence[str], folder: Path, root: Path) -> Path:
    """Joins the pairs of archives, which are given by the stem of their two members. Returns the files' prefix."""

    def fill(scratch: Path) -> None:
        for stem, remote in remotes.items():
            _add_pairs(fetch_original(remote, root), stem, languages, scratch / "train")

    build_once(folder, fill)
    return folder / "train"


def _add_pairs(archive: Path, stem: str, languages: Sequence[str], prefix: Path) -> None:
    """Appends the member whose name ends in STEM.LANGUAGE to PREFIX.LANGUAGE, for both languages."""
    parts = {f"{stem}.{language}": prefix.with_name(f"part.{language}") for language in languages}

    def destination(name: str) -> Path | None:
        # Archives made on macOS have a "._" twin of each file.
        hidden = posixpath.basename(name).startswith(".")
        return next((path for ending, path in parts.items() if name.endswith(ending) and not hidden), None)

    extract(archive, destination)
    counts = []
    for ending, part in parts.items():
        if not part.exists():
            raise UserError(f"{archive} has no file *{ending}. Unpack it, and name its files with --train.")
        counts.append(_append_lines(part, prefix.with_suffix(part.suffix)))
        part.unlink()
    if counts[0] != counts[1]:
        raise UserError(
            f"The two sides in {archive} have {counts[0]:,} and {counts[1]:,} lines, so they do not pair up. "
            "Unpack and repair them, and name them with --train."
        )


def _append_lines(part: Path, whole: Path) -> int:
    """Returns the number of lines. Only LF ends one: News Commentary has stray CRs inside sentences."""
    count, last = 0, b"\n"
    with part.open("rb") as source, whole.open("ab") as target:
        while block := source.read(1 << 20):
            target.write(block)
            count, last = count + block.count(b"\n"), block[-1:]
        if last != b"\n":
            count += target.write(b"\n")
    return count
