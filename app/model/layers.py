"""The blocks of the Transformer.

Activations are [tokens, width], so that every projection is one plain matrix product. Weights are float32
and are cast to the type of the activations.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import keras
import tensorflow as tf

from app.config.model import ModelOptions
from app.model import shapes
from app.model.dropout import Dropout, drop
from app.model.positions import rotate

# The function that a feed-forward block applies, to the gate if it has one.
_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "relu": tf.nn.relu,
    "swiglu": lambda x: x * tf.sigmoid(x),
    "gelu": tf.nn.gelu,
    "swish": lambda x: x * tf.sigmoid(x),
    "geglu": lambda x: tf.nn.gelu(x, approximate=True),
}


@dataclasses.dataclass(frozen=True)
class Layout:
    """How the tokens of one attention are arranged, and which may see which."""

    rows: tf.Tensor | int
    bias: tf.Tensor  # [rows, 1 or heads, queries, keys]: very negative where a key is hidden.
    rotation: tf.Tensor | None = None  # [rows, 1, queries, 2 * head size]


class KeysValues(NamedTuple):
    keys: tf.Tensor
    values: tf.Tensor


class Block(keras.layers.Layer):
    """A layer whose weights exist from the start, under names that are the same in every instance."""

    def __init__(self, name: str, options: ModelOptions, weights: shapes.Shapes) -> None:
        super().__init__(name=name, autocast=False)
        self.options = options
        self.own = {key: self.add_weight(name=key, shape=shape, initializer="zeros") for key, shape in weights.items()}
        self.built = True

    def weight(self, key: str, like: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.own[key].value, like.dtype)

    def dense(self, x: tf.Tensor, name: str) -> tf.Tensor:
        product = tf.matmul(x, self.weight(f"{name}_kernel", x))
        return tf.nn.bias_add(product, self.weight(f"{name}_bias", x)) if f"{name}_bias" in self.own else product

    def normalize(self, x: tf.Tensor) -> tf.Tensor:
        weights = [tf.convert_to_tensor(self.own[key].value) for key in shapes.norm(self.options)]
        norm = _layer_norm if self.options.norm == "layer" else _rms_norm
        with_gradient = tf.custom_gradient(lambda *inputs: norm(self.options.norm_epsilon, *inputs))
        return tf.cast(with_gradient(tf.cast(x, tf.float32), *weights), x.dtype)

    def enter(self, x: tf.Tensor) -> tf.Tensor:
        """What the block computes from."""
        return x if self.options.post_norm else self.normalize(x)

    def leave(self, x: tf.Tensor, inner: tf.Tensor, dropout: Dropout | None) -> tf.Tensor:
        """Projects what the block computed, and adds it to the block's input."""
        total = x + drop(dropout, self.dense(inner, "output"), "dropout")
        return self.normalize(total) if self.options.post_norm else total


_WithGradient = tuple[tf.Tensor, Callable[..., object]]


def _layer_norm(epsilon: float, x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor) -> _WithGradient:
    """The closed-form gradient takes half the passes over memory that automatic differentiation does."""
    centred = x - tf.reduce_mean(x, axis=-1, keepdims=True)
    inverse = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True) + epsilon)
    unit = centred * inverse

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        along = upstream * unit
        mean_weights = scale[:, None] / scale.shape[0]
        inner = upstream * scale - tf.matmul(upstream, mean_weights) - unit * tf.matmul(along, mean_weights)
        return inner * inverse, tf.reduce_sum(along, axis=0), tf.reduce_sum(upstream, axis=0)

    return tf.nn.bias_add(unit * scale, bias), gradient


def _rms_norm(epsilon: float, x: tf.Tensor, scale: tf.Tensor) -> _WithGradient:
    inverse = tf.math.rsqrt(tf.reduce_mean(tf.square(x), axis=-1, keepdims=True) + epsilon)
    unit = x * inverse

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        along = upstream * unit
        inner = upstream * scale - unit * tf.matmul(along, scale[:, None] / scale.shape[0])
        return inner * inverse, tf.reduce_sum(along, axis=0)

    return unit * scale, gradient


class FinalNorm(Block):
    """With `post_norm` the last block has normalized its output already, so this does nothing."""

    def __init__(self, name: str, options: ModelOptions) -> None:
        super().__init__(name, options, {} if options.post_norm else shapes.norm(options))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.enter(x)


