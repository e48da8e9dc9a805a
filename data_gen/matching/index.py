"""A sparse index of sentences. Their rarest words and word pairs give candidates, and edit distance ranks those.

All scores are whole numbers, and a tie goes to the later sentence, so every machine finds the same.
"""

import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

# A sentence that is less alike is no match. Half of a long one does not help a model, and costs it much time.
_LEAST_PERCENT, _LEAST_PERCENT_IF_LONG, _SHORT_WORDS = 50, 65, 6
_WORDS_PERCENT = 75  # Of a similarity. The rest is by characters, where case, punctuation and tags count.
_CANDIDATES = 16
_MOST_POSTINGS = 4000  # Of one feature. The latest sentences are kept.
_LONGEST = 5000  # Characters. Edit distance takes time by the square of the length.
_QUERIES_AT_ONCE, _SENTENCES_AT_ONCE = 256, 50_000

_UNSPACED = r"\p{Line_Break=ID}\p{Line_Break=CJ}\p{Line_Break=SA}"
_WORD = regex.compile(rf"(?V1)[\w--[{_UNSPACED}]]+|[\w&&[{_UNSPACED}]]\p{{M}}*")
# XLIFF's bpt, ept and ph hold the markup that they stand for.
_TAG = regex.compile(r"<[be]pt\b[^<>]*>[^<>]*</[be]pt>|<(?!/?ph\b|x\b)/?[a-z][^<>]*>")
_VARIABLE = regex.compile(
    r"(?a)<(?:ph|x)\b[^<>]*>(?:[^<>]*</ph>)?|[%$](?:\d+\$|\(\w+\)?)?\w*|\{[^{} ]*\}|\d+(?:[.,]\d+)*"
)
_ACCELERATOR = regex.compile(r"\([_~&]\w\)|[_~&](?=\w)")


