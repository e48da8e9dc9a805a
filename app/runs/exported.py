"""A CTranslate2 export, read as a run that has one checkpoint and no sets, history or data."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from app.config.decoding import TUNED, SearchOptions
from app.runs.checkpoints import Checkpoint
from app.runs.directory import EXPORT_FILE, Run
from app.runs.record import Confidence, Record, Tuning
from data_gen.base.errors import UserError
from data_gen.storage.atomic import write_json
from data_gen.storage.store import BucketStore
from data_gen.storage.stored import read_stored
from data_gen.text.languages import Direction

FORMAT = 1
WEIGHTS_FILE, _RECORD_FILE = "model.bin", "record.json"

_REMEDY = "Copy the whole folder again, or export the run again."
# By a file that it has: what a folder is that no engine can run.
_FOREIGN = {
    WEIGHTS_FILE: "a CTranslate2 model from another program or an earlier Lockstep, or a part of an export",
    "saved_model.pb": "a SavedModel",
    "metadata.json": "an Argos package",
    "*.argosmodel": "a folder of Argos packages",
}


class Contents(msgspec.Struct):
    format: int
    step: int
    checkpoint: str  # As --checkpoint named it.
    positions: Annotated[int, msgspec.Meta(ge=1)]  # The most tokens that the model can read or write.
    files: dict[Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]{0,99}\Z")], str]  # The SHA-256 of each.


class Export(Run):
    @classmethod
    def describe_folder(
        cls,
        folder: Path,
        record: Record,
        searches: Mapping[Direction, SearchOptions],
        checkpoint: Checkpoint,
        sha256: str,
        positions: int,
    ) -> None:
        """Makes the files in `folder` an export. The record loses all that quotes the user's text or names a path.

        `sha256` is of the weights that were exported. A confidence that was fitted to them holds for the export.
        """
        fit, own = record.confidence, _sha256(folder / WEIGHTS_FILE)
        fit = Confidence("", own, fit.weights) if fit and fit.weights_sha256 == sha256 else None
        public = dataclasses.replace(record, data_dir=None, data_summary=[], data_warnings=[], planned_data={})
        search = searches[record.directions[0]]
        others = {str(way): {name: vars(own)[name] for name in TUNED} for way, own in searches.items() if own != search}
        tuning = Tuning({}, "", others) if others else None
        stored = dataclasses.replace(public, parent=None, tuning=tuning, confidence=fit).to_json()
        stored["options"] |= vars(search) | {"corpus_weight": [], "extend_vocabulary": []}
        if others:  # A fine-tuned run has its parent's searches without tuning, and `tuning` counts only with this.
            stored["options"]["tune_search"] = record.options.selection.tune_search or 1
        write_json(folder / _RECORD_FILE, stored)
        files = {file.name: _sha256(file) for file in folder.iterdir() if file.is_file()}
        contents = Contents(FORMAT, checkpoint.step, checkpoint.path.name, positions, files)
        write_json(folder / EXPORT_FILE, msgspec.structs.asdict(contents))

    def exists(self) -> bool:
        return self._local(EXPORT_FILE).is_file()

    def require(self) -> None:
        """Refuses a folder that is neither a run nor an export, and says what it is."""
        if self.exists():
            return
        for pattern, kind in _FOREIGN.items():
            if any(self.path.glob(pattern)):
                raise UserError(
                    f"{self.path} is {kind}: it has no {EXPORT_FILE}. Give the run, or an export of it from "
                    "`lockstep export --format=ctranslate2`."
                )
        if (self.path / "config.json").is_file():
            raise UserError(f"{self.path} is not a run. If it is a Hugging Face model, `import_model` makes it one.")
        super().require()

    @functools.cached_property
    def contents(self) -> Contents:
        file = self.path / EXPORT_FILE
        version = read_stored(file, dict[str, Any], _REMEDY).get("format")
        if isinstance(version, int) and version > FORMAT:
            raise UserError(f"{file} has format {version}, and this Lockstep reads up to {FORMAT}. Upgrade it.")
        return read_stored(file, Contents, _REMEDY)

    @functools.cached_property
    def record(self) -> Record:
        return Record.read(self.path / _RECORD_FILE)

    def checkpoint(self, choice: str) -> Checkpoint:
        """Checks every file first: CTranslate2 would translate with altered weights, or crash."""
        contents = self.contents
        if choice not in ("best", contents.checkpoint.removeprefix("step-")):
            raise UserError(
                f"--checkpoint={choice}: the export in {self.path} holds only {contents.checkpoint}. Remove the flag."
            )
        for name in sorted({WEIGHTS_FILE, _RECORD_FILE, *contents.files}):
            file = self._local(name)
            if not file.is_file() or _sha256(file) != contents.files.get(name):
                fault = "has been altered or cut short" if file.is_file() else "is missing"
                raise UserError(f"the export in {self.path} is damaged: {name} {fault}. {_REMEDY}")
        return Checkpoint(self.path, contents.step, self.record.vocabulary_sha256, contents.files[WEIGHTS_FILE], [], {})

    def _local(self, name: str) -> Path:
        if isinstance(self.store, BucketStore) and not (self.path / name).exists():
            self.store.download(name)
        return self.path / name


def _sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
