"""What a format reads from."""

import contextlib
import functools
import itertools
import tempfile
from collections.abc import Iterator
from typing import IO

from data_gen.base.errors import UserError
from data_gen.storage.decompression import refuse_other_formats
from data_gen.text.lines import decode, normalise, split_lines

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 500
_HEAD_CHARACTERS = 1_000_000


class File:
    """Bytes that are read once, so they may come from a pipe. Their start can be looked at first."""

    sheet: str | None = None  # The one that the user named, of a workbook.

    def __init__(self, name: str, suffix: str, blocks: Iterator[bytes], encoding: str | None, lenient: bool) -> None:
        """`encoding` is the value of `--encoding`. `lenient` marks invalid bytes and goes on."""
        self.name, self.suffix, self.head = name, suffix, b""
        while len(self.head) < _HEAD_BYTES and (block := next(blocks, b"")):
            self.head += block
        self._blocks: Iterator[bytes] = itertools.chain([self.head], blocks)
        self._encoding, self._lenient = encoding, lenient

    @contextlib.contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """A nameless temporary copy, for a library that cannot read a stream."""
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self._blocks)
            copy.seek(0)
            yield copy

    def report(self, share: float) -> None:
        """Is told of each share of the file that was read through `seekable`."""

    @functools.cached_property
    def _text(self) -> tuple[str, Iterator[str]]:
        from data_gen.formats import declared_encoding  # Each format imports this module.

        refuse_other_formats(self.name, self.head)
        declared = declared_encoding(self.head[:_HEAD_BYTES])
        texts = decode(self._blocks, self.name, self._encoding, declared=declared, lenient=self._lenient)
        return next(texts, ""), texts

    @functools.cached_property
    def start(self) -> str:
        return self._text[0][:_HEAD_BYTES].lstrip()

    def texts(self) -> Iterator[str]:
        return itertools.chain(self._text[:1], self._text[1])

    @functools.cached_property
    def line_blocks(self) -> Iterator[list[str]]:
        return split_lines(self.texts(), self.name)

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(itertools.chain.from_iterable(self.line_blocks), 1)

    def whole_lines(self, most_characters: int) -> list[str]:
        """For a format that is held in memory."""
        lines, size = list[str](), 0
        for block in self.line_blocks:
            lines += (line.rstrip("\r") for line in block)
            if (size := size + len(block) + sum(map(len, block))) > most_characters:
                raise UserError(
                    f"{self.name} has more than {most_characters >> 20} MiB, the limit for its format. Split it."
                )
        return lines

    @functools.cached_property
    def first_lines(self) -> list[tuple[int, str]]:
        """Some lines with their numbers, from the first that is not blank. `lines` still yields them."""
        seen: list[str] = []
        for block in self.line_blocks:
            seen += block
            if len(seen) >= _HEAD_LINES or (len(seen) > 10 and sum(map(len, seen)) > _HEAD_CHARACTERS):
                break
        self.line_blocks = itertools.chain([seen] if seen else [], self.line_blocks)
        from_text = itertools.dropwhile(lambda each: not normalise(each[1]), enumerate(seen, 1))
        return list(itertools.islice(from_text, _HEAD_LINES))
