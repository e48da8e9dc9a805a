"""Shuffles one corpus and packs it into an endless sequence of rows, addressed by a small position."""

import functools
import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from app.inputs.augmentation import Augmenter, Pairs
from app.inputs.hashing import keyed, permutation
from app.inputs.matches import Matcher
from app.inputs.rows import RowShape
from data_gen.dataset import StoredCorpus, TokenArray
from data_gen.matching.pairs import end_to_end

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


class Position(NamedTuple):
    passes: int = 0  # Whole passes of the corpus so far.
    window: int = 0
    row: int = 0


class Row(NamedTuple):
    """A wide row is followed by empty ones, whose place it also takes."""

    corpus: int
    pairs: list[int]
    augmented: StoredCorpus | None = None  # The window's own text, if `pairs` are numbers in that.


class RowStream:
    """Each pass permutes blocks of neighbouring pairs, cuts them into windows, and packs each window.

    Up to a million pairs a block is one pair. Beyond that blocks grow, so memory and seek time stay flat.
    """

    def __init__(
        self,
        corpus: StoredCorpus,
        number: int,
        seed: int,
        shape: RowShape,
        augmenter: Augmenter | None,
        matcher: Matcher | None,
    ) -> None:
        self.corpus, self._matcher = corpus, matcher
        self._number, self._key, self._shape, self._augmenter = number, (seed, number), shape, augmenter
        self._block_size = math.ceil(len(corpus) / _MOST_BLOCKS)
        self._blocks = math.ceil(len(corpus) / self._block_size)
        self.windows = math.ceil(self._blocks / max(_WINDOW_BLOCKS, _WINDOW_PAIRS // self._block_size))
        self._block_order = functools.lru_cache(maxsize=1)(self._permute_blocks)
        self._rows = functools.lru_cache(maxsize=3)(self._pack_window)

    def take(self, position: Position) -> tuple[list[Row], Position]:
        """The row at a position with any empty ones that belong to it, and the next position."""
        passes, window, row = position
        rows = self._rows(passes, window)
        end = row + (self._shape.wide if row + 1 < len(rows) and not rows[row + 1].pairs else 1)
        if end < len(rows):
            return rows[row:end], Position(passes, window, end)
        return rows[row:], Position(passes, window + 1) if window + 1 < self.windows else Position(passes + 1)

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

    def _varied(self, pairs: np.ndarray, passes: int) -> StoredCorpus:
        """A pair is varied before it gets its match, so the model learns to take spans and terms from the source."""
        shape, matcher, keys, parts = self._shape, self._matcher, keyed(pairs, *self._key, passes), []

        def augmented(chosen: np.ndarray, augmenter: Augmenter | None) -> Pairs:
            plain = Pairs(self.corpus.source.take(pairs[chosen]), self.corpus.target.take(pairs[chosen]))
            return augmenter(plain, keys[chosen], shape.room, shape.wide_room) if augmenter else plain

        shown = np.zeros(len(pairs), bool)
        if matcher:
            shown = matcher.shown(self._number, pairs, keyed(pairs, *self._key, "matches"), passes)
        if not shown.all():
            parts.append(augmented(~shown, self._augmenter))
        if matcher and shown.any():
            source, target = augmented(shown, matcher.augmenter)
            parts.append(Pairs(matcher.attached(source, self._number, pairs[shown], shape.wide_room[0]), target))
        sources, targets = (TokenArray.of(end_to_end(side)) for side in zip(*parts, strict=True))
        return StoredCorpus(self.corpus.name, sources, targets)

    def _pack_window(self, passes: int, window: int) -> list[Row]:
        start, end = (self._blocks * edge // self.windows for edge in (window, window + 1))
        blocks = self._block_order(passes)[start:end]
        pairs = (blocks[:, None] * self._block_size + np.arange(self._block_size)).ravel()
        pairs = pairs[pairs < len(self.corpus)]
        pairs = pairs[permutation(len(pairs), *self._key, passes, window, "pairs")]
        text, augmented, shape = self.corpus, None, self._shape
        if self._augmenter or self._matcher:
            text = augmented = self._varied(pairs, passes)
            pairs = np.arange(len(text))
        source_lengths, target_lengths = text.source.lengths(pairs), text.target.lengths(pairs)

        def packed(chosen: np.ndarray, room: tuple[int, int]) -> list[Row]:
            numbers = pairs[chosen].tolist()
            rows = pack(source_lengths[chosen], target_lengths[chosen], *room) if numbers else []
            return [Row(self._number, [numbers[member] for member in row], augmented) for row in rows]

        long = (source_lengths > shape.source) | (target_lengths > shape.target)
        runs = [[row] for row in packed(~long, shape.room)]
        wide, empty = packed(long, shape.wide_room), [Row(self._number, [])] * (shape.wide - 1)
        count = math.ceil(len(wide) / shape.wide_together)
        runs += [[each for row in wide[first::count] for each in (row, *empty)] for first in range(count)]
        return [row for run in permutation(len(runs), *self._key, passes, window, "rows").tolist() for row in runs[run]]
