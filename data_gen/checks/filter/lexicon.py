"""Which words translate which, learnt from the pairs themselves by IBM model 1 in both directions.

The pairs are dealt into folds, and each is judged by the counts of the other folds, so that no pair vouches for itself.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from data_gen.checks.filter.letters import Letters
from data_gen.dataset.arrays import EncodedText

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BAND = 20  # A target word is linked to so many source words, around its own place.
_FOLDS = 8
_MOST_WORDS = 0xFFFF  # Two make one key.
_ROUNDS = 3
_MOST_LINKS = 1 << 16  # At a time, so that they stay in the processor's cache.
_FEW_LINKS = 2_000_000
_LEAST_SHARE, _LEAST_COUNT, _LEAST_LIFT = 0.01, 0.1, 0.25
_SMOOTHING = 1.0  # So many occurrences of each word are taken to show nothing.
_COMMONPLACE = 0.45  # Occurrences a line.
_UNLINKED = 0.1  # The chance that a word has no counterpart.


class _Index:
    """Finds keys by one look into a hash table. Where two collide, the later one is lost."""

    def __init__(self, keys: np.ndarray) -> None:
        self._bits = max(len(keys), 4096).bit_length() + 3
        self.keys, self._numbers = np.insert(keys, 0, 0), np.zeros(1 << self._bits, np.int32)
        slots, first = np.unique(self._slots(keys), return_index=True)
        self._numbers[slots] = first + 1
        self._keys_by_slot = self.keys[self._numbers]

    def __len__(self) -> int:
        return len(self.keys)

    def _slots(self, keys: np.ndarray) -> np.ndarray:
        return keys * np.uint32(0x85EBCA6B) >> 32 - self._bits

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the keys it has, and the number of each of those, from 1."""
        slots = self._slots(keys)
        found = np.flatnonzero(self._keys_by_slot.take(slots) == keys)
        return found, self._numbers.take(slots.take(found))


class _Known(NamedTuple):
    """The words that one side has more than once, numbered from the most frequent."""

    stems: _Index
    commonplace: int  # So many are in most lines. They would tell little, and take much of the time.

    @classmethod
    def of(cls, letters: Letters) -> "_Known":
        hashes, starts, _ = letters.stems
        keys, counts = np.unique(hashes[starts], return_counts=True)
        keys = keys[np.argsort(-counts, kind="stable")][: min(np.count_nonzero(counts > 1), _MOST_WORDS)]
        return cls(_Index(keys), int(np.count_nonzero(counts > _COMMONPLACE * len(letters))))


class Words(NamedTuple):
    """The words of some lines, end to end."""

    ids: np.ndarray  # 0 for a word that the corpus has at most once.
    lines: np.ndarray
    places: np.ndarray  # From 0 to 1 in the line.
    counts: np.ndarray  # Of each line.

    @classmethod
    def of(cls, letters: Letters, known: _Known) -> "Words":
        hashes, starts, might_start = letters.stems
        spots = np.flatnonzero(starts | might_start)
        found, numbers = known.stems.find(hashes.take(spots))
        ids = np.zeros(len(spots), np.int32)
        ids[found] = numbers
        counted = np.flatnonzero((ids > known.commonplace) | (ids == 0) & starts.take(spots))
        spots, ids = spots.take(counted), ids.take(counted)
        return cls.in_lines(ids, np.diff(np.searchsorted(spots, letters.ends), prepend=0))

    @classmethod
    def in_lines(cls, ids: np.ndarray, counts: np.ndarray) -> "Words":
        lines = np.repeat(np.arange(len(counts)), counts)
        places = (np.arange(len(lines)) + 0.5 - (np.cumsum(counts) - counts)[lines]) / counts[lines]
        return cls(ids, lines, places.astype(np.float32), counts)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.lines, values, len(self.counts))


class _Links(NamedTuple):
    """Pairs of a source word and a target word, in a run of lines."""

    spans: tuple[slice, slice]  # The words of those lines, on each side.
    words: tuple[np.ndarray, np.ndarray]  # Counted from the start of each span.
    keys: np.ndarray
    nearness: np.ndarray


