"""Finds the ranges of a corpus whose lines do not match, and the offset at which they would."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data_gen.corpora.batch import Places

# Thresholds are sums of log likelihood ratios.
_SUSPECT = 12.0  # A fall of the running sum by this much opens a suspect range, and such a rise closes it.
_UNMATCHED = 30.0  # A range must fall this far.
_MATCH = 12.0  # An offset must rise this far.
_MOST_SUPPORT = 3.0  # Of any one pair.
_STRAY_SHARE = 0.05  # Of the pairs of a good corpus, which look unrelated.

_PADDING = 10  # Added to each length before the logarithm, because short lines vary the most.
_NOISE = 0.18  # The spread of the log length ratio that a free translation may have.
_RHYTHMS = (2, 3, 4, 5)
_NEAR = 100  # A larger offset is less likely, and has another cause.
_PROBE, _LEAST_PROBE = 96, 20  # Lines that are tried at every offset.
_MOST_SEARCHES = 40


class Range(NamedTuple):
    """Source rows, counted from 0, whose translations lie `offset` rows further on, or nowhere that was found."""

    start: int
    stop: int
    offset: int | None = None

    @property
    def size(self) -> int:
        return self.stop - self.start

    def describe(self, places: Places) -> str:
        lines, middle = places.between(self.start + 1, self.stop), (self.start + self.stop) // 2 + 1
        if self.offset is None:
            return (
                f"{lines} (roughly) do not look like translations, and match at no offset. "
                "Check that both sides come from the same corpus, in the same order."
            )
        remedy = f"Look for lost or extra lines near {places.at(self.start + 1)}."
        if abs(self.offset) > _NEAR:
            remedy = "Check that the parts of both sides were joined in the same order."
        return (
            f"{lines} (roughly) are shifted by {self.offset:+d}: source {places.at(middle)} belongs with target "
            f"{places.at(middle + self.offset)}. {remedy}"
        )


class _Lengths:
    """The log lengths of two sides, which are jointly normal where they match. They need no words to be learnt."""

    def __init__(self, lengths: np.ndarray) -> None:
        self.filled = (lengths[0] > 0) & (lengths[1] > 0)
        logs = np.log(lengths + _PADDING)
        self._spreads = logs[:, self.filled].std(axis=1, keepdims=True) + 1e-3
        self._values = ((logs - logs[:, self.filled].mean(axis=1, keepdims=True)) / self._spreads).clip(-4, 4)
        self._values *= lengths > 0

    def support(self, start: int, stop: int, offset: int = 0) -> np.ndarray:
        x, y = self._values[0, start:stop], self._values[1, start + offset : stop + offset]
        x, r = x[: len(y)], max(_expected_correlation(self._spreads.min()), 0)
        return ((2 * r * x * y - r * r * (x * x + y * y)) / (2 * (1 - r * r)) - 0.35 * np.log(1 - r * r)) * (x * y != 0)

    def unrelated(self, start: int, stop: int, most: float) -> bool:
        """Whether the lengths of a range vary enough to show a relation, and correlate by less than about `most`.

        Only changes from line to line count, less their correlation at nearby offsets. So a run of long sentences, or
        a regular pattern of short and long, is no relation.
        """
        changes = np.diff(self._values[:, start:stop][:, self.filled[start:stop]])
        if (count := changes.shape[1]) < _LEAST_PROBE:
            return False
        spreads = changes.std(axis=1, keepdims=True) + 1e-9
        x, y = changes / spreads / count**0.5
        rhythm = max(0, *((x[lag:] @ y[:-lag] + x[:-lag] @ y[lag:]) / 2 for lag in _RHYTHMS))
        is_varied = _expected_correlation((spreads * self._spreads).min() / 2**0.5) > 0.3
        return is_varied and x @ y - rhythm < (most + 1.5 / count**0.5) * (1 - rhythm)

    def best_offset(self, start: int, stop: int) -> int:
        probe = np.diff(self._values[0, start:stop])
        fits = np.correlate(np.diff(self._values[1]), probe)
        offsets = np.arange(len(fits)) - start
        near = offsets[np.abs(offsets) <= _NEAR]
        return int(
            max(
                [*near, *offsets[np.argsort(-fits, kind="stable")[:8]]],
                key=lambda offset: _gains(self.support(start, stop, offset)).cumsum().max() - np.log1p(abs(offset)),
            )
        )


def _expected_correlation(spread: float) -> float:
    return min(1 - _NOISE**2 / (2 * float(spread) ** 2 + 1e-9), 0.8)


def _gains(support: np.ndarray, stray_share: float = _STRAY_SHARE) -> np.ndarray:
    """For each row, the log of how much likelier it is in a range that matches than in one that does not."""
    return np.log(stray_share + (1 - stray_share) * np.exp(support.clip(max=_MOST_SUPPORT)))


def find_ranges(signs: np.ndarray, misaligned_share: float | None) -> list[Range]:
    """Takes what `Judge.judge` gave for some rows in file order, and the judge's estimate."""
    if signs[:, :2].all(axis=1).sum() <= _LEAST_PROBE:
        return []
    lengths, size = _Lengths(signs[:, :2].T), len(signs)
    if lengths.unrelated(0, size, most=0.1) and _gains(lengths.support(0, size)).sum() < -_UNMATCHED:
        suspects = [Range(0, size)]  # No words can be learnt from such a corpus.
    else:
        support = lengths.support(0, size) if misaligned_share is None else signs[:, 2] * lengths.filled
        gains = _gains(support, float(np.clip(misaligned_share or 0, _STRAY_SHARE, 0.7)))
        # The lengths must agree, so that a stretch of good pairs in rare words is not taken for a shift.
        suspects = [
            each
            for each in _falls(gains)
            if gains[each.start : each.stop].sum() < -_UNMATCHED and lengths.unrelated(each.start, each.stop, most=0.2)
        ]
    searches = iter(range(_MOST_SEARCHES))
    parts = [part for each in sorted(suspects, key=lambda each: -each.size) for part in _parts(lengths, each, searches)]
    ranges: list[Range] = []
    for part in sorted((part for part in parts if part.offset != 0), key=lambda part: part.start):
        if ranges and ranges[-1].offset == part.offset and part.start <= ranges[-1].stop + _LEAST_PROBE:
            last = ranges.pop()
            part = Range(last.start, max(last.stop, part.stop), part.offset)
        ranges.append(part)
    return ranges


