"""Reads and normalises lines of text, in the same way for training, translation and scoring."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.storage.decompression import read_blocks
from data_gen.text.charsets import decode

MAX_LINE_CHARACTERS = 16_000_000

CONTROL = re.compile("[\x00-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f]")
_SPACES = re.compile("[ \t-\r\x1c-\x1e\x85\u2028\u2029]+")


def normalise(text: str) -> str:
    """Turns breaks and tabs into single spaces, trims, and removes control characters and a leading BOM."""
    text = text.strip(" \r")
    if text.isprintable() and "  " not in text:
        return text
    return _SPACES.sub(" ", CONTROL.sub("", text)).lstrip(" \ufeff").rstrip(" ")


def read_lines(path: Path | str, encoding: str | None = None) -> Iterator[str]:
    """Yields each line of a file, normalised. Blank lines keep their place."""
    return map(normalise, raw_lines(path, encoding))


def read_verbatim(path: Path | str, encoding: str | None = None) -> list[str]:
    """The lines of a file as the `sacrebleu` command sees them: only trailing white space is removed."""
    return [line.rstrip() for line in raw_lines(path, encoding)]


def raw_lines(path: Path | str, encoding: str | None) -> Iterator[str]:
    texts = decode(read_blocks(Path(path)), str(path), encoding)
    return itertools.chain.from_iterable(split_lines(texts, str(path)))


def split_lines(texts: Iterable[str], name: str, live: bool = False) -> Iterator[list[str]]:
    """Yields the lines that each piece of text completes. LF ends a line, or CR in a file that has only those.

    With `live`, someone may be waiting for an answer, so the first LF ends a line whatever came before it.
    """
    rest, count, end = "", 0, "\n"
    for text in texts:
        rest += text
        if not count and _may_have_only_returns(rest, live):
            if len(rest) <= MAX_LINE_CHARACTERS:
                continue
            end = "\r"
        *lines, rest = rest.split(end)
        # Only the first of the lines can have begun in an earlier piece.
        if len(lines[0] if lines else rest) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"{name}, line {count + 1}: the line has more than {MAX_LINE_CHARACTERS:,} characters. "
                "Give one sentence or record a line."
            )
        if lines:
            count += len(lines)
            yield lines
    if rest := rest.removesuffix("\n"):
        yield [rest] if count else rest.removesuffix("\r").split("\r")


def _may_have_only_returns(start: str, live: bool) -> bool:
    """Whether CR may end this file's lines: there is no LF, or only a final one that an editor added after CRs."""
    first, feed, after = start.partition("\n")
    return not feed or (not live and not after and first.rstrip("\r").count("\r") > 1)
