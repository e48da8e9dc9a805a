"""`import_t2t`: finds the originals, and imports the data, the model, or both."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from app.config.general import LocationOptions, local_path
from app.importing.t2t.folders import LANGUAGE_FLAGS, DataFolder, ImportOptions, Problem, TrainFolder, read_vocabulary
from app.importing.t2t.models import read_checkpoints, read_hparams, stored_options
from app.importing.t2t.shards import Shards
from app.importing.writing import check_free, write_import
from app.runs.directory import Run
from app.runs.record import Record
from data_gen.base.errors import UserError
from data_gen.checks.languages import identified
from data_gen.dataset import Dataset
from data_gen.options import DataOptions
from data_gen.text.languages import Direction
from data_gen.vocabulary import Vocabulary

log = logging.getLogger(__name__)

# The identifier takes a language that it does not know for another, so only these are left to it.
_IDENTIFIED = ("en", "de")


def import_all(options: ImportOptions, location: LocationOptions, given: Mapping[str, Any]) -> list[str]:
    """`given` has those of `DATA_FLAGS` that the user set. Returns a summary of what is now stored."""
    data, train = _originals(options, location)
    hparams = read_hparams(train, options) if train else None
    problem = _problem(options, data, train)
    chosen = DataOptions(**{"max_length": hparams.max_length, **given} if hparams else given)
    # When a model is imported, the data folder may hold only its vocabulary.
    shards = data if data and (data.problems() or location.data_dir or not train) else None
    if location.data_dir and not shards and not Dataset.exists(location.dataset):
        raise UserError(
            f"--data_dir={location.data_dir} has no imported dataset. Give tensor2tensor's data as --t2t_data_dir, "
            "or leave --data_dir out to import the model alone."
        )
    dataset = Dataset.open(location.dataset) if location.data_dir and not shards else None
    folders = [data] if data else train.data_folders() if train else []
    vocabulary = dataset.vocabulary if dataset and not chosen.vocab_file and not data else None
    if not vocabulary:
        file, vocabulary = _vocabulary(chosen.vocab_file, problem, folders, dataset)
        folders.append(DataFolder(file.parent))
    named = problem.languages() if problem and problem.names_languages else {}
    named |= {flag: given[flag] for flag in LANGUAGE_FLAGS if flag in given}
    direction = (
        _datasets_direction(named, problem, dataset) if dataset else _direction(named, problem, folders, vocabulary)
    )

    if train and hparams:  # Now, and not after the data has been imported.
        check_free(Run(location.run), vocabulary, read_checkpoints(train, hparams, vocabulary.size, options))
    if shards:
        if not problem or problem.base not in shards.problems():
            found = f"It has {', '.join(shards.problems())}" if shards.problems() else "Check --t2t_data_dir"
            raise UserError(f"{shards.path} has no shards of {problem.base if problem else 'any problem'}. {found}.")
        dataset = Shards(shards, problem, vocabulary).import_to(location.dataset, direction, chosen.max_length)
    summary = dataset.summary() if dataset else []
    if not (train and hparams):
        return summary

    run = Run(location.run)
    record = dataclasses.replace(
        Record.of_import(stored_options(hparams), direction, vocabulary),
        longest_source=hparams.max_length,
        data_dir=run.data_dir_for(dataset.store) if dataset else None,
        data_summary=summary,
    )
    write_import(run, record, vocabulary, read_checkpoints(train, hparams, vocabulary.size, options), dataset)
    return [*summary, f"Run {run.store}: {direction}, with the weights of step {', '.join(map(str, run.steps()))}"]


def _originals(options: ImportOptions, location: LocationOptions) -> tuple[DataFolder | None, TrainFolder | None]:
    data = train = None
    if options.t2t_data_dir:
        data = DataFolder(local_path("t2t_data_dir", options.t2t_data_dir))
        if not data.path.is_dir():
            raise UserError(f"--t2t_data_dir={data.path} is not a folder. Give tensor2tensor's --data_dir.")
    if options.t2t_train_dir and not (train := TrainFolder.find(local_path("t2t_train_dir", options.t2t_train_dir))):
        raise UserError(
            f"--t2t_train_dir={options.t2t_train_dir} has no checkpoint (model.ckpt-STEP.index). "
            "Give tensor2tensor's --output_dir."
        )
    if not (data or train):
        raise UserError("there is nothing to import. Give --t2t_data_dir, --t2t_train_dir or both.")
    originals = [folder.path.resolve() for folder in (data, train) if folder]
    written = {"output_dir": location.run} if train else {}
    for flag, store in {**written, "data_dir": location.dataset}.items():
        if store.path.resolve() in originals:
            raise UserError(
                f"--{flag}={store} holds tensor2tensor's own files, which are only read. Give a new folder."
            )
    return data, train


def _problem(options: ImportOptions, data: DataFolder | None, train: TrainFolder | None) -> Problem | None:
    if name := options.t2t_problem or (train and train.flags.get("problem")):
        return Problem(name)
    names = data.problems() if data else []
    if data and len(names) > 1:
        raise UserError(f"{data.path} has several problems: {', '.join(names)}. Choose one with --t2t_problem.")
    if train and names:
        raise UserError(
            f"{train.path} names no problem, so its direction is not known. "
            f"Give --t2t_problem={names[0]}, or {names[0]}_rev if it was trained the other way."
        )
    return Problem(names[0]) if names else None


def _vocabulary(
    named: str | None, problem: Problem | None, folders: Sequence[DataFolder], dataset: Dataset | None
) -> tuple[Path, Vocabulary]:
    file, vocabulary = read_vocabulary(named, folders, problem)
    if vocabulary.kind == "sentencepiece":
        raise UserError(f"{file} is a SentencePiece model. Give tensor2tensor's vocabulary as --vocab_file.")
    if dataset and dataset.vocabulary.sha256 != vocabulary.sha256:
        raise UserError(f"the dataset in {dataset.path} has another vocabulary than {file}. Check --data_dir.")
    if vocabulary.kind == "tokens":
        log.warning("%s is for text that is already split, so input must be split too, and BLEU counts pieces.", file)
    return file, vocabulary


def _direction(
    named: Mapping[str, str], problem: Problem | None, folders: Sequence[DataFolder], vocabulary: Vocabulary
) -> Direction:
    """What neither a flag nor the problem's name gives is taken from the shards' text. A vocabulary has no sides."""
    found = {}
    held = [Shards(each, problem, vocabulary) for each in folders if problem and problem.base in each.problems()]
    if held and len(named) < 2:
        codes = zip(LANGUAGE_FLAGS, map(identified, held[0].sample()), strict=False)
        found = {flag: code for flag, code in codes if code in _IDENTIFIED and code not in named.values()}
    if missing := [flag for flag in LANGUAGE_FLAGS if flag not in {**found, **named}]:
        raise UserError(f"the problem's name does not give its languages. Give --{' and --'.join(missing)}.")
    direction = Direction.of(*map({**found, **named}.__getitem__, LANGUAGE_FLAGS))
    if found:
        log.info("Taking the languages as %s, by the text. --source_lang and --target_lang name others.", direction)
    return direction


def _datasets_direction(named: Mapping[str, str], problem: Problem | None, dataset: Dataset) -> Direction:
    """That of the dataset that the model joins."""
    own = dataset.directions[0]
    imported_as = dataset.manifest.get("imported", {}).get("problem")
    is_opposite = problem and imported_as and Problem(imported_as).is_reversed != problem.is_reversed
    if is_opposite or not own.closeness(*map(named.get, LANGUAGE_FLAGS)):
        raise UserError(
            f"the dataset in {dataset.path} has another direction or other languages than the model. "
            "Check --t2t_problem, --source_lang and --target_lang, or give --t2t_data_dir and a new --data_dir."
        )
    return own
