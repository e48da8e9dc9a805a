"""Word order: sinusoid tables, rotary embeddings, and T5's buckets of distance."""

import numpy as np
import tensorflow as tf

from app.config.model import RELATIVE_BUCKETS, RELATIVE_DISTANCE


def sinusoids(positions: tf.Tensor, width: int, kind: str) -> tf.Tensor:
    """[n] -> [n, width]: all sines, then all cosines. The kind `sinusoid` is tensor2tensor's."""
    half = width // 2
    if kind == "fairseq":  # It counts from after its padding id, which is 1.
        positions = positions + 2
    angles = _angles(positions, 10_000.0 ** -(np.arange(half) / (half if kind == "marian" else max(1, half - 1))))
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


def relative_bias(table: tf.Tensor, queries: tf.Tensor, keys: tf.Tensor, causal: bool) -> tf.Tensor:
    """[1, heads, queries, keys], for the places of the queries and of the keys. `table` is [buckets, heads]."""
    offsets = tf.clip_by_value(keys - queries[:, None], -RELATIVE_DISTANCE, RELATIVE_DISTANCE)
    return tf.transpose(tf.gather(table, tf.gather(_buckets(causal), offsets + RELATIVE_DISTANCE)), [2, 0, 1])[None]


def _buckets(causal: bool) -> np.ndarray:
    """The bucket of each offset of a key from its query, from -RELATIVE_DISTANCE to RELATIVE_DISTANCE.

    Half of a direction's buckets hold one distance each, and the rest hold ranges that grow geometrically.
    """
    offsets = np.arange(-RELATIVE_DISTANCE, RELATIVE_DISTANCE + 1)
    count = RELATIVE_BUCKETS if causal else RELATIVE_BUCKETS // 2
    distances, exact = np.abs(offsets), count // 2
    far = exact + exact * np.log2(np.maximum(distances, exact) / exact) / np.log2(RELATIVE_DISTANCE / exact)
    buckets = np.where(distances < exact, distances, np.minimum(far.astype(int), count - 1))
    return (buckets if causal else buckets + count * (offsets > 0)).astype(np.int32)


def _angles(positions: tf.Tensor, frequencies: np.ndarray) -> tf.Tensor:
    return tf.cast(positions, tf.float32)[:, None] * frequencies.astype(np.float32)
