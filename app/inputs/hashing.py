"""Random numbers as hashes of a key. NumPy's own generators do not promise the same numbers in every version."""

import hashlib

import numpy as np

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def keyed(numbers: np.ndarray, *key: int | str) -> np.ndarray:
    """64 random bits for each number."""
    start = int.from_bytes(hashlib.sha256("/".join(map(str, key)).encode()).digest()[:8], "little")
    return drawn(np.uint64(start), numbers)


def drawn(keys: np.ndarray | np.uint64, numbers: np.ndarray | int) -> np.ndarray:
    """Those numbers of the SplitMix64 sequences that start at `keys`."""
    bits = np.atleast_1d(numbers).astype(np.uint64) * _GAMMA + keys
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def fraction(bits: np.ndarray) -> np.ndarray:
    """From 0 to below 1, by the high bits."""
    return (bits >> np.uint64(11)).view(np.int64) * 2.0**-53


def permutation(size: int, *key: int | str) -> np.ndarray:
    # The hash is one to one, so there are no ties for the sorting algorithm to decide.
    return np.argsort(keyed(np.arange(size), *key))
