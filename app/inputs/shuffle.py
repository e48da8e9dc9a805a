"""Seeded permutations that stay the same in every NumPy version, which its own generators do not promise."""

import hashlib

import numpy as np


def permutation(size: int, *key: int | str) -> np.ndarray:
    """Orders 0..size-1 by the SplitMix64 hash of each number, starting from a hash of the key."""
    start = int.from_bytes(hashlib.sha256("/".join(map(str, key)).encode()).digest()[:8], "little")
    bits = np.arange(size, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(start)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    # The hash is one to one, so there are no ties for the sorting algorithm to decide.
    return np.argsort(bits ^ (bits >> np.uint64(31)))
