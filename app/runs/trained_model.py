"""A run together with the weights of one of its checkpoints, or an export."""

import dataclasses
import re
from pathlib import Path

from app.config.general import store_at
from app.runs.checkpoints import Arrays, Checkpoint, weights_sha256
from app.runs.directory import Run, not_for_exports
from app.runs.exported import Export
from data_gen.storage.store import Store


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    """The weights are read at once: damage then shows before TensorFlow loads, and a live run may prune them."""

    run: Run
    checkpoint: Checkpoint
    arrays: Arrays | None  # None for an export, whose weights only CTranslate2 reads.

    @property
    def weights(self) -> Arrays:
        if self.arrays is None:
            raise not_for_exports(self.run.path)
        return self.arrays

    @property
    def sha256(self) -> str:
        """Of the weights that translate. A checkpoint's own hash is of the live ones, and not of their average."""
        return self.checkpoint.weights_sha256 if self.arrays is None else weights_sha256(self.arrays)

    @classmethod
    def open(cls, location: Store | Path, choice: str) -> "TrainedModel":
        run = Run(location)
        if not run.exists():
            export = Export.open(run.store)
            return cls(export, export.checkpoint(choice), None)
        _ = run.vocabulary
        return cls(run, *run.load(choice, Checkpoint.inference_weights))

    @classmethod
    def named(cls, flag: str, value: str, default_choice: str) -> "TrainedModel":
        """Opens `RUN` or `RUN:CHECKPOINT`."""
        match = None if Path(value).exists() else re.fullmatch(r"(.+):(best|last|average|[0-9]+)", value)
        folder, choice = match.groups() if match else (value, default_choice)
        return cls.open(store_at(flag, folder), choice)
