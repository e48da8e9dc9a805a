"""How much likelier two lines are to be translations than unrelated, by a model fitted to their corpus."""

import functools
import re
from collections.abc import Sequence

import numpy as np

FEATURES = np.dtype((np.uint64, 2))  # One row of `measure`.

_PUNCTUATION = (",，、،", '"“”„«»「」『』', "?!？！؟", "()[]（）【】%％:：", ".。।")
_PUNCTUATION_BITS = 4
_DIGIT_SHIFT = _PUNCTUATION_BITS * len(_PUNCTUATION)
_LENGTH_SHIFT = 36
# Their sum tells most numbers apart, whatever the order and the separators of the digits.
_DIGIT_WEIGHTS = (37, 59, 83, 107, 131, 157, 181, 199, 223, 241)
_BATCH = 512  # lines whose weights stay in the processor's cache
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


def measure(sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
    """What translation preserves of each line (its length, digits and punctuation), as uint64 [pairs, 2].

    Each character has a weight whose bit fields are counters, so one sum over a line fills all of them. A counter
    that overflows disturbs its neighbour, which only makes that one line look unusual.
    """
    features = np.empty(len(sources), FEATURES)
    for side, lines in enumerate((sources, targets)):
        for start in range(0, len(lines), _BATCH):
            features[start : start + _BATCH, side] = _weigh(lines[start : start + _BATCH])
    return features


def _marks(features: np.ndarray) -> np.ndarray:
    """Small codes that a line and its translation tend to share: uint8 [kinds, *features.shape]."""
    low = features.astype(np.uint32)
    counts = [(low >> shift) % (1 << _PUNCTUATION_BITS) for shift in range(0, _DIGIT_SHIFT, _PUNCTUATION_BITS)]
    return np.array([*counts, low >> _DIGIT_SHIFT & 0xFF], np.uint8)


def _weigh(lines: Sequence[str]) -> np.ndarray:
    characters = np.frombuffer("\n".join([*lines, ""]).encode("utf-32-le", "surrogatepass"), "<u4")
    sizes = np.fromiter(map(len, lines), np.intp, len(lines)) + 1
    return np.add.reduceat(_weights().take(characters, mode="clip"), np.cumsum(sizes) - sizes)


@functools.cache
def _weights() -> np.ndarray:
    """By code point. The last entry stands for all beyond it."""
    weights = np.full(0x10000, 1 << _LENGTH_SHIFT, np.uint64)
    weights[0x2E80:] *= 3  # A Chinese, Japanese or Korean character says as much as a few letters.
    weights[ord("\n")] = 0
    for index, characters in enumerate(_PUNCTUATION):
        weights[[ord(character) for character in characters]] += 1 << index * _PUNCTUATION_BITS
    for digit in re.findall(r"\d", "".join(map(chr, range(len(weights))))):
        weights[ord(digit)] += _DIGIT_WEIGHTS[int(digit)] << _DIGIT_SHIFT
    return weights


class Evidence:
    """Lengths are jointly normal; a mark is either copied from the source or drawn by its frequency."""

    def __init__(self, features: np.ndarray) -> None:
        self.size = len(features)
        self.filled = np.empty((2, self.size), bool)
        self.lengths = np.empty((2, self.size), np.float32)
        self._marks = np.empty((len(_marks(features[:0])), 2, self.size), np.uint8)
        for start in range(0, self.size, BLOCK):
            lines = slice(start, start + BLOCK)
            block = np.ascontiguousarray(features[lines].T)
            self.filled[:, lines] = block > 0
            self.lengths[:, lines] = np.log((block >> _LENGTH_SHIFT).astype(np.float32) + _PADDING)
            self._marks[..., lines] = _marks(block)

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
