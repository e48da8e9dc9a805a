"""`-j N`: a cluster of worker processes on this machine, none of which outlives the command."""

import contextlib
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import IO, NamedTuple

from app.cluster.children import Failure, receive, start_train, when_orphaned
from app.cluster.exits import on_stop_signals
from app.cluster.network import require_private_ports
from app.config.cluster import ClusterOptions
from data_gen.base.errors import RETRY, Interrupted
from data_gen.base.machine import require_memory

_WORKER_BYTES = 300 << 20  # What an idle worker holds for itself, besides the libraries that workers share.
_MARKER = "LOCKSTEP_LOCAL_WORKER"
_GRACE_SECONDS, _POLL_SECONDS = 10, 0.05


class _Record(NamedTuple):
    """What a worker other than the chief leaves behind. It is looked at only if that worker fails."""

    output: IO[bytes]
    messages: Connection


def run_local_workers(
    arguments: Sequence[str], count: int, peer_timeout: float = ClusterOptions.peer_timeout, shared: Sequence[int] = ()
) -> int:
    """Runs `train` in `count` processes, showing only the chief's output, and returns the exit code.

    If `shared` holds the descriptor of this process's connection to its parent, the chief talks over that.
    """
    require_private_ports()
    remedy = "Each worker loads its own TensorFlow, so give fewer."
    require_memory(count * _WORKER_BYTES, f"--num_workers={count} (-j)", remedy)
    addresses = [f"127.0.0.1:{port}" for port in free_ports(count)]
    workers: list[subprocess.Popen[bytes]] = []
    records: dict[int, _Record] = {}

    def start(descriptor: int | None, output: IO[bytes] | None) -> None:
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": len(workers)}}
        environment = os.environ | {"TF_CONFIG": json.dumps(config), _MARKER: "1"}
        workers.append(start_train(arguments, environment, descriptor, output))

    def forward(number: int, _frame: object = None) -> None:
        for worker in workers:
            worker.send_signal(number)

    def pause(_number: int, _frame: object) -> None:
        forward(signal.SIGSTOP)
        signal.raise_signal(signal.SIGSTOP)  # Returns after `fg` or `bg`.
        forward(signal.SIGCONT)

    with contextlib.ExitStack() as stack:
        stack.callback(_end_all, workers)
        start(shared[0] if shared else None, output=None)
        for index in range(1, count):
            messages, theirs = map(stack.enter_context, multiprocessing.Pipe())
            records[index] = _Record(stack.enter_context(tempfile.TemporaryFile()), messages)
            start(theirs.fileno(), records[index].output)
        on_stop_signals(forward, signal.SIGINT)
        signal.signal(signal.SIGTSTP, pause)
        codes = _wait(workers, peer_timeout)
        _end_all(workers)  # The chief must be silent before this process speaks to their parent.
        return _outcome(codes, records)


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
    with contextlib.suppress(ChildProcessError):
        return bool(os.waitid(os.P_ALL, 0, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
    return False


def _outcome(codes: Sequence[int | None], records: dict[int, _Record]) -> int:
    """The chief's code, unless it only lost a worker that had a fault of its own."""
    chief = codes[0]
    if chief is not None and 0 <= chief < RETRY:
        return chief
    for index, (output, messages) in records.items():
        code = codes[index] or 0
        if 0 < code < RETRY or (code < 0 and code != chief):
            output.seek(0)
            how = f" ({signal.strsignal(-code)})" if code < 0 else ""
            print(f"Worker {index} failed{how}:\n{output.read().decode(errors='replace')}", end="", file=sys.stderr)
        if 0 < code < RETRY:
            if messages.poll():
                receive(messages, Failure).tell_parent()
            return code
    if chief is None or chief < 0:
        message = "A worker was ended or frozen. Run the same command again to continue."
        raise Interrupted(message, 128 - chief if chief else RETRY)
    return chief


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
    if is_local_worker():
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # `stty tostop` would stop the chief at its first line.
        when_orphaned(lambda: os._exit(RETRY))


def is_local_worker() -> bool:
    return _MARKER in os.environ
