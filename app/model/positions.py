"""Word order: tensor2tensor's sinusoid table, and rotary embeddings."""

import numpy as np
import tensorflow as tf


def sinusoids(positions: tf.Tensor, width: int) -> tf.Tensor:
    """[n] -> [n, width]: all sines, then all cosines."""
    half = width // 2
    angles = _angles(positions, 10_000.0 ** -(np.arange(half) / max(1, half - 1)))
    return tf.concat([tf.sin(angles), tf.cos(angles)], axis=-1)


def rotations(positions: tf.Tensor, head_size: int) -> tf.Tensor:
    """[n] -> [n, 2 * head_size]: the factors that `rotate` needs."""
    half = head_size // 2
    angles = _angles(positions, 10_000.0 ** -(np.arange(half) / half))
    cos, sin = tf.cos(angles), tf.sin(angles)
    return tf.concat([cos, cos, -sin, sin], axis=-1)


def rotate(x: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    """Turns each pair (x[i], x[i + head_size / 2]) by its angle."""
    cos, sin = tf.split(factors, 2, axis=-1)
    first, second = tf.split(x, 2, axis=-1)
    return x * cos + tf.concat([second, first], axis=-1) * sin


def _angles(positions: tf.Tensor, frequencies: np.ndarray) -> tf.Tensor:
    return tf.cast(positions, tf.float32)[:, None] * frequencies.astype(np.float32)
