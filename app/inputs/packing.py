"""Packs sentence pairs into rows of a fixed shape, with little padding on either side."""

from bisect import bisect_left, bisect_right

import numpy as np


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
