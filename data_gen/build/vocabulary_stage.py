"""The vocabulary as a stage of its own: learnt from a sample, and left in the data folder for `datagen`."""

import dataclasses
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from data_gen.base import atomic
from data_gen.base.stored import INVALID
from data_gen.build.cleaning import Cleaner
from data_gen.build.request import Request, Stored
from data_gen.build.sampling import Sample, draw_sample
from data_gen.build.workers import cores
from data_gen.dataset.manifest import FileName
from data_gen.dataset.provenance import Provenance
from data_gen.errors import UserError
from data_gen.vocabulary import Vocabulary, load_vocabulary, sentence_piece, tag_token

_RECORD = "vocab.recipe.json"

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Record:
    file: FileName
    sha256: str
    recipe: Any
    cleaning: str | None = None


def learn(request: Request, cleaner: Cleaner) -> tuple[Vocabulary, Sample]:
    options = request.options
    sample = draw_sample(request.corpora, cleaner, options)
    _log.info("Learning the vocabulary from %s pairs.", f"{len(sample):,}")
    vocabulary = sentence_piece.learn(sample.sentences(), options.vocab_size, _tag_tokens(request), cores(options))
    if vocabulary.size < options.vocab_size:
        _log.info("The text supports %d pieces, fewer than --vocab_size=%d.", vocabulary.size, options.vocab_size)
    return vocabulary, sample


def _tag_tokens(request: Request) -> list[str]:
    tags = (request.options.tags.get(files.name) for files in request.corpora)
    return sorted({tag_token(tag) for tag in tags if tag})


def own_warnings(request: Request, texts: Sequence[str]) -> list[str]:
    """Warns where the vocabulary of --vocab_file cannot spell these texts or the tags."""
    if not (vocabulary := request.own_vocabulary):
        return []
    warnings = []
    if changed := sum(map(str.__ne__, texts, vocabulary.decode(vocabulary.encode(texts)))):
        warnings.append(
            f"--vocab_file changes {changed:,} of {len(texts):,} sentences tried: it normalises or lacks "
            "some of their characters, so the model cannot write those."
        )
    for token in _tag_tokens(request):
        if not any(piece.endswith(token) for piece in vocabulary.pieces()):
            if vocabulary.decode(vocabulary.encode([token])) != [token]:
                raise UserError(f"--vocab_file cannot spell the tag {token}. Make it a user-defined symbol.")
            warnings.append(f"The tag {token} is not a piece of --vocab_file, so it takes several tokens.")
    return warnings


def stored_alone(data_dir: Path) -> Stored | None:
    """What `vocab` left in a folder without a dataset, if that is whole."""
    try:
        record = msgspec.convert(json.loads((data_dir / _RECORD).read_bytes()), _Record)
        vocabulary, provenance = load_vocabulary(data_dir / record.file), Provenance.from_json(record.recipe)
    except (OSError, UserError, *INVALID):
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
