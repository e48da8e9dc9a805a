"""Muon (Jordan et al., 2024) on stacks of equally shaped matrices.

Keras's own Muon takes one matrix at a time. Batched products are faster, and so is tracing them.
"""

from typing import Any

import keras
import tensorflow as tf

_MOMENTUM = 0.95
# By the number of iterations: (a, b, c) of each, which takes a singular value s to a s + b s**3 + c s**5.
# Each of the three is the nearest to 1 on the range that the one before it leaves, starting from 0.015 to 1.
_POLYNOMIALS = {
    3: [(7.177, -19.089, 13.157), (3.547, -2.807, 0.597), (2.395, -1.678, 0.385)],
    5: [(3.4445, -4.7750, 2.0315)] * 5,
}


def orthogonalize(stack: tf.Tensor, precision: str = "float32", iterations: int = 5) -> tf.Tensor:
    """Newton-Schulz iterations: moves the singular values of each of [n, rows, columns] to about 1."""
    tall = stack.shape[1] > stack.shape[2]
    x, identity = tf.cast(stack * _inverse_norm(stack), precision), tf.eye(min(stack.shape[1:]), dtype=precision)
    for number, (a, b, c) in enumerate(_POLYNOMIALS[iterations]):
        gram = tf.matmul(x, x, transpose_a=tall, transpose_b=not tall)  # On the shorter side.
        if iterations == 3 and not number:  # Its norm is a closer bound of the largest value, so all start higher.
            scale = tf.cast(_inverse_norm(tf.cast(gram, tf.float32)), precision)
            x, gram = x * tf.sqrt(scale), gram * scale
        factor = a * identity + b * gram + c * tf.matmul(gram, gram)
        x = tf.matmul(x, factor) if tall else tf.matmul(factor, x)
    return tf.cast(x, tf.float32)


def _inverse_norm(stack: tf.Tensor) -> tf.Tensor:
    return tf.math.rsqrt(tf.reduce_sum(tf.square(stack), axis=[1, 2], keepdims=True) + 1e-30)


class StackedMuon(keras.optimizers.Optimizer):
    """Every variable is [n, inputs, outputs]."""

    precision = "float32"  # Of the iterations, which only approximate in any case.
    rounds = 5  # As --muon_iterations. Keras counts the updates in `iterations`.

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        self.slots = {"momentum": self.add_optimizer_variables(variables, "momentum")}

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        slot = self.slots["momentum"][self._get_variable_index(variable)]
        momentum = _MOMENTUM * slot + gradient
        self.assign(slot, momentum)
        _, inputs, outputs = variable.shape
        nesterov = gradient + _MOMENTUM * momentum
        update = orthogonalize(nesterov, self.precision, self.rounds)
        self.assign_sub(variable, learning_rate * max(1.0, outputs / inputs) ** 0.5 * update)
