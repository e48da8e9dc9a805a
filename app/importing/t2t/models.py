"""Turns a tensor2tensor model into a run."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from app.config.model import ModelOptions, RegularizationOptions
from app.config.settings import section_of
from app.importing.t2t.folders import ImportOptions, TrainFolder
from app.importing.t2t.hparam_tables import FIXED_IN_TRAINING
from app.importing.t2t.hparams import Hparams
from app.runs.checkpoints import WEIGHTS, Arrays, Checkpoint, weights_sha256
from app.runs.directory import Record, Run
from app.runtime.startup import load_tensorflow
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset
from data_gen.storage.atomic import atomic_directory, remove_leftovers
from data_gen.storage.copies import location_of
from data_gen.vocabulary import Vocabulary

log = logging.getLogger(__name__)

# How long tensor2tensor lets a translation grow.
LENGTH_LIMIT = {"max_length_ratio": 1.0, "extra_length": 100}


def require_transformer(where: str, model: str) -> None:
    if model != "transformer":
        raise UserError(f"{where}--model={model} is not supported. Lockstep has only --model=transformer.")


def refuse_foreign_files(run: Run, vocabulary: Vocabulary) -> None:
    """Refuses a folder whose files a new run would overwrite. A copy of the same vocabulary is harmless."""
    for name, own in ((vocabulary.filename, vocabulary.content), ("sets.json", None)):
        if not run.exists() and (file := run.path / name).exists() and file.read_bytes() != own:
            raise UserError(f"{run.path} has {name} but no run.json, so it is not a run. Give another --output_dir.")


def read_hparams(folder: TrainFolder, options: ImportOptions) -> Hparams:
    """As tensor2tensor's decoder does: hparams.json over the set, and the user's own over both."""
    require_transformer(f"{folder.path}: ", folder.flags.get("model", "transformer"))
    if (stored := folder.stored_hparams()) is not None:
        where, unused = str(folder.hparams_file), (options.t2t_unused_hparams or "").replace(" ", "").split(",")
        remedy = "If the Transformer never read it, name it in `import_t2t --t2t_unused_hparams`."
        hparams = Hparams().updated({name: stored[name] for name in stored if name not in unused}, where, remedy)
    elif name := options.t2t_hparams_set or folder.flags.get("hparams_set"):
        where = str(folder.path)
        hparams = Hparams.of_set(name, "t2t_hparams_set").overridden("hparams", folder.flags.get("hparams", ""))
    else:
        raise UserError(f"{folder.path} has no hparams.json. Give --t2t_hparams_set, and --t2t_hparams if it had any.")
    hparams = hparams.overridden("t2t_hparams", options.t2t_hparams or "")
    hparams.require(where, training=False)
    if lacking := hparams.lacking(FIXED_IN_TRAINING):
        log.warning("the model translates as it did, but training on will differ: %s.", "; ".join(lacking))
    return hparams


@dataclasses.dataclass(frozen=True)
class StoredModel:
    folder: TrainFolder
    hparams: Hparams
    vocabulary: Vocabulary
    options: ImportOptions

    def check(self, run: Run) -> None:
        """Fails now, and not after the data has been imported, if the model cannot be read or `run` is taken."""
        taken = run.exists() or (run.checkpoints_dir.exists() and any(run.checkpoints_dir.iterdir()))
        refuse_foreign_files(run, self.vocabulary)
        for step, weights in self._weights():
            if not taken:
                return
            is_same = run.exists() and not run.record.data_fingerprint and step in run.steps()
            if not is_same or run.checkpoint(str(step)).weights_sha256 != weights_sha256(weights):
                raise UserError(f"{run.path} already holds another run. Give another --output_dir.")
        if run.record.vocabulary_sha256 != self.vocabulary.sha256:
            raise UserError(f"{run.path} holds this model with another vocabulary. Give another --output_dir.")

    def import_to(self, run: Run, languages: Mapping[str, str], dataset: Dataset | None) -> None:
        """After `check`, a run that exists is this same import, and only its record is written again."""
        vocabulary, options = self.vocabulary, {**self._model_options(), **LENGTH_LIMIT, **languages, "data_dir": None}
        if dataset and dataset.path.resolve() != (run.path / "data").resolve():
            options["data_dir"] = location_of(dataset.path)
        record = Record(
            options,
            vocabulary.filename,
            vocabulary.sha256,
            data_summary=dataset.summary() if dataset else [],
            longest_source=self.hparams.max_length,
        )
        with run.locked():
            if not run.exists():
                remove_leftovers(run.path)
                with atomic_directory(run.checkpoints_dir) as scratch:
                    for step, weights in self._weights():
                        path = scratch / run.checkpoint_path(step).name
                        Checkpoint.write(path, step, vocabulary.sha256, {WEIGHTS: weights}, {})
            run.write_record(record, vocabulary)
            if dataset:
                run.write_sets(dataset.dev_sets, dataset.test_sets)

    def _model_options(self) -> dict[str, Any]:
        return {**self.hparams.model_options(), "source_bias": self.hparams.values["use_target_space_embedding"]}

    def _weights(self) -> Iterator[tuple[int, Arrays]]:
        options = self._model_options()
        model = section_of(ModelOptions, options)
        section_of(RegularizationOptions, options)  # Checks them.
        load_tensorflow()
        from app.importing.t2t.weights import read_weights

        for step, prefix in list(self.folder.checkpoints.items())[-(self.options.t2t_checkpoints or 0) :]:
            yield step, read_weights(prefix, model, self.vocabulary.size, self.options.t2t_target_space)
