"""What is learnt of a whole corpus before any of it is used: the repairs that it needs, and a verdict on each pair."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from data_gen.base.console import progress
from data_gen.base.errors import UserError
from data_gen.build.cleaning import CorpusReport, Pairs, Survey, normalised
from data_gen.build.workers import cores, processes, size_of, workers
from data_gen.checks import health
from data_gen.checks.filter.judge import MISALIGNED, SHIFTED, UNTRANSLATED, VERDICTS, Judge
from data_gen.checks.filter.ranges import Range, find_ranges
from data_gen.checks.languages import check_order, copy_warnings
from data_gen.corpora.batch import Batch
from data_gen.corpora.corpus import read_batches
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions
from data_gen.text.directions import Task

# The filter learns from at most so many pairs and characters, in runs of so many neighbours.
_SAMPLE = 150_000, 12_000_000, 16
_PART_ROWS = 500_000  # Ranges are looked for in so many rows at a time.
_MOST_LEARNERS = 4  # Each takes a few hundred megabytes.
_LEARNER_BYTES = 100_000  # A smaller corpus is not worth a process.
_POOL_BYTES = 10_000_000  # A smaller corpus is judged in about the time that processes take to start.
_LEAST_TO_REFUSE = 100
_MOST_CORRECTIONS = 2000
_MOST_NAMED = 12


def survey(
    corpora: Sequence[CorpusFiles],
    sets: Sequence[EvalSet],
    options: DataOptions,
    fine_tunes: bool,
    is_cut: bool = False,
) -> dict[str, Survey]:
    """Reads each corpus twice. One whose languages are swapped, or that is mostly not parallel, is refused.

    `is_cut` says that the vocabulary is a list of tokens, into which the text is rightly cut already.
    """
    read, surveys = {files.direction for files in corpora}, {}
    styles = [
        (each.direction, health.of_set(each.name, each.sources, each.references))
        for each in sets
        if each.direction in read
    ]
    sampled = (
        _sampled(files, [style for way, style in styles if way == files.direction], options, is_cut)
        for files in corpora
    )
    for files, (found, judge) in zip(corpora, _learnt(sampled, corpora, options), strict=True):
        _judge(files, found, judge, options)
        if fine_tunes and found.health.rows <= _MOST_CORRECTIONS:  # A correction may say "leave this as it is".
            found.verdicts = np.where(found.verdicts == VERDICTS.index(UNTRANSLATED), 0, found.verdicts)
        elif not options.keep_copies:
            found.warnings += copy_warnings(files.name, found.health.pairs)
        surveys[files.name] = found
    return surveys


def _learnt(
    sampled: Iterator[tuple[Survey, Callable[[], Judge]]], corpora: Sequence[CorpusFiles], options: DataOptions
) -> Iterator[tuple[Survey, Judge]]:
    """Of several corpora, the next ones are learnt in other processes while one is judged."""
    running: collections.deque[tuple[Survey, Callable[[], Judge]]] = collections.deque()
    count = min(sum(size_of(files) > _LEARNER_BYTES for files in corpora), cores(options), _MOST_LEARNERS)
    with processes(count) as pool:
        for found, learn in sampled:
            running.append((found, pool.submit(learn).result if pool else learn))
            if not pool or len(running) > count:
                found, learn = running.popleft()
                yield found, learn()
        yield from ((found, learn()) for found, learn in running)


def _sampled(
    files: CorpusFiles, sets: Sequence[health.Health], options: DataOptions, is_cut: bool
) -> tuple[Survey, Callable[[], Judge]]:
    few, many = health.Sample(), health.Sample(None, *_SAMPLE)
    with progress(f"Surveying {files.name}", size_of(files)) as advance:
        for batch in read_batches(files, options, advance):
            few.add(batch)
            many.add(batch)
    repairs = health.repairs_for(few, sets, options.repairs, is_cut)
    found = Survey(repairs, health=health.examine(files.name, few, is_set=False, repairs=repairs))
    # A tag may stand for other languages than the dataset's.
    is_stated = not files.tag or len(options.directions.pairs) > 1 or files.is_synthetic
    if is_stated and not options.allow_misaligned:
        check_order(f"Corpus {files.name}", found.health.pairs, files.direction)
    pairs = normalised(Batch(range(len(many.places)), many.columns), repairs, files.direction)
    wanted = [pair for each in sets for pair in each.pairs]
    learns = options.filter or not options.allow_misaligned
    languages = files.direction if is_stated else (None, None)
    return found, functools.partial(Judge, list(zip(*pairs.kept_text(), strict=True)), languages, wanted, learns)


def _judged(judge: Judge, pairs: Pairs, _task: Task) -> tuple[np.ndarray, ...]:
    return *judge.judge(pairs.sources, pairs.targets), pairs.sound


def _judge(files: CorpusFiles, found: Survey, judge: Judge, options: DataOptions) -> None:
    report, ranges, parts, filled = CorpusReport(), list[Range](), [np.zeros(0, np.uint8)], 0
    if size_of(files) < _POOL_BYTES:  # Each corpus has a judge of its own, and so would start processes of its own.
        options = dataclasses.replace(options, data_processes=1)
    job, sound = functools.partial(_judged, judge), [found.sound]
    with workers("Filtering", [files], options, job, {files.name: found}, hashes=False) as results:
        for verdicts, signs, are_sound in _in_parts(results(files, files.task, report)):
            start = sum(map(len, parts))
            here = find_ranges(signs, judge.misaligned_share)
            ranges += [Range(start + each.start, start + each.stop, each.offset) for each in here]
            filled += int(signs[:, :2].all(axis=1).sum())
            if not options.filter:
                verdicts[verdicts != VERDICTS.index(UNTRANSLATED)] = 0
            parts.append(verdicts)
            sound.append(are_sound)
    found.verdicts, found.sound = np.concatenate(parts), np.concatenate(sound)
    wrong = sum(each.size for each in ranges)
    is_parallel = wrong < _LEAST_TO_REFUSE or 2 * wrong <= filled
    described = [f"{files.name}: {text}" for text in _described(ranges, report)]
    if options.allow_misaligned:
        kept = [VERDICTS.index(MISALIGNED)] if is_parallel else range(VERDICTS.index(SHIFTED), len(VERDICTS))
        found.verdicts[np.isin(found.verdicts, kept)] = 0
        found.warnings += described
        return
    if not is_parallel:
        raise UserError(
            " ".join([f"Corpus {files.name} is refused, because most of it is not parallel.", *described[:5]])
            + " Mend the files, or pass --allow_misaligned to train on them as they are."
        )
    for each in ranges:
        found.verdicts[each.start : each.stop] = VERDICTS.index(MISALIGNED if each.offset is None else SHIFTED)
    found.warnings += [f"{text} They are left out." for text in described]
    found.notes += [_summary(judge)] if options.filter else []


def _in_parts(results: Iterator[Sequence[np.ndarray]]) -> Iterator[list[np.ndarray]]:
    """Joins the batches' arrays, and cuts them at the same rows however the file was batched."""
    waiting, rows = [], 0
    for result in results:
        waiting.append(result)
        rows += len(result[0])
        while rows >= 1.5 * _PART_ROWS:  # So the last part is not short.
            arrays = list(map(np.concatenate, zip(*waiting, strict=True)))
            yield [each[:_PART_ROWS].copy() for each in arrays]
            waiting, rows = [[each[_PART_ROWS:] for each in arrays]], rows - _PART_ROWS
    if waiting:
        yield list(map(np.concatenate, zip(*waiting, strict=True)))


def _described(ranges: list[Range], report: CorpusReport) -> list[str]:
    ranked = sorted(ranges, key=lambda each: -each.size)
    lines = [each.describe(report.places) for each in sorted(ranked[:_MOST_NAMED])]
    if rest := ranked[_MOST_NAMED:]:
        lines.append(f"shorter ranges do not match either ({len(rest)} more, with {sum(x.size for x in rest)} lines).")
    return lines


def _summary(judge: Judge) -> str:
    if judge.misaligned_share is None:
        return "the filter has too little evidence to tell misaligned or incomplete pairs, and keeps them"
    return f"the filter estimates that {judge.bad_share:.1%} of the pairs are bad"
