"""Steers XLA on a CPU round its one slow kind of matrix product."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops.gen_xla_ops import xla_optimization_barrier
from tensorflow.python.framework import op_callbacks

_ALIASED = 512  # Rows of a multiple of so many floats compete for the same few places in the CPU's cache.


@contextlib.contextmanager
def quick_kernel_gradients() -> Iterator[None]:
    """For tracing a function that XLA will compile for a CPU.

    A kernel's gradient is a product with its first factor transposed. XLA reads such a factor column by column, at
    half the speed if its rows are aliased. Transposing the narrower factor beforehand costs far less.
    """
    op_callbacks.add_op_callback(_transposed_beforehand)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(_transposed_beforehand)


def _transposed_beforehand(kind: str, inputs: Any, _attributes: Any, outputs: Any, *_: Any, **__: Any) -> Any:
    if kind != "MatMul" or not outputs[0].op.get_attr("transpose_a") or outputs[0].op.get_attr("transpose_b"):
        return None
    if "onednn_custom_call=true" in os.environ.get("XLA_FLAGS", "") or all(each.shape[1] % _ALIASED for each in inputs):
        return None

    def kept(x: tf.Tensor) -> tf.Tensor:
        return xla_optimization_barrier([x])[0]  # XLA would fold a transposition back into the product.

    x, y = inputs
    return [kept(tf.transpose(x)) @ y if x.shape[1] <= y.shape[1] else tf.transpose(kept(kept(tf.transpose(y)) @ x))]
