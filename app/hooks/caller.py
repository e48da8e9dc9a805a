"""`train` in a child process, on behalf of a Python program. Both ends of their connection are here.

TensorFlow's settings, its devices and the signal handlers belong to a whole process. In a process of its own, a run is
the command line's, bit for bit, and leaves the program as it was. The user's functions stay in the program, where they
can be closures or a notebook's cells, and the chief calls them through a socket.
"""

import codecs
import contextlib
import dataclasses
import functools
import json
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

from app.cluster.exits import RETRY
from app.cluster.local_workers import is_local_worker, train_command
from app.hooks.callbacks import HookFailure, Hooks, asks_to_stop, measured
from data_gen.base.errors import RunFailure, TemporaryError, UserError

_VARIABLE = "LOCKSTEP_CALLER"
_POLL_SECONDS = 0.2
_KEPT_CHARACTERS = 10_000  # Of the child's output, for the message of an error.


@dataclasses.dataclass(frozen=True)
class Caller:
    """The program, as the child sees it."""

    descriptor: int
    callbacks: list[str]
    metrics: list[str]

    @classmethod
    def find(cls) -> "Caller | None":
        return cls(**json.loads(os.environ[_VARIABLE])) if _VARIABLE in os.environ else None

    def follow(self) -> None:
        """Saves and stops once the program is gone, however it went."""

        def wait() -> None:
            os.read(0, 1)
            os.kill(os.getpid(), signal.SIGTERM)

        if not is_local_worker():  # Which follows its launcher.
            threading.Thread(target=wait, daemon=True).start()

    def add_to(self, hooks: Hooks) -> None:
        """On the chief."""
        del os.environ[_VARIABLE]  # A command that a callback starts is not the program's.
        connection = Connection(self.descriptor)

        def call(*request: Any) -> Any:
            try:
                connection.send_bytes(json.dumps(request).encode())
                value, failure = json.loads(connection.recv_bytes())
            except (OSError, EOFError):
                raise HookFailure("the program that called train() no longer answers") from None
            if failure:
                raise HookFailure(failure)
            return value

        hooks.callbacks += [(name, functools.partial(call, number)) for number, name in enumerate(self.callbacks)]
        hooks.metrics |= {name: functools.partial(call, name) for name in self.metrics}


def train_in_child(arguments: Sequence[str], hooks: Hooks) -> None:
    """Runs the command to its end, shows its output, answers its calls, and raises what its exit code stands for."""
    connection, theirs = multiprocessing.Pipe()
    caller = Caller(theirs.fileno(), [name for name, _ in hooks.callbacks], list(hooks.metrics))
    command, environment = train_command(arguments)
    # Jupyter sets FORCE_COLOR, which would make a pipe pass for a terminal.
    environment |= {_VARIABLE: json.dumps(dataclasses.asdict(caller)), "PYTHONUNBUFFERED": "1", "TTY_COMPATIBLE": "0"}
    environment.pop("FORCE_COLOR", None)
    with connection:
        with theirs:
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,  # Never written to: it closes when this process ends.
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[caller.descriptor],
                process_group=0,  # So that an interrupt reaches it once, through this process.
            )
        child = _Child(process, connection, hooks)
        with process, child.taking_interrupts():
            try:
                child.serve()
            except BaseException:
                connection.close()
                process.terminate()
                child.serve()  # While it saves.
                raise
    if child.interrupted:
        raise KeyboardInterrupt
    if code := process.returncode:
        _, found, message = f"\n{child.output}".rpartition("\nError: ")
        if not found or "\nTraceback (most recent call last)" in message:
            last = child.output.strip().rpartition("\n")[2]
            message = (
                f"training was killed ({signal.strsignal(-code)}). Run it again to continue." if code < 0 else last
            )
        raise (UserError if code == 2 else RunFailure if 0 < code < RETRY else TemporaryError)(message.strip())


class _Child:
    def __init__(self, process: subprocess.Popen[bytes], connection: Connection, hooks: Hooks) -> None:
        self._process, self._connection, self._hooks = process, connection, hooks
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.output, self.interrupted = "", False

    @contextlib.contextmanager
    def taking_interrupts(self) -> Iterator[None]:
        """The first lets the child save, which may need answers from here. The second kills it."""

        def interrupt(_number: int, _frame: object) -> None:
            if self.interrupted:
                self._process.kill()
                raise KeyboardInterrupt
            self.interrupted = True
            self._process.terminate()

        earlier = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(earlier):
            yield
            return
        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, earlier)

    def serve(self) -> None:
        """Until the child has ended. Its output goes first, so that a callback's own lines appear in their place."""
        output = self._process.stdout
        assert output
        while True:
            ended, poll = self._process.poll() is not None, select.poll()
            poll.register(output, select.POLLIN)
            if not self._connection.closed:
                poll.register(self._connection, select.POLLIN)
            ready = dict(poll.poll(0 if ended else 1000 * _POLL_SECONDS))
            if output.fileno() in ready:
                if not (data := os.read(output.fileno(), 1 << 16)):
                    return
                self._show(self._decoder.decode(data))
            elif ended:
                return
            elif ready:
                self._answer()

    def _show(self, text: str) -> None:
        self.output = (self.output + text)[-_KEPT_CHARACTERS:]
        print(text, end="", file=sys.stderr, flush=True)

    def _answer(self) -> None:
        try:
            key, *arguments = json.loads(self._connection.recv_bytes())
        except (OSError, EOFError):
            self._connection.close()
            return
        reply: tuple[float | None, str | None]
        try:
            if isinstance(key, str):
                reply = measured(self._hooks.metrics[key], *arguments), None
            else:
                reply = asks_to_stop(self._hooks.callbacks[key][1], *arguments), None
        except HookFailure as failure:
            reply = None, str(failure)
        with contextlib.suppress(OSError):  # The child's exit code will say why it has gone.
            self._connection.send_bytes(json.dumps(reply).encode())
