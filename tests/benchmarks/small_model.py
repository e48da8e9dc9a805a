"""The share of the machine's matrix-multiply limit that a step of configs/multi30k_fast.flags reaches.

    python -m tests.benchmarks.small_model

The limit is measured before and after each run, since a shared machine's speed drifts. Nothing else may run meanwhile.
"""

import statistics
import tempfile
from pathlib import Path

from app.runs.directory import Run
from app.runtime.process import prepare_process
from app.runtime.startup import has_avx512_bf16, load_tensorflow
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K, events, measure
from tests.benchmarks.products import matrix_multiply_limit

SMALL = [*LOCKSTEP, "--flagfile=configs/multi30k_fast.flags", f"--train={MULTI30K}/train"]


def rate_and_parameters(run, precision):
    """The first 20 steps are left out."""
    flags = [f"--output_dir={run}", f"--precision={precision}", "--train_steps=120", "--log_every=20"]
    measure([*SMALL, *flags])
    parameters = Run(run).describe("last")["parameters"]
    return statistics.median(event["tokens_per_second"] for event in events(run, "train")[1:]), parameters


def main(folder):
    prepare_process(verbose=False)
    load_tensorflow()
    for precision in ("float32", "bfloat16") if has_avx512_bf16() else ("float32",):
        before = matrix_multiply_limit()
        rate, parameters = rate_and_parameters(folder / precision, precision)
        limit = statistics.mean([before, matrix_multiply_limit()])
        share = 6 * parameters * rate / limit
        print(f"{precision}: {rate:,.0f} tokens/s, {share:.0%} of the float32 limit of {limit / 1e9:.0f} GFLOP/s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
