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

from data_gen.errors import UserError

SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd")

_READERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": lambda file: io.BufferedReader(_Streams(file, bz2.BZ2Decompressor)),
    rb"\xfd7zXZ\x00": lambda file: io.BufferedReader(_Streams(file, lzma.LZMADecompressor)),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an Office document. Save it as CSV or plain text",
    rb"PAR1\x15": "a Parquet file. Export it as JSON Lines",
    rb"%PDF-\d": "a PDF document. Give plain text",
    rb"(?s).{257}ustar(\x0000|  \x00)": "a tar archive. Unpack it first",
}
_BLOCK_BYTES = 1 << 20


def read_blocks(path: Path, on_read: Callable[[int], None] | None = None) -> Iterator[bytes]:
    """Yields the file's uncompressed content. `on_read` is told how many more bytes of the file were used."""
    try:
        with path.open("rb") as file, (_by_magic(_READERS, file.peek(16)) or contextlib.nullcontext)(file) as stream:
            position = None
            while block := stream.read(_BLOCK_BYTES):
                if position is None and (description := _by_magic(_NOT_TEXT, block)):
                    raise UserError(f"{path} is not text but {description}.")
                used = file.tell() if file.seekable() else 0
                if on_read:
                    on_read(used - (position or 0))
                position = used
                yield block
    except (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        raise UserError(f"{path} is damaged or cut short ({error}). Copy or download it again.") from None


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
