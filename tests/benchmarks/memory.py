"""Resident memory over a long run of configs/benchmark.flags.

python -m tests.benchmarks.memory [FLAG ...]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.measuring import LOCKSTEP, MULTI30K
from tests.corpora import ROOT


def main(run, other_flags):
    flags = ["--flagfile=configs/benchmark.flags", f"--train={MULTI30K}/train", f"--output_dir={run}"]
    flags += ["--train_steps=2000", "--log_every=200", "--checkpoint_every=200", *other_flags]
    with subprocess.Popen([*LOCKSTEP, *flags], stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        for line in process.stderr:
            if step := re.match(r"step +(\d+)", line):
                status = dict(re.findall(r"(Vm\w+):\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()))
                now, peak = (int(status[name]) / 1e6 for name in ("VmRSS", "VmHWM"))
                print(f"step {step[1]}: {now:.2f} GB, peak {peak:.2f} GB", flush=True)
    assert process.returncode == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, sys.argv[1:])
