"""Two measurements against a real S3 server on loopback, with the default lease.

python -m tests.benchmarks.buckets outage    kills the server for a minute under two workers and an evaluator
python -m tests.benchmarks.buckets uploads   adds up what a run in a bucket costs its chief
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from app.config.general import store_at
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from app.runs.exchange import Exchange
from app.runs.mirror import HISTORY_SECONDS
from tests.benchmarks.soak import small_dataset
from tests.buckets import Bucket, Server
from tests.clusters import finish, start_cluster
from tests.processes import STARTED, TEST_FLAGS
from tests.runs_on_disk import assert_same_training, logged_step, weights_hash

# A checkpoint's megabytes, and the seconds between two at the default intervals on two cores: 1,000 steps of the
# first model, and --checkpoint_minutes for the second.
MODELS = {"multi30k_fast": (17, 232), "Transformer base": (730, 900)}


def outage(bucket):
    local = bucket.scratch / "local"
    flags = [TEST_FLAGS, "--train_steps=400", "--checkpoint_every=50", "--eval_every=100", "--ema_decay=0.9"]
    finish(start_cluster(*flags, f"--data_dir={small_dataset(bucket.scratch)}", f"--output_dir={local}", worker=2))
    flags += [f"--data_dir={bucket.put(bucket.scratch / 'data', 'data')}", f"--output_dir={bucket.url}/run"]
    tasks = bucket.start_cluster(*flags, worker=2, evaluator=1, variables={"LOCKSTEP_LEASE_SECONDS": ""})
    tasks[0].until(lambda: any("step-100/" in request for request in bucket.link.requests))
    bucket.server.kill()
    time.sleep(60)
    bucket.server.start()
    print(finish(tasks)[0].stderr)
    run = bucket.get("run")
    assert weights_hash(run) == weights_hash(local), "the weights differ"
    assert_same_training(run, local)
    print(f"All three tasks finished step {logged_step(run)}, with the same bits and history as on a disk.")


def cost(run):
    """Pushes a run. Returns the seconds for which training would wait, and the CPU seconds of all threads."""
    started, used = time.perf_counter(), time.process_time()
    run.upload()
    waited = time.perf_counter() - started
    run.upload(wait=True)
    return np.array([waited, time.process_time() - used])


def uploads(bucket):
    os.environ.update(bucket.server.environment(bucket.scratch))
    random, run = np.random.default_rng(0), Run(store_at("output_dir", bucket.url))
    with run.locked(), Exchange(run).alive("chief"):
        used = time.process_time()
        time.sleep(20)
        idle = (time.process_time() - used) / 20
        # The history and TensorBoard's events of 100,000 steps, and the translations of 100 evaluations.
        (run.path / "tensorboard").mkdir()
        for step in range(100):
            (path := run.hypotheses_path("dev", step)).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        run.upload(wait=True)
        for name in ("metrics.jsonl", "tensorboard/events"):
            (run.path / name).write_bytes(random.bytes(500_000))
        history = cost(run)
        for number, (name, (megabytes, seconds)) in enumerate(MODELS.items(), 1):
            third = {"all": np.frombuffer(random.bytes(megabytes * 10**6 // 3), np.uint8)}
            parts = {WEIGHTS: third, "optimizer": {**third, "second": third["all"]}}
            Checkpoint.write(run.checkpoint_path(number), number, "", parts, {})
            run.prune(1, ())
            waited, cpu = save = cost(run)
            # A scored step is saved twice, and the second time only its state changes.
            total = save + history * (2 + seconds / HISTORY_SECONDS) + [0, idle * seconds]
            print(
                f"{name}: a checkpoint of {megabytes} MB stops training for {waited:.3f} s and takes {cpu:.2f} CPU s. "
                f"With the history, the lease and signs of life, in {seconds} s: training waits "
                f"{total[0] / seconds:.2%} of the time, and {total[1] / seconds:.2%} of one core is used."
            )


if __name__ == "__main__":
    (measurement,) = [each for each in (outage, uploads) if sys.argv[1:] == [each.__name__]] or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as held:
        made = held.enter_context(Bucket(held.enter_context(Server(Path(scratch))), Path(scratch)))
        held.callback(lambda: [process.send() for process in STARTED])
        measurement(made)
