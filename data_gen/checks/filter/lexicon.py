"""Which words translate which, learnt from the pairs themselves by IBM model 1 in both directions.

The pairs are dealt into folds, and each is judged by the counts of the other folds, so that no pair vouches for itself.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from data_gen.checks.filter.letters import Letters

BAND = 20  # A target word is linked to so many source words, around its own place.
_FOLDS = 8
_ROUNDS = 3
_MOST_LINKS = 1 << 16  # At a time, so that they stay in the processor's cache.
_FEW_LINKS = 2_000_000
_LEAST_SHARE, _LEAST_COUNT = 0.01, 0.1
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

    def __len__(self) -> int:
        return len(self.keys)

    def _slots(self, keys: np.ndarray) -> np.ndarray:
        return keys * np.uint32(0x85EBCA6B) >> 32 - self._bits

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The number of each key, from 1, or 0."""
        numbers = self._numbers.take(self._slots(keys))
        return numbers * (self.keys.take(numbers) == keys)


class _Known(NamedTuple):
    """The words that one side has more than once, numbered from the most frequent."""

    stems: _Index
    commonplace: int  # So many are in most lines. They would tell little, and take much of the time.

    @classmethod
    def of(cls, letters: Letters) -> "_Known":
        hashes, starts, _ = letters.stems()
        keys, counts = np.unique(hashes[starts], return_counts=True)
        keys = keys[np.argsort(-counts, kind="stable")][: min(np.count_nonzero(counts > 1), 0xFFFF)]
        return cls(_Index(keys), int(np.count_nonzero(counts > _COMMONPLACE * len(letters))))


class Words(NamedTuple):
    """The words of some lines, end to end."""

    ids: np.ndarray  # 0 for a word that the corpus has at most once.
    lines: np.ndarray
    places: np.ndarray  # From 0 to 1 in the line.
    counts: np.ndarray  # Of each line.

    @classmethod
    def of(cls, letters: Letters, known: _Known) -> "Words":
        hashes, starts, might_start = letters.stems()
        spots = np.flatnonzero(starts | might_start)
        ids = known.stems.find(hashes[spots])
        counted = (ids > known.commonplace) | (ids == 0) & starts[spots]
        spots, ids = spots[counted], ids[counted]
        counts = np.diff(np.searchsorted(spots, letters.ends), prepend=0)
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

    def part(self, some: np.ndarray) -> "_Links":
        return _Links(self.spans, (self.words[0][some], self.words[1][some]), self.keys[some], self.nearness[some])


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
            entries = self._entries.find(links.keys)
            found = np.flatnonzero(entries)
            cells = entries[found] * _FOLDS + folds[target.lines[links.spans[1]]][links.words[1][found]]
            for side, (span, words) in enumerate(zip(links.spans, links.words, strict=True)):
                size = span.stop - span.start
                lifted = np.bincount(words[found], self._lifts[side].take(cells) * links.nearness[found], size)
                lifts[side][span] = lifted / (np.bincount(words, links.nearness, size) + 1e-9)
        return [(lifts[n], self._sureness[n][side.ids, folds[side.lines]]) for n, side in enumerate(sides)]


def _aligned(source: Words, target: Words, folds: np.ndarray) -> tuple[_Index, np.ndarray]:
    """The pairs of words that translate each other, and [entries, folds] how often they do outside each fold."""
    chunks = list(_links(source, target))
    keys, entries = _numbered(np.concatenate([links.keys for links in chunks]))
    pieces = np.split(entries, np.cumsum([len(links.keys) for links in chunks])[:-1])
    chunks = [links._replace(keys=own) for links, own in zip(chunks, pieces, strict=True)]
    word_folds, ids = folds[target.lines], _halves(keys)

    def folds_of(links: _Links) -> np.ndarray:
        return word_folds[links.spans[1]][links.words[1]]

    if len(entries) < _FEW_LINKS:  # A pair sways the links of the others so much that each fold must be learnt apart.
        counts = np.empty((len(keys), _FOLDS), np.float32)
        for fold in range(_FOLDS):
            others = [links.part(folds_of(links) != fold) for links in chunks]
            counts[:, fold] = _counts(*_shares(others, ids, source, target), len(keys))
    else:
        chunks, shares = _shares(chunks, ids, source, target)
        used, entries = _numbered(np.concatenate([links.keys for links in chunks]))
        keys = keys[used]
        counts = _by_other_folds(entries, np.concatenate(list(map(folds_of, chunks))), len(keys), shares)
    most = counts.max(axis=1)
    kept = np.argsort(-most, kind="stable")[: np.count_nonzero(most > _LEAST_COUNT)]
    return _Index(keys[kept]), np.pad(counts[kept], ((1, 0), (0, 0)))


