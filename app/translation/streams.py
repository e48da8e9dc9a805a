"""Text that flows through a command: read in chunks as it arrives, and written to a file, a pipe or stdout."""

import contextlib
import io
import itertools
import os
import select
import sys
import time
from collections.abc import Iterable, Iterator
from typing import BinaryIO, TypeVar

from app.config.general import local_path
from data_gen.storage.atomic import is_stream, output_file
from data_gen.storage.decompression import read_blocks
from data_gen.text.lines import decode, normalise, split_lines

T = TypeVar("T")

# Enough to sort by length and fill batches with little padding.
CHUNK_LINES = 2048
_BLOCK_BYTES = 1 << 18
_GATHER_SECONDS = 0.005


def in_chunks(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, CHUNK_LINES)):
        yield chunk


class InputLines:
    """The lines of `--input`, or of stdin.

    A file is read through once first, so that a bad line is reported before any work. `count` is None for a
    pipe or a terminal, which can be read only once.
    """

    def __init__(self, value: str | None, encoding: str | None) -> None:
        self._path = None if value in (None, "-") else local_path("input", value)
        self._encoding, self.name = encoding, str(self._path or "stdin")
        self.count: int | None = None
        if self._path is None and sys.stdin.seekable() and not sys.stdin.isatty():
            start = os.lseek(sys.stdin.fileno(), 0, os.SEEK_CUR)
            self.count = sum(map(len, self._arrivals()))
            os.lseek(sys.stdin.fileno(), start, os.SEEK_SET)
        elif self._path and not is_stream(self._path):
            self.count = sum(map(len, self._arrivals()))

    def chunks(self, *, verbatim: bool = False) -> Iterator[list[str]]:
        """Lines, normalised unless `verbatim`. A chunk never waits for a line that has not been sent yet."""
        tidy = str if verbatim else normalise
        if self.count is None:
            for lines in self._arrivals():
                yield from in_chunks(map(tidy, lines))
        else:  # Only the lines that were counted: the output may be appended to this very file.
            counted = itertools.islice(itertools.chain.from_iterable(self._arrivals()), self.count)
            yield from in_chunks(map(tidy, counted))

    def _arrivals(self) -> Iterator[list[str]]:
        return split_lines(decode(self._blocks(), self.name, self._encoding), self.name, live=True)

    def _blocks(self) -> Iterator[bytes]:
        if self._path is None:
            yield from _as_they_come(sys.stdin.fileno())
        elif is_stream(self._path):
            with self._path.open("rb", buffering=0) as file:
                yield from _as_they_come(file.fileno())
        else:
            yield from read_blocks(self._path)


def _as_they_come(descriptor: int) -> Iterator[bytes]:
    """Waits for some bytes, then takes what follows within a moment: a fast writer fills a block."""
    while True:
        block = io.BytesIO()
        deadline: float | None = None
        while block.tell() < _BLOCK_BYTES:
            patience = None if deadline is None else max(0.0, deadline - time.monotonic())
            if not select.select([descriptor], [], [], patience)[0]:
                break
            if not block.write(os.read(descriptor, _BLOCK_BYTES)):
                yield from filter(None, [block.getvalue()])
                return
            deadline = deadline or time.monotonic() + _GATHER_SECONDS
        yield block.getvalue()


def open_output(value: str | None) -> contextlib.AbstractContextManager[BinaryIO]:
    """`--output`, or stdout."""
    return (
        contextlib.nullcontext(sys.stdout.buffer) if value in (None, "-") else output_file(local_path("output", value))
    )
