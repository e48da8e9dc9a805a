"""The one console on stderr that log lines, tables and progress bars share."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# Users' text passes through this console, so nothing in it may be read as markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False)

_LOG_SECONDS = 30


def new_bar() -> Progress:
    """A transient bar whose task has a `note` field, shown after the time left."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


@contextlib.contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yields a function that adds to the work done: a bar on a terminal, an occasional line in a log."""
    with new_bar() as bar:
        task = bar.add_task(description, total=total, note="")
        logged = time.monotonic()

        def advance(amount: float) -> None:
            nonlocal logged
            bar.advance(task, amount)
            if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                done = bar.tasks[0].completed
                share = f"{done / total:.0%}" if total else f"{done:,.0f}"
                logging.getLogger(__name__).info("%s: %s", description, share)

        yield advance
