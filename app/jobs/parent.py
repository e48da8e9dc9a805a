"""What `--warm_start_from` names: a run, or a Hugging Face model that is read without being stored."""

import dataclasses
import logging
from pathlib import Path

from app.config.general import CheckpointOptions, store_at
from app.config.pretrained import PrefixOptions
from app.config.settings import Settings
from app.importing.huggingface.files import ModelFiles, is_model
from app.importing.huggingface.importing import describe, read_model
from app.importing.huggingface.prefixes import directed
from app.runs.checkpoints import Arrays
from app.runs.directory import Run
from app.runs.record import Origin, Record
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import UserError
from data_gen.text.directions import Directions
from data_gen.text.languages import Direction
from data_gen.vocabulary import Vocabulary
from data_gen.vocabulary.pretrained import PretrainedVocabulary

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Parent:
    origin: Origin
    record: Record
    vocabulary: Vocabulary
    weights: Arrays
    vocabulary_file: Path | None = None  # None once the vocabulary has been changed for the new run.
    run: Run | None = None  # None for a published model.


def open_parent(settings: Settings, undirected: bool) -> Parent:
    """A pretrained model gets the prefixes for the languages in `settings`, which may not be those it last had.

    If `undirected`, it gets none, for a caller that has yet to add a language's token.
    """
    values, given_prefixes = settings.values, settings.section(PrefixOptions)
    name = values["warm_start_from"]
    prefixes = PrefixOptions("none", "none") if undirected else given_prefixes
    if is_model(name):
        files = ModelFiles(name)
        imported = read_model(files, values, prefixes)
        log.info("Starting from %s.", describe(imported.record, imported.vocabulary))
        return Parent(Origin(files.address, "0"), imported.record, imported.vocabulary, imported.weights)

    trained = TrainedModel.open(store_at("warm_start_from", name), settings.section(CheckpointOptions).checkpoint)
    run, own = trained.run, trained.run.directions[0]
    origin = Origin(run.store.location, trained.checkpoint.path.name.removeprefix("step-"))
    parent = Parent(origin, run.record, run.vocabulary, trained.weights, run.path / run.record.vocabulary_file, run)
    if not isinstance(run.vocabulary, PretrainedVocabulary):
        if given_prefixes != PrefixOptions():
            raise UserError(f"--source_prefix and --target_prefix are for pretrained models, and {name} is not one.")
        return parent
    direction = Direction.of(values.get("source_lang", own.source), values.get("target_lang", own.target))
    if prefixes == PrefixOptions() and direction == own:
        return parent
    record = run.record.turned_to(Directions([direction]))
    vocabulary = directed(run.vocabulary.definition, *direction, given=prefixes)
    return Parent(origin, record, vocabulary, trained.weights, run=run)
