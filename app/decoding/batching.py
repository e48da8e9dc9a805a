"""Groups sentences of like length into padded batches."""

from collections.abc import Sequence

import numpy as np


def by_length(lengths: Sequence[int], most_sentences: int, most_tokens: int) -> list[list[int]]:
    """Batches of indices, longest first, so that too little memory shows at once."""
    batches: list[list[int]] = []
    room = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not room:
            room = max(1, min(most_sentences, most_tokens // lengths[index]))
            batches.append([])
        batches[-1].append(index)
        room -= 1
    return batches


def pad(sentences: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Ids [sentences, longest] and lengths [sentences]."""
    lengths = np.array([len(ids) for ids in sentences], np.int32)
    padded = np.zeros((len(sentences), lengths.max()), np.int32)
    for row, ids in zip(padded, sentences, strict=True):
        row[: len(ids)] = ids
    return padded, lengths
