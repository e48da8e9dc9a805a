"""The settings of a process that the command line owns. A program that imports Lockstep keeps its own."""

import io
import logging
import os
import sys
import warnings

from data_gen.base.console import console
from data_gen.storage.copies import with_urls

is_owned = False


class _ConsoleHandler(logging.Handler):
    """Prints through the shared console, so that lines appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        text = with_urls(f"Warning: {record.getMessage()}" if warning else record.getMessage())
        console.print(text, style="yellow" if warning else None, soft_wrap=True)


def prepare_process(verbose: bool) -> None:
    """Takes over logging and the text streams, and lets `start_tensorflow` tune the process."""
    global is_owned
    is_owned = True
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
        logging.getLogger().setLevel(logging.WARNING)  # absl lowers it, so the Hub's client would log each request.
        for name in ("tensorflow", "absl", "sacrebleu"):
            logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
        for name in ("botocore", "aiobotocore", "gcsfs"):  # Their errors reach the user as Lockstep's own messages.
            logging.getLogger(name).setLevel(logging.CRITICAL)
        warnings.simplefilter("ignore")


def discard_output(descriptor: int) -> None:
    with open(os.devnull, "wb") as sink:  # noqa: PTH123
        os.dup2(sink.fileno(), descriptor)


def open_closed_streams() -> None:
    """After `>&-`, Python has no stdout, and the next file to be opened would get its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
