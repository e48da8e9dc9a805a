"""The shape of a step's rows. Attention costs more in a wider row, so the few long pairs get rows of their own."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from app.inputs.matches import Matcher
from data_gen.base.errors import UserError
from data_gen.dataset import StoredCorpus

NARROWEST = 64  # Narrower rows lose more to padding than they save.
_SAMPLE = 20_000  # Pairs of each corpus whose lengths choose the rows.
_LEAST_GAIN, _COMPILING_SECONDS = 1.08, 10  # A second shape of step must also be compiled.


@dataclasses.dataclass(frozen=True)
class RowShape:
    source: int
    target: int
    rows: int  # In a step.
    wide: int = 1  # How many rows make one that holds any pair.

    @classmethod
    def of(
        cls, corpora: Sequence[StoredCorpus], batch_tokens: int, row_length: int | None, matcher: Matcher | None = None
    ) -> "RowShape":
        """The sides are in the proportion of the text, with its matches, so that both fill up."""
        source = max(corpus.source.longest for corpus in corpora)
        target = max(corpus.target.longest for corpus in corpora)
        if batch_tokens < target:
            raise UserError(
                f"--batch_tokens={batch_tokens} cannot hold the longest target sentence. "
                f"Give at least {target}, or build the dataset with a lower --max_length."
            )
        ratio = source_tokens(corpora, matcher) / sum(len(corpus.target.ids) for corpus in corpora)
        if row_length:
            narrow, rows = _round_up(row_length * ratio), batch_tokens // row_length
            if (wide := math.ceil(max(source / narrow, target / row_length))) <= rows:
                return cls(narrow, row_length, rows, wide)
        target = min(batch_tokens, _round_up(max(target, source / ratio)))
        return cls(_round_up(max(source, target * ratio)), target, batch_tokens // target)

    @property
    def room(self) -> tuple[int, int]:
        return self.source, self.target

    @property
    def wide_room(self) -> tuple[int, int]:
        return self.wide * self.source, self.wide * self.target

    @property
    def wide_together(self) -> int:
        """Wide rows come in runs of half a step. Few steps then have any, and none has only long pairs."""
        return max(1, self.rows // (2 * self.wide))


def source_tokens(corpora: Sequence[StoredCorpus], matcher: Matcher | None) -> int:
    return sum(len(corpus.source.ids) for corpus in corpora) + (matcher.tokens if matcher else 0)


def quickest_row_length(
    corpora: Sequence[StoredCorpus],
    batch_tokens: int,
    hidden_size: int,
    seconds: float = math.inf,
    matcher: Matcher | None = None,
) -> int | None:
    """A --row_length, or None where rows that hold every pair are nearly as quick over a run of `seconds`."""
    samples = []
    for number, corpus in enumerate(corpora):
        pairs = np.linspace(0, len(corpus) - 1, min(len(corpus), _SAMPLE)).astype(int)
        sources = corpus.source.lengths(pairs) + (matcher.added(number, pairs) if matcher else 0)
        samples.append((sources, corpus.target.lengths(pairs), len(corpus.target.ids)))

    def cost(row_length: int | None) -> float:
        """Of a token. Attention doubles it in a row of about three times the model's width."""
        shape, long = RowShape.of(corpora, batch_tokens, row_length, matcher), 0.0
        for source, target, tokens in samples:
            long += tokens * target[(source > shape.source) | (target > shape.target)].sum() / target.sum()
        long /= sum(tokens for *_, tokens in samples)
        wide_steps = min(1.0, 4 * long)  # A run of wide rows is half a step, and may lie across two.
        mean_width = (shape.source + shape.target) / 2 * (1 + wide_steps * (shape.wide - 1))
        return (1 + mean_width / (3.2 * hidden_size)) * (1 + 0.2 * long)  # Long pairs leave more padding.

    best = min(range(NARROWEST, RowShape.of(corpora, batch_tokens, None, matcher).target, 8), key=cost, default=None)
    return best if cost(best) * max(_LEAST_GAIN, 1 + 2 * _COMPILING_SECONDS / seconds) < cost(None) else None


def _round_up(length: float) -> int:
    return 8 * math.ceil(length / 8)  # Matrix units work in eights.
