"""Runs a job over every batch of a corpus, on several processes, with the results in order."""

import collections
import contextlib
import hashlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

from data_gen.base.console import progress
from data_gen.base.machine import available_cores
from data_gen.build.cleaning import CorpusReport, Pairs, Survey, Tally, normalised
from data_gen.corpora.batch import Batch
from data_gen.corpora.corpus import read_batches
from data_gen.corpora.specs import CorpusFiles
from data_gen.options import DataOptions
from data_gen.text.directions import Task
from data_gen.text.languages import Direction

Result = TypeVar("Result")
# Takes a normalised batch, from which it may drop pairs, and the task that they are for.
Job = Callable[[Pairs, Task], Result]
_Outcome = tuple[Any, int, bytes, Tally, Tally]

# Below these, starting processes takes longer than the work they would save.
_POOL_BYTES = 4_000_000
_POOL_PAIRS = 50_000
# One process reads for all the others, and cannot feed more than about this many.
_MOST_PROCESSES = 16

_job: Job[Any] | None


def cores(options: DataOptions) -> int:
    return options.data_processes or min(available_cores(), _MOST_PROCESSES)


def scan(
    verb: str,
    corpora: Sequence[CorpusFiles],
    options: DataOptions,
    job: Job[Result] | None = None,
    surveys: Mapping[str, Survey] | None = None,
    collect: Callable[[Result], None] = lambda _: None,
) -> dict[str, CorpusReport]:
    """One pass over the corpora, which hands each result of the job to `collect`."""
    reports = {files.name: CorpusReport() for files in corpora}
    with workers(verb, corpora, options, job, surveys or {}) as results:
        for files in corpora:
            for result in results(files, files.task, reports[files.name]):
                collect(result)
    return reports


@contextlib.contextmanager
def workers(
    verb: str,
    corpora: Sequence[CorpusFiles],
    options: DataOptions,
    job: Job[Result] | None,
    surveys: Mapping[str, Survey],
    hashes: bool = True,
) -> Iterator[Callable[[CorpusFiles, Task, CorpusReport], Iterator[Result]]]:
    """Yields a function that gives the job's results for a corpus, and fills in its report.

    `verb` labels the bar. Without `hashes`, the report's `text_digest` means nothing.
    """
    is_small = sum(map(size_of, corpora)) < _POOL_BYTES or (options.limit or _POOL_PAIRS) < _POOL_PAIRS
    count = 1 if is_small and not options.data_processes else cores(options)

    def outcomes(files: CorpusFiles, task: Task, report: CorpusReport) -> Iterator[_Outcome]:
        running: collections.deque[Future[_Outcome]] = collections.deque()  # Executor.map would read all ahead.
        survey, start = surveys.get(files.name, Survey()), 0
        with progress(f"{verb} {files.name}", size_of(files)) as advance:
            for batch in read_batches(files, options, advance, report.reading):
                report.places.add(batch)
                part, start = survey.part(start, start + len(batch)), start + len(batch)
                if pool is None:
                    yield _run(job, batch, task, part, files.direction, hashes)
                    continue
                running.append(pool.submit(_work, batch, task, part, files.direction, hashes))
                if len(running) > 3 * count:
                    yield running.popleft().result()
            yield from (future.result() for future in running)

    def results(files: CorpusFiles, task: Task, report: CorpusReport) -> Iterator[Result]:
        digest = hashlib.sha256()
        for result, read, content, dropped, repaired in outcomes(files, task, report):
            report.read += read
            digest.update(content)
            report.dropped.merge(dropped)
            report.repaired.merge(repaired)
            yield result
        report.text_digest = digest.hexdigest()

    with processes(count, job) as pool:
        yield results


@contextlib.contextmanager
def processes(count: int, job: Job[Any] | None = None) -> Iterator[ProcessPoolExecutor | None]:
    """Yields None where this process is to do the work itself."""
    if count <= 1:
        yield None
        return
    context = multiprocessing.get_context("spawn")  # Forking is unsafe once TensorFlow has started its threads.
    jobs = context.Queue()  # As an argument, a large job would make each process wait for the last one's imports.
    jobs.cancel_join_thread()
    pool = ProcessPoolExecutor(count, context, _start, (jobs,))
    try:
        for _ in range(count):
            jobs.put(job)
            pool.submit(int)  # Starts a process.
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        jobs.close()


def size_of(files: CorpusFiles) -> int:
    return sum(path.stat().st_size for path in files.paths)


def _start(jobs: "multiprocessing.Queue[Job[Any] | None]") -> None:
    global _job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _job = jobs.get()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(batch: Batch, task: Task, survey: Survey, direction: Direction, hashes: bool) -> _Outcome:
    return _run(_job, batch, task, survey, direction, hashes)


def _run(job: Job[Any] | None, batch: Batch, task: Task, survey: Survey, way: Direction, hashes: bool) -> _Outcome:
    pairs = normalised(batch, survey.repairs, way, survey.sound)
    pairs.verdicts = survey.verdicts
    return job and job(pairs, task), len(batch), pairs.content() if hashes else b"", pairs.dropped, pairs.repaired
