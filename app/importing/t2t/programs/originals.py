"""Folders that still hold tensor2tensor's own files: its programs import them, and Lockstep's commands refuse them."""

import contextlib
import logging
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from app.importing.t2t.folders import DataFolder, TrainFolder
from app.importing.t2t.programs.command_line import CommandLine, spell
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.base.paths import expand_home
from data_gen.dataset import Dataset
from data_gen.storage.store import Store

log = logging.getLogger(__name__)


def original_model(store: Store) -> TrainFolder | None:
    return None if Run(store).exists() else TrainFolder.find(store.path)


def import_command(model: Path | None, data_dir: str | None, problem: str | None = None) -> str:
    """The command, ready to paste, that imports a model with its data, or the data alone."""
    data = DataFolder(expand_home(data_dir)) if data_dir else None
    options: dict[str, Any] = {"t2t_data_dir": data.path if data and data.problems() else None, "t2t_problem": problem}
    if model:
        folder = model if model.is_dir() else model.parent
        options |= {"t2t_train_dir": model, "output_dir": f"{folder.resolve()}-lockstep"}
    elif data:
        options["data_dir"] = f"{data.path.resolve()}-lockstep"
    return f"lockstep {shlex.join(spell('import_t2t', options))}"


def refuse_originals(given: Mapping[str, Any]) -> None:
    """For Lockstep's own commands, which read only what has been imported."""
    data_dir = given.get("data_dir")
    for flag in ("output_dir", "warm_start_from"):
        if given.get(flag) and original_model(Store(path := expand_home(given[flag]))):
            raise UserError(
                f"--{flag}={given[flag]} holds a tensor2tensor model. "
                f"Import it, and use the new run in its place: {import_command(path, data_dir)}"
            )
    if data_dir and not (given.get("train") or given.get("download")):
        path = expand_home(data_dir)
        if not Dataset.exists(Store(path)) and DataFolder(path).problems():
            raise UserError(
                f"--data_dir={data_dir} holds tensor2tensor's shards. "
                f"Import them, and use the new dataset in their place: {import_command(None, data_dir)}"
            )


def vocabulary_options(line: CommandLine) -> dict[str, Any]:
    """The flags with which `import_t2t` takes the vocabulary from --data_dir, without importing its data."""
    if "vocab_file" in line.native or not line["data_dir"]:
        return {}
    store = line.store("data_dir", "the data folder")
    folder = DataFolder(store.path)
    if Dataset.exists(store) and not folder.problems():
        return {"data_dir": store}
    return {"vocab_file": folder.vocabulary_file(line.problem)}


@contextlib.contextmanager
def as_run(line: CommandLine, store: Store, checkpoints: int = 1) -> Iterator[Store]:
    """Yields `store`, or if that is a tensor2tensor model, an import of it that lasts as long as the block."""
    if not (model := original_model(store)):
        yield store
        return
    options = {
        "t2t_train_dir": store,
        "t2t_checkpoints": checkpoints,
        "t2t_problem": line.given.get("problem"),
        "t2t_hparams_set": None if model.hparams_file.exists() else line.given.get("hparams_set"),
        "t2t_hparams": line.given.get("hparams"),
        **vocabulary_options(line),
    }
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        line.run("import_t2t", {**options, "output_dir": scratch})
        log.info("To keep the import: %s", import_command(store.path, line["data_dir"], line.given.get("problem")))
        yield Store(Path(scratch))
