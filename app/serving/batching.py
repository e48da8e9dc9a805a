"""Gathers the segments of several requests into one call of the model, and lets short requests pass long ones."""

import asyncio
import collections
import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from app.translation.results import Translation
from app.translation.translator import Advance
from data_gen.text.segment import Segment

Ranked = list[Translation[Segment]]  # The translations of one segment, best first.
Route = Any  # Says how segments are translated. Those of one route can share a batch.
Translate = Callable[[list[Segment], Route, Advance], list[Ranked]]

_SHORT = 1000  # Characters. Each further queue takes requests that are up to ten times as long as the last one's.
_PATIENCE = 0.2  # The longest wait for a batch to fill, as a share of the time that the last one took.
_LONGEST_WAIT_SECONDS = 0.02


class QueueFull(Exception):
    pass


class _Abandoned(Exception):
    """Nobody waits for a batch any more."""


@dataclasses.dataclass(eq=False)
class _Job:
    segments: Sequence[Segment]
    route: Route
    answer: asyncio.Future[list[Ranked]]


class Batcher:
    """A request waits only behind those of about its own length. Use it from one event loop only."""

    def __init__(self, translate: Translate, lanes: int, batch_lines: int, most_characters: int) -> None:
        self._most_characters, self._characters = most_characters, 0  # Waiting or running.
        self._short = _Queue(translate, lanes, batch_lines)
        # A long request fills the engine by itself.
        self._long = collections.defaultdict[int, _Queue](lambda: _Queue(translate, 1, batch_lines))

    async def translate(self, segments: Sequence[Segment], route: Route) -> list[Ranked]:
        """Raises `QueueFull` at once where the text does not fit. Cancelling it drops the work."""
        if not segments:
            return []
        characters = sum(map(len, segments))
        if self._characters and self._characters + characters > self._most_characters:
            raise QueueFull
        queue = self._short if characters < _SHORT else self._long[int(math.log10(characters / _SHORT))]
        self._characters += characters
        try:
            return await queue.translate(segments, route)
        finally:
            self._characters -= characters


class _Queue:
    """Keeps up to `lanes` calls of `translate` running, each in a thread.

    A batch costs much the same time for one line as for several, and callers who have just been answered tend to
    ask again at once. So a free lane waits a moment for its share of the callers that were last seen. A lone
    caller is that share, and never waits.
    """

    def __init__(self, translate: Translate, lanes: int, batch_lines: int) -> None:
        self._translate, self._lanes, self._batch_lines = translate, lanes, batch_lines
        self._threads = ThreadPoolExecutor(lanes)
        self._waiting: collections.deque[_Job] = collections.deque()
        self._running: set[asyncio.Task[None]] = set()
        self._jobs = 0  # Waiting or running.
        self._share, self._patience = 1, 0.0
        self._timer: asyncio.TimerHandle | None = None

    async def translate(self, segments: Sequence[Segment], route: Route) -> list[Ranked]:
        job = _Job(segments, route, asyncio.get_running_loop().create_future())
        self._jobs += 1
        self._waiting.append(job)
        try:
            self._dispatch()
            return await job.answer
        finally:
            self._jobs -= 1
            if job in self._waiting:
                self._waiting.remove(job)

    def _dispatch(self, overdue: bool = False) -> None:
        if overdue:
            self._timer = None
        while self._waiting and len(self._running) < self._lanes:
            if not overdue and len(self._waiting) < min(self._share, self._batch_lines):
                self._timer = self._timer or asyncio.get_running_loop().call_later(self._patience, self._dispatch, True)
                return
            if self._timer:
                self._timer.cancel()
                self._timer = None
            self._running.add(asyncio.create_task(self._run(self._take())))

    def _take(self) -> list[_Job]:
        """The oldest jobs of one route. While another lane is free, the rest of a burst is left to it."""
        most = max(self._share, math.ceil(self._jobs / self._lanes))
        batch = [self._waiting.popleft()]
        room = self._batch_lines - len(batch[0].segments)
        for job in [job for job in self._waiting if job.route == batch[0].route][: most - 1]:
            if (room := room - len(job.segments)) < 0:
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
        def go_on(_done: float) -> None:
            if all(job.answer.cancelled() for job in batch):
                raise _Abandoned

        try:
            go_on(0)
            found = iter(self._translate([each for job in batch for each in job.segments], batch[0].route, go_on))
        except Exception as error:
            # One request must not fail the others.
            return [error] if len(batch) == 1 else [self._answers([job])[0] for job in batch]
        return [list(itertools.islice(found, len(job.segments))) for job in batch]
