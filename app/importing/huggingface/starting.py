"""What `--warm_start_from` names: a run, or a Hugging Face model that is read without being stored."""

import dataclasses
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from app.config.general import stored_path
from app.config.model import ModelOptions
from app.config.pretrained import PrefixOptions
from app.importing.huggingface.files import ModelFiles, is_model
from app.importing.huggingface.importing import LANGUAGE_FLAGS, describe, read_model
from app.importing.huggingface.prefixes import directed
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Record, Run
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import UserError
from data_gen.storage.copies import location_of
from data_gen.vocabulary import Vocabulary
from data_gen.vocabulary.pretrained import PretrainedVocabulary

log = logging.getLogger(__name__)


class StagedRun(Run):
    """A record and a vocabulary in a folder that lasts as long as this object. `origin` is where they came from."""

    def __init__(self, origin: str, record: Record, vocabulary: Vocabulary) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="lockstep-")
        super().__init__(Path(self._scratch.name))
        self.origin, self.vocabulary = origin, vocabulary
        self.write_record(dataclasses.replace(record, vocabulary_sha256=vocabulary.sha256), vocabulary)


def starting_point(
    value: str, choice: str, given: Mapping[str, Any], prefixes: PrefixOptions, undirected: bool = False
) -> TrainedModel:
    """A pretrained model gets the prefixes for the languages in `given`, which may not be those it last had.

    If `undirected`, it gets none, for a caller that has yet to add a language's token.
    """
    by_hand, prefixes = prefixes != PrefixOptions(), PrefixOptions("none", "none") if undirected else prefixes
    if is_model(value):
        files = ModelFiles(value)
        imported = read_model(files, given, prefixes)
        log.info("Starting from %s.", describe(imported.record, imported.vocabulary))
        run: Run = StagedRun(files.address, imported.record, imported.vocabulary)
        checkpoint = Checkpoint(run.checkpoint_path(0), 0, imported.vocabulary.sha256, "", [WEIGHTS], {})
        return TrainedModel(run, checkpoint, imported.weights)
    parent = TrainedModel.open(stored_path("warm_start_from", value), choice)
    run = parent.run
    if not isinstance(run.vocabulary, PretrainedVocabulary):
        if by_hand:
            raise UserError(f"--source_prefix and --target_prefix are for pretrained models, and {value} is not one.")
        return parent
    languages = {flag: given.get(flag, own) for flag, own in zip(LANGUAGE_FLAGS, run.languages, strict=True)}
    if prefixes == PrefixOptions() and tuple(languages.values()) == run.languages:
        return parent
    vocabulary = directed(run.vocabulary.definition, **languages, given=prefixes)
    record = dataclasses.replace(run.record, options=run.record.options | languages)
    return dataclasses.replace(parent, run=StagedRun(origin_of(run), record, vocabulary))


def origin_of(run: Run) -> str:
    return run.origin if isinstance(run, StagedRun) else location_of(run.path)


def inherited_options(parent: TrainedModel) -> dict[str, Any]:
    """What a new run stores of its parent."""
    run = parent.run
    return {
        **dataclasses.asdict(run.section(ModelOptions)),
        **(run.base_model.options() if run.base_model else {}),
        "warm_start_from": origin_of(run),
        "checkpoint": parent.checkpoint.path.name.removeprefix("step-"),
    }


def other_vocabulary(data_dir: Path, run: Run) -> UserError:
    if isinstance(run, StagedRun):
        return UserError(
            f"the dataset in {data_dir} has another vocabulary or other prefixes than {run.origin} needs. "
            "Give the corpus and a new --data_dir."
        )
    return UserError(
        f"the dataset in {data_dir} has another vocabulary than the run in {run.path}: their content hashes differ. "
        f"Build a dataset with --vocab_file={run.path / run.record.vocabulary_file}, or start a new run."
    )
