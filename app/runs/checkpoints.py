"""One checkpoint on disk: named arrays in `.npz` files, and a `state.json`."""

import dataclasses
import hashlib
import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from data_gen.base.errors import DamagedCheckpoint
from data_gen.storage.atomic import atomic_directory, write_json
from data_gen.storage.stored import INVALID

Arrays = dict[str, np.ndarray]

WEIGHTS = "weights"  # The live weights.
AVERAGED = "ema"  # Their moving average, if the run keeps one.
OPTIMIZER = "optimizer"


def weights_sha256(weights: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(f"{name}{weights[name].shape}".encode())
        digest.update(np.ascontiguousarray(weights[name]).data)
    return digest.hexdigest()


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int
    vocabulary_sha256: str
    weights_sha256: str
    parts: list[Annotated[str, msgspec.Meta(pattern=r"^\w+$")]]
    progress: dict[str, Any]  # The training loop's state; empty where training cannot go on from here.
    fetch: Any = dataclasses.field(default=Path, compare=False)  # Gives a file's path once the disk has it.

    @classmethod
    def write(
        cls, path: Path, step: int, vocabulary_sha256: str, parts: Mapping[str, Arrays], progress: dict[str, Any]
    ) -> "Checkpoint":
        """Publishes a checkpoint atomically. `parts` must hold WEIGHTS."""
        checkpoint = cls(path, step, vocabulary_sha256, weights_sha256(parts[WEIGHTS]), list(parts), progress)
        with atomic_directory(path) as scratch:
            for part, arrays in parts.items():
                np.savez(scratch / f"{part}.npz", allow_pickle=False, **arrays)
            checkpoint._write_state(scratch)
        return checkpoint

    @classmethod
    def open(cls, path: Path, fetch: Callable[[Path], Path] = Path) -> "Checkpoint":
        try:
            state = json.loads((path / "state.json").read_bytes())
            if state.pop("sha256") != _digest(state):
                raise ValueError("state.json does not match its checksum")
            return msgspec.convert({**state, "path": path, "fetch": fetch}, cls)
        except (*INVALID, FileNotFoundError, TypeError, KeyError, AttributeError) as error:
            raise _damaged(path, error) from None

    def read(self, part: str) -> Arrays:
        """Reads one part. The archive's checksums reveal any damage."""
        file = self.fetch(self.path / f"{part}.npz")
        try:
            with np.load(file, allow_pickle=False) as archive:
                return {name: archive[name] for name in archive.files}
        except (PermissionError, MemoryError):
            raise
        except zipfile.BadZipFile as error:
            raise _damaged(self.path, f"{part}.npz: {error}") from None
        except Exception as error:  # Altered bytes fail in many ways, in zipfile and in NumPy's header parser.
            raise _damaged(self.path, f"{part}.npz cannot be read: {type(error).__name__}") from None

    def inference_weights(self) -> Arrays:
        """The weights to evaluate, translate and export with."""
        return self.read(AVERAGED if AVERAGED in self.parts else WEIGHTS)

    def update_progress(self, progress: dict[str, Any]) -> None:
        """Records what happened after the weights were saved, such as their score."""
        dataclasses.replace(self, progress=progress)._write_state(self.path)

    def _write_state(self, directory: Path) -> None:
        state = {name: value for name, value in vars(self).items() if name not in ("path", "fetch")}
        write_json(directory / "state.json", {**state, "sha256": _digest(state)})


def _digest(state: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()


def _damaged(path: Path, cause: object) -> DamagedCheckpoint:
    return DamagedCheckpoint(f"the checkpoint {path} is damaged ({cause}). Choose another with --checkpoint=STEP.")
