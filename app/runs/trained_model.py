"""A run together with the weights of one of its checkpoints."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from app.config.general import stored_path
from app.runs.checkpoints import Arrays, Checkpoint
from app.runs.directory import Run
from data_gen.base.errors import UserError


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    """The weights are read at once: damage then shows before TensorFlow loads, and a live run may prune them."""

    run: Run
    checkpoint: Checkpoint
    weights: Arrays

    @classmethod
    def open(cls, path: Path, choice: str) -> "TrainedModel":
        run = Run.open(path)
        _ = run.vocabulary
        return cls(run, *run.load(choice, Checkpoint.inference_weights))

    @classmethod
    def named(cls, flag: str, value: str, default_choice: str) -> "TrainedModel":
        """Opens `RUN` or `RUN:CHECKPOINT`."""
        match = None if Path(value).exists() else re.fullmatch(r"(.+):(best|last|average|[0-9]+)", value)
        folder, choice = match.groups() if match else (value, default_choice)
        return cls.open(stored_path(flag, folder), choice)


def require_same_languages(flag: str, snapshots: Sequence[TrainedModel]) -> None:
    first, *others = (snapshot.run for snapshot in snapshots)
    for other in others:
        if other.languages != first.languages:
            raise UserError(
                f"--{flag}: {other.path} translates {' to '.join(other.languages)}, "
                f"but {first.path} translates {' to '.join(first.languages)}. Give runs of one direction."
            )


def shared_directions(flag: str, snapshots: Sequence[TrainedModel]) -> set[tuple[str, str]]:
    """The directions that every run translates. It is an error if there is none."""
    if not (shared := set.intersection(*({*each.run.directions} for each in snapshots))):
        require_same_languages(flag, snapshots)
    return shared
