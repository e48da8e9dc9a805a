"""An open input file, or member of an archive. It is read once, so it may be a pipe, but its start can be looked at."""

import contextlib
import functools
import itertools
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from data_gen.corpora import archives
from data_gen.corpora.archives import Member
from data_gen.storage.decompression import SUFFIXES, read_bytes, refuse_other_formats, reporting_damage
from data_gen.text.lines import decode, normalise, split_lines

Source = Path | Member

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 500
_HEAD_CHARACTERS = 1_000_000
_DECLARED = re.compile(
    rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)|(?:\s*+#.*+)*+\s*+msgid ""\s++msgstr(?:\s*+".*+)*?"""
    rb"""\s*+"Content-Type:.*charset=\s*([\w.-]+)"""
)


def plain_name(source: Source) -> Path:
    """The file's own path without the suffix of its compression."""
    path = source if isinstance(source, Path) else source.archive if source.is_sheet else Path(source.name)
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path


class InputFile:
    """`lenient` marks invalid bytes and goes on. `on_read` is told how many more bytes on the disk were used."""

    def __init__(
        self, source: Source, encoding: str | None, lenient: bool = False, on_read: Callable[[int], None] | None = None
    ) -> None:
        self.sheet = source.name if isinstance(source, Member) and source.is_sheet else None
        self._source = source.archive if isinstance(source, Member) and source.is_sheet else source
        self.name, self.plain_name = str(self._source), plain_name(source)
        self.suffix = self.plain_name.suffix.lower()
        self._encoding, self._lenient, self._on_read = encoding, lenient, on_read
        read = archives.read_member if isinstance(self._source, Member) else read_bytes
        blocks, self.head = read(self._source, on_read), b""  # type: ignore[arg-type]
        while len(self.head) < _HEAD_BYTES and (block := next(blocks, b"")):
            self.head += block
        self._blocks = itertools.chain([self.head], blocks)

    def report(self, share: float) -> None:
        """Tells `on_read` of a share of the file that was read through `seekable`."""
        if self._on_read and isinstance(self._source, Path):
            self._on_read(int(share * self._source.stat().st_size))

    @contextlib.contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The file itself, or else a nameless temporary copy of what a pipe, an archive or compression holds."""
        path = self._source.archive if isinstance(self._source, Member) else self._source
        if path is self._source and path.is_file():
            with reporting_damage(self.name), path.open("rb") as file:
                if file.read(len(self.head)) == self.head:
                    file.seek(0)
                    yield file
                    return
        with tempfile.TemporaryFile() as copy:
            for block in self._blocks:
                copy.write(block)
                if path.is_file():
                    archives.check_size(self.name, copy.tell(), path.stat().st_size)
            copy.seek(0)
            yield copy

    @functools.cached_property
    def _text(self) -> tuple[str, Iterator[str]]:
        refuse_other_formats(self.name, self.head)
        found = _DECLARED.match(self.head[:_HEAD_BYTES])
        declared = (found[1] or found[2]).decode() if found else ""
        texts = decode(self._blocks, self.name, self._encoding, declared=declared, lenient=self._lenient)
        return next(texts, ""), texts

    @property
    def start(self) -> str:
        return self._text[0][:_HEAD_BYTES].lstrip()

    def texts(self) -> Iterator[str]:
        return itertools.chain(self._text[:1], self._text[1])

    @functools.cached_property
    def _lines(self) -> tuple[list[list[str]], Iterator[list[str]]]:
        return [], split_lines(self.texts(), self.name)

    def first_lines(self) -> list[tuple[int, str]]:
        """Some lines with their numbers, from the first that is not blank. `line_blocks` still yields them."""
        (seen, blocks), head, size = self._lines, list[tuple[int, str]](), 0
        more = (seen.append(block) or block for block in blocks)  # type: ignore[func-returns-value]
        for number, line in enumerate(itertools.chain.from_iterable(itertools.chain(list(seen), more)), 1):
            if head or normalise(line):
                head.append((number, line))
                size += len(line)
            if len(head) == _HEAD_LINES or (size > _HEAD_CHARACTERS and len(head) > 10):
                break
        return head

    def line_blocks(self) -> Iterator[list[str]]:
        return itertools.chain(*self._lines)

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(itertools.chain.from_iterable(self.line_blocks()), 1)
