"""Real workers on loopback train the model that one process does, and end promptly when one cannot go on."""

import os
import shutil
import signal
import socket

import pytest

from app.runs.directory import Run
from tests.clusters import addresses, finish, start_cluster, start_task
from tests.processes import TEST_FLAGS, Running, children, is_running, lockstep, refusal, wait_for
from tests.runs_on_disk import assert_same_training, events, logged_step, weights_hash


def test_a_chief_and_a_worker_with_two_replicas_each_match_one_process(short_flags, short_run, tmp_path):
    finish(start_cluster(*short_flags, "--num_replicas=2", f"--output_dir={tmp_path}", chief=1, worker=1))
    assert_same_training(tmp_path, short_run)
    assert len(list((tmp_path / "tensorboard").iterdir())) == 1


def test_a_run_goes_from_two_workers_to_one_to_three(short_flags, short_run, tmp_path):
    flags = [*short_flags, f"--output_dir={tmp_path}"]
    finish(start_cluster(*flags, "--train_steps=4", worker=2))
    lockstep(*flags, "--train_steps=8")
    hosts = ",".join(addresses(worker=3)["worker"])
    finish([Running(*flags, f"--worker_hosts={hosts}", f"--task_index={index}") for index in range(3)])
    assert_same_training(tmp_path, short_run)


@pytest.mark.slow
def test_local_workers_match_one_process_and_show_one_log(short_flags, short_run, tmp_path):
    shown = lockstep(*short_flags, "-j", "2", "--xla", f"--output_dir={tmp_path}").stderr
    assert_same_training(tmp_path, short_run)
    assert shown.count("step 12  epoch") == shown.count("Finished at") == 1


def test_the_chief_builds_five_pairs_and_two_workers_train_on_them_as_one(corpus, tmp_path):
    flags = [
        TEST_FLAGS,
        f"--train={corpus}/train",
        "--limit=5",
        f"--dev={corpus}/one",
        "--max_epochs=3",
        "--log_every=1",
    ]
    chief, worker = finish(start_cluster(*flags, f"--output_dir={tmp_path}/two", worker=2))
    lockstep(*flags, f"--output_dir={tmp_path}/one")
    assert_same_training(tmp_path / "two", tmp_path / "one")
    assert "5 kept" in chief.stderr
    assert "5 kept" not in worker.stderr


@pytest.mark.slow
def test_signals_to_any_worker_end_all_with_a_retryable_code_and_lose_nothing(long_flags, tmp_path):
    flags = [*long_flags, "--train_steps=100000", "--dev=", "--log_every=1", "--checkpoint_every=3", "--peer_timeout=5"]
    run = tmp_path / "run"
    for victim, number in (
        (1, signal.SIGTERM),
        (0, signal.SIGKILL),
        (1, signal.SIGKILL),
        (1, signal.SIGSTOP),
        (0, signal.SIGSTOP),
        (0, signal.SIGTERM),
    ):
        workers = start_cluster(*flags, f"--output_dir={run}", worker=2)
        workers[0].until(lambda workers=workers: workers[0].text().count("tokens/s") > 4)
        workers[victim].send(number)
        survivor = workers[1 - victim].wait(None)
        assert survivor.code >= 128, survivor.stderr
        if number == signal.SIGTERM:
            agreed = f"saved at step {Run(run).steps()[-1]}."
            assert agreed in survivor.stderr
            assert agreed in workers[victim].wait(128 + number).stderr
        else:
            assert "a worker was lost" in survivor.stderr
            workers[victim].send(signal.SIGKILL)
            workers[victim].wait(-signal.SIGKILL)
    finish(start_cluster(*flags, f"--train_steps={logged_step(run)}", f"--output_dir={tmp_path}/straight", worker=2))
    assert weights_hash(run) == weights_hash(tmp_path / "straight")
    assert events(run) == events(tmp_path / "straight")


@pytest.mark.parametrize("present", [0, 1])
def test_a_peer_that_never_starts_is_named(short_flags, tmp_path, present):
    cluster = addresses(worker=2)
    alone = start_task(cluster, "worker", present, *short_flags, "--startup_timeout=2", f"--output_dir={tmp_path}")
    assert f"worker {1 - present} ({cluster['worker'][1 - present]}) did not join" in alone.wait(128).stderr


def test_sigterm_ends_a_worker_that_waits_for_its_peers(short_flags, tmp_path):
    cluster = addresses(worker=2)
    alone = start_task(cluster, "worker", 0, *short_flags, f"--output_dir={tmp_path}")
    alone.until(lambda: "Waiting for all" in alone.text())
    alone.send(signal.SIGTERM)
    alone.wait(-signal.SIGTERM)


def test_a_port_that_is_taken_is_refused(short_flags, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cluster = {"worker": [f"127.0.0.1:{taken.getsockname()[1]}", *addresses(worker=1)["worker"]]}
        finished = start_task(cluster, "worker", 0, *short_flags, f"--output_dir={tmp_path}").wait(2)
    assert "Give it a free port" in finished.stderr


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ("--output_dir={tmp}/elsewhere", "is not the folder that the chief writes to"),
        ("--learning_rate=0.5", "worker 1 differs from the chief: --learning_rate is 0.5 there and 0.01 on the chief"),
        ("--num_replicas=2", "the device count is 2 there and 1 on the chief"),
        ("--data_dir={other_data}", "differs from the chief's"),
    ],
)
def test_workers_that_see_different_things_all_refuse(short_flags, trained, tmp_path, own, message):
    cluster, flags = addresses(worker=2), [*short_flags, f"--output_dir={tmp_path}/run", "--peer_timeout=5"]
    own = own.format(tmp=tmp_path, other_data=shutil.copytree(trained / "data", tmp_path / "data"))
    tasks = [start_task(cluster, "worker", 0, *flags), start_task(cluster, "worker", 1, *flags, own)]
    assert all(message in finished.stderr for finished in finish(tasks, code=2))
    assert not (tmp_path / "elsewhere").exists()


def test_more_local_workers_than_the_memory_holds_are_refused(short_flags, tmp_path):
    message = refusal(*short_flags, "-j", "100000", f"--output_dir={tmp_path}/run")
    assert "--num_workers=100000 (-j) needs at least 29,296.9 GiB of memory" in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("victim", ["launcher", "worker"])
@pytest.mark.slow
def test_local_workers_never_outlive_their_launcher_or_each_other(short_flags, tmp_path, victim):
    launcher = Running(*short_flags, "-j2", "--train_steps=100000", f"--output_dir={tmp_path}")
    launcher.until(lambda: "Waiting for all 2 workers" in launcher.text())
    workers = children(launcher.pid)
    assert len(workers) == 2
    os.kill(launcher.pid if victim == "launcher" else workers[1], signal.SIGKILL)
    assert launcher.wait(None).code in ((-signal.SIGKILL,) if victim == "launcher" else range(128, 256))
    wait_for(lambda: not any(map(is_running, workers)))
