"""Label-smoothed cross-entropy, fused with the output projection."""

from collections.abc import Callable

import tensorflow as tf


def summed_loss(states: tf.Tensor, table: tf.Tensor, ids: tf.Tensor, real: tf.Tensor, smoothing: float) -> tf.Tensor:
    """The loss summed over the tokens that are `real`. states is [tokens, width], table [vocabulary, width].

    The loss of a token is log(sum(exp(logits))) - (1 - smoothing) * logits[id] - smoothing * mean(logits).
    The last two terms are linear in the table, so only the first needs the [tokens, vocabulary] logits.
    """
    expected = (1 - smoothing) * tf.gather(table, ids) + smoothing * tf.reduce_mean(table, axis=0)
    linear = tf.reduce_sum(tf.cast(states, tf.float32) * expected, axis=-1)
    return tf.reduce_sum((_log_partition(states, tf.cast(table, states.dtype)) - linear) * real)


@tf.custom_gradient
def _log_partition(states: tf.Tensor, table: tf.Tensor) -> tuple[tf.Tensor, Callable[..., object]]:
    logits = tf.cast(tf.matmul(states, table, transpose_b=True), tf.float32)
    peak = tf.reduce_max(logits, axis=-1, keepdims=True)
    odds = tf.exp(logits - peak)
    total = tf.reduce_sum(odds, axis=-1, keepdims=True)

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # Scaling the small factors saves turning the large one into probabilities.
        scale = tf.cast(upstream[:, None] / total, states.dtype)
        narrow = tf.cast(odds, states.dtype)
        return tf.matmul(narrow, table) * scale, tf.matmul(narrow, states * scale, transpose_a=True)

    return (peak + tf.math.log(total))[:, 0], gradient
