"""How an engine groups sentences, and cuts up pairs that are too long to score at once."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from app.engines.engine import Ids, TokenScores

TOKENS_PER_SENTENCE = 64  # --decode_batch_size counts sentences of up to this length; longer ones count more.
SCORED_AT_ONCE = 1024  # Tokens of a batch, and of a sentence: attention's memory grows with the square of this.


class Piece(NamedTuple):
    """A pair, or a part of a long one. Only the last part's target ends in EOS."""

    pair: int
    source: Ids
    target: Ids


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


def score_in_pieces(
    sources: Sequence[Ids],
    targets: Sequence[Ids],
    eos_id: int,
    score: Callable[[list[list[Piece]]], Sequence[Sequence[TokenScores]]],
) -> list[TokenScores]:
    """`score` takes batches of pieces. A very long pair is cut into matching ones, and every token counts once."""
    pieces = []
    for number, (source, target) in enumerate(zip(sources, targets, strict=True)):
        count = math.ceil((max(len(source), len(target)) + 1) / SCORED_AT_ONCE)
        parts = zip(_cut(source, count), _cut([*target, eos_id], count), strict=True)
        pieces += [Piece(number, left, right) for left, right in parts if right]
    batches = by_length([max(len(left) + 1, len(right)) for _, left, right in pieces], SCORED_AT_ONCE, SCORED_AT_ONCE)
    scored: dict[int, TokenScores] = {}
    for batch, found in zip(batches, score([[pieces[index] for index in batch] for batch in batches]), strict=True):
        scored.update(zip(batch, found, strict=True))
    by_pair: list[list[TokenScores]] = [[] for _ in sources]
    for index, piece in enumerate(pieces):
        by_pair[piece.pair].append(scored[index])
    return [TokenScores(*map(np.concatenate, zip(*parts, strict=True))) for parts in by_pair]


def _cut(ids: Ids, count: int) -> list[Ids]:
    return [ids[len(ids) * part // count : len(ids) * (part + 1) // count] for part in range(count)]
