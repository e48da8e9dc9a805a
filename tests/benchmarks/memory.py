"""Resident memory over a long run of configs/benchmark.flags, or while a tiny model is scored again and again.

python -m tests.benchmarks.memory [FLAG ...]
python -m tests.benchmarks.memory scoring [FLAG ...]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.measuring import LOCKSTEP, MULTI30K, measure
from tests.corpora import ROOT


def training(run, other_flags):
    flags = ["--flagfile=configs/benchmark.flags", "--train_steps=2000", "--log_every=200", "--checkpoint_every=200"]
    follow(run, [*flags, *other_flags])


def scoring(run, other_flags):
    """Trains with an evaluation of 1,014 lines at every step, then runs `evaluate` and `translate` on those lines."""
    flags = ["--flagfile=configs/test.flags", "--limit=2000", f"--dev={MULTI30K}/val", "--train_steps=40"]
    follow(run, [*flags, "--log_every=1", "--eval_every=1", *other_flags])
    for command in (["evaluate"], ["translate", f"--input={MULTI30K}/val.en.gz", f"--output={run}/val.de"]):
        print(f"{command[0]}: peak {measure([*LOCKSTEP, *command, f'--output_dir={run}']).gigabytes:.2f} GB")


def follow(run, flags):
    flags = [f"--train={MULTI30K}/train", "--source_lang=en", "--target_lang=de", f"--output_dir={run}", *flags]
    with subprocess.Popen([*LOCKSTEP, *flags], stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        for line in process.stderr:
            if step := re.match(r"step +(\d+)", line):
                status = dict(re.findall(r"(Vm\w+):\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()))
                now, peak = (int(status[name]) / 1e6 for name in ("VmRSS", "VmHWM"))
                print(f"step {step[1]}: {now:.2f} GB, peak {peak:.2f} GB", flush=True)
    assert process.returncode == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] == ["scoring"]:
            scoring(scratch, sys.argv[2:])
        else:
            training(scratch, sys.argv[1:])
