"""The vocabulary as a stage of its own: learnt from a sample, and left in the data folder for `datagen`."""

import collections
import dataclasses
import functools
import itertools
import logging
import math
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
from data_gen.text.directions import Directions, Task, tempered
from data_gen.text.languages import Direction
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

    def __init__(self, most_pairs: int, share: float = 1) -> None:
        """It takes a `share` of the pairs and of the memory."""
        # Whether any pair was left out, so that the seed mattered.
        self.is_partial = False
        self._most_pairs, self._most_cost = math.ceil(share * most_pairs), share * _MOST_COST
        self._ranks: list[np.ndarray] = []  # [pairs, 2]: the key and the cost of each.
        self._pairs: list[bytes] = []
        self._cost = 0
        self._largest_key = np.uint64(2**64 - 1)

    def __len__(self) -> int:
        return len(self._pairs)

    def add(self, ranks: np.ndarray, pairs: list[bytes]) -> None:
        chosen = np.flatnonzero(ranks[:, 0] <= self._largest_key)
        self._ranks.append(ranks[chosen])
        self._pairs += [pairs[index] for index in chosen.tolist()]
        self._cost += int(ranks[chosen, 1].sum())
        if len(self) > 1.5 * self._most_pairs or self._cost > 1.5 * self._most_cost:
            self.trim()

    def trim(self) -> None:
        ranks = np.concatenate(self._ranks)
        keys, order = np.unique(ranks[:, 0], return_index=True)
        count = min(self._most_pairs, int((np.cumsum(ranks[order, 1]) <= self._most_cost).sum()))
        if count < len(keys):
            self.is_partial, self._largest_key = True, keys[count] - np.uint64(1)
        self._ranks, self._pairs = [ranks[order[:count]]], [self._pairs[index] for index in order[:count].tolist()]
        self._cost = int(self._ranks[0][:, 1].sum())

    def room(self) -> float:
        """How many times over it would fit into its share."""
        return min(self._most_pairs / len(self), self._most_cost / self._cost)

    def sentences(self, times: float = 1) -> Iterator[str]:
        # Sorted by text, so that the seed has no effect when the sample is the whole corpus.
        for number, pair in enumerate(sorted(self._pairs)):
            yield from pair.decode().split("\n") * (int((number + 1) * times) - int(number * times))


def _candidates(cleaner: Cleaner, seed: int, batch: Pairs, task: Task) -> tuple[Direction, np.ndarray, list[bytes]]:
    cleaner.clean(batch)
    sources, targets = ([text[:_SENTENCE_CHARACTERS] for text in side] for side in batch.kept_text())
    pairs = [f"{source}\n{target}".encode() for source, target in zip(sources, targets, strict=True)]
    # The trainer keeps a word once however often it comes, so text without spaces takes far more memory.
    costs = np.fromiter(map(len, pairs), int) + 5 * (_unspaced(sources) + _unspaced(targets))
    return task.direction, np.column_stack([batch.keys(seed), costs.astype(np.uint64)]), pairs


def _unspaced(texts: list[str]) -> np.ndarray:
    """The characters of each text beyond ten for each space."""
    spaces = np.fromiter(map(str.count, texts, itertools.repeat(" ")), int)
    return (np.fromiter(map(len, texts), int) - 10 * spaces).clip(min=0)


def draw_samples(
    request: Request, corpora: Sequence[CorpusFiles]
) -> tuple[dict[Direction, Sample], dict[str, CorpusReport]]:
    """One for each pair of languages that has text, with its share by --sampling_temperature."""
    options, cleaner, sizes = request.options, request.cleaner, collections.Counter[Direction]()
    pair_of = {
        way: pair for pair in Directions(each.direction for each in corpora).pairs for way in (pair, pair.reversed)
    }
    for files in corpora:
        sizes[pair_of[files.direction]] += max(1, request.surveys[files.name].health.rows)
    weights = {pair: sizes[pair] * factor for pair, factor in tempered(sizes, options.sampling_temperature).items()}
    samples = {pair: Sample(options.vocab_sample, weight / sum(weights.values())) for pair, weight in weights.items()}
    job = functools.partial(_candidates, cleaner, options.seed)
    reports = scan(
        "Sampling", corpora, options, job, request.surveys, lambda found: samples[pair_of[found[0]]].add(*found[1:])
    )
    if not (samples := {pair: sample for pair, sample in samples.items() if sample}):
        raise nothing_left(reports)
    for sample in samples.values():
        sample.trim()
    return samples, reports


def vocabulary_for(request: Request) -> tuple[Vocabulary, bool, dict[str, CorpusReport]]:
    """The request's own or a new one, whether its sample left pairs out, and the reports of drawing that."""
    if request.own_vocabulary:
        return request.own_vocabulary, False, {}
    options = request.options
    by_pair, reports = draw_samples(request, request.corpora)
    samples = by_pair.values()
    _log.info("Learning the vocabulary from %s pairs.", f"{sum(map(len, samples)):,}")
    # The text of a small language is repeated until it has its share.
    least = min(each.room() for each in samples)
    sentences = (sentence for each in samples for sentence in each.sentences(each.room() / least))
    vocabulary = sentence_piece.learn(sentences, options.vocab_size, tag_tokens(request), cores(options))
    if vocabulary.size < options.vocab_size:
        _log.info("The text supports %d pieces, fewer than --vocab_size=%d.", vocabulary.size, options.vocab_size)
    return vocabulary, any(each.is_partial for each in samples), reports


def tag_tokens(request: Request) -> list[str]:
    tasks = [Task(each) for each in request.directions] + [files.task for files in request.corpora]
    return sorted({token for task in tasks for token in tag_token(request.directions.source_tag(task) or "").split()})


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