def _links(source: Words, target: Words) -> Iterator[_Links]:
    firsts = [np.concatenate([[0], np.cumsum(side.counts)]) for side in (source, target)]
    cuts = np.flatnonzero(np.diff(np.cumsum(np.minimum(source.counts, BAND) * target.counts) // _MOST_LINKS)) + 1
    for start, stop in zip([0, *cuts], [*cuts, len(source.counts)], strict=True):
        left, right = (slice(first[start], first[stop]) for first in firsts)
        lines, places = target.lines[right], target.places[right]
        counts = source.counts[lines]
        widths = np.minimum(counts, BAND)
        lowest = firsts[0][lines] - left.start + np.clip((places * counts).astype(int) - BAND // 2, 0, counts - widths)
        sources = np.arange(widths.sum()) + np.repeat(lowest - np.cumsum(widths) + widths, widths)
        keys = source.ids[left].astype(np.uint32).take(sources) << 16
        keys |= np.repeat(target.ids[right].astype(np.uint32), widths)
        nearness = 1 / (np.abs(source.places[left].take(sources) - np.repeat(places, widths)) + np.float32(0.25))
        yield _Links((left, right), (sources, np.repeat(np.arange(len(widths)), widths)), keys, nearness)


def _folds(source: Words) -> np.ndarray:
    """Pairs with one source share a fold, or a translation would vouch for a part of itself."""
    return (source.total(source.ids.astype(float) ** 2).astype(np.int64) % 1009 % _FOLDS).astype(np.int32)


class Lexicon:
    def __init__(self, sources: Letters, targets: Letters) -> None:
        self._words = _Known.of(sources), _Known.of(targets)
        sides = self.words(sources, targets)
        folds = _folds(sides[0])
        self._entries, counts = _aligned(*sides, folds)
        seen = [
            _by_other_folds(side.ids, folds[side.lines], len(known.stems))
            for side, known in zip(sides, self._words, strict=True)
        ]
        ids = _halves(self._entries.keys)
        # For each side, [entries, folds]: how much likelier an entry makes its word than that is anywhere.
        self._lifts = [_lifts(counts, ids, seen, side) for side in (0, 1)]
        # For each side, [words, folds]: how surely a word has a counterpart, by how often it has the same one.
        self._sureness = []
        for own_ids, own_seen in zip(ids, seen, strict=True):
            squares = np.column_stack([np.bincount(own_ids, fold**2, len(own_seen)) for fold in counts.T])
            self._sureness.append(np.minimum(np.sqrt(squares), own_seen).astype(np.float32) / (own_seen + 2))

    def words(self, sources: Letters, targets: Letters) -> tuple[Words, Words]:
        return Words.of(sources, self._words[0]), Words.of(targets, self._words[1])

    def folds(self, sources: Letters) -> np.ndarray:
        return _folds(Words.of(sources, self._words[0]))

    def explain(self, source: Words, target: Words) -> list[tuple[np.ndarray, np.ndarray]]:
        """For the words of each side: how much likelier the other side makes each, and how surely it should."""
        sides, folds = (source, target), _folds(source)
        lifts = [np.zeros(len(side.ids)) for side in sides]
        for links in _links(source, target):
            found, entries = self._entries.find(links.keys)
            nearness, ends = links.nearness.take(found), [words.take(found) for words in links.words]
            cells = entries * _FOLDS + folds[target.lines[links.spans[1]]].take(ends[1])
            for side, (span, words) in enumerate(zip(links.spans, links.words, strict=True)):
                size = span.stop - span.start
                lifted = np.bincount(ends[side], self._lifts[side].take(cells) * nearness, size)
                lifts[side][span] = lifted / (np.bincount(words, links.nearness, size) + 1e-9)
        return [(lifts[n], self._sureness[n][side.ids, folds[side.lines]]) for n, side in enumerate(sides)]


def link_counts(source: EncodedText, target: EncodedText, size: int) -> "csr_array":
    """[size, size]: about how often each id of the source is translated by each id of the target."""
    from scipy.sparse import csr_array

    commonest = np.argsort(-np.bincount(np.concatenate([source.ids, target.ids]), minlength=size), kind="stable")
    numbers = np.minimum(np.argsort(commonest), _MOST_WORDS).astype(np.int32)  # The rest count as one word.
    sides = [Words.in_lines(numbers[side.ids], side.lengths) for side in (source, target)]
    entries, counts = _aligned(sides[0], sides[1], _folds(sides[0]))
    return csr_array((counts.sum(axis=1) / (_FOLDS - 1), commonest[np.array(_halves(entries.keys))]), (size, size))


def _aligned(source: Words, target: Words, folds: np.ndarray) -> tuple[_Index, np.ndarray]:
    """The pairs of words that translate each other, and [entries, folds] how often they do outside each fold."""
    from scipy.sparse import csr_array

    keys, bounds, words, nearness = _by_key(source, target)
    sides, ids = (source, target), _halves(keys)
    seen = [np.bincount(side.ids).astype(np.float32)[:, None] for side in sides]
    lifts = [_lifts(np.ones(1, np.float32), ids, seen, side) for side in (0, 1)]  # For a count of one.
    mean_lift = np.sqrt(lifts[0] * lifts[1])
    links = [csr_array((nearness, words[n], bounds), (len(keys), len(sides[n].ids))).T for n in (0, 1)]
    unlinked = [_UNLINKED * each.sum(axis=1)[:, None] + 1e-9 for each in links]
    outside = folds[target.lines, None] != np.arange(_FOLDS)
    # Among few pairs, one sways the links of the others so much that each fold is learnt apart, in its own column.
    used = outside if len(nearness) < _FEW_LINKS else np.ones((len(outside), 1), bool)

    counts = csr_array((np.ones_like(nearness), words[1], bounds), links[1].T.shape) @ used
    counts /= np.clip(source.counts.mean(), 1, BAND)
    least = _LEAST_SHARE * np.diff(bounds).astype(np.float32)[:, None]  # Words that meet by chance blur the others.
    for number in range(1, _ROUNDS + 1):  # EM. A link counts by the geometric mean of its chance in each direction.
        factors = [1 / np.sqrt(links[n] @ (counts * lifts[n]) + unlinked[n]) for n in (0, 1)]
        counts *= mean_lift
        sums = _summed(bounds, words, nearness, factors[0], factors[1] * (outside if number == _ROUNDS else used))
        counts = np.multiply(sums, counts, out=sums)
        counts *= counts > least
    most = functools.reduce(np.maximum, counts.T)
    kept = np.flatnonzero((most > _LEAST_COUNT) & (most * mean_lift[:, 0] > _LEAST_LIFT))
    kept = kept[np.argsort(-most[kept], kind="stable")]
    return _Index(keys[kept]), np.pad(counts[kept], ((1, 0), (0, 0)))


def _summed(bounds: np.ndarray, words: Sequence[np.ndarray], nearness: np.ndarray, *factors: np.ndarray) -> np.ndarray:
    """For each key, the sum over its links of the nearness times the factors of the two words."""
    from scipy.sparse import csr_array

    if factors[0].shape[1] == 1:
        weights = nearness * factors[0][words[0], 0]
        return csr_array((weights, words[1], bounds), (len(bounds) - 1, len(factors[1]))) @ factors[1]
    sums = np.empty((len(bounds) - 1, _FOLDS), np.float32)
    cuts = np.unique(np.searchsorted(bounds, [*range(0, len(nearness), _MOST_LINKS), len(nearness)]))
    for first, last in itertools.pairwise(cuts):
        some = slice(bounds[first], bounds[last])
        products = factors[0].take(words[0][some], axis=0)
        products *= factors[1].take(words[1][some], axis=0)
        rows = nearness[some], np.arange(len(products), dtype=np.int32), bounds[first : last + 1] - some.start
        sums[first:last] = csr_array(rows) @ products
    return sums


def _by_key(source: Words, target: Words) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], np.ndarray]:
    """The different keys and where the links of each start. Then each link's two words and its nearness."""
    chunks = [
        (each.keys, *((each.words[n] + each.spans[n].start).astype(np.int32) for n in (0, 1)), each.nearness)
        for each in _links(source, target)
    ]
    keys, *words, nearness = map(np.concatenate, zip(*chunks, strict=True))
    del chunks
    # A plain sort is several times faster than an indirect one.
    order = np.stack([np.arange(len(keys), dtype=np.uint32), keys], axis=1, dtype="<u4")
    order.view("<u8").sort(axis=0)
    keys, places = order[:, 1], order[:, 0].astype(np.intp)
    starts = np.flatnonzero(np.diff(keys, prepend=~keys[:1]))
    bounds = np.append(starts, len(keys)).astype(np.int32)
    return keys[starts], bounds, [each.take(places) for each in words], nearness.take(places)


def _halves(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (keys >> 16).astype(np.intp), (keys & 0xFFFF).astype(np.intp)


def _lifts(counts: np.ndarray, ids: Sequence[np.ndarray], seen: Sequence[np.ndarray], side: int) -> np.ndarray:
    rarity = (seen[side].sum(axis=0) + 1) / (seen[side] + 0.5)
    return counts * rarity.take(ids[side], axis=0) / (seen[1 - side] + _SMOOTHING).take(ids[1 - side], axis=0)


def _by_other_folds(ids: np.ndarray, folds: np.ndarray, size: int) -> np.ndarray:
    """[ids, folds]: the count of each id outside each fold."""
    counts = np.bincount(ids * _FOLDS + folds, minlength=size * _FOLDS).reshape(size, _FOLDS)
    return (counts.sum(axis=1, keepdims=True) - counts).astype(np.float32)


class OwnWords:
    """The words that one side has far more often than the other, and that a translation therefore replaces."""

    def __init__(self, *sides: Letters) -> None:
        words = [side.word_stems()[0] for side in sides]
        keys, numbers = np.unique(np.concatenate(words), return_inverse=True)
        source, target = (np.bincount(own, minlength=len(keys)) for own in np.split(numbers, [len(words[0])]))
        self._keys = keys[np.maximum(source, target) >= 4 * np.minimum(source, target) + 3]

    def mostly_in(self, letters: Letters) -> np.ndarray:
        stems, lines = letters.word_stems()
        return np.bincount(lines, np.isin(stems, self._keys) - 0.499, len(letters)) > 0
