"""A run together with the weights of one of its checkpoints."""

import dataclasses
import re
from pathlib import Path

from app.config.general import store_at
from app.runs.checkpoints import Arrays, Checkpoint, weights_sha256
from app.runs.directory import Run
from data_gen.storage.store import Store


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    """The weights are read at once: damage then shows before TensorFlow loads, and a live run may prune them."""

    run: Run
    checkpoint: Checkpoint
    weights: Arrays

    @property
    def sha256(self) -> str:
        """Of the weights that translate. The checkpoint's own hash is of the live ones, and not of their average."""
        return weights_sha256(self.weights)

    @classmethod
    def open(cls, location: Store | Path, choice: str) -> "TrainedModel":
        run = Run.open(location)
        _ = run.vocabulary
        return cls(run, *run.load(choice, Checkpoint.inference_weights))

    @classmethod
    def named(cls, flag: str, value: str, default_choice: str) -> "TrainedModel":
        """Opens `RUN` or `RUN:CHECKPOINT`."""
        match = None if Path(value).exists() else re.fullmatch(r"(.+):(best|last|average|[0-9]+)", value)
        folder, choice = match.groups() if match else (value, default_choice)
        return cls.open(store_at(flag, folder), choice)
