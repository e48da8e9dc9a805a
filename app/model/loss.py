"""Label-smoothed cross-entropy, fused with the output projection, over the whole vocabulary or a sample of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

_GOLDEN = 0x9E3779B9  # Of 2**32. Its multiples spread evenly, so a piece is drawn at nearly regular steps.


class Shortlist(NamedTuple):
    """The pieces that one step's targets compete with."""

    pieces: Any  # [size]
    offsets: Any  # [vocabulary]: minus the log of each piece's chance to be drawn.


class Shortlists:
    """Draws `size` different pieces for each step. A piece's chance goes by the root of its count, up to certainty."""

    def __init__(self, counts: np.ndarray, size: int) -> None:
        weights = np.sqrt(counts + counts.mean() / 10)
        # Were the n heaviest certain, this would scale the rest. The first n that leaves none above 1 is right.
        heaviest = np.sort(weights)[::-1]
        scales = (size - np.arange(size)) / np.cumsum(heaviest[::-1])[::-1][:size]
        chances = np.minimum(weights * scales[np.argmax(heaviest[:size] * scales <= 1)], 1)
        self._size, self._edges = size, np.cumsum(chances)[:-1]
        self._offsets = tf.constant(-np.log(chances), tf.float32)

    def __call__(self, step: int) -> Shortlist:
        marks = np.arange(self._size) + (step * _GOLDEN % 2**32 + 0.5) / 2**32
        return Shortlist(tf.constant(np.searchsorted(self._edges, marks), tf.int32), self._offsets)


def summed_loss(
    states: tf.Tensor,
    table: tf.Tensor,
    ids: tf.Tensor,
    real: tf.Tensor,
    smoothing: float,
    shortlist: Shortlist | None = None,
) -> tf.Tensor:
    """The loss summed over the tokens that are `real`. states is [tokens, width], table [vocabulary, width].

    The loss of a token is log(sum(exp(logits))) - (1 - smoothing) * logits[id] - smoothing * mean(logits).
    The last two terms are linear in the table, so only the first needs the [tokens, vocabulary] logits.

    With a shortlist, it is the loss of telling the target from the pieces drawn (Jean et al., 2015). The offsets make
    that least for the same logits as the whole loss.
    """
    wide = tf.cast(states, tf.float32)
    own, mean = (tf.reduce_sum(wide * rows, axis=-1) for rows in (tf.gather(table, ids), tf.reduce_mean(table, axis=0)))
    if shortlist is None:
        partition = with_own = _log_partition(states, tf.cast(table, states.dtype), 0.0)
    else:
        pieces, offsets = shortlist
        partition = _log_partition(states, tf.cast(tf.gather(table, pieces), states.dtype), tf.gather(offsets, pieces))
        own += tf.gather(offsets, ids)
        is_drawn = tf.reduce_any(ids[:, None] == pieces, axis=1)
        with_own = partition + tf.where(is_drawn, 0.0, tf.nn.softplus(own - partition))
    return tf.reduce_sum(((1 - smoothing) * (with_own - own) + smoothing * (partition - mean)) * real)


def _log_partition(states: tf.Tensor, table: tf.Tensor, offsets: tf.Tensor | float) -> tf.Tensor:
    @tf.custom_gradient
    def partition(states: tf.Tensor, table: tf.Tensor) -> tuple[tf.Tensor, Callable[..., object]]:
        logits = tf.cast(tf.matmul(states, table, transpose_b=True), tf.float32) + offsets
        peak = tf.reduce_max(logits, axis=-1, keepdims=True)
        odds = tf.exp(logits - peak)
        total = tf.reduce_sum(odds, axis=-1, keepdims=True)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            # Scaling the small factors saves turning the large one into probabilities.
            scale = tf.cast(upstream[:, None] / total, states.dtype)
            narrow = tf.cast(odds, states.dtype)
            return tf.matmul(narrow, table) * scale, tf.matmul(narrow, states * scale, transpose_a=True)

        return (peak + tf.math.log(total))[:, 0], gradient

    return partition(states, table)