class FeedForward(Block):
    def __init__(self, name: str, options: ModelOptions) -> None:
        super().__init__(name, options, shapes.feed_forward(options))

    def call(self, x: tf.Tensor, *, dropout: Dropout | None = None) -> tf.Tensor:
        inner, activation = self.dense(self.enter(x), "input"), _ACTIVATIONS[self.options.activation]
        if self.options.gated:
            gate, values = tf.split(inner, 2, axis=-1)
            inner = activation(gate) * values
        else:
            inner = activation(inner)
        return self.leave(x, drop(dropout, inner, "activation_dropout"), dropout)


class Attention(Block):
    """What self- and cross-attention share."""

    def __init__(self, name: str, options: ModelOptions, weights: shapes.Shapes) -> None:
        super().__init__(name, options, weights)
        self.heads, self.head_size = options.num_heads, options.head_width

    def project(self, x: tf.Tensor, name: str, rows: tf.Tensor | int) -> list[tf.Tensor]:
        """[tokens, width] -> one [rows, heads, length, head size] for each kernel that is fused under `name`."""
        fused = self.dense(x, name)
        parts = tf.split(fused, fused.shape[1] // (self.heads * self.head_size), axis=1)
        return [tf.transpose(tf.reshape(part, [rows, -1, self.heads, self.head_size]), [0, 2, 1, 3]) for part in parts]

    def compare(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        scaled = queries * self.head_size**-0.5 if self.options.scale_attention else queries
        return tf.matmul(scaled, keys, transpose_b=True)

    def attend(
        self, x: tf.Tensor, queries: tf.Tensor, seen: KeysValues, bias: tf.Tensor, dropout: Dropout | None
    ) -> tf.Tensor:
        logits = tf.cast(self.compare(queries, seen.keys), tf.float32)
        weights = drop(dropout, tf.cast(tf.nn.softmax(logits + bias), x.dtype), "attention_dropout")
        return self.add_output(x, tf.transpose(tf.matmul(weights, seen.values), [0, 2, 1, 3]), dropout)

    def add_output(self, x: tf.Tensor, context: tf.Tensor, dropout: Dropout | None) -> tf.Tensor:
        return self.leave(x, tf.reshape(context, [-1, self.heads * self.head_size]), dropout)


class SelfAttention(Attention):
    def __init__(self, name: str, options: ModelOptions) -> None:
        super().__init__(name, options, shapes.self_attention(options))

    def call(self, x: tf.Tensor, *, layout: Layout, dropout: Dropout | None = None) -> tf.Tensor:
        queries, keys, values = self.project(self.enter(x), "query_key_value", layout.rows)
        if layout.rotation is not None:
            queries, keys = rotate(queries, layout.rotation), rotate(keys, layout.rotation)
        return self.attend(x, queries, KeysValues(keys, values), layout.bias, dropout)

    def step(
        self, x: tf.Tensor, past: KeysValues, rotation: tf.Tensor | None, bias: tf.Tensor | None
    ) -> tuple[tf.Tensor, KeysValues]:
        """One new token for each hypothesis. `past` is [hypotheses, heads, tokens so far, head size]."""
        fused = self.dense(self.enter(x), "query_key_value")
        query, key, value = tf.unstack(tf.reshape(fused, [-1, 3, self.heads, 1, self.head_size]), axis=1)
        if rotation is not None:
            query, key = rotate(query, rotation), rotate(key, rotation)
        past = KeysValues(tf.concat([past.keys, key], axis=2), tf.concat([past.values, value], axis=2))
        logits = self.compare(query, past.keys)
        weights = tf.nn.softmax(logits if bias is None else logits + bias)
        return self.add_output(x, tf.matmul(weights, past.values), None), past


class CrossAttention(Attention):
    def __init__(self, name: str, options: ModelOptions) -> None:
        super().__init__(name, options, shapes.cross_attention(options))

    def read(self, memory: tf.Tensor, rows: tf.Tensor | int) -> KeysValues:
        return KeysValues(*self.project(memory, "key_value", rows))

    def call(self, x: tf.Tensor, *, source: KeysValues, layout: Layout, dropout: Dropout | None = None) -> tf.Tensor:
        """In a search, a row's queries are the beams of one sentence, which share its keys and values."""
        (queries,) = self.project(self.enter(x), "query", layout.rows)
        return self.attend(x, queries, source, layout.bias, dropout)
