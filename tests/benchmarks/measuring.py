"""Runs a command as a user would, and measures it from outside."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

from app.runs.history import History
from tests.corpora import ROOT, SHARED_DATA

LOCKSTEP = [sys.executable, "-m", "app.main"]
MULTI30K = SHARED_DATA / "multi30k"


class Measured(NamedTuple):
    seconds: float
    gigabytes: float  # The peak of resident memory.
    lines: list  # (seconds since the start, text) of stdout and stderr.
    cpu_seconds: float


def measure(command, tree=ROOT):
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=tree)
    lines = [(time.perf_counter() - started, line) for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "".join(line for _, line in lines[-20:])
    return Measured(time.perf_counter() - started, usage.ru_maxrss / 1e6, lines, usage.ru_utime + usage.ru_stime)


def events(run, kind):
    return [event for event in History(run).read() if event["event"] == kind]
