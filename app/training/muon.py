"""Muon (Jordan et al., 2024) on stacks of equally shaped matrices.

Keras's own Muon takes one matrix at a time. Batched products are faster, and so is tracing them.
"""

from typing import Any

import keras
import tensorflow as tf

_MOMENTUM = 0.95
_ITERATIONS = 5
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)


def orthogonalize(stack: tf.Tensor, precision: str = "float32") -> tf.Tensor:
    """Newton-Schulz iterations: moves the singular values of each of [n, rows, columns] to about 1."""
    tall = stack.shape[1] > stack.shape[2]
    x = stack * tf.math.rsqrt(tf.reduce_sum(tf.square(stack), axis=[1, 2], keepdims=True) + 1e-30)
    x = tf.cast(x, precision)
    a, b, c = _POLYNOMIAL
    identity = a * tf.eye(min(stack.shape[1:]), dtype=precision)
    for _ in range(_ITERATIONS):
        gram = tf.matmul(x, x, transpose_a=tall, transpose_b=not tall)  # On the shorter side.
        factor = identity + b * gram + c * tf.matmul(gram, gram)
        x = tf.matmul(x, factor) if tall else tf.matmul(factor, x)
    return tf.cast(x, tf.float32)


class StackedMuon(keras.optimizers.Optimizer):
    """Every variable is [n, inputs, outputs]."""

    precision = "float32"  # Of the iterations, which only approximate in any case.

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        self.slots = {"momentum": self.add_optimizer_variables(variables, "momentum")}

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        slot = self.slots["momentum"][self._get_variable_index(variable)]
        momentum = _MOMENTUM * slot + gradient
        self.assign(slot, momentum)
        _, inputs, outputs = variable.shape
        nesterov = gradient + _MOMENTUM * momentum
        update = orthogonalize(nesterov, self.precision)
        self.assign_sub(variable, learning_rate * max(1.0, outputs / inputs) ** 0.5 * update)
