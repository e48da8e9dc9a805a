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
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

from app.cluster.children import Failure, Message, parent_connection, receive, start_train, when_orphaned
from app.cluster.local_workers import is_local_worker
from app.hooks.abandoning import Abandoned
from app.hooks.callbacks import HookFailure, Hooks
from data_gen.base.errors import RETRY, RunFailure, TemporaryError, UserError
from data_gen.storage.stored import INVALID

_VARIABLE = "LOCKSTEP_CALLER"
_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 1.5  # Less than the child has, so that it gets its reply.


class _Call(Message):
    function: int | str  # A callback's number, or a metric's name.
    arguments: Sequence[Any]


class _Reply(Message):
    value: bool | float | None = None
    failure: str | None = None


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
        if not is_local_worker():  # Which follows its launcher.
            when_orphaned(lambda: os.kill(os.getpid(), signal.SIGTERM))

    def add_to(self, hooks: Hooks) -> None:
        """On the chief."""
        del os.environ[_VARIABLE]  # A command that a callback starts is not the program's.
        connection = parent_connection()
        assert connection

        def call(function: int | str, *arguments: Any) -> Any:
            try:
                _Call(function, arguments).send(connection)
                reply = receive(connection, _Reply)
            except (OSError, EOFError):
                raise HookFailure("the program that called train() no longer answers") from None
            except Abandoned:
                connection.close()  # Its late reply would be taken for that to the next call.
                raise
            if reply.failure:
                raise HookFailure(reply.failure)
            return reply.value

        hooks.callbacks += [(name, functools.partial(call, number)) for number, name in enumerate(self.callbacks)]
        hooks.metrics |= {name: functools.partial(call, name) for name in self.metrics}


def train_in_child(arguments: Sequence[str], hooks: Hooks) -> None:
    """Runs the command to its end, shows its output, answers its calls, and raises the error that ended it."""
    connection, theirs = multiprocessing.Pipe()
    caller = Caller(theirs.fileno(), [name for name, _ in hooks.callbacks], list(hooks.metrics))
    own = {_VARIABLE: json.dumps(dataclasses.asdict(caller)), "PYTHONUNBUFFERED": "1", "TTY_COMPATIBLE": "0"}
    environment = os.environ | own
    environment.pop("FORCE_COLOR", None)  # Jupyter sets it, and it would make a pipe pass for a terminal.
    with theirs:
        process = start_train(arguments, environment, caller.descriptor, subprocess.PIPE)
    child = _Child(process, connection, hooks)
    with connection, process, child.taking_interrupts():
        try:
            child.serve()
        except BaseException:
            connection.close()
            process.terminate()
            child.serve()  # While it saves.
            raise
    if child.interrupted:
        raise KeyboardInterrupt
    if process.returncode:
        failure = child.failure or _unexplained(process.returncode)
        kind = UserError if failure.code == 2 else RunFailure if failure.code < RETRY else TemporaryError
        raise kind(failure.message)


def _unexplained(code: int) -> Failure:
    if code < 0:
        return Failure(128 - code, f"training was killed ({signal.strsignal(-code)}). Run it again to continue.")
    return Failure(code, f"training ended with exit code {code}. Its output may show why.")


class _Child:
    def __init__(self, process: subprocess.Popen[bytes], connection: Connection, hooks: Hooks) -> None:
        self._process, self._connection, self._hooks = process, connection, hooks
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.interrupted = False
        self.failure: Failure | None = None

    @contextlib.contextmanager
    def taking_interrupts(self) -> Iterator[None]:
        """The first lets the child save, which may need answers from here. The second kills it."""

        def interrupt(number: int, _frame: object) -> None:
            if self.interrupted:
                self._process.kill()
                raise KeyboardInterrupt
            self.interrupted, self._hooks.stop.signal_number = True, number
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
        output: Any = self._process.stdout
        while sources := [source for source in (output, self._connection) if not source.closed]:
            ended = self._process.poll() is not None  # A process that it started may still hold both open.
            ready = multiprocessing.connection.wait(sources, 0 if ended else _POLL_SECONDS)
            if output in ready:
                data = os.read(output.fileno(), 1 << 16)
                print(self._decoder.decode(data), end="", file=sys.stderr, flush=True)
                if not data:
                    output.close()
            elif ready:
                self._take_message()
            elif ended:
                return

    def _take_message(self) -> None:
        try:
            message = receive(self._connection, _Call | Failure)
        except (OSError, EOFError, *INVALID):  # The child is gone, perhaps in the middle of a message.
            self._connection.close()
            return
        if isinstance(message, Failure):
            self.failure = message
            return
        reply = self._answer(message)
        with contextlib.suppress(OSError):  # The child's exit code will say why it has gone.
            reply.send(self._connection)

    def _answer(self, call: _Call) -> _Reply:
        try:
            hooks, name = self._hooks, call.function
            function = hooks.metrics[name] if isinstance(name, str) else hooks.callbacks[name][1]
            return _Reply(hooks.call(function, *call.arguments, patience=_PATIENCE_SECONDS))
        except HookFailure as failure:
            return _Reply(failure=str(failure))
