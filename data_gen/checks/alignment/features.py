"""What translation preserves of a line, packed into 64 bits: its length, digits and punctuation.

Each character has a weight whose bit fields are counters, so one sum over a line fills all of them. A counter
that overflows disturbs its neighbour, which only makes that one line look unusual.
"""

import functools
import re
from collections.abc import Sequence

import numpy as np

FEATURES = np.dtype((np.uint64, 2))  # One row of `measure`.

_PUNCTUATION = (
    ",，、،",
    '"“”„«»「」『』',
    "?!？！؟",
    "()[]（）【】%％:：",
    ".。।",
)
_PUNCTUATION_BITS = 4
_DIGIT_SHIFT = _PUNCTUATION_BITS * len(_PUNCTUATION)
_LENGTH_SHIFT = 36
# Their sum tells most numbers apart, whatever the order and the separators of the digits.
_DIGIT_WEIGHTS = (37, 59, 83, 107, 131, 157, 181, 199, 223, 241)
_BATCH = 512  # lines whose weights stay in the processor's cache


def measure(sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
    """Returns uint64 [pairs, 2]. A row depends on its pair alone."""
    features = np.empty(len(sources), FEATURES)
    for side, lines in enumerate((sources, targets)):
        for start in range(0, len(lines), _BATCH):
            features[start : start + _BATCH, side] = _weigh(lines[start : start + _BATCH])
    return features


def lengths(features: np.ndarray) -> np.ndarray:
    return (features >> _LENGTH_SHIFT).astype(np.float32)


def marks(features: np.ndarray) -> np.ndarray:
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
