"""Opens a file of a corpus: on the disk, in an archive, or as one sheet of a workbook."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from data_gen.base.errors import UserError
from data_gen.formats.file import File
from data_gen.storage import archives
from data_gen.storage.archives import Member
from data_gen.storage.decompression import SUFFIXES, read_bytes, reporting_damage

Source = Path | Member

SYNTHETIC = "lockstep:synthetic"  # A value in each record of a synthetic corpus.


def plain_name(source: Source) -> Path:
    """The file's own path without the suffix of its compression."""
    path = source if isinstance(source, Path) else source.archive if source.is_sheet else Path(source.name)
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path


def is_synthetic(source: Source) -> bool:
    """Whether any record is marked, whatever the file has been named, joined to or converted to.

    Before the mark, only its chunks showed what a corpus is.
    """
    if isinstance(source, Member) and source.is_sheet:
        return False
    if isinstance(source, Path) and source.with_name(f"{plain_name(source).name}.chunks").is_dir():
        return True
    if isinstance(source, Path) and not source.is_file():  # A pipe can be read only once.
        return False
    mark, end = SYNTHETIC.encode(), b""
    for block in archives.read_member(source, None) if isinstance(source, Member) else read_bytes(source, None):
        if mark in (text := end + block):
            return True
        end = text[-len(mark) :]
    return False


def machine_reference(file: Source, flag: str) -> UserError:
    return UserError(
        f"--{flag}: a model wrote {file}, so it cannot be a reference. Give translations that people made."
    )


class InputFile(File):
    """`on_read` is told how many more bytes on the disk were used."""

    def __init__(
        self, source: Source, encoding: str | None, lenient: bool = False, on_read: Callable[[int], None] | None = None
    ) -> None:
        if isinstance(source, Member) and source.is_sheet:
            source, self.sheet = source.archive, source.name
        self.plain_name, self._source, self._on_read = plain_name(source), source, on_read
        blocks = archives.read_member(source, on_read) if isinstance(source, Member) else read_bytes(source, on_read)
        super().__init__(str(source), self.plain_name.suffix.lower(), blocks, encoding, lenient)

    def report(self, share: float) -> None:
        if self._on_read and isinstance(self._source, Path):
            self._on_read(int(share * self._source.stat().st_size))

    @contextlib.contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """A file on the disk needs no copy, unless it is compressed."""
        if isinstance(self._source, Path) and self._source.is_file():
            with reporting_damage(self.name), self._source.open("rb") as file:
                if file.read(len(self.head)) == self.head:
                    file.seek(0)
                    yield file
                    return
            self._blocks = archives.bounded(self._blocks, self.name, self._source.stat().st_size)
        with super().seekable() as copy:
            yield copy
