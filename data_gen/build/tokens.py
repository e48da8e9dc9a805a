"""Encodes text in bulk."""

import numpy as np

from data_gen.dataset.writer import Tokens, flatten, id_type
from data_gen.vocabulary import Vocabulary
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary

_CACHE_BYTES = 40_000_000
_BYTES_AN_ENTRY = 150
_END = "\n"  # Stands for EOS among the words. Normalised text never holds it.


class BulkEncoder:
    """Gives the ids of `Vocabulary.encode`, with EOS.

    Where no piece spans a space, each word is encoded once and then looked up, which is several times faster.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._type = id_type(vocabulary)
        self._by_word = isinstance(vocabulary, SentencePieceVocabulary) and vocabulary.encodes_words_apart()
        # The bytes of each word's ids, as Latin-1, because Python joins strings much faster than bytes.
        self._words: dict[str, str] = {}
        self._bytes = 0

    def encode(self, texts: list[str]) -> Tokens:
        eos = self.vocabulary.eos_id
        words = f" {_END} ".join([*texts, ""]).split(" ") if self._by_word else []
        # In a language without spaces, few "words" would come again.
        if len(words) < 3 * len(texts) or not texts:
            ids, lengths = flatten(self.vocabulary.encode(texts), self._type)
            return np.insert(ids, np.cumsum(lengths), eos), lengths + 1
        self._remember(set(words))
        ids = np.frombuffer("".join(map(self._words.__getitem__, words)).encode("latin-1"), self._type)
        return ids, np.diff(np.flatnonzero(ids == eos), prepend=-1).astype(np.int32)

    def _remember(self, words: set[str]) -> None:
        if not self._words or self._bytes > _CACHE_BYTES:
            eos = np.array(self.vocabulary.eos_id, self._type)
            self._words, self._bytes = {_END: eos.tobytes().decode("latin-1")}, 0
        new = list(words.difference(self._words))
        ids, lengths = flatten(self.vocabulary.encode(new), self._type)
        content, ends = ids.tobytes().decode("latin-1"), (np.cumsum(lengths) * self._type.itemsize).tolist()
        self._words.update(zip(new, map(content.__getitem__, map(slice, [0, *ends], ends)), strict=True))
        self._bytes += _BYTES_AN_ENTRY * len(new) + len(content) + 2 * sum(map(len, new))
