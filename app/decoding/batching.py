"""Cuts long lines into pieces, and groups sentences of like length into padded batches."""

from collections.abc import Iterator, Sequence

import numpy as np

from data_gen.vocabulary import Vocabulary

_SENTENCE_ENDS = tuple(".!?。！？।؟")


class Splitter:
    """Cuts after the last sentence that fits, or else before the last word that does not."""

    def __init__(self, vocabulary: Vocabulary, longest: int) -> None:
        self._longest = longest
        pieces = vocabulary.pieces()
        self._ends_sentence = [piece.rstrip("_ ").endswith(_SENTENCE_ENDS) for piece in pieces]
        # Each kind of vocabulary marks the edges of words in its own way.
        self._starts_word = [piece.startswith("▁") for piece in pieces]
        self._ends_word = [
            piece.endswith("_") if vocabulary.kind == "subwords" else vocabulary.kind == "tokens" and piece[-2:] != "@@"
            for piece in pieces
        ]

    def __call__(self, ids: Sequence[int]) -> Iterator[Sequence[int]]:
        start = 0
        while len(ids) - start > self._longest:
            cuts = range(start + self._longest, start + self._longest // 4, -1)
            sentences = (cut for cut in cuts if self._ends_sentence[ids[cut - 1]])
            words = (cut for cut in cuts if self._starts_word[ids[cut]] or self._ends_word[ids[cut - 1]])
            cut = next(sentences, None) or next(words, cuts[0])
            yield ids[start:cut]
            start = cut
        yield ids[start:]


def by_length(lengths: Sequence[int], most_sentences: int, most_tokens: int) -> list[list[int]]:
    """Batches of indices, longest first, so that too little memory shows at once."""
    batches: list[list[int]] = []
    room = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not room:
            room = max(1, min(most_sentences, most_tokens // lengths[index]))
            batches.append([])
        batches[-1].append(index)
        room -= 1
    return batches


def pad(sentences: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Ids [sentences, longest] and lengths [sentences]."""
    lengths = np.array([len(ids) for ids in sentences], np.int32)
    padded = np.zeros((len(sentences), lengths.max()), np.int32)
    for row, ids in zip(padded, sentences, strict=True):
        row[: len(ids)] = ids
    return padded, lengths
