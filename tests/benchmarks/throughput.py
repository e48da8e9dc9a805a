"""Training throughput and peak memory of configs/benchmark.flags, in turn with OpenNMT-tf on the same cores.

    python -m tests.benchmarks.throughput

Nothing else may run meanwhile.
"""

import statistics
import tempfile
import time
from pathlib import Path

from app.cluster.process import load_tensorflow, prepare_process
from tests.benchmarks import peers
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K, events, measure
from tests.corpora import SHARED_DATA

STEPS, LOG_EVERY, WARM_UP_LINES = 40, 5, 2
FLOP_PER_TOKEN = 46e6  # Six times the model's parameters.
BENCHMARK = [*LOCKSTEP, "--flagfile=configs/benchmark.flags"]
CORPORA = {
    "Multi30k en-de": [f"--train={MULTI30K}/train"],
    "NTREX en-uk": [f"--train={SHARED_DATA}/ntrex/news", "--target_lang=uk"],
}


def matrix_multiply_limit():
    """FLOP/s of a large float32 product, at its best."""
    import tensorflow as tf

    square, seconds = tf.ones([2048, 2048]), []
    for _ in range(20):
        started = time.perf_counter()
        tf.matmul(square, square)
        seconds.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(seconds)


def input_speed(data, step_seconds):
    """The pipeline's tokens a second alone, and the share of a step spent waiting for it, over an epoch's end."""
    from app.config.training import BatchOptions
    from app.inputs.pipeline import Split, build_pipeline
    from app.inputs.plan import BatchPlan
    from data_gen.dataset import Dataset

    plan = BatchPlan(Dataset.open(data).corpora, BatchOptions(), seed=1)
    pipeline = build_pipeline(plan, plan.start(), Split.of(plan.rows, 1, None), range(1))
    next(pipeline)
    started = time.perf_counter()
    tokens = sum((next(pipeline).target.numpy()[..., 1, :] > 0).sum() for _ in range(1000))
    speed, waits = tokens / (time.perf_counter() - started), []
    for _ in range(250):
        time.sleep(0.02)  # Far less time to refill than a real step leaves.
        started = time.perf_counter()
        next(pipeline)
        waits.append(time.perf_counter() - started)
    return speed, statistics.mean(waits) / step_seconds


def compare(name, flags, folder):
    data, run = folder / "data", folder / "ours"
    measure([*BENCHMARK, "datagen", *flags, f"--data_dir={data}"])
    steps = [f"--train_steps={STEPS}", f"--log_every={LOG_EVERY}"]
    ours = measure([*BENCHMARK, f"--data_dir={data}", f"--output_dir={run}", *steps])
    rate = statistics.median(event["tokens_per_second"] for event in events(run, "train")[WARM_UP_LINES:])
    opennmt = peers.OpenNMT(peers.BENCHMARK_MODEL, data, folder / "theirs")
    theirs = measure(opennmt.training_command(STEPS, LOG_EVERY, bucket_width=1))
    their_rate = statistics.median(tokens for _, tokens in peers.logged_rates(theirs)[WARM_UP_LINES:])
    print(
        f"{name}: Lockstep {rate:,.0f} tokens/s in {ours.gigabytes:.2f} GB; "
        f"OpenNMT-tf {their_rate:,.0f} in {theirs.gigabytes:.2f} GB; ratio {rate / their_rate:.2f}",
        flush=True,
    )
    return rate


def first_step_seconds(flags, run):
    """From raw text, so the vocabulary and the dataset are built on the way."""
    lines = measure([*BENCHMARK, *flags, f"--output_dir={run}", "--train_steps=1"]).lines
    return next(seconds for seconds, line in lines if line.startswith("step "))


def main(folder):
    peers.install()
    rates = {name: compare(name, flags, folder / name.split()[0]) for name, flags in CORPORA.items()}
    print(f"Command to the end of step 1: {first_step_seconds(CORPORA['Multi30k en-de'], folder / 'first'):.1f} s")
    prepare_process(verbose=False)
    load_tensorflow()
    limit = matrix_multiply_limit()
    shares = ", ".join(f"{name} {rate * FLOP_PER_TOKEN / limit:.0%}" for name, rate in rates.items())
    print(f"Matrix multiply: {limit / 1e9:.0f} GFLOP/s, or {limit / FLOP_PER_TOKEN:,.0f} tokens/s. Our share: {shares}")
    speed, waiting = input_speed(folder / "Multi30k" / "data", 2048 / rates["Multi30k en-de"])
    print(f"Input: {speed:,.0f} tokens/s alone; fetching takes {waiting:.2%} of a step")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
