"""Spreads independent batches over this process's devices."""

import math
import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks

from app.runtime.startup import cpu_batches
from data_gen.base.errors import UserError


class DeviceMap:
    """Runs one graph function over batches that need nothing from each other, on all replicas at once.

    Each replica takes the next batch when it is free. With no collective and no lock step, a replica
    that gets no batch has nothing to pad, and nobody waits for it.
    """

    def __init__(
        self, function: Callable[..., Any], signature: Sequence[tf.TensorSpec], devices: Sequence[str]
    ) -> None:
        self._function, self._signature, self._devices = function, signature, devices
        self._traced: dict[str, Callable[..., Any]] = {}
        self._tracing = threading.Lock()
        # oneDNN compiles and keeps half a megabyte of code for each shape of a matrix product, and a search
        # meets thousands. A process that also trains cannot turn it off, so these graphs avoid its operations.
        self._avoid_onednn = "CPU" in devices[0] and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"

    def __call__(self, batches: Sequence[Sequence[Any]], done: Callable[[int], None]) -> list[Any]:
        """The results as NumPy arrays, in order. `done` gets each batch's number, and may raise to give up."""
        free: queue.SimpleQueue[str] = queue.SimpleQueue()
        each = math.ceil(cpu_batches() / len(self._devices)) if "CPU" in self._devices[0] else 1
        slots = list(self._devices) * each
        for device in slots:
            free.put(device)

        def run(batch: Sequence[Any]) -> Any:
            device = free.get()
            try:
                with tf.device(device):
                    tensors = [tf.constant(part, spec.dtype) for part, spec in zip(batch, self._signature, strict=True)]
                    return tf.nest.map_structure(lambda tensor: tensor.numpy(), self._on(device)(*tensors))
            except tf.errors.ResourceExhaustedError:
                raise UserError("decoding ran out of memory. Lower --decode_batch_size or --beam_size.") from None
            finally:
                free.put(device)

        pool = ThreadPoolExecutor(len(slots), initializer=_avoid_onednn_in_this_thread if self._avoid_onednn else None)
        try:
            results = []
            for number, result in enumerate(pool.map(run, batches)):
                results.append(result)
                done(number)
            return results
        finally:
            pool.shutdown(cancel_futures=True)

    def _on(self, device: str) -> Callable[..., Any]:
        # Traced under its device, a function reads that device's copy of each mirrored variable.
        with self._tracing:
            if device not in self._traced:
                function = tf.function(lambda *tensors: self._function(*tensors), autograph=False)
                self._traced[device] = function.get_concrete_function(*self._signature)
            return self._traced[device]


def _avoid_onednn_in_this_thread() -> None:
    """TensorFlow's public settings would change training's graphs too."""
    options = context.context().function_call_options
    config = tf.compat.v1.ConfigProto.FromString(options.config_proto_serialized)
    config.graph_options.rewrite_options.remapping = "OFF"  # It fuses a product and its bias into one of oneDNN's.
    options.config_proto_serialized = config
    op_callbacks.add_op_callback(_plain_batch_product)


def _plain_batch_product(kind: str, inputs: Any, _attributes: Any, outputs: Any, *_: Any, **__: Any) -> Any:
    """While a graph is traced, replaces BatchMatMulV2 with V3, which is the same product but never oneDNN's."""
    if kind != "BatchMatMulV2":
        return None
    (x, y), transposed = inputs, {name: outputs[0].op.get_attr(name) for name in ("adj_x", "adj_y")}
    return [tf.raw_ops.BatchMatMulV3(x=x, y=y, Tout=x.dtype, **transposed)]
