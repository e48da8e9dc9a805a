"""Runs a job over every batch of a corpus, on several processes, with the results in order."""

import collections
import contextlib
import hashlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

from data_gen.base.console import progress
from data_gen.base.machine import available_cores
from data_gen.build.cleaning import Findings, Screened, Tally, normalised
from data_gen.corpora.batch import Batch
from data_gen.corpora.corpus import read_batches
from data_gen.corpora.specs import CorpusFiles
from data_gen.options import DataOptions
from data_gen.text.directions import Task

Result = TypeVar("Result")
# Takes a normalised batch, from which it may drop pairs, and the task that they are for.
Job = Callable[[Screened, Task], Result]
_Outcome = tuple[Any, int, bytes, Tally, Tally]

# Below these, starting processes takes longer than the work they would save.
_POOL_BYTES = 4_000_000
_POOL_PAIRS = 50_000
# One process reads for all the others, and cannot feed more than about this many.
_MOST_PROCESSES = 16

_job: Job[Any]


def cores(options: DataOptions) -> int:
    return options.data_processes or min(available_cores(), _MOST_PROCESSES)


@contextlib.contextmanager
def workers(
    job: Job[Result], verb: str, corpora: Sequence[CorpusFiles], options: DataOptions
) -> Iterator[Callable[..., Iterator[Result]]]:
    """Yields a function that gives the job's results for a corpus, and fills in its findings. `verb` labels the bar.

    The function may be given a task in place of the corpus's own.
    """
    is_small = sum(map(_size, corpora)) < _POOL_BYTES or (options.limit or _POOL_PAIRS) < _POOL_PAIRS
    count = 1 if is_small and not options.data_processes else cores(options)
    # Forking is unsafe once TensorFlow has started its threads.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start, (job,)) if count > 1 else None

    def outcomes(files: CorpusFiles, found: Findings, task: Task) -> Iterator[_Outcome]:
        running: collections.deque[Future[_Outcome]] = collections.deque()  # Executor.map would read all ahead.
        with progress(f"{verb} {files.name}", _size(files)) as advance:
            for batch in read_batches(files, options, advance, found.account):
                found.places.add(batch)
                if found.sample:
                    found.sample.add(batch)
                if pool is None:
                    yield _run(job, batch, task, options.repairs)
                    continue
                running.append(pool.submit(_work, batch, task, options.repairs))
                if len(running) > 3 * count:
                    yield running.popleft().result()
            yield from (future.result() for future in running)

    def results(files: CorpusFiles, found: Findings, task: Task | None = None) -> Iterator[Result]:
        digest = hashlib.sha256()
        task = task or Task(options.direction, options.tags.get(files.name))
        for result, read, content, dropped, repaired in outcomes(files, found, task):
            found.read += read
            digest.update(content)
            found.dropped.merge(dropped)
            found.repaired.merge(repaired)
            yield result
        found.text_digest = digest.hexdigest()

    try:
        yield results
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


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


def _work(batch: Batch, task: Task, repairs: Sequence[str]) -> _Outcome:
    return _run(_job, batch, task, repairs)


def _run(job: Job[Any], batch: Batch, task: Task, repairs: Sequence[str]) -> _Outcome:
    screened = normalised(batch, repairs)
    return job(screened, task), len(batch), screened.content(), screened.dropped, screened.repaired
