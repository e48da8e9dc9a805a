"""Kills a two-worker run at seeded random moments, saves included, and checks that it ends unchanged.

python -m tests.benchmarks.soak [KILLS [SEED]]
"""

import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from app.runs.directory import Run
from tests.clusters import finish, start_cluster
from tests.processes import STARTED, TEST_FLAGS, lockstep
from tests.runs_on_disk import events, weights_hash


def is_saving(run):
    return any((run / "checkpoints").glob(".partial-*"))


def kill_once(flags, run, chance):
    """Starts both workers, kills one, and says at what kind of moment."""
    moment = chance.choice(["start-up", "training", "training", "save", "save"])
    workers = start_cluster(*flags, f"--output_dir={run}", worker=2)
    if moment == "start-up":
        workers[0].until(lambda: "Dataset" in workers[0].text())
        time.sleep(chance.uniform(0, 2))
    else:
        steps = chance.randint(1, 25)
        workers[0].until(lambda: workers[0].text().count("tokens/s") >= steps)
        time.sleep(chance.uniform(0, 0.3))
    while moment == "save" and not is_saving(run) and workers[0].poll() is None:
        time.sleep(0.0005)
    victim = 0 if moment == "save" else chance.randrange(2)
    workers[victim].send(signal.SIGKILL)
    killed = time.monotonic()
    code = workers[1 - victim].wait(None).code
    waited = time.monotonic() - killed
    workers[victim].wait(-signal.SIGKILL)
    assert code >= 128, f"the survivor's exit code was {code}"
    return "during a write" if moment == "save" and is_saving(run) else moment.replace("save", "training"), waited


def soak(folder, kills, seed):
    chance, run, straight = random.Random(seed), folder / "run", folder / "straight"
    lockstep("datagen", TEST_FLAGS, "--download=demo", "--limit=2000", f"--data_dir={folder}/data")
    flags = [TEST_FLAGS, f"--data_dir={folder}/data", "--optimizer=muon", "--ema_decay=0.9", "--peer_timeout=5"]
    flags += ["--log_every=1", "--checkpoint_every=3", "--eval_every=40", "--keep_checkpoints=1"]
    moments, waits = Counter(), []
    for number in range(1, kills + 1):
        moment, waited = kill_once([*flags, "--train_steps=1000000"], run, chance)
        moments[moment] += 1
        waits.append(waited)
        print(f"kill {number}: {moment}; the other ended in {waited:.1f} s; checkpoints {Run(run).steps()}", flush=True)
    steps = Run(run).steps()[-1] + 10
    for path in (run, straight):
        finish(start_cluster(*flags, f"--train_steps={steps}", f"--output_dir={path}", worker=2))
    assert weights_hash(run) == weights_hash(straight), "the weights differ"
    assert events(run) == events(straight), "the histories differ"
    assert Run(run).steps() == Run(straight).steps(), "other checkpoints were kept"
    print(
        f"{kills} kills {dict(moments)} over {steps} steps: the same bits and history. Longest wait {max(waits):.1f} s."
    )


if __name__ == "__main__":
    numbers = [int(argument) for argument in sys.argv[1:]]
    try:
        with tempfile.TemporaryDirectory() as scratch:
            soak(Path(scratch), *numbers, *(30, 1)[len(numbers) :])
    finally:
        for process in STARTED:
            process.send()
