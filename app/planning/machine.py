"""Measures what a cluster can compute, before there is a model to time."""

import dataclasses
import time

from app.cluster.group import WorkerGroup
from app.runtime.startup import has_avx512_bf16
from data_gen.base.machine import available_memory

_TRIES, _SPIN_SECONDS = 5, 0.15
_CPU_BFLOAT16_GAIN = 1.6  # Of a whole step. A product alone would promise more.
_GPU_MEMORY = 12 << 30  # TensorFlow does not tell a GPU's size, so the plan is for a small one.


@dataclasses.dataclass(frozen=True)
class Machine:
    flops: float  # Of a large matrix product, on all devices together.
    bfloat16: bool  # Whether every device has instructions for it.
    gpu: bool
    replicas: int
    memory: int  # The bytes that one replica may use.


def load() -> float:
    """How many times slower than on a quiet machine this process works just now."""
    started, used = time.perf_counter(), time.thread_time()
    while time.thread_time() - used < _SPIN_SECONDS:
        pass
    return (time.perf_counter() - started) / _SPIN_SECONDS


def measure(group: WorkerGroup) -> Machine:
    """Every worker must call this. A step waits for the slowest, so that one counts for all."""
    flops, bfloat16, gpu, replicas, memory = zip(*group.all_gather(lambda: _own(group)), strict=True)
    return Machine(min(flops) * group.size, all(bfloat16), all(gpu), sum(replicas), min(memory))


def _own(group: WorkerGroup) -> tuple[float, bool, bool, int, int]:
    import tensorflow as tf

    from app.runtime.devices import gpus_without_bfloat16

    devices, gpu = len(group.devices), "GPU" in group.devices[0]
    bfloat16 = not gpus_without_bfloat16() if gpu else has_avx512_bf16()
    size, seconds = 8192 if gpu else 1536, []
    with tf.device(group.devices[0]):
        square = tf.ones([size, size], "bfloat16" if gpu and bfloat16 else "float32")
        for _ in range(_TRIES):
            started = time.perf_counter()
            tf.matmul(square, square)[0, 0].numpy()
            seconds.append(time.perf_counter() - started)
    flops = 2 * size**3 / min(seconds)
    if gpu:
        return flops * devices, bfloat16, gpu, devices, _GPU_MEMORY
    memory = available_memory() // (devices * group.topology.on_this_host)
    return flops * (_CPU_BFLOAT16_GAIN if bfloat16 else 1), bfloat16, gpu, devices, memory
