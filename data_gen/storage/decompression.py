"""Opens a file as a stream of bytes, whatever it is compressed with. Its first bytes give the format, not its name."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from backports import zstd

from data_gen.base.errors import UserError

_WRITERS: dict[str, Callable[..., Any]] = {
    ".gz": lambda file, mode: gzip.GzipFile("", mode, fileobj=file, mtime=0),  # The same text gives the same bytes.
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
}
SUFFIXES = tuple(_WRITERS)
_NEVER_WRITTEN = r"\.(zip|tar|tgz|7z|rar|lz4|lzma|xlsx?|ods|docx?|odt|pdf|parquet|mo)(\.(gz|bz2|xz|zstd?))?$"

_READERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": lambda file: io.BufferedReader(_Streams(file, bz2.BZ2Decompressor)),
    rb"\xfd7zXZ\x00": lambda file: io.BufferedReader(_Streams(file, lzma.LZMADecompressor)),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
ZIP, TAR, PARQUET = rb"PK\x03\x04", rb"(?s).{257}ustar(\x0000|  \x00)", rb"PAR1\x15"
# Older Office documents and those with a password, PDF, 7z, RAR, Arrow, SQLite and compiled catalogues.
_OTHER_BINARY = (
    rb"\xd0\xcf\x11\xe0|%PDF-\d|7z\xbc|Rar!\x1a|ARROW1\0|\xff{4}..\0\0|SQLite format 3\0|\xde\x12\x04\x95|bplist00"
)
_NOT_TEXT = {
    ZIP: "a zip archive or an Office document. Unpack it, or save it as CSV or plain text",
    b"|".join([TAR, PARQUET, _OTHER_BINARY]): "a binary file. Unpack it, or save it as CSV or plain text",
    rb"(\xef\xbb\xbf)?version https://\S+/spec/v1\r?\n(oid|ext-)": (
        "a Git LFS pointer, which stands in for the file. Fetch the file with `git lfs pull`"
    ),
}
_BLOCK_BYTES = 1 << 20


def read_blocks(path: Path) -> Iterator[bytes]:
    """Yields the uncompressed content of a text file."""
    for number, block in enumerate(read_bytes(path)):
        if not number:
            refuse_other_formats(str(path), block)
        yield block


def refuse_other_formats(name: str, head: bytes) -> None:
    if description := _by_magic(_NOT_TEXT, head):
        raise UserError(f"{name} is not text but {description}.")


def read_bytes(path: Path, on_read: Callable[[int], None] | None = None) -> Iterator[bytes]:
    """Yields the uncompressed content of any file. `on_read` is told how many more bytes of the file were used."""
    with reporting_damage(str(path)), path.open("rb") as file:
        position = 0
        for block in blocks_of(file):
            if on_read and file.seekable():
                on_read(file.tell() - position)
                position = file.tell()
            yield block


def blocks_of(file: Any) -> Iterator[bytes]:
    with uncompressed(file) as stream:
        while block := stream.read(_BLOCK_BYTES):
            yield block


def uncompressed(file: Any) -> contextlib.AbstractContextManager[Any]:
    return (_by_magic(_READERS, file.peek(16)) or contextlib.nullcontext)(file)


def compressing(file: Any, path: Path, flag: str) -> contextlib.AbstractContextManager[Any]:
    """What writes to `file` as the name of the output promises."""
    if found := re.search(_NEVER_WRITTEN, path.name.lower()):
        raise UserError(
            f"--{flag}={path} would hold text, which a {found[0]} file does not. "
            "Give another suffix; .gz, .bz2, .xz or .zst compresses the text."
        )
    writer = _WRITERS.get(path.suffix.lower())
    return writer(file, "wb") if writer else contextlib.nullcontext(file)


@contextlib.contextmanager
def reporting_damage(name: str, *others: type[BaseException]) -> Iterator[None]:
    """Turns the errors of reading and decompressing, and `others`, into a message."""
    errors: tuple[type[BaseException], ...] = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, OSError, *others)
    try:
        yield
    except MemoryError:  # Arrow's is also one of its other errors.
        raise UserError(
            f"There is not enough memory to read {name}. Give the command more, or split the file."
        ) from None
    except errors as error:
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"{name} is damaged or cut short ({cause}). Copy or download it again.") from None


def _by_magic(table: dict[bytes, Any], head: bytes) -> Any:
    return next((value for magic, value in table.items() if re.match(magic, head)), None)


class _Streams(io.RawIOBase):
    """Compressed streams, one after another, as pbzip2 and `cat` write them.

    `bz2.open` and `lzma.open`, which xopen also uses, ignore a damaged later stream and report no error.
    """

    def __init__(self, file: io.BufferedReader, new_decompressor: Callable[[], Any]) -> None:
        self._file, self._new, self._current = file, new_decompressor, new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        output = b""
        while not output:
            packed = b""
            if self._current.eof:
                packed = self._current.unused_data
                while not (packed := packed.lstrip(b"\0")):  # NULs may pad a stream.
                    if not (packed := self._file.read1()):
                        return 0
                self._current = self._new()
            elif self._current.needs_input and not (packed := self._file.read1()):
                raise EOFError("it ends inside a stream")
            output = self._current.decompress(packed, len(buffer))
        buffer[: len(output)] = output
        return len(output)
