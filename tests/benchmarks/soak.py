"""Kills runs at seeded random moments, saves and uploads included, and checks that they end unchanged.

python -m tests.benchmarks.soak [disk|bucket [KILLS [SEED]]]

A tenth of the kills hit one of two workers, and the rest a lone worker.
"""

import contextlib
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from app.runs.directory import Run
from data_gen.download import demo
from tests.buckets import Bucket, Server
from tests.clusters import finish, start_cluster
from tests.processes import STARTED, TEST_FLAGS, Running, lockstep
from tests.runs_on_disk import events, weights, weights_hash


class OnDisk:
    write = "save"

    def __init__(self, run, count):
        self._run, self._count = run, count

    def start(self, *flags):
        flags = (*flags, f"--output_dir={self._run}")
        return start_cluster(*flags, worker=self._count) if self._count > 1 else [Running(*flags)]

    def await_write(self, chief, chance):
        chief.until(lambda: "tokens/s" in chief.text())
        time.sleep(chance.uniform(0, 0.1))
        while not any(self._run.glob("checkpoints/.partial-*")) and chief.poll() is None:
            time.sleep(0.0005)

    def stored(self):
        return self._run


class InBucket:
    write = "upload"

    def __init__(self, bucket, count):
        self._bucket, self._count, self._run = bucket, count, f"run-{count}"

    def start(self, *flags):
        flags = (*flags, f"--output_dir={self._bucket.url}/{self._run}")
        self._bucket.link.requests.clear()
        if self._count > 1:
            return self._bucket.start_cluster(*flags, worker=self._count)
        return [Running(*flags, env=self._bucket.machine())]

    def await_write(self, chief, chance):
        """Returns while a request that writes or deletes a part of a checkpoint is under way."""
        requests, wanted = self._bucket.link.requests, chance.randint(1, 24)
        chief.until(lambda: "tokens/s" in chief.text())
        while chief.poll() is None:
            if sum(each.startswith(("PUT", "DELETE")) and "/checkpoints/" in each for each in requests) >= wanted:
                return
            time.sleep(0.003)

    def stored(self):
        return self._bucket.get(self._run)


def kill_once(place, flags, chance):
    """Starts the workers, kills one, and says at what kind of moment."""
    moment = chance.choice(["start-up", "training", "training", place.write, place.write])
    chief, *_ = workers = place.start(*flags, "--train_steps=1000000")
    if moment == "start-up":
        chief.until(lambda: "Dataset" in chief.text())
        time.sleep(chance.uniform(0, 2))
    elif moment == "training":
        steps = chance.randint(1, 15)
        chief.until(lambda: chief.text().count("tokens/s") >= steps)
        time.sleep(chance.uniform(0, 0.05))
    else:
        place.await_write(chief, chance)
    victim = workers.pop(0 if moment == place.write else chance.randrange(len(workers)))
    victim.send(signal.SIGKILL)
    victim.wait(-signal.SIGKILL)
    for survivor in workers:
        assert (code := survivor.wait(None).code) >= 128, f"the survivor's exit code was {code}"
    assert "damaged" not in chief.text(), chief.text()
    return moment


def soak(place, straight, flags, kills, chance):
    moments = Counter()
    for number in range(1, kills + 1):
        moments[moment := kill_once(place, flags, chance)] += 1
        print(f"kill {number}: {moment}", flush=True)
    steps = max(Run(place.stored()).steps(), default=0) + 10
    for each in (place, straight):
        finish(each.start(*flags, f"--train_steps={steps}"))
    run, other = place.stored(), straight.stored()
    assert weights_hash(run) == weights_hash(other), "the weights differ"
    assert all((array == weights(other)[name]).all() for name, array in weights(run).items()), "the files differ"
    assert events(run) == events(other), "the histories differ"
    assert Run(run).steps() == Run(other).steps(), "other checkpoints were kept"
    print(f"{kills} kills {dict(moments)} over {steps} steps: the same bits and history.", flush=True)


def small_dataset(folder):
    pairs = list(demo.generate(1003, seed=1))
    for name, rows in (("train", pairs[3:]), ("dev", pairs[:3])):
        (folder / f"{name}.en-de.tsv").write_text("".join(f"{en}\t{de}\n" for en, de in rows), encoding="utf-8")
    data = f"--data_dir={folder}/data"
    lockstep("datagen", TEST_FLAGS, f"--train={folder}/train.en-de.tsv", f"--dev={folder}/dev.en-de.tsv", data)
    return folder / "data"


def main(folder, stack, kind="disk", kills=100, seed=1):
    kills, chance, data = int(kills), random.Random(int(seed)), f"--data_dir={small_dataset(folder)}"
    flags = [TEST_FLAGS, data, "--optimizer=muon", "--ema_decay=0.9", "--peer_timeout=10"]
    flags += ["--log_every=1", "--checkpoint_every=3", "--eval_every=50", "--keep_checkpoints=1"]
    flags += [f"--max_futile_restarts={kills}"]  # Many kills in a row come before the first save.
    bucket = stack.enter_context(Bucket(stack.enter_context(Server(folder)), folder)) if kind == "bucket" else None
    for count, share in ((2, kills // 10), (1, kills - kills // 10)):
        place = InBucket(bucket, count) if bucket else OnDisk(folder / f"run-{count}", count)
        soak(place, OnDisk(folder / f"straight-{count}", count), flags, share, chance)


if __name__ == "__main__":
    assert sys.argv[1:2] in ([], ["disk"], ["bucket"]), __doc__
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as held:
        held.callback(lambda: [process.send() for process in STARTED])
        main(Path(scratch), held, *sys.argv[1:])
