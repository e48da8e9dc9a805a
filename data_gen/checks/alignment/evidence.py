"""How much likelier two lines are to be translations than unrelated, by a model fitted to their corpus."""

import numpy as np

from data_gen.checks.alignment.features import lengths, marks

BLOCK = 1 << 16  # lines handled at a time

_PADDING = 10  # added to each length before the logarithm, because short lines vary the most
_NOISE = 0.18  # the spread of the log length ratio that a free translation may have
_WINDOW = 64
_MAX_WINDOWS = 1024
_TRUSTED_CORRELATION = 0.4
_RHYTHMS = (2, 3, 4, 5)
_STRAY_SHARE = 0.04  # of pairs in a good corpus that look unrelated
_MAX_RATIO = 100  # limits the weight of any one pair

Lines = slice | np.ndarray


class Evidence:
    """Lengths are jointly normal; a mark is either copied from the source or drawn by its frequency."""

    def __init__(self, features: np.ndarray) -> None:
        self.size = len(features)
        self.filled = np.empty((2, self.size), bool)
        self.lengths = np.empty((2, self.size), np.float32)
        self._marks = np.empty((len(marks(features[:0])), 2, self.size), np.uint8)
        for start in range(0, self.size, BLOCK):
            lines = slice(start, start + BLOCK)
            block = np.ascontiguousarray(features[lines].T)
            self.filled[:, lines] = block > 0
            self.lengths[:, lines] = np.log(lengths(block) + _PADDING)
            self._marks[..., lines] = marks(block)

        self._spreads = np.array([self._standardise(side) for side in range(2)])
        trusted = self._trusted_lines()
        if len(trusted):
            self._correlation = min(float(np.median(self._correlations(trusted))), 0.95)
        else:
            # No stretch is clearly parallel, so use the correlation that a translation would be expected to have.
            self._correlation = max(_expected_correlation(float(self._spreads.min())), 0.0)
        self._mark_ratios = [_fit_mark(*codes[:, trusted.ravel()]) for codes in self._marks]

    def score(self, sources: Lines, targets: Lines) -> np.ndarray:
        """The log likelihood ratio of each pair of lines; 0 with a blank one. Index arrays broadcast."""
        x, y, r = self.lengths[0][sources], self.lengths[1][targets], self._correlation
        ratio = np.exp((2 * r * x * y - r * r * (x * x + y * y)) / (2 * (1 - r * r)))
        # The exact density has the power 0.5. A lower one reduces the score of lengths that agree by chance.
        ratio /= (1 - r * r) ** 0.35
        for codes, (differing, equal) in zip(self._marks, self._mark_ratios, strict=True):
            source, target = codes[0][sources], codes[1][targets]
            ratio *= differing + (source == target) * equal.take(target)
        ratio = np.minimum(_STRAY_SHARE + (1 - _STRAY_SHARE) * ratio, _MAX_RATIO)
        return np.log(ratio) * (self.filled[0][sources] & self.filled[1][targets])

    def unrelated(self, start: int, stop: int) -> bool:
        """Whether lengths vary enough in a range to show a relation, and show none.

        This does not use the fitted model, so a parallel stretch in another style than the rest is not reported.
        """
        lines = start + np.flatnonzero(self.filled[:, start:stop].all(axis=0))
        if len(lines) < 3:
            return False
        spreads = np.diff(self.lengths[:, lines]).std(axis=1) * self._spreads / 2**0.5
        varied = _expected_correlation(float(spreads.min())) > 0.3
        return varied and bool(self._correlations(lines) < 0.2 + 1.5 / len(lines) ** 0.5)

    def _standardise(self, side: int) -> float:
        values, filled = self.lengths[side], self.filled[side]
        if not filled.any():
            return 0.0
        spread = float(values[filled].std())
        values -= values[filled].mean()
        np.clip(values * filled / max(spread, 1e-3), -4, 4, out=values)
        return spread

    def _trusted_lines(self) -> np.ndarray:
        """Line numbers [windows, lines] of a sample of the stretches that are plainly parallel."""
        lines = np.flatnonzero(self.filled.all(axis=0))
        windows = lines[: len(lines) // _WINDOW * _WINDOW].reshape(-1, _WINDOW)
        windows = windows[:: len(windows) // _MAX_WINDOWS + 1]
        trusted = windows[self._correlations(windows) > _TRUSTED_CORRELATION]
        return trusted if len(trusted) >= 0.1 * len(windows) else trusted[:0]

    def _correlations(self, lines: np.ndarray) -> np.ndarray:
        """The correlation between the two sides' changes in length from line to line, less that at nearby offsets.

        So a run of long sentences, or a regular pattern (Multi30k alternates short and long), does not count.
        """
        changes = np.diff(self.lengths[:, lines])
        x, y = changes / np.sqrt((changes * changes).sum(axis=-1, keepdims=True) + 1e-9)
        rhythm = np.zeros(x.shape[:-1])
        for lag in _RHYTHMS:
            both_ways = x[..., lag:] * y[..., :-lag] + x[..., :-lag] * y[..., lag:]
            rhythm = np.maximum(rhythm, both_ways.sum(axis=-1) / 2)
        return ((x * y).sum(axis=-1) - rhythm) / (1 - rhythm + 1e-6)


def _expected_correlation(spread: float) -> float:
    return min(1 - _NOISE**2 / (2 * spread**2 + 1e-9), 0.8)


def _fit_mark(sources: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """The likelihood ratio of differing codes, and by code what an equal one adds to it."""
    total = len(targets) + 10
    counts = np.bincount(targets, minlength=256)
    by_chance = float(np.bincount(sources, minlength=256) @ counts) / max(len(targets), 1)
    copied = float(np.clip((np.count_nonzero(sources == targets) - by_chance) / (total - by_chance), 0, 0.9))
    return 1 - copied, (copied * total / (counts + 10)).astype(np.float32)
