"""`-j N`: a cluster of worker processes on this machine, none of which outlives the command."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import app
from app.cluster.exits import RETRY, on_stop_signals
from app.config.cluster import ClusterOptions
from data_gen.base.errors import UserError
from data_gen.base.machine import available_memory

_WORKER_BYTES = 300 << 20  # What an idle worker holds for itself, besides the libraries that workers share.
_MARKER = "LOCKSTEP_LOCAL_WORKER"
_GRACE_SECONDS, _POLL_SECONDS = 10, 0.05


def train_command(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The command line and the environment that run `train` with this very Python and Lockstep."""
    search_path = [str(Path(app.__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    command = [sys.executable, "-P", "-m", "app.main", "train", *arguments]
    return command, os.environ | {"PYTHONPATH": os.pathsep.join(search_path)}


def run_local_workers(
    arguments: Sequence[str], count: int, peer_timeout: float = ClusterOptions.peer_timeout, shared: Sequence[int] = ()
) -> int:
    """Runs `train` in `count` processes, showing only the chief's output, and returns the exit code.

    The chief inherits the `shared` file descriptors.
    """
    if (needed := count * _WORKER_BYTES) > (present := available_memory()):
        raise UserError(
            f"--num_workers={count} (-j) needs at least {needed / 2**30:,.1f} GiB of memory, and there are "
            f"{present / 2**30:,.1f}. Each worker loads its own TensorFlow, so give fewer."
        )
    addresses = [f"127.0.0.1:{port}" for port in free_ports(count)]
    command, environment = train_command(arguments)
    workers: list[subprocess.Popen[bytes]] = []
    with contextlib.ExitStack() as stack:
        outputs: list[IO[bytes] | None] = [None]
        outputs += [stack.enter_context(tempfile.TemporaryFile()) for _ in range(1, count)]
        stack.callback(_end_all, workers)
        for index, output in enumerate(outputs):
            config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
            workers.append(
                subprocess.Popen(
                    command,
                    env=environment | {"TF_CONFIG": json.dumps(config), _MARKER: "1"},
                    pass_fds=() if index else shared,
                    stdin=subprocess.PIPE,  # Never written to: it closes when this process ends, however it ends.
                    stdout=output,
                    stderr=output,
                    process_group=0,  # So that a Ctrl-C reaches each worker once, through this process.
                )
            )

        def forward(number: int, _frame: object = None) -> None:
            for worker in workers:
                worker.send_signal(number)

        def pause(_number: int, _frame: object) -> None:
            forward(signal.SIGSTOP)
            signal.raise_signal(signal.SIGSTOP)  # Returns after `fg` or `bg`.
            forward(signal.SIGCONT)

        on_stop_signals(forward, signal.SIGINT)
        signal.signal(signal.SIGTSTP, pause)
        return _outcome(_wait(workers, peer_timeout), outputs)


def _wait(workers: Sequence[subprocess.Popen[bytes]], peer_timeout: float) -> list[int | None]:
    """Once one worker has ended the others cannot go on, so they get only a short time to follow."""
    frozen_seconds = 0.0
    while all(worker.poll() is None for worker in workers):
        time.sleep(_POLL_SECONDS)
        frozen_seconds = frozen_seconds + _POLL_SECONDS if _a_child_is_stopped() else 0
        if frozen_seconds > peer_timeout:
            return [None] * len(workers)
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        with contextlib.suppress(subprocess.TimeoutExpired):
            worker.wait(max(0, deadline - time.monotonic()))
    return [worker.poll() for worker in workers]


def _a_child_is_stopped() -> bool:
    with contextlib.suppress(ChildProcessError, AttributeError):  # macOS has no waitid before Python 3.13.
        return bool(os.waitid(os.P_ALL, 0, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
    return False


def _outcome(codes: Sequence[int | None], outputs: Sequence[IO[bytes] | None]) -> int:
    chief = codes[0]
    if chief is not None and 0 <= chief < RETRY:
        return chief
    for index, (code, output) in enumerate(zip(codes, outputs, strict=True)):
        if output and code is not None and (0 < code < RETRY or (code < 0 and code != chief)):
            output.seek(0)
            how = f" ({signal.strsignal(-code)})" if code < 0 else ""
            print(f"Worker {index} failed{how}:\n{output.read().decode(errors='replace')}", end="", file=sys.stderr)
            if code > 0:
                return code
    if chief is None or chief < 0:
        print("A worker was ended or frozen. Run the same command again to continue.", file=sys.stderr)
    return RETRY if chief is None else chief if chief > 0 else 128 - chief


def _end_all(workers: Sequence[subprocess.Popen[bytes]]) -> None:
    for worker in workers:
        worker.kill()
        worker.wait()


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


def follow_launcher() -> None:
    """In a worker that `-j` started: exits as soon as the launcher is gone."""

    def wait_for_launcher() -> None:
        os.read(0, 1)
        os._exit(RETRY)

    if is_local_worker():
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # `stty tostop` would stop the chief at its first line.
        threading.Thread(target=wait_for_launcher, daemon=True).start()


def is_local_worker() -> bool:
    return _MARKER in os.environ
