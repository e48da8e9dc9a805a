"""The sample that a vocabulary is learnt from: the pairs with the smallest seeded hashes.

That choice is uniform over the whole text, holds no pair twice, and does not depend on the order of reading.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from data_gen.build.cleaning import Cleaner, Tally, nothing_left
from data_gen.build.workers import Workers
from data_gen.corpora.batch import Batch
from data_gen.corpora.specs import CorpusFiles
from data_gen.options import DataOptions

# SentencePiece needs about a gigabyte of memory to learn from this many bytes of ordinary text.
_MOST_COST = 100_000_000
# SentencePiece skips a sentence of over 4,192 bytes.
_SENTENCE_CHARACTERS = 1000


class Sample:
    def __init__(self, most_pairs: int) -> None:
        # Whether any pair was left out, so that the seed mattered.
        self.is_partial = False
        self.text_digests: dict[str, str] = {}
        self._most_pairs = most_pairs
        self._ranks: list[np.ndarray] = []  # [pairs, 2]: the key and the cost of each.
        self._pairs: list[bytes] = []
        self._cost = 0
        self._largest_key = np.uint64(2**64 - 1)

    def __len__(self) -> int:
        return len(self._pairs)

    def add(self, ranks: np.ndarray, pairs: list[bytes]) -> None:
        chosen = np.flatnonzero(ranks[:, 0] <= self._largest_key)
        self._ranks.append(ranks[chosen])
        self._pairs += [pairs[index] for index in chosen]
        self._cost += int(ranks[chosen, 1].sum())
        if len(self) > 1.5 * self._most_pairs or self._cost > 1.5 * _MOST_COST:
            self.trim()

    def trim(self) -> None:
        ranks = np.concatenate(self._ranks)
        keys, order = np.unique(ranks[:, 0], return_index=True)
        count = min(self._most_pairs, int((np.cumsum(ranks[order, 1]) <= _MOST_COST).sum()))
        if count < len(keys):
            self.is_partial, self._largest_key = True, keys[count] - np.uint64(1)
        self._ranks, self._pairs = [ranks[order[:count]]], [self._pairs[index] for index in order[:count]]
        self._cost = int(self._ranks[0][:, 1].sum())

    def sentences(self) -> Iterator[str]:
        # Sorted by text, so that the seed has no effect when the sample is the whole corpus.
        return (side for pair in sorted(self._pairs) for side in pair.decode().split("\n"))


def draw_sample(corpora: Sequence[CorpusFiles], cleaner: Cleaner, options: DataOptions) -> Sample:
    sample, dropped, kept = Sample(options.vocab_sample), {}, 0
    with Workers(functools.partial(_candidates, cleaner, options.seed), corpora, options) as workers:
        for files in corpora:
            digest, dropped[files.name] = hashlib.sha256(), Tally()
            for ranks, pairs, content, tally in workers.run("Sampling", files):
                sample.add(ranks, pairs)
                digest.update(content)
                dropped[files.name].merge(tally)
                kept += len(pairs)
            sample.text_digests[files.name] = digest.hexdigest()
    if not kept:
        raise nothing_left(dropped)
    sample.trim()
    return sample


def _candidates(
    cleaner: Cleaner, seed: int, batch: Batch, _tag: str | None
) -> tuple[np.ndarray, list[bytes], bytes, Tally]:
    screened = cleaner.screen(batch)
    sources, targets = ([text[:_SENTENCE_CHARACTERS] for text in side] for side in screened.kept_text())
    pairs = [f"{source}\n{target}".encode() for source, target in zip(sources, targets, strict=True)]
    # The trainer keeps a word once however often it comes, so text without spaces takes far more memory.
    costs = np.fromiter(map(len, pairs), int) + 5 * (_unspaced(sources) + _unspaced(targets))
    # The digest is two random words, so a + b * seed is random too, and unrelated between seeds.
    digests = screened.digests[screened.kept]
    keys = digests[:, 0] + digests[:, 1] * np.uint64(seed)
    return np.column_stack([keys, costs.astype(np.uint64)]), pairs, screened.content(), screened.dropped


def _unspaced(texts: list[str]) -> np.ndarray:
    """The characters of each text beyond ten for each space."""
    return np.fromiter((len(text) - 10 * text.count(" ") for text in texts), int).clip(min=0)
