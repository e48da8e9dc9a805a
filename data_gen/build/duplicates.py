"""Finds repeated pairs by their 128-bit hashes, which are sorted on disk, one bucket at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

_BUCKETS = 256
_PAGE = 1 << 16


class DuplicateFinder:
    def __init__(self, folder: Path, rows_in_memory: int = 1 << 20) -> None:
        self._folder, self._rows_in_memory = folder, rows_in_memory
        self._waiting = [np.empty((0, 3), np.uint64)]  # [rows, 3]: the hash, then the pair's index.
        self._count = self._spilled = 0

    def add(self, digests: np.ndarray) -> None:
        indices = np.arange(self._count, self._count + len(digests), dtype=np.uint64)
        self._waiting.append(np.column_stack([digests, indices]))
        self._count += len(digests)
        if self._count - self._spilled >= self._rows_in_memory:
            self._spill()

    def repeats(self) -> np.ndarray:
        """For each pair added, whether an earlier one is the same."""
        # Written out first, because a full disk under a sparse mapping would kill the process.
        with (self._folder / "repeats").open("wb") as file:
            file.writelines(bytes(_PAGE) for _ in range(self._count // _PAGE + 1))
        flags = np.memmap(self._folder / "repeats", bool, "r+")
        for rows in self._buckets():
            rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]  # Stable, so the earliest comes first.
            flags[rows[1:, 2][(rows[1:, :2] == rows[:-1, :2]).all(axis=1)]] = True
        return flags[: self._count]

    def _spill(self) -> None:
        rows = np.concatenate(self._waiting)
        buckets = (rows[:, 0] % _BUCKETS).astype(np.uint8)
        ends = np.cumsum(np.bincount(buckets, minlength=_BUCKETS))
        for bucket, part in enumerate(np.split(rows[np.argsort(buckets, kind="stable")], ends[:-1])):
            with (self._folder / f"bucket-{bucket}").open("ab") as file:
                file.write(part.tobytes())
        self._waiting, self._spilled = [rows[:0].copy()], self._count

    def _buckets(self) -> Iterator[np.ndarray]:
        if not self._spilled:
            yield np.concatenate(self._waiting)
            return
        self._spill()
        for bucket in range(_BUCKETS):
            yield np.fromfile(self._folder / f"bucket-{bucket}", np.uint64).reshape(-1, 3)
