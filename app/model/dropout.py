"""Dropout as a hash of (seed, step, site, row of the step, element), so that it has no state.

A row gets the same masks whichever replica or part it lands in, and after any restart.
"""

import math

import tensorflow as tf

from app.config.model import RegularizationOptions


def mix(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finalizer: scrambles uint32 values, one to one."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * multiplier
    return tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, 16))


def _odd(bits: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.bitwise_or(bits, 1)


def element_keys(count: int) -> tf.Tensor:
    """One key for each of the first `count` elements of a row."""
    return _odd(mix(tf.cast(tf.range(1, count + 1), tf.uint32)))


class Dropout:
    """The masks of one forward pass. Sites are numbered in the order of the calls."""

    def __init__(
        self, rates: RegularizationOptions, seed: int, step: tf.Tensor, row_numbers: tf.Tensor, keys: tf.Tensor
    ) -> None:
        """`keys` are `element_keys` for the largest site. Made here, XLA would store them as a constant at each."""
        self.rates, self._element_keys = rates, keys
        step_key = mix(mix(tf.constant(seed, tf.uint32)) + tf.cast(step, tf.uint32))
        self._row_keys = mix(step_key + mix(tf.cast(row_numbers, tf.uint32)))[:, None]  # [rows, 1]
        self._site = 0

    def __call__(self, x: tf.Tensor, rate: float) -> tf.Tensor:
        """x has a static shape, and holds its rows one after another."""
        self._site += 1
        if not rate:
            return x
        size = math.prod(x.shape) // self._row_keys.shape[0]
        site_keys = _odd(mix(self._row_keys + (self._site * 0x9E3779B9 & 0xFFFFFFFF)))
        # Multiply-shift hashing: the high bits of a product of two random odd numbers are uniform.
        # The costly scrambling is done once per row and once per column, not for every element.
        kept = site_keys * self._element_keys[:size] >= tf.constant(int(rate * 2**32), tf.uint32)
        return x * tf.reshape(tf.cast(kept, x.dtype) * (1 / (1 - rate)), x.shape)


def drop(dropout: Dropout | None, x: tf.Tensor, kind: str) -> tf.Tensor:
    """Applies the rate that the option named `kind` sets, or nothing outside training."""
    return x if dropout is None else dropout(x, getattr(dropout.rates, kind))
