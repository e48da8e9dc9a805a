"""Leaves a user's function that does not return once training has been told to stop, so that the run can be saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

_POLL_SECONDS = 0.1
_SIGNAL = signal.SIGURG  # Ignored by default, so one that comes too late does nothing.


class Abandoned(BaseException):
    """Is raised inside the function. As KeyboardInterrupt does, it passes `except Exception`."""


@contextlib.contextmanager
def abandoned_after(seconds: float, is_stopping: Callable[[], object]) -> Iterator[None]:
    """Raises `Abandoned` in the block, if that still runs so long after `is_stopping` has become true."""
    if threading.current_thread() is not threading.main_thread():  # Only that one takes signals.
        yield
        return
    ended, overdue, main = threading.Event(), threading.Event(), threading.get_ident()

    def watch() -> None:
        while not ended.wait(seconds if (stopping := is_stopping()) else _POLL_SECONDS):
            if stopping:
                overdue.set()
                signal.pthread_kill(main, _SIGNAL)

    def leave(_number: int, _frame: object) -> None:
        if overdue.is_set() and not ended.is_set():
            raise Abandoned

    earlier = signal.signal(_SIGNAL, leave)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        signal.signal(_SIGNAL, earlier or signal.SIG_DFL)
