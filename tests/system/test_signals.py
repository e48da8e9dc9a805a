"""However a command is told to end, training saves and other commands clean up."""

import functools
import os
import signal
import subprocess
import sys
import time

import pytest

from app.runs.directory import Run
from tests.corpora import ROOT
from tests.processes import PATIENCE_SECONDS, Running, children, is_running, state, wait_for
from tests.runs_on_disk import logged_step


@pytest.fixture
def endless(short_flags, tmp_path):
    """A run that saves only when it is stopped."""
    never = ["--train_steps=1000000", "--checkpoint_every=1000000", "--eval_every=1000000", "--dev="]
    return [*short_flags, *never, "--log_every=1", f"--output_dir={tmp_path}/run"]


def trains_on(command):
    seen = command.text().count("tokens/s")
    command.until(lambda: command.text().count("tokens/s") > seen + 5)


def assert_saved(run):
    assert Run(run).steps()[-1] == logged_step(run) > 0


def write_to(path):
    for number in (1, 2):
        os.dup2(os.open(path, os.O_WRONLY | os.O_NOCTTY), number)
    sys.stdout = os.fdopen(1, "w", closefd=False)  # The old one takes its descriptor for a file that can seek.


def nohup():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


@pytest.mark.parametrize(
    "number", [signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU], ids=lambda n: n.name
)
def test_a_hangup_or_a_schedulers_warning_saves(endless, tmp_path, number):
    command = Running(*endless)
    trains_on(command)
    command.send(number)
    assert "Stopped and saved" in command.wait(128 + number).stderr
    assert_saved(tmp_path / "run")


@pytest.mark.parametrize("output", ["pipe", "terminal"])
def test_training_saves_when_nobody_reads_its_output_any_more(endless, tmp_path, output):
    if output == "pipe":
        os.mkfifo(path := tmp_path / "pipe")
        reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    else:
        reader, terminal = os.openpty()
        path = os.ttyname(terminal)
        os.close(terminal)
    command = Running(*endless, before=functools.partial(write_to, path), env={"TERM": "dumb"})
    history = tmp_path / "run" / "metrics.jsonl"
    command.until(lambda: history.exists() and '"train"' in history.read_text())
    os.close(reader)
    command.wait(128 + signal.SIGHUP)
    assert_saved(tmp_path / "run")


def test_a_command_that_starts_without_stdout_or_stderr_does_its_work(corpus, tmp_path):
    command = [sys.executable, "-m", "app.main", "datagen", f"--train={corpus}/train", f"--data_dir={tmp_path}"]
    subprocess.run(["sh", "-c", '"$@" --vocab_size=500 <&- >&- 2>&-', "sh", *command], cwd=ROOT, check=True)
    assert (tmp_path / "manifest.json").exists()


@pytest.mark.slow
def test_local_workers_outlast_nohup_and_ctrl_z_and_save_on_a_warning(endless, tmp_path):
    launcher = Running(*endless, "-j2", "--peer_timeout=2", before=nohup)
    trains_on(launcher)
    everyone = [launcher.pid, *children(launcher.pid)]
    for pid in everyone:
        os.kill(pid, signal.SIGHUP)
    trains_on(launcher)
    launcher.send(signal.SIGTSTP)
    launcher.until(lambda: [state(pid) for pid in everyone] == ["T"] * 3)
    time.sleep(5)  # Longer than --peer_timeout.
    launcher.send(signal.SIGCONT)
    trains_on(launcher)
    launcher.send(signal.SIGUSR1)
    launcher.wait(128 + signal.SIGUSR1)
    assert_saved(tmp_path / "run")


@pytest.mark.parametrize("fate", ["frozen worker", "paused launcher is killed"])
@pytest.mark.slow
def test_no_stopped_local_worker_is_left_behind(endless, fate):
    launcher = Running(*endless, "-j2", "--peer_timeout=2", before=os.setsid)
    launcher.until(lambda: "This is worker 0" in launcher.text())
    workers = children(launcher.pid)
    if fate == "frozen worker":
        os.kill(workers[1], signal.SIGSTOP)
        assert "frozen" in launcher.wait(128).stderr
    else:
        launcher.send(signal.SIGTSTP)
        launcher.until(lambda: all(state(pid) == "T" for pid in workers))
        launcher.send(signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, workers)))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=lambda n: n.name)
def test_a_signal_during_an_export_leaves_nothing_behind(trained, tmp_path, number):
    command = Running("export", f"--output_dir={trained}", f"--export_dir={tmp_path}/model")
    command.until(lambda: list(tmp_path.glob(".partial-*")))
    command.send(number)
    command.wait(-number)
    assert list(tmp_path.iterdir()) == []


def test_sigterm_ends_a_wait_in_native_code():
    script = """if True:
        import ctypes, os, signal, threading
        from app.cluster.exits import raise_on_stop_signals
        raise_on_stop_signals()
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGTERM)).start()
        mutex = ctypes.create_string_buffer(128)
        for _ in range(2):
            ctypes.CDLL(None).pthread_mutex_lock(mutex)
    """
    ended = subprocess.run([sys.executable, "-c", script], cwd=ROOT, timeout=PATIENCE_SECONDS)
    assert ended.returncode == 128 + signal.SIGTERM
