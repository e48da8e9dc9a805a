"""Finds sentences among the stored pairs of a dataset, without decoding those."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from data_gen.build.cleaning import stored_forms
from data_gen.dataset.arrays import EncodedText, TokenArray
from data_gen.dataset.reader import Dataset, EvalSet
from data_gen.text.languages import Direction
from data_gen.vocabulary import add_tag, tag_token
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary
from data_gen.vocabulary.sides import Side

_SCAN_SENTENCES = 1 << 16


def trained_sentences(dataset: Dataset, sets: Sequence[EvalSet]) -> list[set[int]]:
    """For each set, the numbers of the sentences whose source or reference is in the training data."""
    forms = [as_stored(dataset, each) for each in sets]
    sources = _stored(dataset, {text for own, _ in forms for lines in own for text in lines}, "source")
    targets = _stored(dataset, {text for _, own in forms for lines in own for text in lines}, "target")

    def among(stored: set[str], columns: list[list[str]]) -> set[int]:
        return {number for lines in columns for number, text in enumerate(lines) if text in stored}

    return [among(sources, own) | among(targets, references) for own, references in forms]


def as_stored(dataset: Dataset, eval_set: EvalSet) -> tuple[list[list[str]], list[list[str]]]:
    """Its sources and its references, in each form that the repairs of some corpus may have given them."""
    return stored_forms(
        eval_set, {kind for entry in dataset.manifest["corpora"].values() for kind in entry["repaired"]}
    )


def stored_sources(dataset: Dataset, texts: Collection[str], direction: Direction) -> set[str]:
    """The normalised texts that are the source of a training pair in a direction, under any tag."""
    corpora = [each for each in dataset.corpora if dataset.task_of(each.name).direction == direction]
    return _stored(dataclasses.replace(dataset, corpora=corpora), texts, "source")


def _stored(dataset: Dataset, texts: Collection[str], side: str) -> set[str]:
    """The texts are encoded once, or once for each tag if that can change their pieces."""
    vocabulary, by_tag = dataset.vocabulary, dict[str | None, list[tuple[list[int], TokenArray]]]()
    is_apart = isinstance(vocabulary, SentencePieceVocabulary) and vocabulary.encodes_words_apart()
    for corpus in dataset.corpora:
        task = dataset.task_of(corpus.name)
        tag = dataset.directions.source_tag(task) if side == "source" else None
        start = list(getattr(vocabulary.towards(task.direction), side).prefix)
        if tag and is_apart:
            start, tag = vocabulary.encode([tag_token(tag)])[0], None
        by_tag.setdefault(tag, []).append((start, getattr(corpus, side)))
    own = getattr(vocabulary, side)
    return set().union(*(_occurring(texts, tag, sides, own, vocabulary.eos_id) for tag, sides in by_tag.items()))


def _occurring(
    texts: Collection[str],
    tag: str | None,
    sides: Sequence[tuple[list[int], TokenArray]],
    vocabulary: Side,
    eos_id: int,
) -> set[str]:
    """Each side comes after the ids that all its sentences start with.

    Only sentences with the same hash, a sum of random weights, are compared.
    """
    if not (texts := [text for text in texts if text]):
        return set()
    weights = np.random.default_rng(0).integers(0, 2**64, vocabulary.size, np.uint64)
    rows = [(*ids, eos_id) for ids in vocabulary.encode([add_tag(tag, text) for text in texts])]

    def hashes(text: EncodedText) -> np.ndarray:
        return np.add.reduceat(weights[text.ids], np.cumsum(text.lengths) - text.lengths)

    sums, present = np.unique(hashes(EncodedText.of(rows, np.dtype(np.int64)))), set()
    for start, stored in sides:
        for numbers in _stretches(len(stored)):
            here = hashes(stored.take(numbers)) - weights[start].sum()
            for number in numbers[sums.take(np.searchsorted(sums, here), mode="clip") == here].tolist():
                present.add(tuple(stored[number][len(start) :].tolist()))
    return {text for text, row in zip(texts, rows, strict=True) if row in present}


def _stretches(count: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + _SCAN_SENTENCES, count)) for start in range(0, count, _SCAN_SENTENCES))