def _shares(chunks: list[_Links], ids: Sequence[np.ndarray], *sides: Words) -> tuple[list[_Links], np.ndarray]:
    """EM. Takes links whose keys are places in `ids`, and gives the likely ones with the chance of each."""
    unlinked = [[_UNLINKED * np.bincount(words, links.nearness) for words in links.words] for links in chunks]
    chunks, seen = list(chunks), [np.bincount(side.ids).astype(np.float32) for side in sides]
    counts = _counts(chunks, None, len(ids[0])) / np.float32(np.clip(sides[0].counts.mean(), 1, BAND))
    for _ in range(_ROUNDS):
        lifts, parts = [_lifts(counts, ids, seen, side) for side in (0, 1)], []
        for number, links in enumerate(chunks):
            product = np.ones(len(links.keys), np.float32)  # A link counts as far as the two directions agree on it.
            for words, lift, none in zip(links.words, lifts, unlinked[number], strict=True):
                weights = lift.take(links.keys) * links.nearness
                product *= weights / (np.bincount(words, weights, len(none)) + none).astype(np.float32).take(words)
            likely = np.flatnonzero(product > _LEAST_SHARE**2)
            chunks[number] = links.part(likely)
            parts.append(np.sqrt(product[likely]))
        counts = _counts(chunks, shares := np.concatenate(parts), len(counts))
    return chunks, shares


def _counts(chunks: list[_Links], shares: np.ndarray | None, size: int) -> np.ndarray:
    return np.bincount(np.concatenate([links.keys for links in chunks]), shares, size).astype(np.float32)


def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with `return_inverse`, but a plain sort is several times faster than its indirect one."""
    ordered = np.sort(keys.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint32))
    places, keys = ordered.astype(np.uint32), (ordered >> 32).astype(np.uint32)
    is_new, numbers = np.ones(len(keys), bool), np.empty(len(keys), np.int32)
    is_new[1:] = keys[1:] != keys[:-1]
    numbers[places] = np.cumsum(is_new, dtype=np.int32) - 1
    return keys[is_new], numbers


def _halves(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (keys >> 16).astype(np.intp), (keys & 0xFFFF).astype(np.intp)


def _lifts(counts: np.ndarray, ids: Sequence[np.ndarray], seen: Sequence[np.ndarray], side: int) -> np.ndarray:
    rarity = (seen[side].sum(axis=0) + 1) / (seen[side] + 0.5)
    return counts * rarity.take(ids[side], axis=0) / (seen[1 - side] + _SMOOTHING).take(ids[1 - side], axis=0)


def _by_other_folds(ids: np.ndarray, folds: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """[ids, folds]: the count of each id outside each fold."""
    counts = np.bincount(ids * _FOLDS + folds, weights, size * _FOLDS).reshape(size, _FOLDS)
    return (counts.sum(axis=1, keepdims=True) - counts).astype(np.float32)


class OwnWords:
    """The words that one side has far more often than the other, and that a translation therefore replaces."""

    def __init__(self, *sides: Letters) -> None:
        words = [side.word_stems()[0] for side in sides]
        keys, numbers = _numbered(np.concatenate(words))
        source, target = (np.bincount(own, minlength=len(keys)) for own in np.split(numbers, [len(words[0])]))
        self._keys = keys[np.maximum(source, target) >= 4 * np.minimum(source, target) + 3]

    def mostly_in(self, letters: Letters) -> np.ndarray:
        stems, lines = letters.word_stems()
        return np.bincount(lines, np.isin(stems, self._keys) - 0.499, len(letters)) > 0
