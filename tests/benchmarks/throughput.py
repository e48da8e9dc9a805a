"""Training throughput and peak memory of configs/benchmark.flags, in turn with OpenNMT-tf on the same cores.

    make bench

Nothing else may run meanwhile.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import opennmt
from tests.corpora import ROOT, SHARED_DATA

STEPS, LOG_EVERY, WARM_UP_LINES = 30, 5, 2
FLOP_PER_TOKEN = 46e6  # Six times the model's parameters.
LOCKSTEP = [sys.executable, "-m", "app.main", "--flagfile=configs/benchmark.flags"]
CORPORA = {
    "Multi30k en-de": [f"--train={SHARED_DATA}/multi30k/train"],
    "NTREX en-uk": [f"--train={SHARED_DATA}/ntrex/news", "--target_lang=uk"],
}


def matrix_multiply_limit():
    """FLOP/s of a large float32 product."""
    from app.cluster.process import load_tensorflow, prepare_process

    prepare_process(verbose=False)
    load_tensorflow()
    import tensorflow as tf

    square, seconds = tf.ones([2048, 2048]), []
    for _ in range(20):
        started = time.perf_counter()
        tf.matmul(square, square)
        seconds.append(time.perf_counter() - started)
    return 2 * 2048**3 / statistics.median(seconds)


def our_rate(line):
    match = re.search(r"^step .* (\d+) tokens/s", line)
    return float(match[1]) if match else None


def measure(command, rate_of):
    """The median tokens a second after the warm-up, and the peak memory in GB."""
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT)
    lines = process.stderr.readlines()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "".join(lines[-20:])
    rates = [rate for rate in map(rate_of, lines) if rate]
    return statistics.median(rates[WARM_UP_LINES:]), usage.ru_maxrss / 1e6


def compare(name, flags, folder):
    data = folder / "data"
    subprocess.run([*LOCKSTEP, "datagen", *flags, f"--data_dir={data}"], check=True, capture_output=True, cwd=ROOT)
    run = [f"--data_dir={data}", f"--output_dir={folder}/ours", f"--train_steps={STEPS}", f"--log_every={LOG_EVERY}"]
    ours, our_memory = measure([*LOCKSTEP, *run], our_rate)
    theirs, their_memory = measure(opennmt.training_command(data, folder, STEPS, LOG_EVERY), opennmt.target_rate)
    print(
        f"{name}: Lockstep {ours:,.0f} tokens/s in {our_memory:.2f} GB; "
        f"OpenNMT-tf {theirs:,.0f} in {their_memory:.2f} GB; ratio {ours / theirs:.2f}",
        flush=True,
    )
    return ours


if __name__ == "__main__":
    opennmt.install()
    rates = {}
    for name, flags in CORPORA.items():
        with tempfile.TemporaryDirectory() as scratch:
            rates[name] = compare(name, flags, Path(scratch))
    limit = matrix_multiply_limit()
    shares = ", ".join(f"{name} {rate * FLOP_PER_TOKEN / limit:.0%}" for name, rate in rates.items())
    print(f"Matrix multiply: {limit / 1e9:.0f} GFLOP/s, or {limit / FLOP_PER_TOKEN:,.0f} tokens/s. Our share: {shares}")
