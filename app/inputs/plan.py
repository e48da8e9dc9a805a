"""The batch plan: a pure function from a cursor to the rows of one step, whatever the cluster."""

import math
from collections.abc import Sequence

import numpy as np

from app.config.run_options import RunOptions
from app.config.training import BatchOptions
from app.inputs.augmentation import Augmenter
from app.inputs.matches import Matcher
from app.inputs.rows import RowShape
from app.inputs.shares import corpus_shares
from app.inputs.stream import Position, Row, RowStream
from data_gen.dataset import Dataset, StoredCorpus, TokenArray

# For each corpus: its position (passes, window, row), and the rows taken from it so far.
Cursor = list[list[int]]
_COUNTED_PAIRS = 100_000  # Of each corpus.


class BatchPlan:
    def __init__(
        self,
        corpora: Sequence[StoredCorpus],
        options: BatchOptions,
        seed: int,
        augmenter: Augmenter | None = None,
        matcher: Matcher | None = None,
        shares: Sequence[float] = (),
    ) -> None:
        """Without `shares`, they follow the sizes."""
        self.corpora = corpora
        shape = self.shape = RowShape.of(corpora, options.batch_tokens, options.row_length, matcher)
        self.source_length, self.target_length, self.rows = shape.source, shape.target, shape.rows
        total = sum(len(corpus.target.ids) for corpus in corpora)
        self.shares = list(shares) or [len(corpus.target.ids) / total for corpus in corpora]
        self._streams = [
            RowStream(corpus, number, seed, shape, augmenter, matcher) for number, corpus in enumerate(corpora)
        ]
        # All that the meaning of a cursor depends on, apart from the data.
        self.key = f"{seed}/{shape.source}/{shape.target}/{self.shares}"
        if shape.wide > 1 or augmenter:
            self.key += f"/{shape.wide_together}/{augmenter and [*vars(augmenter.options).values()]}"
        if matcher:
            self.key += f"/{matcher.key}"

    @classmethod
    def of(cls, dataset: Dataset, options: RunOptions) -> "BatchPlan":
        augmenter = Augmenter.of(options.augmentation, dataset.vocabulary)
        matcher, shares = Matcher.of(dataset, options), corpus_shares(dataset, options.batch)
        return cls(dataset.corpora, options.batch, options.seed, augmenter, matcher, shares)

    def start(self, epochs: int = 0) -> Cursor:
        return [[epochs, 0, 0, 0] for _ in self.corpora]

    def step(self, cursor: Cursor) -> tuple[list[Row], Cursor]:
        """The rows of the step at a cursor, and the cursor after it. No step spans two epochs."""
        positions = [Position(*entry[:3]) for entry in cursor]
        taken = [entry[3] for entry in cursor]
        rows: list[Row] = []
        count = self._rows_for(positions[0])
        while len(rows) < count and positions[0].passes == cursor[0][0]:
            # The corpus that is furthest behind its share goes next.
            number = min(range(len(taken)), key=lambda n: (taken[n] + 0.5) / self.shares[n])
            found, following = self._streams[number].take(positions[number])
            if len(rows) + len(found) > self.rows:
                break
            positions[number], taken[number] = following, taken[number] + len(found)
            place = 0 if len(found) > 1 else len(rows)  # Wide rows go first, so that none lies across two of `fill`.
            rows[place:place] = found
        return rows, [[*position, count] for position, count in zip(positions, taken, strict=True)]

    def widening(self, rows: Sequence[Row]) -> int:
        """How many of a step's rows are laid side by side. A step with any wide row has only wide rows."""
        return self.shape.wide if len(rows) > 1 and not rows[1].pairs else 1

    def _rows_for(self, position: Position) -> int:
        """Shares the end of an epoch between its last two steps, so that no update rests on a row or two."""
        own = self.rows * self.shares[0]
        left = self._streams[0].rows_left(position, math.ceil(2 * own))
        return math.ceil(self.rows * left / (2 * own)) if own < left < 2 * own else self.rows

    def epoch(self, cursor: Cursor) -> float:
        """Passes of the first corpus up to a cursor."""
        return self._streams[0].passes_done(Position(*cursor[0][:3]))

    def piece_counts(self, pieces: int) -> np.ndarray:
        """About how often each piece is a target, for each token of the batches."""
        counts = np.zeros(pieces)
        for corpus, share in zip(self.corpora, self.shares, strict=True):
            ids, _ = corpus.target.take(np.arange(0, len(corpus), math.ceil(len(corpus) / _COUNTED_PAIRS)))
            counts += share * np.bincount(ids, minlength=pieces) / len(ids)
        return counts

    def fill(self, rows: Sequence[Row], count: int, widening: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Source and target arrays [count, 3, length] of ids, segments and positions; spare rows are empty."""
        source, target = (np.zeros((count, 3, widening * length), np.int32) for length in self.shape.room)
        members: dict[int, tuple[StoredCorpus, list[tuple[int, int, int]]]] = {}
        for place, row in enumerate(rows):
            if row.pairs:
                text = row.augmented or self.corpora[row.corpus]
                _, found = members.setdefault(id(text), (text, []))
                found += [(place, segment, pair) for segment, pair in enumerate(row.pairs, start=1)]
        for text, found in members.values():
            places, segments, pairs = np.array(found).T
            _copy_sentences(text.source, pairs, places, segments, widening, source)
            _copy_sentences(text.target, pairs, places, segments, widening, target)
        return source, target


def _copy_sentences(
    side: TokenArray, pairs: np.ndarray, places: np.ndarray, segments: np.ndarray, widening: int, out: np.ndarray
) -> None:
    ids, lengths = side.take(pairs)
    before = np.cumsum(lengths) - lengths
    row_starts = np.maximum.accumulate(np.where(segments == 1, before, 0))
    sentence = np.repeat(np.arange(len(pairs)), lengths)  # Of each token.
    positions = np.arange(len(sentence)) - before[sentence]
    places, beside = np.divmod(places, widening)
    starts = beside * (out.shape[2] // widening) + before - row_starts
    rows, columns = places[sentence], starts[sentence] + positions
    out[rows, 0, columns] = ids
    out[rows, 1, columns] = (segments * widening - beside)[sentence]  # Rows that lie side by side share no number.
    out[rows, 2, columns] = positions
