"""The vocabulary as a stage of its own: learnt from a sample, and left in the data folder for `datagen`."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from data_gen.base import atomic
from data_gen.base.json_shapes import parse_json
from data_gen.build.cleaning import Cleaner
from data_gen.build.request import Request, Stored
from data_gen.build.sampling import Sample, draw_sample
from data_gen.build.workers import cores
from data_gen.dataset.recipe import RECIPE_SHAPE, Recipe
from data_gen.errors import UserError
from data_gen.vocabulary import Vocabulary, load_vocabulary, tag_token
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary, learn

_RECIPE = "vocab.recipe.json"

_log = logging.getLogger(__name__)


def learn_vocabulary(request: Request, cleaner: Cleaner) -> tuple[Vocabulary, Sample]:
    options = request.options
    sample = draw_sample(request.corpora, cleaner, options)
    _log.info("Learning the vocabulary from %s pairs.", f"{len(sample):,}")
    vocabulary = learn(sample.sentences(), options.vocab_size, _tag_tokens(request), cores(options))
    if vocabulary.size < options.vocab_size:
        _log.info("The text supports %d pieces, fewer than --vocab_size=%d.", vocabulary.size, options.vocab_size)
    return vocabulary, sample


def _tag_tokens(request: Request) -> list[str]:
    tags = (request.options.tags.get(files.name) for files in request.corpora)
    return sorted({tag_token(tag) for tag in tags if tag})


def own_vocabulary_warnings(request: Request, texts: Sequence[str]) -> list[str]:
    """What a model that was not learnt here does to some of the training text."""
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


def stored_vocabulary(data_dir: Path) -> Stored | None:
    """What `vocab` left in a folder without a dataset, if that is whole."""
    try:
        record = parse_json((data_dir / _RECIPE).read_bytes(), {"file": str, "sha256": str, "recipe": RECIPE_SHAPE})
        vocabulary = load_vocabulary(data_dir / record["file"])
    except (OSError, ValueError, UserError):
        return None
    if record["sha256"] != vocabulary.sha256:
        return None
    return Stored(vocabulary, Recipe.of(record["recipe"]), is_dataset=False, cleaning=record.get("cleaning"))


def is_outdated(request: Request, cleaner: Cleaner) -> bool:
    """Whether what `vocab` left was learnt from other pairs of the same text than `cleaner` keeps."""
    stored = request.stored
    if not stored or stored.is_dataset or request.own_vocabulary or not request.corpora:
        return False
    if outdated := stored.cleaning != cleaner.digest():
        _log.warning("The stored vocabulary is learnt again, because the cleaning flags or the sets have changed.")
    return outdated


def refuse_foreign_vocabulary(data_dir: Path, request: Request) -> None:
    own = request.own_vocabulary
    path = data_dir / (own or SentencePieceVocabulary).filename
    if path.exists() and not request.stored and not (own and path.is_file() and path.read_bytes() == own.content):
        raise UserError(
            f"{path} was not made by Lockstep, and would be overwritten. "
            f"Use it with --vocab_file={path}, or pass another --data_dir."
        )


def store_vocabulary(data_dir: Path, vocabulary: Vocabulary, recipe: Recipe, cleaner: Cleaner) -> None:
    """Leaves a vocabulary for `datagen`, in a folder without a dataset."""
    record = {"file": vocabulary.filename, "sha256": vocabulary.sha256, "cleaning": cleaner.digest()}
    atomic.write_json(data_dir / _RECIPE, {**record, "recipe": dataclasses.asdict(recipe)})
    _write(data_dir, vocabulary)


def copy_beside_dataset(data_dir: Path, vocabulary: Vocabulary) -> None:
    """Writes the file that people use. Its recipe is in the manifest from now on."""
    _write(data_dir, vocabulary)
    (data_dir / _RECIPE).unlink(missing_ok=True)


def _write(data_dir: Path, vocabulary: Vocabulary) -> None:
    with atomic.atomic_file(data_dir / vocabulary.filename) as file:
        file.write(vocabulary.content)
