"""Runs a job over every batch of a corpus, on several processes, with the results in order."""

import collections
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, Generic, TypeVar

from data_gen.base.console import progress
from data_gen.base.machine import available_cores
from data_gen.corpora.batch import Batch
from data_gen.corpora.corpus import read_batches
from data_gen.corpora.specs import CorpusFiles
from data_gen.options import DataOptions

Result = TypeVar("Result")
# Takes a batch, and the tag of its corpus.
Job = Callable[[Batch, str | None], Result]

# Below these, starting processes takes longer than the work they would save.
_POOL_BYTES = 4_000_000
_POOL_PAIRS = 50_000
# One process reads for all the others, and cannot feed more than about this many.
_MOST_PROCESSES = 16

_job: Job[Any]


def cores(options: DataOptions) -> int:
    return options.data_processes or min(available_cores(), _MOST_PROCESSES)


class Workers(Generic[Result], contextlib.AbstractContextManager["Workers[Result]"]):
    def __init__(self, job: Job[Result], corpora: Sequence[CorpusFiles], options: DataOptions) -> None:
        self._job, self._options = job, options
        is_small = sum(map(_size, corpora)) < _POOL_BYTES or (options.limit or _POOL_PAIRS) < _POOL_PAIRS
        self._count = 1 if is_small and not options.data_processes else cores(options)
        self._pool = None
        if self._count > 1:
            # Forking is unsafe once TensorFlow has started its threads.
            self._pool = ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _start, (job,))

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def run(self, verb: str, files: CorpusFiles) -> Iterator[Result]:
        tag = self._options.tags.get(files.name)
        with progress(f"{verb} {files.name}", _size(files)) as advance:
            yield from self._map(read_batches(files, self._options, advance), tag)

    def _map(self, batches: Iterable[Batch], tag: str | None) -> Iterator[Result]:
        # Executor.map would read the whole corpus ahead.
        running: collections.deque[Future[Result]] = collections.deque()
        for batch in batches:
            if self._pool is None:
                yield self._job(batch, tag)
                continue
            running.append(self._pool.submit(_work, batch, tag))
            if len(running) > 3 * self._count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _size(files: CorpusFiles) -> int:
    return sum(path.stat().st_size for path in files.paths)


def _start(job: Job[Any]) -> None:
    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(batch: Batch, tag: str | None) -> Any:
    return _job(batch, tag)
