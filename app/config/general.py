"""Options that many commands share."""

import dataclasses
import re
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.base.paths import checked_bucket, expand_home, is_bucket, refuse_url
from data_gen.base.schema import Section, option
from data_gen.storage.store import Store


def local_path(flag: str, value: str | None, purpose: str = "") -> Path:
    """The path that a flag must hold. `purpose` completes the message when it is missing."""
    if not value:
        raise UserError(f"--{flag} is missing: give {purpose or 'a path'}.")
    refuse_url(flag, value)
    return expand_home(value)


def store_at(flag: str, value: str | None, purpose: str = "") -> Store:
    """As `local_path`, for a run or a dataset, which may also be in a bucket."""
    return Store.at(value if value and is_bucket(value) else local_path(flag, value, purpose), flag)


@dataclasses.dataclass(frozen=True)
class GeneralOptions(Section):
    """Every command."""

    help: bool = option(False, "Show the main flags of a command.")
    helpfull: bool = option(False, "Show all the flags of a command.")
    version: bool = option(False, "Show the versions of Lockstep and of its main libraries.")
    verbose: bool = option(False, "Also show TensorFlow's own messages.")


@dataclasses.dataclass(frozen=True)
class LocationOptions(Section):
    """Where things are kept."""

    output_dir: str | None = option(None, "The run: checkpoints, history and scores. A folder, or a bucket's URL.")
    data_dir: str | None = option(None, "The dataset, in a folder or a bucket. By default `data` inside the run.")

    def check(self) -> None:
        for flag, value in (("output_dir", self.output_dir), ("data_dir", self.data_dir)):
            if value and is_bucket(value):
                checked_bucket(flag, value)
                continue
            path = local_path(flag, value) if value else Path()
            if file := next((part for part in (path, *path.parents) if part.is_file()), None):
                raise UserError(f"--{flag}={value}: {file} is a file. Give a folder.")

    @property
    def run(self) -> Store:
        return store_at("output_dir", self.output_dir, "the folder of the run")

    @property
    def dataset(self) -> Store:
        if self.output_dir and not self.data_dir:
            return self.run / "data"
        return store_at("data_dir", self.data_dir, "the folder of the dataset")


@dataclasses.dataclass(frozen=True)
class CheckpointOptions(Section):
    """Which weights to use."""

    checkpoint: str = option("best", "`best` (the last where none is scored), `last`, `average` or a step.")

    def check(self) -> None:
        if not re.fullmatch(r"best|last|average|[0-9]+", self.checkpoint):
            raise UserError(f"--checkpoint={self.checkpoint} is not allowed: give best, last, average or a step.")


@dataclasses.dataclass(frozen=True)
class StreamOptions(Section):
    """Input and output."""

    input: str | None = option(None, "The text to read, one sentence a line. By default stdin.")
    output: str | None = option(None, "The file to write. By default stdout.")
