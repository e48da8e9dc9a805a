"""Cuts a line that is too long for the model into pieces."""

from collections.abc import Iterator, Sequence

from data_gen.vocabulary import Vocabulary

_SENTENCE_ENDS = tuple(".!?。！？।؟")


class Splitter:
    """Cuts after the last sentence that fits, or else before the last word that does not."""

    def __init__(self, vocabulary: Vocabulary, longest: int) -> None:
        self._longest = longest
        pieces = vocabulary.source.pieces()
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
