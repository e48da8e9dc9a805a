"""`t2t-datagen`, and the dataset that `--problem` and `--data_dir` stand for."""

import logging
from pathlib import Path
from typing import Any

from app.importing.t2t.data_folder import DataFolder, Problem
from app.importing.t2t.programs.command_line import CommandLine
from data_gen.dataset import Dataset
from data_gen.dataset.manifest import read_manifest
from data_gen.errors import UserError

log = logging.getLogger(__name__)


def datagen(line: CommandLine) -> None:
    folder, problem = problem_data(line)
    if problem.base in folder.problems():
        log.info("%s has the shards of %s already, and the trainer reads them.", folder.path, problem.base)
    else:
        line.run("datagen", {**dataset_options(line, folder.path, problem), "seed": line.given.get("random_seed")})


def problem_data(line: CommandLine) -> tuple[DataFolder, Problem]:
    if not line.problem:
        raise UserError("--problem is missing: give the name of the data in --data_dir.")
    return DataFolder(line.path("data_dir", "the folder of the data")), line.problem


def dataset_options(line: CommandLine, data_dir: Path, problem: Problem) -> dict[str, Any]:
    """For a problem without shards: a dataset that is there, or the text to build one from."""
    if line.native.get("train") or line.native.get("download"):
        return {"data_dir": data_dir, **problem.languages()}
    manifest = read_manifest(data_dir) if Dataset.exists(data_dir) else None
    # Given the download's flags again, `datagen` checks that the existing dataset was built from them.
    was_downloaded = manifest and manifest.get("recipe", {}).get("download")
    if (was_downloaded or not manifest) and (download := problem.download_options()):
        return {"data_dir": data_dir, **download, "download_dir": line.given.get("tmp_dir")}
    if not manifest:
        found = ", ".join(DataFolder(data_dir).problems()) or "none"
        raise UserError(
            f"--problem={problem.name} has no shards in {data_dir} (problems there: {found}), and is not a corpus "
            "that `download` knows. Check both flags, or add --train=CORPUS and --dev=CORPUS with its text."
        )
    if "imported" in manifest:
        held, fits = manifest["imported"]["problem"], manifest["imported"]["problem"] == problem.name
    else:
        held = "{source_lang} to {target_lang}".format(**manifest)
        same_languages = all(manifest[name] == code for name, code in problem.languages().items())
        fits = same_languages or not (problem.names_languages or problem.is_reversed)
    if not fits:
        raise UserError(f"the dataset in {data_dir} is {held}, not --problem={problem.name}. Give another --data_dir.")
    return {"data_dir": data_dir}
