"""Draws the dev set of --hold_out from the training text, in one pass whose memory depends only on the set's size."""

import functools
import heapq
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from data_gen.base.errors import UserError
from data_gen.build.cleaning import TOO_LONG, Cleaner, Pairs, Survey, nothing_left
from data_gen.build.eval_sets import SetReport
from data_gen.build.workers import scan
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions
from data_gen.text.directions import Task
from data_gen.text.lines import normalise

NAME = "held_out"


class _Pair(NamedTuple):
    key: int
    source: str  # Normalised.
    row: tuple[str, str]  # As it was read, or else as it was repaired.
    tag: str


def is_held_out(name: str) -> bool:
    return name.partition(".")[0] == NAME


def eligible(corpora: Sequence[CorpusFiles], tags: Mapping[str, str]) -> list[CorpusFiles]:
    """A tag marks text that differs from what will be translated, unless every corpus has one."""
    real = [files for files in corpora if not files.is_synthetic(tags.get(files.name))]
    return [files for files in real if files.name not in tags] or real


def draw(
    corpora: Sequence[CorpusFiles],
    surveys: Mapping[str, Survey],
    cleaner: Cleaner,
    options: DataOptions,
    set_reports: dict[str, SetReport],
) -> list[EvalSet]:
    """The clean pairs with the smallest seeded hashes, no two of one source, as one set for each tag."""
    count, corpora = options.hold_out, eligible(corpora, options.tags)
    if not corpora:
        raise UserError("--hold_out needs real translations, but every corpus is synthetic. Give --dev instead.")
    smallest: list[_Pair] = []

    def collect(pairs: list[_Pair]) -> None:
        # Twice as many are kept, to tell whether as much is left for training.
        smallest[:] = _smallest([*smallest, *pairs], 2 * count)

    job = functools.partial(_candidates, cleaner, options)
    reports = scan("Holding out of", corpora, options, job, surveys, collect)
    if not smallest:
        raise nothing_left(reports)
    if len(smallest) < 2 * count:
        raise UserError(
            f"--hold_out={count} would take over half of the {len(smallest):,} different sources that are left of "
            f"{', '.join(reports)} after cleaning. Give at most --hold_out={len(smallest) // 2}, or give --dev."
        )
    sets = []
    for tag in sorted({pair.tag for pair in smallest[:count]}):
        name, rows = (
            f"{NAME}.{tag}" if tag else NAME,
            [pair.row for pair in smallest[:count] if pair.tag == tag],
        )
        sets += EvalSet.in_each(options.directions, name, rows, tag or None)
        set_reports[name] = SetReport([f"held out of {', '.join(reports)} with --seed={options.seed}"])
    return sets


def _smallest(pairs: Sequence[_Pair], count: int) -> list[_Pair]:
    by_source = {pair.source: pair for pair in sorted(pairs, reverse=True)}
    return heapq.nsmallest(count, by_source.values())


def _candidates(cleaner: Cleaner, options: DataOptions, pairs: Pairs, task: Task) -> list[_Pair]:
    cleaner.clean(pairs)
    # There is no vocabulary yet, but a word is at least one token.
    words = (max(source.count(" "), target.count(" ")) + 1 for source, target in zip(*pairs.kept_text(), strict=True))
    pairs.drop(TOO_LONG, np.fromiter(words, int) >= options.max_length)
    keyed = zip(pairs.keys(options.seed).tolist(), pairs.kept.tolist(), strict=True)
    found = [_Pair(key, pairs.sources[row], _row(pairs, row), task.tag or "") for key, row in keyed]
    return _smallest(found, 2 * options.hold_out)


def _row(pairs: Pairs, index: int) -> tuple[str, str]:
    read, used = (column[index] for column in pairs.batch.columns), (pairs.sources[index], pairs.targets[index])
    source, target = (old if normalise(old) == new else new for old, new in zip(read, used, strict=False))
    return source, target
