"""What is learnt of a whole corpus before any of it is used: the repairs that it needs, and a verdict on each pair."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from data_gen.base.console import progress
from data_gen.base.errors import UserError
from data_gen.build.cleaning import CorpusReport, Pairs, Survey, normalised
from data_gen.build.workers import size_of, workers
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
    styles = [
        health.of_set(each.name, each.sources, each.references) for each in sets if each.direction == options.direction
    ]
    surveys = {}
    for files in corpora:
        found, judge = _learn(files, styles, options, is_cut)
        _judge(files, found, judge, options)
        if fine_tunes and found.health.rows <= _MOST_CORRECTIONS:  # A correction may say "leave this as it is".
            found.verdicts = np.where(found.verdicts == VERDICTS.index(UNTRANSLATED), 0, found.verdicts)
        elif not options.keep_copies:
            found.warnings += copy_warnings(files.name, found.health.pairs)
        surveys[files.name] = found
    return surveys


def _learn(
    files: CorpusFiles, sets: Sequence[health.Health], options: DataOptions, is_cut: bool
) -> tuple[Survey, Judge]:
    few, many = health.Sample(), health.Sample(None, *_SAMPLE)
    with progress(f"Surveying {files.name}", size_of(files)) as advance:
        for batch in read_batches(files, options, advance):
            few.add(batch)
            many.add(batch)
    repairs = health.repairs_for(few, sets, options.repairs, is_cut)
    found = Survey(repairs, health=health.examine(files.name, few, is_set=False, repairs=repairs))
    # A tag may stand for other languages than the dataset's.
    is_stated = files.name not in options.tags or files.is_synthetic(options.tags[files.name])
    if is_stated and not options.allow_misaligned:
        check_order(f"Corpus {files.name}", found.health.pairs, options.direction)
    pairs = normalised(Batch(range(len(many.rows)), many.columns), repairs, options.direction)
    wanted = [pair for each in sets for pair in each.pairs]
    learns = options.filter or not options.allow_misaligned
    languages = options.direction if is_stated else (None, None)
    return found, Judge(list(zip(*pairs.kept_text(), strict=True)), languages, wanted, learns)


def _judged(judge: Judge, pairs: Pairs, _task: Task) -> tuple[np.ndarray, np.ndarray]:
    return judge.judge(pairs.sources, pairs.targets)


def _judge(files: CorpusFiles, found: Survey, judge: Judge, options: DataOptions) -> None:
    report, ranges, parts, filled = CorpusReport(), list[Range](), [np.zeros(0, np.uint8)], 0
    if size_of(files) < 100_000:  # Each corpus has a judge of its own, and so would start processes of its own.
        options = dataclasses.replace(options, data_processes=1)
    with workers("Filtering", [files], options, functools.partial(_judged, judge), {files.name: found}) as results:
        for verdicts, signs in _in_parts(results(files, Task(options.direction), report)):
            start = sum(map(len, parts))
            here = find_ranges(signs, judge.misaligned_share)
            ranges += [Range(start + each.start, start + each.stop, each.offset) for each in here]
            filled += int(signs[:, :2].all(axis=1).sum())
            if not options.filter:
                verdicts[verdicts != VERDICTS.index(UNTRANSLATED)] = 0
            parts.append(verdicts)
    found.verdicts = np.concatenate(parts)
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


def _in_parts(results: Iterator[tuple[np.ndarray, np.ndarray]]) -> Iterator[list[np.ndarray]]:
    """Joins the batches' arrays, and cuts them at the same rows however the file was batched."""
    waiting, rows = [], 0
    for result in results:
        waiting.append(result)
        rows += len(result[0])
        while rows >= 1.5 * _PART_ROWS:  # So the last part is not short.
            verdicts, signs = map(np.concatenate, zip(*waiting, strict=True))
            yield [verdicts[:_PART_ROWS].copy(), signs[:_PART_ROWS]]
            waiting, rows = [(verdicts[_PART_ROWS:], signs[_PART_ROWS:])], rows - _PART_ROWS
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
