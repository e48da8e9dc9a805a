"""Process-wide settings that must be made before TensorFlow is imported."""

import ctypes
import io
import logging
import os
import sys
import warnings

from app.runtime.xla_flags import xla_flags
from data_gen.base.console import console
from data_gen.base.machine import available_cores

_MOST_CPU_BATCHES = 8  # Decoded at once. Each needs memory of its own.
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4
_batch_on_each_core = False


class _ConsoleHandler(logging.Handler):
    """Prints through the shared console, so that lines appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        text = f"Warning: {record.getMessage()}" if warning else record.getMessage()
        console.print(text, style="yellow" if warning else None, soft_wrap=True)


def prepare_process(verbose: bool) -> None:
    """Sets up logging and text streams, and TensorFlow's environment."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    for name in ("app", "data_gen"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [_ConsoleHandler()], False
        logger.setLevel(logging.INFO)
    if not verbose:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        logging.disable(logging.DEBUG)
        for name in ("tensorflow", "absl", "sacrebleu"):
            logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
        warnings.simplefilter("ignore")


def prepare_for_decoding(batches: float) -> None:
    """Tunes TensorFlow, before it loads, for a process that only decodes and has that many batches at hand."""
    global _batch_on_each_core
    # oneDNN keeps a kernel for every shape, and a search meets new shapes all the time: memory would creep up.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    if available_cores() <= min(batches, _MOST_CPU_BATCHES) and "TF_NUM_INTRAOP_THREADS" not in os.environ:
        os.environ["TF_NUM_INTRAOP_THREADS"] = "1"  # Sharing out each operation would only cost time.
        _batch_on_each_core = True


def cpu_batches() -> int:
    """How many batches to decode at once. A search is a chain of small operations, which leaves cores idle."""
    return available_cores() if _batch_on_each_core else min(available_cores(), 2)


def load_tensorflow() -> None:
    """Imports TensorFlow with the settings that make it fast, and without its banner if logs are off."""
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on AMD, where it also helps.
    os.environ["XLA_FLAGS"] = xla_flags()
    _keep_freed_memory()
    saved = os.dup(2)
    try:
        if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3":
            with open(os.devnull, "wb") as sink:  # noqa: PTH123
                os.dup2(sink.fileno(), 2)
        import tensorflow  # noqa: F401
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor to the kernel, only to fault it in again next step."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        mallopt(_M_MMAP_MAX, 0)  # A threshold is not enough: what outgrows a thread's heap would still be mapped.
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
        mallopt(_M_TOP_PAD, 1 << 26)  # A whole heap of a thread. With less, an empty one is unmapped.