class Texts(NamedTuple):
    """Strings end to end, in arrays that can be mapped from files."""

    content: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        content, offsets = bytearray(), [0]
        for text in texts:
            content += text.encode()
            offsets.append(len(content))
        return cls(np.frombuffer(content, np.uint8), np.array(offsets))

    def chunks(self) -> Iterator[list[str]]:
        numbers = np.arange(len(self.offsets) - 1)
        return map(self.take, np.array_split(numbers, 1 + len(numbers) // _SENTENCES_AT_ONCE))

    def all(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self.chunks())

    def take(self, numbers: Sequence[int] | np.ndarray) -> list[str]:
        content, numbers = self.content.data, np.asarray(numbers, int)
        edges = zip(self.offsets[numbers].tolist(), self.offsets[numbers + 1].tolist(), strict=True)
        return [str(content[start:end], "utf-8") for start, end in edges]


class Index:
    def __init__(self, sentences: Texts, words: Texts, postings: np.ndarray, starts: np.ndarray) -> None:
        """`postings` has the sentences of each feature, from its place in `starts`."""
        self.sentences, self.words, self.postings, self.starts = sentences, words, postings, starts
        self._lengths, self._counts = np.diff(words.offsets) // 4, np.diff(starts)
        shape = len(self._counts), max(1, len(self._lengths))
        self._matrix = _sparse().csr_array((np.ones(len(postings), bool), postings, starts), shape)

    @classmethod
    def of(cls, sentences: Texts) -> "Index":
        words = Texts.of(map(_words, sentences.all()))
        buckets = min(len(words.content) + 1024, 1 << 23)
        matrix = _sparse().vstack([_features(chunk, buckets) for chunk in words.chunks()]).T.tocsr()
        for feature in np.flatnonzero(np.diff(matrix.indptr) > _MOST_POSTINGS):
            matrix.data[matrix.indptr[feature] : matrix.indptr[feature + 1] - _MOST_POSTINGS] = False
        matrix.eliminate_zeros()
        return cls(sentences, words, matrix.indices, matrix.indptr)

    def nearest(self, queries: Sequence[str], effort: int = _MOST_POSTINGS) -> list[list[tuple[int, int]]]:
        """For each query, the similarity in percent and the number of its matches, best first.

        100 is the same text, but for accelerator marks. `effort` is how many postings a query may read.
        """
        chunks = (queries[first : first + _QUERIES_AT_ONCE] for first in range(0, len(queries), _QUERIES_AT_ONCE))
        return [found for chunk in chunks for found in self._nearest(chunk, effort)]

    def _nearest(self, queries: Sequence[str], effort: int) -> list[list[tuple[int, int]]]:
        words = list(map(_words, queries))
        rows, numbers = self._candidates(words, effort)
        by_words = _alike([words[row] for row in rows.tolist()], self.words.take(numbers))
        hopeful = _WORDS_PERCENT * by_words + 100 - _WORDS_PERCENT >= _LEAST_PERCENT
        rows, numbers, plain = rows[hopeful].tolist(), numbers[hopeful], list(map(without_marks, queries))
        by_characters = _alike([plain[row] for row in rows], list(map(without_marks, self.sentences.take(numbers))))
        percents = (_WORDS_PERCENT * by_words[hopeful] + (100 - _WORDS_PERCENT) * by_characters).astype(int)
        found: list[list[tuple[int, int]]] = [[] for _ in queries]
        for row, percent, number in zip(rows, percents.tolist(), numbers.tolist(), strict=True):
            if percent >= (_LEAST_PERCENT if len(words[row]) <= _SHORT_WORDS else _LEAST_PERCENT_IF_LONG):
                found[row].append((percent, number))
        return [sorted(each, reverse=True) for each in found]

    def _candidates(self, words: Sequence[str], effort: int) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a query and a sentence that shares much with it, for its length."""
        rows, features = _features(words, len(self._counts)).nonzero()
        order = np.lexsort((features, self._counts[features], rows))
        rows, features = rows[order], features[order]
        counts = self._counts[features]
        before = np.cumsum(counts) - counts
        read = before - before[np.searchsorted(rows, rows)]  # The postings of the query's rarer features.
        chosen = (counts > 0) & ((read == 0) | (read + counts <= effort))
        rarities = np.frexp(1 + len(self._lengths) // counts[chosen])[1]  # A logarithm with no rounding error.
        postings, edges = self._matrix[features[chosen]], np.searchsorted(rows[chosen], np.arange(len(words) + 1))
        parts = np.repeat(rarities, counts[chosen]), postings.indices, postings.indptr[edges]
        shared = _sparse().csr_array(parts, (len(words), postings.shape[1]))
        shared.sum_duplicates()  # A product of matrices would take time by the size of the index.
        rows = np.repeat(np.arange(len(words)), np.diff(shared.indptr))
        own, other = np.array(list(map(len, words)))[rows], self._lengths[shared.indices]
        scores = 16 * shared.data.astype(int) * np.minimum(own, other) // np.maximum(own, other)
        ranked = np.sort(rows << 54 | scores << 32 | shared.indices)
        best = ranked[np.append(ranked[_CANDIDATES:] >> 54, [-1] * _CANDIDATES)[: len(ranked)] != ranked >> 54]
        return best >> 54, best & 0xFFFF_FFFF


def without_marks(text: str) -> str:
    """Without anything that might mark an accelerator."""
    return _ACCELERATOR.sub("", text) if "_" in text or "~" in text or "&" in text else text


def _words(text: str) -> str:
    """One character for each word, or each letter of a script without spaces. All numbers and variables are alike."""
    if len(text) > _LONGEST:
        return ""
    return "".join(map(_character, _WORD.findall(without_marks(_VARIABLE.sub(" 0 ", _TAG.sub(" ", text.casefold()))))))


@functools.lru_cache(maxsize=1 << 16)
def _character(word: str) -> str:
    """One of the million that take four bytes."""
    return chr(0x10000 + zlib.crc32(word.encode()) % 0x100000)


def _features(words: Sequence[str], buckets: int) -> Any:
    """Which words, and pairs of neighbours, each sentence has. All its words together are one more."""
    lengths = np.array(list(map(len, words)), int)
    codes = np.frombuffer(
        "".join(itertools.chain.from_iterable((each, "\0") for each in words)).encode("utf-32-le"), "<u4"
    )
    rows = np.repeat(np.arange(len(words), dtype=np.int32), lengths + 1)
    wholes = np.array([zlib.crc32(each.encode()) for each in words], int)
    singles = np.where(codes, codes, wholes[rows])
    pairs = (np.roll(codes, 1).astype(int) + 1) * 0x9E3779B1 + codes
    has_words = np.tile(lengths[rows] > 0, 2)
    columns = (np.concatenate([singles, pairs]) % buckets).astype(np.int32)[has_words]
    return _sparse().csr_array(
        (np.ones(len(columns), bool), (np.tile(rows, 2)[has_words], columns)), (len(words), buckets)
    )


def _alike(left: Sequence[str], right: Sequence[str]) -> np.ndarray:
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import cpdist

    return cpdist(left, right, scorer=Levenshtein.normalized_similarity, dtype=np.float64)


def _sparse() -> Any:
    """It is slow to import, and a translation without a memory does not need it."""
    from scipy import sparse

    return sparse
