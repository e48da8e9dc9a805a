"""The batch plan: a pure function from a cursor to the rows of one step, whatever the cluster."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.config.training import BatchOptions
from app.inputs.stream import Position, RowStream
from data_gen.dataset import StoredCorpus, TokenArray
from data_gen.errors import UserError

# For each corpus: its position (passes, window, row), and the rows taken from it so far.
Cursor = list[list[int]]


class Row(NamedTuple):
    corpus: int
    pairs: list[int]


class BatchPlan:
    def __init__(self, corpora: Sequence[StoredCorpus], options: BatchOptions, seed: int) -> None:
        self.corpora = corpora
        self.source_length, self.target_length = _row_lengths(corpora, options.batch_tokens)
        self.rows = options.batch_tokens // self.target_length
        self.shares = _shares(corpora, options.weights())
        self._streams = [
            RowStream(corpus, number, seed, self.source_length, self.target_length)
            for number, corpus in enumerate(corpora)
        ]

    def start(self, epochs: int = 0) -> Cursor:
        return [[epochs, 0, 0, 0] for _ in self.corpora]

    def step(self, cursor: Cursor) -> tuple[list[Row], Cursor]:
        """The rows of the step at a cursor, and the cursor after it. No step spans two epochs."""
        positions = [Position(*entry[:3]) for entry in cursor]
        taken = [entry[3] for entry in cursor]
        rows: list[Row] = []
        for _ in range(self._rows_for(positions[0])):
            # The corpus that is furthest behind its share goes next.
            number = min(range(len(taken)), key=lambda n: (taken[n] + 0.5) / self.shares[n])
            pairs, positions[number] = self._streams[number].take(positions[number])
            taken[number] += 1
            rows.append(Row(number, pairs))
            if positions[0].passes > cursor[0][0]:
                break
        return rows, [[*position, count] for position, count in zip(positions, taken, strict=True)]

    def _rows_for(self, position: Position) -> int:
        """Shares the end of an epoch between its last two steps, so that no update rests on a row or two."""
        own = self.rows * self.shares[0]
        left = self._streams[0].rows_left(position, math.ceil(2 * own))
        return math.ceil(self.rows * left / (2 * own)) if own < left < 2 * own else self.rows

    def epoch(self, cursor: Cursor) -> float:
        """Passes of the first corpus up to a cursor."""
        return self._streams[0].passes_done(Position(*cursor[0][:3]))

    def fill(self, rows: Sequence[Row], count: int) -> tuple[np.ndarray, np.ndarray]:
        """Source and target arrays [count, 3, length] of ids, segments and positions; spare rows are empty."""
        source = np.zeros((count, 3, self.source_length), np.int32)
        target = np.zeros((count, 3, self.target_length), np.int32)
        for number, corpus in enumerate(self.corpora):
            members = [
                (place, segment, pair)
                for place, row in enumerate(rows)
                if row.corpus == number
                for segment, pair in enumerate(row.pairs, start=1)
            ]
            if members:
                places, segments, pairs = np.array(members).T
                _copy_sentences(corpus.source, pairs, places, segments, source)
                _copy_sentences(corpus.target, pairs, places, segments, target)
        return source, target


def _copy_sentences(
    side: TokenArray, pairs: np.ndarray, places: np.ndarray, segments: np.ndarray, out: np.ndarray
) -> None:
    ids, lengths = side.take(pairs)
    before = np.cumsum(lengths) - lengths
    row_starts = np.maximum.accumulate(np.where(segments == 1, before, 0))
    sentence = np.repeat(np.arange(len(pairs)), lengths)  # Of each token.
    positions = np.arange(len(sentence)) - before[sentence]
    rows, columns = places[sentence], (before - row_starts)[sentence] + positions
    out[rows, 0, columns] = ids
    out[rows, 1, columns] = segments[sentence]
    out[rows, 2, columns] = positions


def _row_lengths(corpora: Sequence[StoredCorpus], batch_tokens: int) -> tuple[int, int]:
    """The shortest rows that hold every pair, in the proportion of the two sides so that both fill up."""
    source = max(corpus.source.longest for corpus in corpora)
    target = max(corpus.target.longest for corpus in corpora)
    if batch_tokens < target:
        raise UserError(
            f"--batch_tokens={batch_tokens} cannot hold the longest target sentence. "
            f"Give at least {target}, or build the dataset with a lower --max_length."
        )
    ratio = sum(len(corpus.source.ids) for corpus in corpora) / sum(len(corpus.target.ids) for corpus in corpora)

    def round_up(length: float) -> int:
        return 8 * math.ceil(length / 8)  # Matrix units work in eights.

    target = min(batch_tokens, round_up(max(target, source / ratio)))
    return round_up(max(source, target * ratio)), target


def _shares(corpora: Sequence[StoredCorpus], weights: dict[str, float]) -> list[float]:
    names = [corpus.name for corpus in corpora]
    if unknown := weights.keys() - set(names):
        raise UserError(f"--corpus_weight: there is no corpus {min(unknown)!r}. The dataset has {', '.join(names)}.")
    sizes = [weights.get(corpus.name, 1.0) if weights else len(corpus.target.ids) for corpus in corpora]
    return [size / math.fsum(sizes) for size in sizes]
