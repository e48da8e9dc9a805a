"""The pre-norm blocks of the Transformer.

Activations are [tokens, width], so that every projection is one plain matrix product. Weights are float32
and are cast to the type of the activations.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import keras
import tensorflow as tf

from app.config.model import ModelOptions
from app.model.dropout import Dropout, drop
from app.model.positions import rotate

NORM_EPSILON = 1e-6


@dataclasses.dataclass(frozen=True)
class Layout:
    """How the tokens of one attention are arranged, and which may see which."""

    rows: tf.Tensor | int
    bias: tf.Tensor  # [rows, 1, queries, keys]: 0, or very negative.
    rotation: tf.Tensor | None = None  # [rows, 1, queries, 2 * head size]


class KeysValues(NamedTuple):
    keys: tf.Tensor
    values: tf.Tensor


class Block(keras.layers.Layer):
    """A layer whose weights exist from the start, under names that are the same in every instance."""

    def __init__(self, name: str, **shapes: tuple[int, ...]) -> None:
        super().__init__(name=name, autocast=False)
        self.own = {key: self.add_weight(name=key, shape=shape, initializer="zeros") for key, shape in shapes.items()}
        self.built = True

    def weight(self, key: str, like: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.own[key].value, like.dtype)

    def normalize(self, x: tf.Tensor) -> tf.Tensor:
        scale, bias = (tf.convert_to_tensor(self.own[key].value) for key in ("norm_scale", "norm_bias"))
        return tf.cast(_layer_norm(tf.cast(x, tf.float32), scale, bias), x.dtype)


@tf.custom_gradient
def _layer_norm(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Callable[..., object]]:
    """The closed-form gradient takes half the passes over memory that automatic differentiation does."""
    centred = x - tf.reduce_mean(x, axis=-1, keepdims=True)
    inverse = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True) + NORM_EPSILON)
    unit = centred * inverse

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        along = upstream * unit
        mean_weights = scale[:, None] / scale.shape[0]
        inner = upstream * scale - tf.matmul(upstream, mean_weights) - unit * tf.matmul(along, mean_weights)
        return inner * inverse, tf.reduce_sum(along, axis=0), tf.reduce_sum(upstream, axis=0)

    return tf.nn.bias_add(unit * scale, bias), gradient


class FinalNorm(Block):
    def __init__(self, name: str, options: ModelOptions) -> None:
        super().__init__(name, norm_scale=(options.hidden_size,), norm_bias=(options.hidden_size,))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.normalize(x)


class FeedForward(Block):
    def __init__(self, name: str, options: ModelOptions) -> None:
        width, inner = options.hidden_size, options.filter_size
        gated = options.activation == "swiglu"
        opened = 2 * inner if gated else inner  # The gate, then the values.
        super().__init__(
            name,
            norm_scale=(width,),
            norm_bias=(width,),
            input_kernel=(width, opened),
            input_bias=(opened,),
            output_kernel=(inner, width),
            output_bias=(width,),
        )
        self.gated = gated

    def call(self, x: tf.Tensor, *, dropout: Dropout | None = None) -> tf.Tensor:
        inner = self._dense(self.normalize(x), "input")
        if self.gated:
            gate, values = tf.split(inner, 2, axis=-1)
            inner = gate * tf.sigmoid(gate) * values
        else:
            inner = tf.nn.relu(inner)
        return x + drop(dropout, self._dense(drop(dropout, inner, "activation_dropout"), "output"), "dropout")

    def _dense(self, x: tf.Tensor, name: str) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.weight(f"{name}_kernel", x)), self.weight(f"{name}_bias", x))


class Attention(Block):
    """What self- and cross-attention share."""

    def __init__(self, name: str, options: ModelOptions, **kernels: tuple[int, ...]) -> None:
        width = options.hidden_size
        super().__init__(name, norm_scale=(width,), norm_bias=(width,), **kernels, output_kernel=(width, width))
        self.width, self.heads, self.head_size = width, options.num_heads, width // options.num_heads

    def project(self, x: tf.Tensor, key: str, rows: tf.Tensor | int) -> list[tf.Tensor]:
        """[tokens, width] -> one [rows, heads, length, head size] for each kernel that is fused under `key`."""
        kernel = self.weight(key, x)
        count = kernel.shape[1] // self.width
        fused = tf.reshape(tf.matmul(x, kernel), [rows, -1, count, self.heads, self.head_size])
        return tf.unstack(tf.transpose(fused, [2, 0, 3, 1, 4]), count)

    def attend(
        self, x: tf.Tensor, queries: tf.Tensor, seen: KeysValues, bias: tf.Tensor, dropout: Dropout | None
    ) -> tf.Tensor:
        logits = tf.cast(tf.matmul(queries * self.head_size**-0.5, seen.keys, transpose_b=True), tf.float32)
        weights = drop(dropout, tf.cast(tf.nn.softmax(logits + bias), x.dtype), "attention_dropout")
        return self.add_output(x, tf.transpose(tf.matmul(weights, seen.values), [0, 2, 1, 3]), dropout)

    def add_output(self, x: tf.Tensor, context: tf.Tensor, dropout: Dropout | None) -> tf.Tensor:
        output = tf.matmul(tf.reshape(context, [-1, self.width]), self.weight("output_kernel", x))
        return x + drop(dropout, output, "dropout")


class SelfAttention(Attention):
    def __init__(self, name: str, options: ModelOptions) -> None:
        super().__init__(name, options, query_key_value_kernel=(options.hidden_size, 3 * options.hidden_size))

    def call(self, x: tf.Tensor, *, layout: Layout, dropout: Dropout | None = None) -> tf.Tensor:
        queries, keys, values = self.project(self.normalize(x), "query_key_value_kernel", layout.rows)
        if layout.rotation is not None:
            queries, keys = rotate(queries, layout.rotation), rotate(keys, layout.rotation)
        return self.attend(x, queries, KeysValues(keys, values), layout.bias, dropout)

    def step(self, x: tf.Tensor, past: KeysValues, rotation: tf.Tensor | None) -> tuple[tf.Tensor, KeysValues]:
        """One new token for each hypothesis. `past` is [hypotheses, heads, tokens so far, head size]."""
        fused = tf.matmul(self.normalize(x), self.weight("query_key_value_kernel", x))
        query, key, value = tf.unstack(tf.reshape(fused, [-1, 3, self.heads, 1, self.head_size]), axis=1)
        if rotation is not None:
            query, key = rotate(query, rotation), rotate(key, rotation)
        past = KeysValues(tf.concat([past.keys, key], axis=2), tf.concat([past.values, value], axis=2))
        weights = tf.nn.softmax(tf.matmul(query * self.head_size**-0.5, past.keys, transpose_b=True))
        return self.add_output(x, tf.matmul(weights, past.values), None), past


class CrossAttention(Attention):
    def __init__(self, name: str, options: ModelOptions) -> None:
        width = options.hidden_size
        super().__init__(name, options, query_kernel=(width, width), key_value_kernel=(width, 2 * width))

    def read(self, memory: tf.Tensor, rows: tf.Tensor | int) -> KeysValues:
        return KeysValues(*self.project(memory, "key_value_kernel", rows))

    def call(self, x: tf.Tensor, *, source: KeysValues, layout: Layout, dropout: Dropout | None = None) -> tf.Tensor:
        """In a search, a row's queries are the beams of one sentence, which share its keys and values."""
        (queries,) = self.project(self.normalize(x), "query_kernel", layout.rows)
        return self.attend(x, queries, source, layout.bias, dropout)
