"""The vocabulary as a stage of its own: learnt from a sample, and left in the data folder for `datagen`."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_gen.base.errors import UserError
from data_gen.build.cleaning import Cleaner, Findings, Screened, nothing_left
from data_gen.build.request import Request, Stored
from data_gen.build.workers import cores, workers
from data_gen.dataset.manifest import FileName
from data_gen.dataset.migration import migrate_recipe
from data_gen.dataset.provenance import Provenance
from data_gen.storage import atomic
from data_gen.storage.stored import INVALID, MISSHAPEN, read_stored
from data_gen.text.directions import Task
from data_gen.vocabulary import Vocabulary, load_vocabulary, sentence_piece, tag_token

_RECORD = "vocab.recipe.json"
# SentencePiece needs about a gigabyte of memory to learn from this many bytes of ordinary text.
_MOST_COST = 100_000_000
# SentencePiece skips a sentence of over 4,192 bytes.
_SENTENCE_CHARACTERS = 1000

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Record:
    file: FileName
    sha256: str
    recipe: Any
    cleaning: str | None = None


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


def _candidates(cleaner: Cleaner, seed: int, screened: Screened, _task: Task) -> tuple[np.ndarray, list[bytes]]:
    cleaner.screen(screened)
    sources, targets = ([text[:_SENTENCE_CHARACTERS] for text in side] for side in screened.kept_text())
    pairs = [f"{source}\n{target}".encode() for source, target in zip(sources, targets, strict=True)]
    # The trainer keeps a word once however often it comes, so text without spaces takes far more memory.
    costs = np.fromiter(map(len, pairs), int) + 5 * (_unspaced(sources) + _unspaced(targets))
    return np.column_stack([screened.keys(seed), costs.astype(np.uint64)]), pairs


def _unspaced(texts: list[str]) -> np.ndarray:
    """The characters of each text beyond ten for each space."""
    return np.fromiter((len(text) - 10 * text.count(" ") for text in texts), int).clip(min=0)


def draw_sample(request: Request, cleaner: Cleaner) -> tuple[Sample, dict[str, Findings]]:
    options, corpora = request.options, request.corpora
    sample, findings = Sample(options.vocab_sample), {files.name: Findings() for files in corpora}
    with workers(functools.partial(_candidates, cleaner, options.seed), "Sampling", corpora, options) as results:
        for files in corpora:
            for ranks, pairs in results(files, findings[files.name]):
                sample.add(ranks, pairs)
    if not sample:
        raise nothing_left(findings)
    sample.trim()
    return sample, findings


def learn(request: Request, cleaner: Cleaner) -> tuple[Vocabulary, dict[str, str], bool]:
    """Returns the vocabulary, the hash of each corpus's text, and whether the sample left pairs out."""
    options = request.options
    sample, findings = draw_sample(request, cleaner)
    _log.info("Learning the vocabulary from %s pairs.", f"{len(sample):,}")
    vocabulary = sentence_piece.learn(sample.sentences(), options.vocab_size, _tag_tokens(request), cores(options))
    if vocabulary.size < options.vocab_size:
        _log.info("The text supports %d pieces, fewer than --vocab_size=%d.", vocabulary.size, options.vocab_size)
    return vocabulary, {name: found.text_digest for name, found in findings.items()}, sample.is_partial


def _tag_tokens(request: Request) -> list[str]:
    options = request.options
    tasks = [Task(each, options.tags.get(files.name)) for each in options.directions for files in request.corpora]
    return sorted({tag_token(tag) for tag in map(options.directions.source_tag, tasks) if tag})


def own_warnings(request: Request, pairs: Sequence[tuple[str, str]]) -> list[str]:
    """Warns where the vocabulary of --vocab_file cannot spell these pairs or the tags."""
    if not (vocabulary := request.own_vocabulary):
        return []
    warnings, changed, tried = [], 0, 0
    name = "The pretrained vocabulary" if vocabulary.kind == "pretrained" else "--vocab_file"
    for column, side in enumerate((vocabulary.source, vocabulary.target)):
        texts = [pair[column] for pair in pairs if pair[column]]
        changed += sum(map(str.__ne__, texts, side.decode(side.encode(texts))))
        tried += len(texts)
    if changed:
        warnings.append(
            f"{name} changes {changed:,} of {tried:,} sentences tried: it normalises or lacks "
            "some of their characters, so the model cannot write those."
        )
    for token in _tag_tokens(request):
        if not any(piece.endswith(token) for piece in vocabulary.source.pieces()):
            if vocabulary.source.decode(vocabulary.source.encode([token])) != [token]:
                raise UserError(f"{name} cannot spell the tag {token}. Make it a user-defined symbol.")
            warnings.append(f"The tag {token} is not a piece of --vocab_file, so it takes several tokens.")
    return warnings


def stored_alone(data_dir: Path) -> Stored | None:
    """What `vocab` left in a folder without a dataset, if that is whole."""
    try:
        record = read_stored(data_dir / _RECORD, _Record)
        vocabulary = load_vocabulary(data_dir / record.file)
        provenance = Provenance.from_json(migrate_recipe(record.recipe))
    except (OSError, UserError, *INVALID, *MISSHAPEN):
        return None
    return Stored(vocabulary, provenance, False, record.cleaning) if record.sha256 == vocabulary.sha256 else None


def is_outdated(request: Request, cleaner: Cleaner) -> bool:
    """Whether the vocabulary that `vocab` left was learnt with other cleaning rules, or other sets held out."""
    stored = request.stored
    if not stored or stored.is_dataset or request.own_vocabulary or not request.corpora:
        return False
    if outdated := stored.cleaning != cleaner.digest():
        _log.warning("The stored vocabulary is learnt again, because the cleaning flags or the sets have changed.")
    return outdated


def refuse_overwriting(data_dir: Path, request: Request) -> None:
    own = request.own_vocabulary
    path = data_dir / (own or sentence_piece.SentencePieceVocabulary).filename
    if path.exists() and not request.stored and not (own and path.is_file() and path.read_bytes() == own.content):
        raise UserError(
            f"{path} was not made by Lockstep, and would be overwritten. "
            f"Use it with --vocab_file={path}, or pass another --data_dir."
        )


def store(data_dir: Path, vocabulary: Vocabulary, provenance: Provenance, cleaner: Cleaner) -> None:
    """Leaves a vocabulary for `datagen`, in a folder without a dataset."""
    record = _Record(vocabulary.filename, vocabulary.sha256, provenance.to_json(), cleaner.digest())
    atomic.write_json(data_dir / _RECORD, dataclasses.asdict(record))
    atomic.write_bytes(data_dir / vocabulary.filename, vocabulary.content)


def copy_beside_dataset(data_dir: Path, vocabulary: Vocabulary) -> None:
    """Writes the copy for other tools. The manifest now holds the provenance, so its own file is removed."""
    atomic.write_bytes(data_dir / vocabulary.filename, vocabulary.content)
    (data_dir / _RECORD).unlink(missing_ok=True)
