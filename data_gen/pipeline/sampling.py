"""The sample that a vocabulary is learnt from: the pairs with the smallest seeded hashes.

That choice is uniform over the whole text, holds no pair twice, and does not depend on the order of reading.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from data_gen.formats.batch import Batch
from data_gen.options import DataOptions
from data_gen.pipeline.cleaning import Cleaner
from data_gen.pipeline.report import nothing_left
from data_gen.pipeline.tally import Tally
from data_gen.pipeline.workers import Workers
from data_gen.specs import CorpusFiles

_MOST_BYTES = 100_000_000
# SentencePiece skips a sentence of over 4,192 bytes.
_SENTENCE_CHARACTERS = 1000


@dataclasses.dataclass
class Sample:
    most_pairs: int
    # Whether any pair was left out, so that the seed mattered.
    is_partial: bool = False
    text_digests: dict[str, str] = dataclasses.field(default_factory=dict)
    _keys: list[np.ndarray] = dataclasses.field(default_factory=list)
    _pairs: list[bytes] = dataclasses.field(default_factory=list)
    _bytes: int = 0
    _largest_key: np.uint64 = dataclasses.field(default=np.uint64(2**64 - 1))

    def __len__(self) -> int:
        return len(self._pairs)

    def add(self, keys: np.ndarray, pairs: list[bytes]) -> None:
        chosen = np.flatnonzero(keys <= self._largest_key)
        pairs = [pairs[index] for index in chosen]
        self._keys.append(keys[chosen])
        self._pairs += pairs
        self._bytes += sum(map(len, pairs))
        if len(self._pairs) > 1.5 * self.most_pairs or self._bytes > 1.5 * _MOST_BYTES:
            self.trim()

    def trim(self) -> None:
        keys, order = np.unique(np.concatenate(self._keys), return_index=True)
        sizes = np.cumsum(np.fromiter(map(len, self._pairs), np.int64)[order])
        count = min(self.most_pairs, int(np.searchsorted(sizes, _MOST_BYTES, side="right")))
        if count < len(keys):
            self.is_partial, self._largest_key = True, keys[count] - np.uint64(1)
        self._keys, self._pairs = [keys[:count]], [self._pairs[index] for index in order[:count]]
        self._bytes = int(sizes[count - 1]) if count else 0

    def sentences(self) -> Iterator[str]:
        # Sorted by text, so that the seed leaves no trace when the sample is everything.
        return (side for pair in sorted(self._pairs) for side in pair.decode().split("\n"))


def draw_sample(corpora: Sequence[CorpusFiles], cleaner: Cleaner, options: DataOptions) -> Sample:
    sample, dropped, kept = Sample(options.vocab_sample), {}, 0
    with Workers(functools.partial(_candidates, cleaner, options.seed), corpora, options) as workers:
        for files in corpora:
            digest, dropped[files.name] = hashlib.sha256(), Tally()
            for keys, pairs, content, tally in workers.run("Sampling", files):
                sample.add(keys, pairs)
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
    pairs = [
        f"{source[:_SENTENCE_CHARACTERS]}\n{target[:_SENTENCE_CHARACTERS]}".encode()
        for source, target in zip(*screened.kept_text(), strict=True)
    ]
    # The digest is two random words, so a + b * seed is random too, and unrelated between seeds.
    digests = screened.digests[screened.kept]
    return digests[:, 0] + digests[:, 1] * np.uint64(seed), pairs, screened.content(), screened.dropped
