"""The vocabulary as a stage of its own: learnt from a sample, and left in the data folder for `datagen`."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_gen.base.errors import UserError
from data_gen.build.cleaning import Cleaner, CorpusReport, Pairs, nothing_left
from data_gen.build.request import Previous, Request
from data_gen.build.workers import cores, scan
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset.manifest import FileName
from data_gen.dataset.migration import migrate_recipe
from data_gen.dataset.provenance import Provenance
from data_gen.storage import atomic
from data_gen.storage.stored import INVALID, MISSHAPEN, read_stored
from data_gen.text.directions import Task
from data_gen.vocabulary import Vocabulary, load_vocabulary, sentence_piece, tag_token

RECORD = "vocab.recipe.json"
# SentencePiece needs about a gigabyte of memory to learn from this many bytes of ordinary text.
_MOST_COST = 100_000_000
# SentencePiece skips a sentence of over 4,192 bytes.
_SENTENCE_CHARACTERS = 1000

_log = logging.getLogger(__name__)


class Sample:
    """The pairs with the smallest seeded hashes.

    That choice is uniform over the whole text, holds no pair twice, and does not depend on the order of reading.
    """

    def __init__(self, most_pairs: int) -> None:
        # Whether any pair was left out, so that the seed mattered.
        self.is_partial = False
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


def _candidates(cleaner: Cleaner, seed: int, batch: Pairs, _task: Task) -> tuple[np.ndarray, list[bytes]]:
    cleaner.clean(batch)
    sources, targets = ([text[:_SENTENCE_CHARACTERS] for text in side] for side in batch.kept_text())
    pairs = [f"{source}\n{target}".encode() for source, target in zip(sources, targets, strict=True)]
    # The trainer keeps a word once however often it comes, so text without spaces takes far more memory.
    costs = np.fromiter(map(len, pairs), int) + 5 * (_unspaced(sources) + _unspaced(targets))
    return np.column_stack([batch.keys(seed), costs.astype(np.uint64)]), pairs


def _unspaced(texts: list[str]) -> np.ndarray:
    """The characters of each text beyond ten for each space."""
    return np.fromiter((len(text) - 10 * text.count(" ") for text in texts), int).clip(min=0)


def draw_sample(request: Request, corpora: Sequence[CorpusFiles]) -> tuple[Sample, dict[str, CorpusReport]]:
    options, cleaner = request.options, request.cleaner
    sample, job = Sample(options.vocab_sample), functools.partial(_candidates, cleaner, options.seed)
    reports = scan("Sampling", corpora, options, job, request.surveys, lambda found: sample.add(*found))
    if not sample:
        raise nothing_left(reports)
    sample.trim()
    return sample, reports


def vocabulary_for(request: Request) -> tuple[Vocabulary, bool, dict[str, CorpusReport]]:
    """The request's own or a new one, whether its sample left pairs out, and the reports of drawing that."""
    if request.own_vocabulary:
        return request.own_vocabulary, False, {}
    options = request.options
    sample, reports = draw_sample(request, request.corpora)
    _log.info("Learning the vocabulary from %s pairs.", f"{len(sample):,}")
    vocabulary = sentence_piece.learn(sample.sentences(), options.vocab_size, tag_tokens(request), cores(options))
    if vocabulary.size < options.vocab_size:
        _log.info("The text supports %d pieces, fewer than --vocab_size=%d.", vocabulary.size, options.vocab_size)
    return vocabulary, sample.is_partial, reports


def tag_tokens(request: Request) -> list[str]:
    options = request.options
    tasks = [Task(each, options.tags.get(files.name)) for each in options.directions for files in request.corpora]
    return sorted({tag_token(tag) for tag in map(options.directions.source_tag, tasks) if tag})


@dataclasses.dataclass(frozen=True)
class _Record:
    file: FileName
    sha256: str
    recipe: Any
    cleaning: str | None = None


def store_alone(data_dir: Path, vocabulary: Vocabulary, provenance: Provenance, cleaning: str) -> None:
    record = _Record(vocabulary.filename, vocabulary.sha256, provenance.to_json(), cleaning)
    atomic.write_json(data_dir / RECORD, dataclasses.asdict(record))
    atomic.write_bytes(data_dir / vocabulary.filename, vocabulary.content)


def stored_alone(data_dir: Path) -> Previous | None:
    """What `vocab` left in a folder without a dataset, if that is whole."""
    try:
        record = read_stored(data_dir / RECORD, _Record)
        vocabulary = load_vocabulary(data_dir / record.file)
        provenance = Provenance.from_json(migrate_recipe(record.recipe))
    except (OSError, UserError, *INVALID, *MISSHAPEN):
        return None
    return Previous(vocabulary, provenance, None, record.cleaning) if record.sha256 == vocabulary.sha256 else None
