"""The nearest other pair of each pair of a dataset. It is found once, and stored with the dataset."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
import zipfile
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from data_gen.base.console import progress
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset, TokenArray, mirror
from data_gen.dataset.arrays import EncodedText
from data_gen.dataset.manifest import fingerprint_of
from data_gen.matching.index import Index, Texts
from data_gen.storage import atomic, mounts
from data_gen.text.directions import Task
from data_gen.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_BLOCK = 1_000_000  # Pairs that are searched together, so that memory stays flat.
_EFFORT, _AT_ONCE = 500, 10_000
_SURVEYED, _SAMPLE, _CLOSE_PERCENT = 200_000, 1000, 75


def separator(vocabulary: Vocabulary, similarity: float) -> list[int]:
    """What a model reads between a source and its match: EOS, and a control character that tells the tenth."""
    return [vocabulary.eos_id, vocabulary.source.encode([chr(0x10 + min(round(100 * similarity) // 10, 9))])[0][-1]]


def end_to_end(parts: Iterable[EncodedText]) -> EncodedText:
    return EncodedText(*map(np.concatenate, zip(*parts, strict=True)))


@dataclasses.dataclass(frozen=True, eq=False)
class Numbering:
    """Numbers the pairs of all corpora in one sequence."""

    dataset: Dataset

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.dataset.corpora)])

    def of_task(self, task: Task) -> np.ndarray:
        own = (n for n, corpus in enumerate(self.dataset.corpora) if self.dataset.task_of(corpus.name) == task)
        return np.concatenate([np.empty(0, int), *(np.arange(*self.starts[n : n + 2]) for n in own)])

    def take(self, pairs: np.ndarray, side: str) -> EncodedText:
        order = np.argsort(pairs)
        by_corpus = np.split(pairs[order], np.searchsorted(pairs[order], self.starts[1:-1]))
        parts = (
            getattr(corpus, side).take(own - start)
            for corpus, own, start in zip(self.dataset.corpora, by_corpus, self.starts, strict=False)
        )
        return TokenArray.of(end_to_end(parts)).take(np.argsort(order))

    def texts(self, pairs: np.ndarray, side: str) -> Iterator[str]:
        vocabulary = getattr(self.dataset.vocabulary, side)
        for first in range(0, len(pairs), _AT_ONCE):
            yield from vocabulary.decode(self.take(pairs[first : first + _AT_ONCE], side).sentences())


@dataclasses.dataclass(frozen=True, eq=False)
class PairMatches:
    """By the pairs' `Numbering`. A pair with no match has 0 percent."""

    nearest: np.ndarray
    percents: np.ndarray

    @functools.cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.nearest.tobytes() + self.percents.tobytes()).hexdigest()


@functools.lru_cache(maxsize=1)
def matches_of(dataset: Dataset) -> PairMatches:
    """The stored matches. Where they are absent or damaged, they are found again."""
    if (kind := dataset.vocabulary.kind) != "sentencepiece":
        raise UserError(f"--with_matches cannot be used with a {kind} vocabulary. Remove it.")
    # A fine-tuned run adds a corpus, which the dataset's own fingerprint does not cover.
    fingerprint = fingerprint_of(dataset.vocabulary.sha256, dataset.manifest["corpora"])
    file = dataset.path / dataset.manifest["folder"] / f"matches-{fingerprint[:16]}.npz"
    with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(file) as stored:
        return PairMatches(stored["nearest"], stored["percents"])
    found = _search(Numbering(dataset))
    try:
        with mirror.writing(dataset.store), atomic.atomic_file(file) as output:
            np.savez(output, nearest=found.nearest, percents=found.percents)
    except OSError as error:
        if error.errno not in mounts.READ_ONLY:
            raise
    return found


def repetition(dataset: Dataset) -> float:
    """The share of the text that has a close match, by a sample of the largest task's sources."""
    numbering = Numbering(dataset)
    pairs = max(map(numbering.of_task, dataset.tasks), key=len)[:_SURVEYED]
    index = Index.of(Texts.of(numbering.texts(pairs, "source")))
    sample = index.sentences.take(np.arange(0, len(pairs), 1 + len(pairs) // _SAMPLE))
    is_close = [_best_other(found)[0] >= _CLOSE_PERCENT for found in index.nearest(sample, _EFFORT)]
    return float(np.average(is_close, weights=[1 + len(text) for text in sample]))


def _search(numbering: Numbering) -> PairMatches:
    """A pair is matched among those of its own direction and tag."""
    count = int(numbering.starts[-1])
    nearest, percents = np.zeros(count, "<u4"), np.zeros(count, np.uint8)
    with progress("Finding matches", count) as advance:
        for pairs in map(numbering.of_task, numbering.dataset.tasks):
            for block in np.array_split(pairs, -(-len(pairs) // _BLOCK)):
                index = Index.of(Texts.of(numbering.texts(block, "source")))
                for chunk in np.array_split(np.arange(len(block)), -(-len(block) // _AT_ONCE)):
                    best = np.array(list(map(_best_other, index.nearest(index.sentences.take(chunk), _EFFORT))))
                    percents[block[chunk]], nearest[block[chunk]] = best[:, 0], block[best[:, 1]]
                    advance(len(chunk))
    log.info("%s of the %s training pairs have a match.", f"{np.count_nonzero(percents):,}", f"{count:,}")
    return PairMatches(nearest, percents)


def _best_other(found: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """Neither the pair itself nor any with its source, which the model could simply copy."""
    return next((each for each in found if each[0] < 100), (0, 0))
