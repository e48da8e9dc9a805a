"""How a command ends when it is told to: by a signal, a closed terminal, a lost peer or a step that hangs.

Running the same command again continues from each of these.
"""

import contextlib
import errno
import io
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from app.cluster.children import Failure
from app.runtime import process
from data_gen.base.errors import RETRY, Interrupted

# Schedulers send the last three as a warning that a job's time is nearly over.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
_NOTICE_SECONDS, _CLEAN_UP_SECONDS, _TICK_SECONDS = 2, 30, 0.5
# What TensorFlow puts around a message: where the operation was defined, its name, and advice that does not apply.
_WRAPPING = re.compile(
    r'^(Graph execution error:|Detected at node .*|  File ".*|The error could be from .*)$|\{\{function_node .*?\}\}',
    re.MULTILINE,
)
_LONGEST_CAUSE = 2000  # Kubernetes keeps about as much of a failed container's log.


class Terminated(BaseException):
    """Raised by a stop signal, as KeyboardInterrupt is by Ctrl-C. Its argument is the signal's number."""


def cause_of(error: Exception) -> str:
    """An error's text in one line."""
    text = " ".join(_WRAPPING.sub("", str(getattr(error, "message", error))).split()) or type(error).__name__
    return text[:_LONGEST_CAUSE].rstrip(".")


def on_stop_signals(handler: Callable[[int, Any], None] | signal.Handlers, *others: int) -> None:
    for number in (*_STOP_SIGNALS, *others):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # `nohup` ignores it.
            signal.signal(number, handler)


def raise_on_stop_signals() -> None:
    """Makes a stop signal, or the loss of stderr, raise `Terminated`, so that `finally` clauses run."""
    on_stop_signals(_terminate)
    received, sent = os.pipe()
    os.set_blocking(sent, False)
    signal.set_wakeup_fd(sent)
    threading.Thread(target=_exit_if_unnoticed, args=(received,), daemon=True).start()
    sys.stderr = io.TextIOWrapper(_Stderr(2, "w", closefd=False), "utf-8", "backslashreplace", write_through=True)


def _terminate(number: int, _frame: object) -> None:
    on_stop_signals(_terminate_unless_cleaning_up)
    signal.alarm(_CLEAN_UP_SECONDS)
    raise Terminated(number)


def _terminate_unless_cleaning_up(number: int, _frame: object) -> None:
    """A closing terminal sends two signals, and the second must not end the clean-up."""
    error = sys.exception()
    while error and not isinstance(error, Terminated):
        error = error.__context__
    if not error:
        raise Terminated(number)


def _exit_if_unnoticed(received: int) -> None:
    """Python runs no handler while the main thread waits in native code, as it does for a collective."""
    while number := os.read(received, 1)[0]:
        time.sleep(_NOTICE_SECONDS)
        if signal.getsignal(number) is _terminate:
            os._exit(128 + number)
        if signal.getsignal(number) is _terminate_unless_cleaning_up:
            os.kill(os.getpid(), number)  # A finalizer or a library's import may have swallowed the exception.


class _Stderr(io.FileIO):
    """Turns a closed pipe or terminal into SIGHUP, so that a log line never fails in the middle of a save."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
        process.discard_output(self.fileno())
        os.kill(os.getpid(), signal.SIGHUP)
        return len(data)


class StopRequest:
    """Notes stop signals and Ctrl-C, so that work can end at a safe point. A second Ctrl-C ends it at once."""

    def __init__(self) -> None:
        self.signal_number = 0

    def listen(self) -> None:
        on_stop_signals(self._note, signal.SIGINT)

    def _note(self, number: int, _frame: object) -> None:
        self.signal_number = number
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    @property
    def exit_code(self) -> int:
        return 128 + (self.signal_number or signal.SIGTERM)

    def check(self) -> None:
        if self.signal_number:
            raise Interrupted("Interrupted.", self.exit_code)


class Watchdog:
    """Ends the process when a step hangs. A stuck collective or GPU cannot be interrupted, and heartbeats go on."""

    def __init__(self, seconds: float) -> None:
        self._limit = seconds
        self._watched: list[str] = []  # Another list for each step.
        self._thread: threading.Thread | None = None

    @contextlib.contextmanager
    def watching(self, step: str) -> Iterator[None]:
        if self._limit and process.is_owned and not self._thread:  # A program that imports Lockstep is never ended.
            self._thread = threading.Thread(target=self._watch, daemon=True)
            self._thread.start()
        self._watched = [step]
        try:
            yield
        finally:
            self._watched = []

    def _watch(self) -> None:
        watched, seconds = self._watched, 0.0
        while not (watched and seconds >= self._limit):
            time.sleep(_TICK_SECONDS)  # Ticks, unlike a clock, leave out the time for which the process was paused.
            watched, seconds = self._watched, seconds + _TICK_SECONDS if self._watched is watched else 0
        message = (
            f"{watched[0]} did not end within --step_timeout={self._limit:g} s: a device or a collective hangs. "
            "Run the same command again to continue from the last checkpoint. If steps really take so long, raise "
            "that flag."
        )
        try:
            print(f"Error: {message}", file=sys.stderr, flush=True)
            Failure(RETRY, message).tell_parent()
        finally:
            os._exit(RETRY)
