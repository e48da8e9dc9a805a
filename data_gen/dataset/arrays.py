"""Token ids in memory and in mapped files. No value of a file is used before it has been checked for damage."""

import contextlib
import ctypes
import dataclasses
import hashlib
import itertools
import logging
import mmap
import os
import weakref
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_gen.dataset.manifest import damaged
from data_gen.storage import atomic

OFFSET_TYPE = np.dtype("<i8")
# A larger file is checked block by block as it is read, so that a dataset of any size opens at once.
MOST_HASHED_BYTES = 1 << 24
_BLOCK_BYTES = 4096  # One page of memory, so that a check reads no more of the disk than its sentence does.

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)


class EncodedText(NamedTuple):
    """Some sentences: their ids end to end, and the length of each."""

    ids: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]], dtype: np.dtype) -> "EncodedText":
        lengths = np.fromiter(map(len, rows), np.int32, len(rows))
        return cls(np.fromiter(itertools.chain.from_iterable(rows), dtype, lengths.sum()), lengths)

    def sentences(self) -> list[list[int]]:
        """The ids of each, without its EOS."""
        ids, ends = self.ids.tolist(), np.cumsum(self.lengths).tolist()
        return [ids[start : end - 1] for start, end in itertools.pairwise([0, *ends])]

    def select(self, chosen: np.ndarray) -> "EncodedText":
        return self if chosen.all() else EncodedText(self.ids[np.repeat(chosen, self.lengths)], self.lengths[chosen])


def scan(path: Path) -> tuple[str, np.ndarray]:
    """Reads a whole file. Returns its SHA-256, and the CRC-32 of each block."""
    digest = hashlib.sha256()
    checksums = np.empty(-(-path.stat().st_size // _BLOCK_BYTES), "<u4")
    with path.open("rb", buffering=1 << 20) as file:
        for number in range(len(checksums)):
            digest.update(block := file.read(_BLOCK_BYTES))
            checksums[number] = zlib.crc32(block)
    return digest.hexdigest(), checksums


def checksums_path(path: Path, sha256: str) -> Path:
    """The name includes the file's hash, so that the checksums of other content are never used."""
    return path.with_name(f"{path.name}.{sha256[:16]}.crc32")


def _mapped(path: Path, dtype: np.dtype, count: int) -> np.ndarray:
    """A file as a read-only array. Before Python 3.13, `mmap` keeps it open, so many corpora exceed `ulimit -n`."""
    with path.open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size) != count * dtype.itemsize:
            raise ValueError(f"{path.name} has {size:,} bytes instead of {count * dtype.itemsize:,}")
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if address == ctypes.c_void_p(-1).value:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
    content = (ctypes.c_char * size).from_address(address)
    # Every view of the array keeps `content` alive. At exit, other threads may still be reading.
    weakref.finalize(content, _libc.munmap, address, size).atexit = False
    return np.frombuffer(memoryview(content).toreadonly(), dtype)


class CheckedFile:
    """A mapped file that is indexed like an array, and raises `UserError` in place of giving a damaged value."""

    def __init__(self, path: Path, dtype: np.dtype, count: int, sha256: str) -> None:
        self.path, self.values, self._sha256 = path, _mapped(path, dtype, count), sha256
        size = self.values.nbytes
        self._per_block, blocks = _BLOCK_BYTES // dtype.itemsize, -(-size // _BLOCK_BYTES)
        self._checked, self._all_checked = np.zeros(blocks, bool), size <= MOST_HASHED_BYTES
        self._checksums: np.ndarray | None = None
        if not self._all_checked:
            with contextlib.suppress(OSError, ValueError):
                self._checksums = _mapped(checksums_path(path, sha256), np.dtype("<u4"), blocks)
        elif hashlib.sha256(self.values.data).hexdigest() != sha256:
            raise ValueError(f"{path.name} has changed")

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        if not self._all_checked:
            blocks = places // self._per_block
            if len(new := blocks[~self._checked[blocks]]):
                self._check(np.unique(new))
        return self.values[places]

    def _check(self, blocks: np.ndarray) -> None:
        content = self.values.data.cast("B")
        found = [zlib.crc32(content[start : start + _BLOCK_BYTES]) for start in (blocks * _BLOCK_BYTES).tolist()]
        if self._checksums is not None and found == self._checksums[blocks].tolist():
            self._checked[blocks] = True
            return
        # The checksums may be absent, or damaged themselves. The manifest's hash decides.
        logging.getLogger(__name__).info("Checking all of %s.", self.path)
        sha256, checksums = scan(self.path)
        if sha256 != self._sha256:
            raise damaged(self.path.parents[1], f"{self.path.name} has changed")
        self._all_checked = True
        with contextlib.suppress(OSError):  # The folder may be read-only.
            atomic.write_bytes(checksums_path(self.path, sha256), checksums.tobytes())


@dataclasses.dataclass(frozen=True, eq=False)
class TokenArray:
    """One side of a corpus: sentence i is `ids[offsets[i]:offsets[i + 1]]`, and ends in EOS.

    The methods check what they read from `files`. Indexing `ids` or `offsets` directly does not.
    """

    ids: np.ndarray
    offsets: np.ndarray
    longest: int
    files: tuple[CheckedFile, CheckedFile] | None = None

    @classmethod
    def of(cls, text: EncodedText) -> "TokenArray":
        return cls(text.ids, np.concatenate([[0], np.cumsum(text.lengths)]), int(text.lengths.max()))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        ids, offsets = self.files or (self.ids, self.offsets)
        index = range(len(self))[index]
        return ids[np.arange(*offsets[np.array([index, index + 1])].tolist())]

    def lengths(self, sentences: np.ndarray) -> np.ndarray:
        offsets = self.files[1] if self.files else self.offsets
        lengths = offsets[sentences + 1] - offsets[sentences]
        if self.files and lengths.max(initial=0) > self.longest:
            path = self.files[0].path
            raise damaged(path.parents[1], f"{path.name} has a longer sentence than its manifest says")
        return lengths

    def take(self, sentences: np.ndarray) -> EncodedText:
        lengths = self.lengths(sentences)
        shifts = self.offsets[sentences] - (np.cumsum(lengths) - lengths)  # From a place in the result to one in `ids`.
        ids = self.files[0] if self.files else self.ids
        return EncodedText(ids[np.repeat(shifts, lengths) + np.arange(lengths.sum())], lengths)
