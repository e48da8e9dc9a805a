"""The pairs of one memory, with what finds them."""

import unicodedata
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from data_gen.matching.index import Index, Texts, without_marks
from data_gen.text.lines import normalise

_TEXTS = ("sources", "targets", "contexts", "cleaned", "words")


class Entry(NamedTuple):
    source: str
    target: str
    context: str = ""


def cleaned(text: str) -> str:
    """The form in which sources are compared."""
    return unicodedata.normalize("NFC", normalise(text))


class Entries:
    """It is all in `arrays`, so that it can be stored."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays
        *self._columns, sources, words = (Texts(arrays[name], arrays[f"{name}_offsets"]) for name in _TEXTS)
        self._index = Index(sources, words, arrays["postings"], arrays["starts"])

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Entries":
        columns = [Texts.of(column) for column in list(zip(*entries, strict=True)) or [(), (), ()]]
        index = Index.of(Texts.of(map(cleaned, columns[0].all())))
        keys = np.fromiter(map(_key, index.sentences.all()), np.uint32)
        order = np.argsort(keys, kind="stable")
        arrays: dict[str, np.ndarray] = {"keys": keys[order], "order": order}
        arrays |= {"postings": index.postings, "starts": index.starts}
        for name, texts in zip(_TEXTS, (*columns, index.sentences, index.words), strict=True):
            arrays[name], arrays[f"{name}_offsets"] = texts
        return cls(arrays)

    def __len__(self) -> int:
        return len(self.arrays["keys"])

    def like(self, queries: Sequence[str]) -> list[list[tuple[int, Entry]]]:
        """For each `cleaned` query, its matches in the memory's order, each with its similarity in percent."""
        keys, results = self.arrays["keys"], []
        for query, near in zip(queries, self._index.nearest(queries), strict=True):
            # The index may pass over a source that is one of very many alike, or that has no words.
            key = np.uint32(_key(query))
            same = self.arrays["order"][keys.searchsorted(key) : keys.searchsorted(key, "right")]
            percents = {number: percent for percent, number in near}
            for number, source in zip(same.tolist(), self._index.sentences.take(same), strict=True):
                if without_marks(source) == without_marks(query):
                    percents[number] = 100
            numbers = sorted(percents)
            entries = map(Entry, *(column.take(numbers) for column in self._columns))
            results.append([(percents[number], entry) for number, entry in zip(numbers, entries, strict=True)])
        return results


def _key(source: str) -> int:
    return zlib.crc32(without_marks(source).encode())
