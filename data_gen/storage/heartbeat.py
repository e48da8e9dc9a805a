"""A sign of life for other processes, which goes on however long the work itself is busy."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

_log = logging.getLogger(__name__)

_LAST_BEAT_INTERVALS = 3


@contextlib.contextmanager
def heartbeat(beat: Callable[[], object], seconds: float) -> Iterator[None]:
    """Calls `beat` from a thread every so many seconds, until the block ends. One that fails is skipped."""
    ended = threading.Event()

    def keep_beating() -> None:
        while not ended.wait(seconds):
            try:
                beat()
            except Exception:  # Were this thread to end, a live process would be taken for dead.
                _log.debug("A sign of life was not given.", exc_info=True)

    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        # A beat under way would undo the caller's clean-up. But one that hangs must not hold up the exit.
        thread.join(_LAST_BEAT_INTERVALS * seconds)
