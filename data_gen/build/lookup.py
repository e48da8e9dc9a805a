"""Finds sentences among the stored pairs of a dataset, without decoding those."""

import collections
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from data_gen.build.cleaning import stored_forms
from data_gen.dataset.arrays import EncodedText, TokenArray
from data_gen.dataset.reader import Dataset, EvalSet
from data_gen.vocabulary import add_tag
from data_gen.vocabulary.sides import Side

_SCAN_SENTENCES = 1 << 16


def trained_sentences(dataset: Dataset, sets: Sequence[EvalSet]) -> list[set[int]]:
    """For each set, the numbers of the sentences whose source or reference is in the training data."""
    forms = [as_stored(dataset, each) for each in sets]
    sources = stored_sources(dataset, {text for own, _ in forms for lines in own for text in lines})
    targets = stored_targets(dataset, {text for _, own in forms for lines in own for text in lines})

    def among(stored: set[str], columns: list[list[str]]) -> set[int]:
        return {number for lines in columns for number, text in enumerate(lines) if text in stored}

    return [among(sources, own) | among(targets, references) for own, references in forms]


def as_stored(dataset: Dataset, eval_set: EvalSet) -> tuple[list[list[str]], list[list[str]]]:
    """Its sources and its references, in each form that the repairs of some corpus may have given them."""
    return stored_forms(
        eval_set, {kind for entry in dataset.manifest["corpora"].values() for kind in entry["repaired"]}
    )


def stored_sources(dataset: Dataset, texts: Collection[str]) -> set[str]:
    """The normalised texts that are the source of a training pair, under any tag."""
    by_tag, vocabulary = collections.defaultdict(list), dataset.vocabulary
    for corpus in dataset.corpora:
        by_tag[dataset.directions.source_tag(dataset.task_of(corpus.name))].append(corpus.source)
    found = (_occurring(texts, tag, sides, vocabulary.source, vocabulary.eos_id) for tag, sides in by_tag.items())
    return set().union(*found)


def stored_targets(dataset: Dataset, texts: Collection[str]) -> set[str]:
    sides, vocabulary = [corpus.target for corpus in dataset.corpora], dataset.vocabulary
    return _occurring(texts, None, sides, vocabulary.target, vocabulary.eos_id)


def _occurring(
    texts: Collection[str], tag: str | None, sides: Sequence[TokenArray], vocabulary: Side, eos_id: int
) -> set[str]:
    """Only sentences with the same hash, a sum of random weights, are compared."""
    if not (texts := [text for text in texts if text]):
        return set()
    weights = np.random.default_rng(0).integers(0, 2**64, vocabulary.size, np.uint64)
    rows = [(*vocabulary.prefix, *ids, eos_id) for ids in vocabulary.encode([add_tag(tag, text) for text in texts])]

    def hashes(text: EncodedText) -> np.ndarray:
        return np.add.reduceat(weights[text.ids], np.cumsum(text.lengths) - text.lengths)

    sums, present = np.unique(hashes(EncodedText.of(rows, np.dtype(np.int64)))), set()
    for stored in sides:
        for numbers in _stretches(len(stored)):
            here = hashes(stored.take(numbers))
            for number in numbers[sums.take(np.searchsorted(sums, here), mode="clip") == here].tolist():
                present.add(tuple(stored[number].tolist()))
    return {text for text, row in zip(texts, rows, strict=True) if row in present}


def _stretches(count: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + _SCAN_SENTENCES, count)) for start in range(0, count, _SCAN_SENTENCES))
