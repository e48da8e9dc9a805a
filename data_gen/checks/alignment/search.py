"""Finds the ranges of a corpus that do not match, and the offset at which they would."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data_gen.checks.alignment.evidence import BLOCK, Evidence

# Thresholds are sums of log likelihood ratios.
_SUSPECT = 12.0  # A fall of the running sum by this much opens a suspect range, and such a rise closes it.
_UNMATCHED = 45.0  # A range this far below zero is reported even if no offset explains it.
_MATCH = 8.0  # An offset must beat by this much what the best of all tried offsets would reach by chance.

_NEAR = 100  # offsets up to this are all tried
_PROBE = 256  # lines tried at a time
_PROBES = 6  # places tried in a range
_FAR_CANDIDATES = 8
_MAX_GAP = 50
_MAX_SEARCHES = 40  # bounds the time for a corpus with faults everywhere


class Fault(NamedTuple):
    """A range of source lines, counted from 0, whose translations lie `offset` lines further on."""

    start: int
    stop: int
    offset: int | None = None

    @property
    def size(self) -> int:
        return self.stop - self.start


def find_faults(evidence: Evidence) -> list[Fault]:
    """Returns the faults in file order. The longest ranges are searched for an offset first."""
    pending = [fault for fault in _suspects(evidence) if evidence.unrelated(fault.start, fault.stop)]
    if not pending:
        return []
    # A target line that has moved far is in a suspect range too, so only those ranges are searched.
    displaced = np.concatenate([np.arange(fault.start, fault.stop) for fault in pending])
    faults, unexplained = [], []
    for _ in range(_MAX_SEARCHES):
        if not pending:
            break
        suspect = max(pending, key=lambda fault: fault.size)
        pending.remove(suspect)
        if slip := _find_slip(evidence, suspect, displaced):
            faults.append(slip)
            rests = Fault(suspect.start, slip.start), Fault(slip.stop, suspect.stop)
            pending += [rest for rest in rests if evidence.unrelated(rest.start, rest.stop)]
        else:
            unexplained.append(suspect)
    faults += [fault for fault in unexplained + pending if _total(evidence, fault) < -_UNMATCHED]
    return _joined(sorted(faults, key=lambda fault: fault.start))


def _joined(faults: list[Fault]) -> list[Fault]:
    """Joins neighbouring faults with the same offset, since the few lines between them match only by chance."""
    joined: list[Fault] = []
    for fault in faults:
        if joined and joined[-1].offset == fault.offset and fault.start - joined[-1].stop <= _MAX_GAP:
            fault = fault._replace(start=joined.pop().start)
        joined.append(fault)
    return joined


def _scores(evidence: Evidence, start: int, stop: int, offset: int = 0) -> Iterator[np.ndarray]:
    for first in range(start, stop, BLOCK):
        last = min(first + BLOCK, stop)
        yield evidence.score(slice(first, last), slice(first + offset, last + offset))


def _total(evidence: Evidence, fault: Fault) -> float:
    return sum(float(block.sum()) for block in _scores(evidence, fault.start, fault.stop))


def _suspects(evidence: Evidence) -> Iterator[Fault]:
    """The ranges over which the running sum of the scores falls from a peak to a trough."""
    falling, start, turn, retreat = False, 0, 0, 0.0
    scores = (score for block in _scores(evidence, 0, evidence.size) for score in block.tolist())
    for line, score in enumerate(scores, 1):
        retreat += score if falling else -score
        if retreat <= 0:
            turn, retreat = line, 0.0
        elif retreat > _SUSPECT:
            if falling:
                yield Fault(start, turn)
            falling, start, turn, retreat = not falling, turn, line, 0.0
    if falling:
        yield Fault(start, turn)


def _find_slip(evidence: Evidence, suspect: Fault, displaced: np.ndarray) -> Fault | None:
    """Some part of a range that matches at another offset."""
    size = min(suspect.size, _PROBE)
    count = min(math.ceil(suspect.size / size), _PROBES)
    probes = [np.arange(size) + start for start in np.linspace(suspect.start, suspect.stop - size, count, dtype=int)]
    near = np.setdiff1d(np.arange(-_NEAR, _NEAR + 1), 0)
    for probe in probes:
        matches = (
            _best_match(evidence, probe, near, len(near)),
            _best_match(evidence, probe, _far_offsets(evidence, probe, displaced), len(displaced)),
        )
        margin, slip = max(matches, key=lambda match: match[0])
        if margin > _MATCH:
            return _extend(evidence, slip, suspect)
    return None


def _best_match(evidence: Evidence, probe: np.ndarray, offsets: np.ndarray, tries: int) -> tuple[float, Fault]:
    """The run of lines in `probe` that scores best at any of the offsets, and its margin over chance."""
    targets = probe + offsets[:, None]  # [offsets, lines]
    inside = (targets >= 0) & (targets < evidence.size) & (targets != probe)
    scores = np.where(inside, evidence.score(probe, targets * inside), -_SUSPECT)
    sums = np.pad(scores.cumsum(axis=1), ((0, 0), (1, 0)))
    gains = sums - np.minimum.accumulate(sums, axis=1)
    best, stop = np.unravel_index(gains.argmax(), gains.shape)
    start = sums[best, : stop + 1].argmin()
    margin = float(gains[best, stop]) - math.log(tries * len(probe))
    return margin, Fault(int(probe[0] + start), int(probe[0] + stop), int(offsets[best]))


def _far_offsets(evidence: Evidence, probe: np.ndarray, displaced: np.ndarray) -> np.ndarray:
    """The offsets at which the lengths of `probe` correlate best with those of the `displaced` targets."""
    size = min(BLOCK, 1 << (len(displaced) + len(probe)).bit_length())
    pattern = np.fft.rfft(np.diff(evidence.lengths[0][probe]), size).conj()
    middle = len(probe) // 2
    found: list[tuple[float, int]] = []
    for start in range(0, len(displaced), size - len(probe)):
        lines = displaced[start : start + size - 1]
        changes = np.diff(evidence.lengths[1][lines])
        # Entry i is for the middle of the probe on lines[i].
        fits = np.roll(np.fft.irfft(np.fft.rfft(changes, size) * pattern), middle)[: len(lines)]
        best = fits.argpartition(-min(_FAR_CANDIDATES, len(fits)))[-_FAR_CANDIDATES:]
        found += zip(fits[best].tolist(), (lines[best] - probe[middle]).tolist(), strict=True)
    return np.array([offset for _, offset in sorted(found)[-_FAR_CANDIDATES:]])


def _extend(evidence: Evidence, slip: Fault, suspect: Fault) -> Fault:
    """Grows a slip in both directions, inside `suspect`, as far as its offset keeps matching."""
    offset = slip.offset or 0
    before = range(slip.start - 1, max(suspect.start, -offset) - 1, -1)
    after = range(slip.stop, min(suspect.stop, evidence.size - offset))
    return Fault(slip.start - _reach(evidence, before, offset), slip.stop + _reach(evidence, after, offset), offset)


def _reach(evidence: Evidence, lines: range, offset: int) -> int:
    """How many of `lines` give the highest total score, giving up once the total has fallen well below it."""
    reach, since_peak = 0, 0.0
    for done in range(0, len(lines), BLOCK):
        part = lines[done : done + BLOCK]
        sources = np.arange(part.start, part.stop, part.step)
        sums = since_peak + evidence.score(sources, sources + offset).cumsum(dtype=float)
        peaks = np.maximum.accumulate(np.maximum(sums, 0))
        lost = np.flatnonzero(peaks - sums > _UNMATCHED)
        kept = sums[: lost[0] + 1] if len(lost) else sums
        if kept.max() > 0:
            reach = done + int(kept.argmax()) + 1
        if len(lost):
            break
        since_peak = float(sums[-1] - peaks[-1])
    return reach
