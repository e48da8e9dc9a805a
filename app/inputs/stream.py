"""Shuffles one corpus and packs it into an endless sequence of rows, addressed by a small position."""

import functools
import hashlib
import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from data_gen.dataset import StoredCorpus

# Changing any of these changes the order of the data, and with it every stored run.
_MOST_BLOCKS = 1 << 20
_WINDOW_PAIRS = 1 << 14
_WINDOW_BLOCKS = 1 << 8


def pack(source_lengths: np.ndarray, target_lengths: np.ndarray, source_room: int, target_room: int) -> list[list[int]]:
    """Returns rows of pair numbers. Every pair is in one row, and no row overflows.

    A row starts with the longest pair left. The rest of it is divided into shares near the mean length,
    and each share takes the pair nearest to it on both sides, so the last one tends to fit exactly.
    """
    # One shelf per target length: its pairs, and their source lengths, in order of source length.
    shelves: dict[int, tuple[list[int], list[int]]] = {}
    order = np.lexsort((source_lengths, target_lengths))
    lengths, starts = (found.tolist() for found in np.unique(target_lengths[order], return_index=True))
    for length, members in zip(lengths, np.split(order, starts[1:]), strict=True):
        shelves[length] = (members.tolist(), source_lengths[members].tolist())

    rows = []
    pairs_left, tokens_left = len(order), int(target_lengths.sum())
    while pairs_left:
        row: list[int] = []
        source_free, target_free = source_room, target_room
        while pairs_left and target_free >= lengths[0]:
            shares = max(1, round(target_free * pairs_left / tokens_left)) if row else 1
            shelf = max(0, bisect_right(lengths, target_free // shares) - 1)
            while shelf >= 0 and shelves[lengths[shelf]][1][0] > source_free:
                shelf -= 1
            if shelf < 0:
                break
            length = lengths[shelf]
            pairs, sources = shelves[length]
            fitting = bisect_right(sources, source_free) - 1
            place = min(fitting, bisect_left(sources, source_free * length // target_free))
            row.append(pairs.pop(place))
            source_free -= sources.pop(place)
            target_free -= length
            pairs_left, tokens_left = pairs_left - 1, tokens_left - length
            if not pairs:
                del lengths[shelf]
        rows.append(row)
    return rows


def permutation(size: int, *key: int | str) -> np.ndarray:
    """Orders 0..size-1 by the SplitMix64 hash of each number, starting from a hash of the key.

    NumPy's own generators do not promise the same order in every version.
    """
    start = int.from_bytes(hashlib.sha256("/".join(map(str, key)).encode()).digest()[:8], "little")
    bits = np.arange(size, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(start)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    # The hash is one to one, so there are no ties for the sorting algorithm to decide.
    return np.argsort(bits ^ (bits >> np.uint64(31)))


class Position(NamedTuple):
    passes: int = 0  # Whole passes of the corpus so far.
    window: int = 0
    row: int = 0


class RowStream:
    """Each pass permutes blocks of neighbouring pairs, cuts them into windows, and packs each window.

    Up to a million pairs a block is one pair. Beyond that blocks grow, so memory and seek time stay flat.
    """

    def __init__(self, corpus: StoredCorpus, number: int, seed: int, source_length: int, target_length: int) -> None:
        self.corpus = corpus
        self._key = (seed, number)
        self._row_shape = (source_length, target_length)
        self._block_size = math.ceil(len(corpus) / _MOST_BLOCKS)
        self._blocks = math.ceil(len(corpus) / self._block_size)
        self.windows = math.ceil(self._blocks / max(_WINDOW_BLOCKS, _WINDOW_PAIRS // self._block_size))
        self._block_order = functools.lru_cache(maxsize=1)(self._permute_blocks)
        self._rows = functools.lru_cache(maxsize=3)(self._pack_window)

    def take(self, position: Position) -> tuple[list[int], Position]:
        """The pair numbers of the row at a position, and the next position."""
        passes, window, row = position
        rows = self._rows(passes, window)
        if row + 1 < len(rows):
            return rows[row], Position(passes, window, row + 1)
        return rows[row], Position(passes, window + 1) if window + 1 < self.windows else Position(passes + 1)

    def rows_left(self, position: Position, enough: int) -> int:
        """The rows from a position to the end of its pass, counted only as far as `enough`."""
        left = -position.row
        for window in range(position.window, self.windows):
            left += len(self._rows(position.passes, window))
            if left >= enough:
                return enough
        return left

    def passes_done(self, position: Position) -> float:
        inside = position.row / len(self._rows(position.passes, position.window)) if position.row else 0
        return position.passes + (position.window + inside) / self.windows

    def _permute_blocks(self, passes: int) -> np.ndarray:
        return permutation(self._blocks, *self._key, passes, "blocks")

    def _pack_window(self, passes: int, window: int) -> list[list[int]]:
        start, end = (self._blocks * edge // self.windows for edge in (window, window + 1))
        blocks = self._block_order(passes)[start:end]
        pairs = (blocks[:, None] * self._block_size + np.arange(self._block_size)).ravel()
        pairs = pairs[pairs < len(self.corpus)]
        pairs = pairs[permutation(len(pairs), *self._key, passes, window, "pairs")]
        rows = pack(self.corpus.source.lengths(pairs), self.corpus.target.lengths(pairs), *self._row_shape)
        numbers = pairs.tolist()
        order = permutation(len(rows), *self._key, passes, window, "rows").tolist()
        return [[numbers[member] for member in rows[row]] for row in order]
