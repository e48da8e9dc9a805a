"""Gathers the lines of several requests into one call of the model."""

import asyncio
import collections
import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from data_gen.text.segment import Segment

Ranked = list[Segment]  # The translations of one line, best first.

_PATIENCE = 0.2  # The longest wait for a batch to fill, as a share of the time that the last one took.
_LONGEST_WAIT_SECONDS = 0.02


class QueueFull(Exception):
    pass


@dataclasses.dataclass(eq=False)
class _Job:
    lines: Sequence[Segment]
    tag: str | None
    answer: asyncio.Future[list[Ranked]]


class Batcher:
    """Keeps up to `lanes` calls of `translate` running, each in a thread. Use it from one event loop only.

    A batch costs much the same time for one line as for several, and callers who have just been answered tend to
    ask again at once. So a free lane waits a moment for its share of the callers that were last seen. A lone
    caller is that share, and never waits.
    """

    def __init__(
        self,
        translate: Callable[[list[Segment], str | None], list[Ranked]],
        lanes: int,
        batch_lines: int,
        most_characters: int,
    ) -> None:
        self._translate, self._lanes = translate, lanes
        self._batch_lines, self._most_characters = batch_lines, most_characters
        self._threads = ThreadPoolExecutor(lanes)
        self._waiting: collections.deque[_Job] = collections.deque()
        self._running: set[asyncio.Task[None]] = set()
        self._jobs = self._characters = 0  # Waiting or running.
        self._share, self._patience = 1, 0.0
        self._timer: asyncio.TimerHandle | None = None

    async def translate(self, lines: Sequence[Segment], tag: str | None = None) -> list[Ranked]:
        """Raises `QueueFull` at once where the lines do not fit."""
        if not lines:
            return []
        characters = sum(map(len, lines))
        if self._jobs and self._characters + characters > self._most_characters:
            raise QueueFull
        job = _Job(lines, tag, asyncio.get_running_loop().create_future())
        self._jobs, self._characters = self._jobs + 1, self._characters + characters
        self._waiting.append(job)
        try:
            self._dispatch()
            return await job.answer
        finally:
            self._jobs, self._characters = self._jobs - 1, self._characters - characters

    def _dispatch(self, overdue: bool = False) -> None:
        while self._waiting and len(self._running) < self._lanes:
            if not overdue and len(self._waiting) < min(self._share, self._batch_lines):
                self._timer = self._timer or asyncio.get_running_loop().call_later(self._patience, self._dispatch, True)
                return
            if self._timer:
                self._timer.cancel()
                self._timer = None
            self._running.add(asyncio.create_task(self._run(self._take())))

    def _take(self) -> list[_Job]:
        """The oldest jobs of one tag. While another lane is free, the rest of a burst is left to it."""
        most = max(self._share, math.ceil(self._jobs / self._lanes))
        batch = [self._waiting.popleft()]
        room = self._batch_lines - len(batch[0].lines)
        for job in [job for job in self._waiting if job.tag == batch[0].tag][: most - 1]:
            if (room := room - len(job.lines)) < 0:
                break
            self._waiting.remove(job)
            batch.append(job)
        return batch

    async def _run(self, batch: list[_Job]) -> None:
        started = time.monotonic()
        answers = await asyncio.get_running_loop().run_in_executor(self._threads, self._answers, batch)
        self._share = math.ceil(self._jobs / self._lanes)
        self._patience = min(_PATIENCE * (time.monotonic() - started), _LONGEST_WAIT_SECONDS)
        for job, answer in zip(batch, answers, strict=True):
            if job.answer.cancelled():
                continue
            if isinstance(answer, Exception):
                job.answer.set_exception(answer)
            else:
                job.answer.set_result(answer)
        self._running -= {asyncio.current_task()}
        self._dispatch()

    def _answers(self, batch: list[_Job]) -> list[list[Ranked] | Exception]:
        try:
            found = iter(self._translate([line for job in batch for line in job.lines], batch[0].tag))
        except Exception as error:
            # One request must not fail the others.
            return [error] if len(batch) == 1 else [self._answers([job])[0] for job in batch]
        return [list(itertools.islice(found, len(job.lines))) for job in batch]
