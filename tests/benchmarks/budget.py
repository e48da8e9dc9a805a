"""Checks that a command ends near its --time_budget, also when the machine's speed changes.

    python -m tests.benchmarks.budget --time_budget=3m [--cores=quiet|busy|freed] [--at=SHARE] [FLAG...]

With `busy`, other processes take half of every core from the first step on, or from --at that share of the budget.
With `freed` they do so until then. Without any FLAG it trains on Multi30k.
It exits with 1 if the time misses its target.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from app.config.training import StartOptions
from app.runs.directory import Run
from data_gen.base.machine import available_cores
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K
from tests.corpora import ROOT

TARGETS = {"quiet": (0.93, 1.03), "busy": (0.85, 1.1), "freed": (0.85, 1.1)}
CORPUS = [f"--train={MULTI30K}/train", f"--dev={MULTI30K}/val", f"--test={MULTI30K}/test_2016_flickr"]
CORPUS += ["--source_lang=en", "--target_lang=de"]


class Spinners:
    def __init__(self):
        self._processes = []

    def toggle(self):
        if self._processes:
            self.stop()
        else:
            spin = [sys.executable, "-c", "while 1: pass"]
            self._processes = [subprocess.Popen(spin) for _ in range(available_cores())]

    def stop(self):
        while self._processes:
            self._processes[-1].kill()
            self._processes.pop().wait()


def main(folder, known, flags):
    budget, spinners = StartOptions(time_budget=known.time_budget).budget_seconds(), Spinners()
    command = [*LOCKSTEP, *flags, f"--time_budget={known.time_budget}", f"--output_dir={folder}"]
    if known.cores == "freed":
        spinners.toggle()
    started, first_step, change = time.perf_counter(), None, None
    try:
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=ROOT
        ) as process:
            for line in process.stdout:
                now = time.perf_counter() - started
                print(f"{now:7.1f}  {line.rstrip()[:200]}", flush=True)
                if line.startswith("Training ends at"):  # The last line before step 1.
                    first_step = now
                    if known.cores != "quiet":
                        (change := threading.Timer(max(1, known.at * budget - now), spinners.toggle)).start()
        seconds = time.perf_counter() - started
    finally:
        if change:
            change.cancel()
        spinners.stop()
    if process.returncode:
        sys.exit(process.returncode)
    (least, most), options = TARGETS[known.cores], Run(folder).options
    steps, bends = options.limits.train_steps, len(options.schedule.decay_bends)
    print(f"{known.cores}: {seconds:.0f} s is {seconds / budget:.1%} of the budget; the target is {least} to {most}.")
    print(f"The first step began at {first_step:.1f} s. There were {steps} steps, and {bends} bends of the decay.")
    sys.exit(not least <= seconds / budget <= most)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--time_budget", default="3m")
    parser.add_argument("--cores", choices=TARGETS, default="quiet")
    parser.add_argument("--at", type=float, default=0.0)
    parser.add_argument("--output_dir", type=Path)
    known, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(known.output_dir or Path(scratch) / "run", known, rest or CORPUS)