def _falls(gains: np.ndarray) -> Iterator[Range]:
    """The ranges over which the running sum falls from a peak to a trough."""
    falling, start, turn, retreat = False, 0, 0, 0.0
    for row, gain in enumerate(gains.tolist(), 1):
        retreat += gain if falling else -gain
        if retreat <= 0:
            turn, retreat = row, 0.0
        elif retreat > _SUSPECT:
            if falling:
                yield Range(start, turn)
            falling, start, turn, retreat = not falling, turn, row, 0.0
    if falling:
        yield Range(start, turn)


def _reach(gains: np.ndarray) -> int:
    """How many of the rows give the highest sum, giving up once the sum has fallen well below it."""
    sums = np.concatenate([[0], gains.cumsum()])
    lost = np.maximum.accumulate(sums) - sums > _UNMATCHED
    return int(sums[: lost.argmax() if lost.any() else None].argmax())


def _widened(lengths: _Lengths, part: Range, suspect: Range) -> Range:
    """Neighbouring lines share words, so the ends of a shift can pass for translations. Their lengths tell."""
    if part.offset is None:
        return part
    first, last = max(part.start - _PROBE, 0, -part.offset), min(part.stop + _PROBE, len(lengths.filled))

    def advantage(start: int, stop: int, offset: int = part.offset) -> np.ndarray:
        shifted = _gains(lengths.support(start, stop, offset))
        return shifted - _gains(lengths.support(start, stop))[: len(shifted)]

    before, after = advantage(first, max(first, part.start)), advantage(part.stop, last)
    start = part.start - _reach(before[::-1]) if part.start == suspect.start else part.start
    return Range(start, part.stop + _reach(after) if part.stop == suspect.stop else part.stop, part.offset)


def _parts(lengths: _Lengths, suspect: Range, searches: Iterator[int]) -> list[Range]:
    """Cuts a range where its offset changes."""
    start, stop, _ = suspect
    parts: list[Range] = []
    while start < stop:
        part = Range(start, stop, parts[-1].offset if parts and stop - start < _LEAST_PROBE else None)
        if stop - start >= _LEAST_PROBE and next(searches, None) is not None:
            offset = lengths.best_offset(start, min(start + _PROBE, stop))
            gains = _gains(lengths.support(start, stop, offset))
            if gains[: (reach := _reach(gains))].sum() > _MATCH:
                part = Range(start, start + reach, offset)
            elif stop - start > 2 * _PROBE:
                part = Range(start, start + _PROBE // 2)
        parts.append(part)
        start = part.stop
    return [_widened(lengths, part, suspect) for part in parts]
