"""Runs the command line in real processes."""

import contextlib
import dataclasses
import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.corpora import ROOT

TEST_FLAGS = f"--flagfile={ROOT / 'configs' / 'test.flags'}"
PATIENCE_SECONDS = 180  # Only so that a hang fails: no test measures speed.

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.preload"])


@dataclasses.dataclass
class Finished:
    code: int  # Negative for a process that a signal ended.
    stdout: str
    stderr: str

    @property
    def json(self):
        """One object for each line of stdout."""
        return [json.loads(line) for line in self.stdout.split("\n") if line]


def wait_for(condition, describe=str):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"it hangs:\n{describe()}"
        time.sleep(0.02)


def _child(arguments, environment, folder, cwd, file_size_limit, before):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # It is ignored where pytest runs in the background.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # And this one under `nohup`.
    os.environ.update(environment)
    os.chdir(cwd)
    for number, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_APPEND), number)
    if file_size_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))
    sys.stdin = (folder / "stdin").open()
    if before:
        before()
    sys.argv = ["lockstep", *arguments]
    from app.main import main

    main()


class Running:
    """A command in a process of its own, forked from one that has imported TensorFlow but never used it.

    With `fresh`, it is a new interpreter instead, exactly as a user starts it. A forked process
    first calls `before`, to do what a shell would.
    """

    def __init__(self, *arguments, stdin=b"", env=None, cwd=ROOT, fresh=False, file_size_limit=None, before=None):
        self._scratch = tempfile.TemporaryDirectory()
        self._folder = folder = Path(self._scratch.name)
        for name, content in (("stdin", stdin), ("stdout", b""), ("stderr", b"")):
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        arguments, env = [str(argument) for argument in arguments], env or {}
        if fresh:
            with (folder / "stdin").open() as i, (folder / "stdout").open("a") as o, (folder / "stderr").open("a") as e:
                command, env = (
                    [sys.executable, "-m", "app.main", *arguments],
                    os.environ | {"PYTHONPATH": str(ROOT)} | env,
                )
                process = subprocess.Popen(command, stdin=i, stdout=o, stderr=e, env=env, cwd=cwd)
            self.pid, self.poll = process.pid, process.poll
        else:
            forked = _forks.Process(target=_child, args=(arguments, env, folder, cwd, file_size_limit, before))
            with contextlib.chdir(ROOT):  # The first start imports this package from the working folder.
                forked.start()
            self.pid, self.poll = forked.pid, lambda: forked.exitcode
        STARTED.append(self)

    def text(self, stream="stderr"):
        return (self._folder / stream).read_bytes().decode(errors="replace")

    def send(self, number=signal.SIGKILL):
        if self.poll() is None:
            os.kill(self.pid, number)

    def until(self, condition):
        """Waits, while the command runs, for a function to return something true."""
        wait_for(lambda: condition() or self.poll() is not None, self.text)
        assert condition(), f"it ended early, with {self.poll()}:\n{self.text()}"

    def wait(self, code=0):
        """Waits for the end, and checks the exit code unless `code` is None."""
        self.until(lambda: self.poll() is not None)
        finished = Finished(self.poll(), self.text("stdout"), self.text())
        assert code is None or finished.code == code, f"exit code {finished.code}, not {code}:\n{finished.stderr}"
        assert "Traceback" not in finished.stderr, finished.stderr
        return finished


def children(pid):
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True).splitlines()
    return [child for child, parent in (map(int, line.split()) for line in listed) if parent == pid]


def state(pid):
    """T for a stopped process, Z or nothing for one that has ended."""
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()[:1]


def is_running(pid):
    return state(pid) not in ("", "Z")


STARTED = []  # So that whatever a failing test leaves running can be ended.


def lockstep(*arguments, code=0, **how):
    """Runs a command to its end, and checks its exit code and that it printed no traceback."""
    return Running(*arguments, **how).wait(code)


def refusal(*arguments, **how):
    """Runs a command that must be refused, and returns its one message."""
    messages = [line for line in lockstep(*arguments, code=2, **how).stderr.splitlines() if line.startswith("Error:")]
    assert len(messages) == 1, messages
    return messages[0]
