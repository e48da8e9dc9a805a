"""The speed of the matrix products in a step of configs/benchmark.flags, with nothing between them.

    python -m tests.benchmarks.products

No float32 step built on these products can be quicker. The large product of the limit takes turns with them, since a
shared machine's speed drifts. Nothing else may run meanwhile.
"""

import statistics
import time

from app.runtime.process import prepare_process
from app.runtime.startup import load_tensorflow

ROUNDS, TOKENS, SQUARE = 15, 2048, 2048
# How many kernels of each shape the model has, the embedding table among them.
KERNELS = {(256, 256): 12, (256, 512): 3, (256, 768): 6, (256, 1024): 6, (1024, 256): 6, (256, 8000): 1}
FLOP_PER_TOKEN = 46e6  # Six times the model's parameters.


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def matrix_multiply_limit(tries=20):
    """FLOP/s of a large float32 product, at its best."""
    import tensorflow as tf

    square = tf.ones([SQUARE, SQUARE])
    return 2 * SQUARE**3 / min(seconds(tf.matmul, square, square) for _ in range(tries))


def step_timer(xla):
    """A function that times the three products of each kernel: forward, and the gradients of input and kernel."""
    import tensorflow as tf

    @tf.function(jit_compile=xla, autograph=False)
    def products(x, kernel, upstream):
        return x @ kernel, tf.matmul(upstream, kernel, transpose_b=True), tf.matmul(x, upstream, transpose_a=True)

    operands = {
        (inputs, outputs): [tf.ones(shape) for shape in ([TOKENS, inputs], [inputs, outputs], [TOKENS, outputs])]
        for inputs, outputs in KERNELS
    }
    return lambda: sum(seconds(products, *operands[shape]) for shape, count in KERNELS.items() for _ in range(count))


def main():
    prepare_process(verbose=False)
    load_tensorflow()
    timers = {"under XLA": step_timer(xla=True), "without XLA": step_timer(xla=False)}
    rounds = [
        (matrix_multiply_limit(tries=5), {name: TOKENS / timer() for name, timer in timers.items()})
        for _ in range(1 + ROUNDS)
    ][1:]
    print(f"A large product: {statistics.median(limit for limit, _ in rounds) / 1e9:.0f} GFLOP/s")
    for name in timers:
        rate = statistics.median(rates[name] for _, rates in rounds)
        share = statistics.median(rates[name] * FLOP_PER_TOKEN / limit for limit, rates in rounds)
        print(f"A step's products alone, {name}: {rate:,.0f} tokens/s, {share:.0%} of the limit")


if __name__ == "__main__":
    main()
