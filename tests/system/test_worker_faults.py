"""Faults of a worker's own, planted in real workers: each is named, and none is retried for ever."""

import os
import shutil
import signal
import time

import pytest

from tests.clusters import addresses, finish, start_task
from tests.processes import Running, lockstep
from tests.runs_on_disk import assert_same_training

NCCL_FAULT = "NCCL: unhandled cuda error on /job:worker/replica:0/task:1/device:GPU:0"


def at_step_three(fault):
    from app.training.trainer import Trainer

    step = Trainer.step

    def faulty(trainer, *arguments):
        if trainer._step == 2:
            fault(trainer)
        return step(trainer, *arguments)

    Trainer.step = faulty


def break_the_device():
    import tensorflow as tf

    def fail(_trainer):
        raise tf.errors.InternalError(None, None, f"Collective ops is aborted by: {NCCL_FAULT}")

    at_step_three(fail)


def hang():
    at_step_three(lambda _: time.sleep(3600))


def drift():
    def nudge(trainer):
        state = trainer.optimizer.state()
        state["weights"] = {name: array + 1e-3 for name, array in state["weights"].items()}
        trainer.optimizer.restore(state)

    at_step_three(nudge)


def crash():
    from app.jobs import setup

    setup.set_up = lambda *_: os.kill(os.getpid(), signal.SIGSEGV)


def be_preempted():
    from app.jobs import setup

    setup.set_up = lambda *_: os.kill(os.getpid(), signal.SIGTERM)


def two_workers(flags, fault):
    cluster = addresses(worker=2)
    return [start_task(cluster, "worker", index, *flags, before=fault if index else None) for index in (0, 1)]


def test_a_workers_own_fault_is_printed_and_not_retried(short_flags, tmp_path):
    chief, faulty = two_workers([*short_flags, f"--output_dir={tmp_path}"], break_the_device)
    message = faulty.wait(1).stderr
    assert "has a fault of its own" in message and NCCL_FAULT in message
    assert "/job:worker/replica:0/task:1" in chief.wait(128).stderr.partition("The cause: ")[2]
    # The next attempt repeats the cause, since an operator deletes the log of a pod that it restarts.
    message = lockstep(*short_flags, f"--output_dir={tmp_path}", "--max_futile_restarts=0", code=1).stderr
    assert "The last cause: Collective ops is aborted by" in message


def test_a_step_that_hangs_while_heartbeats_go_on_is_a_timed_error(short_flags, tmp_path):
    cluster, flags = addresses(worker=2), [*short_flags, f"--output_dir={tmp_path}"]
    chief = start_task(cluster, "worker", 0, *flags, before=shorten_the_timeout_at_step_three)
    start_task(cluster, "worker", 1, *flags, before=hang)
    assert "step 3 did not end within --step_timeout=1 s" in chief.wait(128).stderr


def shorten_the_timeout_at_step_three():
    """The flag itself would also limit the compiling of the trial step, which depends on the machine."""
    at_step_three(lambda trainer: setattr(trainer._group.watchdog, "_limit", 1))


def test_weights_that_drift_apart_are_reported_and_replaced_by_the_chiefs(short_flags, tmp_path):
    flags = [*short_flags, f"--output_dir={tmp_path}", "--ema_decay=0.9"]
    chief, _ = finish(two_workers(flags, drift))
    assert "at step 4, the weights of worker 1 differ from the chief's by up to 0.001" in chief.stderr
    assert chief.stderr.count("differ from the chief's") == 1  # Those of steps 8 and 12 are the same again.


def test_restarts_that_get_nowhere_end_the_job_but_preemptions_do_not(short_flags, short_run, tmp_path):
    run = shutil.copytree(short_run, tmp_path / "run")
    shutil.rmtree(run / "checkpoints" / "step-12")
    flags = [*short_flags, f"--output_dir={run}", "--max_futile_restarts=1"]
    for fault in (be_preempted, crash, be_preempted, be_preempted, crash):
        message = Running(*flags, before=fault).wait(-(signal.SIGSEGV if fault is crash else signal.SIGTERM)).stderr
        assert ("Segmentation fault" in message) == (fault is crash)
    message = lockstep(*flags, code=1).stderr
    assert "2 attempts in a row failed before they saved a checkpoint after step 8" in message
    assert "was killed, crashed or hung" in message
    lockstep(*flags)  # Whoever runs it again has seen the message.
    assert_same_training(run, short_run)


def test_a_new_checkpoint_starts_the_count_again(short_flags, short_run, tmp_path):
    run = shutil.copytree(short_run, tmp_path / "run")
    newest = (run / "checkpoints" / "step-12").rename(tmp_path / "step-12")
    flags = [*short_flags, f"--output_dir={run}", "--max_futile_restarts=0"]
    Running(*flags, before=crash).wait(-signal.SIGSEGV)
    newest.rename(run / "checkpoints" / "step-12")
    assert "An earlier attempt failed" in lockstep(*flags).stderr
    assert "An earlier attempt failed" not in lockstep(*flags).stderr


def lose_the_file_server():
    import errno

    from app.runs.checkpoints import Checkpoint

    def stale(*_):
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    Checkpoint.write = stale


def test_a_stale_file_handle_at_a_save_ends_every_worker_with_a_retryable_code(short_flags, tmp_path):
    cluster, flags = addresses(worker=2), [*short_flags, "--dev=", f"--output_dir={tmp_path}"]
    for task in [start_task(cluster, "worker", index, *flags, before=lose_the_file_server) for index in (0, 1)]:
        assert "could not save step 4" in task.wait(128).stderr


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="needs a machine without a GPU")
def test_a_job_that_reserves_gpus_does_not_train_on_the_cpu(short_flags, tmp_path):
    message = lockstep(*short_flags, f"--output_dir={tmp_path}/run", env={"LOCKSTEP_GPUS": "4"}, code=2).stderr
    assert "the job reserves 4 GPUs for this process (LOCKSTEP_GPUS), but TensorFlow finds 0" in message
    assert not (tmp_path / "run").exists()
