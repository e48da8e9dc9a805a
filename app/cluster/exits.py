"""How a command ends when it is told to: by a signal, a closed terminal or a lost peer.

Running the same command again continues from each of these.
"""

import errno
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from app.runtime.process import discard_output

# Kubernetes retries the codes from 128 up, and 128 itself stands for no signal.
RETRY = 128

# Schedulers send the last three as a warning that a job's time is nearly over.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
_NOTICE_SECONDS, _CLEAN_UP_SECONDS = 2, 30


class Interrupted(Exception):
    """Ends the command with a code of 128 or above."""

    def __init__(self, message: str, code: int = RETRY) -> None:
        super().__init__(message)
        self.code = code


class Terminated(BaseException):
    """Raised by a stop signal, as KeyboardInterrupt is by Ctrl-C. Its argument is the signal's number."""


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
    on_stop_signals(signal.SIG_IGN)  # A closing terminal sends two signals, and the second would end the clean-up.
    signal.alarm(_CLEAN_UP_SECONDS)
    raise Terminated(number)


def _exit_if_unnoticed(received: int) -> None:
    """Python runs no handler while the main thread waits in native code, as it does for a collective."""
    while number := os.read(received, 1)[0]:
        time.sleep(_NOTICE_SECONDS)
        if signal.getsignal(number) is _terminate:
            os._exit(128 + number)


class _Stderr(io.FileIO):
    """Turns a closed pipe or terminal into SIGHUP, so that a log line never fails in the middle of a save."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
        discard_output(self.fileno())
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
