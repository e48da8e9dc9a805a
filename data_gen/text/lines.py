"""Turns bytes into normalised lines of text, in the same way for training, translation and scoring."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.storage.decompression import read_blocks

MAX_LINE_CHARACTERS = 16_000_000

# Stands for bytes that could not be decoded. It is half of a surrogate pair, so no valid text holds it.
UNDECODABLE = "\udfff"
codecs.register_error("lockstep-mark", lambda error: (UNDECODABLE, error.end))

# UTF-32's mark begins like UTF-16's, so it comes first.
_BOMS = {"\ufeff".encode(form): form for form in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")}
# Much of UTF-16 and UTF-32 is valid UTF-8, and would pass as other letters with control characters between them.
_WIDE = re.compile(rb"([^\0][\0-\t\x0e-\x1f]{1,3}){6}")
# These can decode to half of a surrogate pair, which could not be written out again.
_ESCAPING = ("utf-7", "unicode-escape", "raw-unicode-escape", "punycode")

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


def check_encoding(name: str) -> None:
    if not _codec(name):
        raise UserError(f"--encoding={name} is not a text encoding. Give one such as cp1252.")


def _codec(name: str) -> str | None:
    """Python's name for an encoding. It also lists codecs such as hex and idna, which cannot read a text file."""
    try:
        bytes(4).decode(name, "replace")
        codecs.getincrementaldecoder(name)
    except (LookupError, ValueError):
        return None
    return None if (codec := codecs.lookup(name).name) in _ESCAPING else codec


def decode(
    blocks: Iterable[bytes], name: str, given: str | None, *, declared: str | None = None, lenient: bool = False
) -> Iterator[str]:
    """A BOM gives the encoding; else what the file has `declared`; else `--encoding`, as `given`; else it is UTF-8.

    Invalid bytes are an error, or become `UNDECODABLE` if `lenient`.
    """
    blocks, head = iter(blocks), b""
    while any(bom.startswith(head) for bom in _BOMS) and (block := next(blocks, None)) is not None:
        head += block
    bom = next(filter(head.startswith, _BOMS), b"")
    encoding, remedy = _encoding_of(name, head, _BOMS.get(bom), declared, given)
    decoder = codecs.getincrementaldecoder(encoding)("lockstep-mark")
    blocks = itertools.chain(filter(None, [head.removeprefix(bom)]), blocks, [b""])
    if encoding != "utf-8" and len(bytes(range(256)).decode(encoding, "replace")) == 256:  # One byte a character.
        blocks = _unless_utf8(blocks, name, encoding, remedy)
    feeds, returns = 0, 0
    for block in blocks:
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            raise UserError(
                f"{name} is not {encoding} ({error}). Pass another --encoding, such as utf-16-le."
            ) from None
        valid, invalid, _ = (text, "", "") if lenient else text.partition(UNDECODABLE)
        feeds += valid.count("\n")
        returns += 0 if feeds else valid.count("\r")
        if invalid:
            raise UserError(
                f"{name}, line {1 + (feeds or returns)}: the text is not valid {encoding}. Mend the line, or "
                f"{remedy}. In a training corpus, --skip_undecodable drops such pairs."
            )
        yield text


def _unless_utf8(blocks: Iterator[bytes], name: str, encoding: str, remedy: str) -> Iterator[bytes]:
    """Such an encoding takes any bytes, and would garble UTF-8 in silence. Its own text is hardly ever valid UTF-8."""
    decoder = codecs.getincrementaldecoder("utf-8")("lockstep-mark")
    for block in blocks:
        beyond_ascii = re.search(r"(?s)[^\0-\x7f].{0,1000}", decoder.decode(block))
        if beyond_ascii and UNDECODABLE not in beyond_ascii[0]:
            raise UserError(
                f"{name} is UTF-8, which {encoding} would garble. Save it as UTF-8 with a BOM, or {remedy}."
            )
        yield block
        if beyond_ascii:
            yield from blocks


def _encoding_of(
    name: str, head: bytes, marked: str | None, declared: str | None, given: str | None
) -> tuple[str, str]:
    """The encoding of a file, and the remedy in case that is wrong."""
    if marked:
        return marked, "save the file again as UTF-8"
    # ASCII is part of every encoding. A declaration that needed no BOM to be read is not in UTF-16, whatever it says.
    if (codec := _codec(declared or "")) and not codec.startswith(("ascii", "utf-16", "utf-32")):
        return codec, "correct the encoding that the file declares"
    if given:
        check_encoding(given)
        return codecs.lookup(given).name, "change --encoding, which holds for each file that has no BOM and names none"
    if b"\0" in head and _WIDE.search(head[:1000]):
        raise UserError(
            f"{name} seems to be UTF-16 or UTF-32 without a BOM. Name its form, as in --encoding=utf-16-le."
        )
    return "utf-8", "name the file's encoding, as in --encoding=cp1252 for Western European text from Windows"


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
