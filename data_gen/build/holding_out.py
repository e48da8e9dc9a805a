"""Draws the dev set of --hold_out from the training text, in one pass whose memory depends only on the set's size."""

import collections
import functools
import heapq
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from data_gen.base.errors import UserError
from data_gen.build.cleaning import TOO_LONG, Cleaner, Pairs, Survey, nothing_left, sentences_by_language
from data_gen.build.eval_sets import SetReport
from data_gen.build.workers import Job, scan
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions
from data_gen.text.directions import Directions, Task
from data_gen.text.languages import Direction
from data_gen.text.lines import normalise

NAME = "held_out"
_SPARED = 10  # Among several pairs of languages, a small one gives at most one pair in so many.


class _Pair(NamedTuple):
    is_new: bool  # False if a side is held out already, in another pair of languages.
    key: int
    source: str  # Normalised.
    row: tuple[str, ...]  # As it was read, or else as it was repaired.
    tag: str


def is_held_out(name: str) -> bool:
    return name.partition(".")[0] == NAME


def eligible(corpora: Sequence[CorpusFiles]) -> list[CorpusFiles]:
    """A tag marks text that differs from what will be translated, unless every corpus of its languages has one."""
    real = [files for files in corpora if not files.is_synthetic]
    untagged = {frozenset(files.direction) for files in real if not files.tag}
    return [files for files in real if not files.tag or frozenset(files.direction) not in untagged]


def draw(
    corpora: Sequence[CorpusFiles],
    surveys: Mapping[str, Survey],
    cleaner: Cleaner,
    options: DataOptions,
    directions: Directions,
    set_reports: dict[str, SetReport],
) -> list[EvalSet]:
    """The clean pairs with the smallest seeded hashes, no two of one source, as one set for each direction and tag.

    A sentence that is held out is lost to every direction, so each pair of languages first takes those that are.
    """
    if not (corpora := eligible(corpora)):
        raise UserError("--hold_out needs real translations, but every corpus is synthetic. Give --dev instead.")
    sets, held = list[EvalSet](), collections.defaultdict[str, set[str]](set)
    for pair in Directions(files.direction for files in corpora).pairs:
        own = [files for files in corpora if {*files.direction} == {*pair}]
        most = options.hold_out * (_SPARED if len(directions.pairs) > 1 else 2)
        job = functools.partial(_candidates, cleaner, options, pair, held[pair.source] | held[pair.target], most)
        drawn = _drawn(own, surveys, options, job, most)
        names = ", ".join(files.name for files in own)
        if len(drawn) < most and len(directions.pairs) == 1:
            raise UserError(
                f"--hold_out={options.hold_out} would take over half of the {len(drawn):,} different sources that are "
                f"left of {names} after cleaning. Give at most --hold_out={len(drawn) // 2}, or give --dev."
            )
        drawn = drawn[: options.hold_out * len(drawn) // most]
        for tag in sorted({each.tag for each in drawn}):
            name, rows = ".".join([NAME, *tag.split()]), [each.row for each in drawn if each.tag == tag]
            sets += (new := EvalSet.in_each(directions, name, rows, Task(pair, tag or None)))
            for language, sentences in sentences_by_language(new).items():
                held[language] |= sentences
            set_reports[directions.name(name, pair)] = SetReport([f"held out of {names} with --seed={options.seed}"])
    return sets


def _drawn(
    corpora: Sequence[CorpusFiles],
    surveys: Mapping[str, Survey],
    options: DataOptions,
    job: Job[list[_Pair]],
    most: int,
) -> list[_Pair]:
    """More are drawn than are held out, to tell whether enough is left for training."""
    smallest: list[_Pair] = []

    def collect(pairs: list[_Pair]) -> None:
        smallest[:] = _smallest([*smallest, *pairs], most)

    reports = scan("Holding out of", corpora, options, job, surveys, collect)
    if not smallest:
        raise nothing_left(reports)
    return smallest


def _smallest(pairs: Sequence[_Pair], count: int) -> list[_Pair]:
    by_source = {pair.source: pair for pair in sorted(pairs, reverse=True)}
    return heapq.nsmallest(count, by_source.values())


def _candidates(
    cleaner: Cleaner, options: DataOptions, direction: Direction, held: set[str], most: int, pairs: Pairs, task: Task
) -> list[_Pair]:
    cleaner.clean(pairs)
    # There is no vocabulary yet, but a word is at least one token.
    words = (max(source.count(" "), target.count(" ")) + 1 for source, target in zip(*pairs.kept_text(), strict=True))
    pairs.drop(TOO_LONG, np.fromiter(words, int) >= options.max_length)
    keyed = zip(pairs.keys(options.seed).tolist(), pairs.kept.tolist(), strict=True)
    step, found = 1 if task.direction == direction else -1, []
    for key, row in keyed:
        sides = (pairs.sources[row], pairs.targets[row])[::step]
        found.append(_Pair(held.isdisjoint(sides), key, sides[0], _row(pairs, row)[::step], task.tag or ""))
    return _smallest(found, most)


def _row(pairs: Pairs, index: int) -> tuple[str, str]:
    read, used = (column[index] for column in pairs.batch.columns), (pairs.sources[index], pairs.targets[index])
    source, target = (old if normalise(old) == new else new for old, new in zip(read, used, strict=False))
    return source, target
