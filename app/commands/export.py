"""Export a run for CTranslate2, Argos Translate, Hugging Face or as a SavedModel.

`translate`, `serve` and `evaluate` take a CTranslate2 export as --output_dir, and then need no TensorFlow.

An export is loaded back and compared with its source; if they differ, nothing is written. Its README.md
says how to call it, and gives its own scores on the sets that --test names, or else on the run's.
"""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from app.cluster.group import WorkerGroup
from app.commands._choices import chosen_sets, trained_model
from app.config.cluster import DeviceOptions
from app.config.decoding import TUNED, SearchOptions, TagOptions
from app.config.general import CheckpointOptions, LocationOptions, local_path
from app.config.scoring import ScoringOptions
from app.config.settings import Settings
from app.runs.directory import Run
from app.translation.directions import (
    chosen_search,
    chosen_task,
    chosen_tasks,
    directions_of,
    named_languages,
    over_run,
)
from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.base.schema import Section, option
from data_gen.storage.atomic import atomic_directory
from data_gen.text.directions import Task
from data_gen.text.languages import Direction

if TYPE_CHECKING:
    from app.export.source import Source

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ExportOptions(Section):
    """The export."""

    export_dir: str | None = option(None, "The folder to create.")
    format: str = option(
        "saved_model", "What to write.", choices=("saved_model", "ctranslate2", "argos", "huggingface")
    )
    quantization: str = option("float32", "The type of CTranslate2's weights.", choices=("float32", "int8"))

    def check(self) -> None:
        if self.quantization != "float32" and self.format not in ("ctranslate2", "argos"):
            raise UserError(f"--quantization={self.quantization} needs --format=ctranslate2 or --format=argos.")


SECTIONS = (LocationOptions, CheckpointOptions, ExportOptions, SearchOptions, TagOptions, ScoringOptions)
BORROWED = ("test", "dev", "encoding", "columns", "corpus_tag", "source_lang", "target_lang")
MAIN_FLAGS = "output_dir export_dir format quantization checkpoint test"


def run(settings: Settings) -> None:
    from app.evaluation.text_scores import TextScorer

    options = settings.section(ExportOptions)
    folder, trained = _free_folder(options.export_dir), trained_model(settings)
    _ = trained.weights  # An export has none.
    _check_format(options.format, trained.run)
    settings = over_run(settings, trained.run)
    scoring, (tasks, directions) = settings.section(ScoringOptions), _contents(options.format, trained.run, settings)
    searches = {each: chosen_search(trained.run, settings, each) for each in directions}
    sets = [each for own in chosen_sets(settings, trained.run, tasks) for each in own]
    scorers = {each.name: TextScorer(scoring, each.direction.target) for each in sets}
    for each in sets:
        trained.run.require_tag(each.tag)
    step = trained.checkpoint.step
    for each in sets:
        scorers[each.name].check_references(each.name, each.references)
    log.info("Converting step %d, and checking the result against it.", step)
    with _filling(folder) as scratch:
        (group := WorkerGroup()).start(DeviceOptions(device="cpu"))
        from app.export.exporting import write_export
        from app.export.source import Source

        source = Source(trained, searches, tasks[0], sets, scoring.text_path)
        if options.format == "huggingface":
            searches[source.direction] = _for_transformers(source, group, settings)
        scores = write_export(
            source,
            options.format,
            options.quantization,
            scratch,
            lambda texts, each: scorers[each.name].score(texts, each.references),
        )
    log.info("Exported step %d. %s says how to call it.", step, folder / "README.md")
    summary = {"export_dir": str(folder), "format": options.format, "step": step, "scores": scores}
    print(json.dumps(summary, ensure_ascii=False))


def _contents(kind: str, run: Run, settings: Settings) -> tuple[list[Task], Sequence[Direction]]:
    """The tasks that are scored, and the directions that the export holds."""
    tasks = [chosen_task(run, settings)] if kind == "huggingface" else chosen_tasks(run, settings)
    if relayed := [task.direction for task in tasks if task.direction not in run.directions]:
        raise UserError(f"the run in {run.path} was not trained from {relayed[0]}. Choose among {run.directions}.")
    is_narrowed = kind == "huggingface" or (kind == "argos" and named_languages(settings))
    return tasks, directions_of(tasks) if is_narrowed else run.directions


def _free_folder(value: str | None) -> Path:
    folder = local_path("export_dir", value, "the folder to create").resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"--export_dir={value} exists already. Give a new folder, or remove that one first.")
    if file := next((parent for parent in folder.parents if parent.is_file()), None):
        raise UserError(f"--export_dir={value}: {file} is a file. Give a folder.")
    return folder


def _check_format(kind: str, run: Run) -> None:
    if kind == "ctranslate2":
        require("ctranslate2", "ctranslate2", "--format=ctranslate2")
    if kind == "argos":
        for module in ("ctranslate2", "onnx"):
            require(module, "argos", "--format=argos")
    is_pretrained = bool(run.record.base_model)
    if kind == "huggingface" and not is_pretrained:
        raise UserError(
            "--format=huggingface gives back a model that came from Hugging Face. No class of transformers holds this "
            "run's own architecture and vocabulary. Give --format=ctranslate2 or --format=saved_model."
        )
    if kind == "huggingface":
        require("safetensors", "huggingface", "--format=huggingface")
    if kind == "saved_model" and is_pretrained:
        raise UserError(
            "a SavedModel cannot hold a pretrained model's tokenizer, with its own numbering and prefixes. "
            "Give --format=huggingface or --format=ctranslate2."
        )
    if kind != "ctranslate2" and not is_pretrained and run.vocabulary.kind != "sentencepiece":
        raise UserError(
            f"--format={kind} needs a SentencePiece vocabulary, and this run's is of the kind {run.vocabulary.kind}. "
            "Give --format=ctranslate2."
        )


def _for_transformers(source: "Source", group: WorkerGroup, settings: Settings) -> SearchOptions:
    """Its beam search is that of --beam_patience=1. A search that was tuned in another form is tuned again."""
    from app.evaluation.evaluation import Evaluation
    from app.evaluation.search_tuning import best_search

    search, run = source.search, source.run
    held = dataclasses.replace(search, beam_patience=1, penalty_ratio=None, repetition_penalty=None)
    if search.beam_size == 1 or held == search:
        return search
    for flag in sorted(settings.typed & {"beam_patience", "penalty_ratio", "repetition_penalty"}):
        if getattr(held, flag) != getattr(search, flag):
            raise UserError(f"transformers has no search with --{flag}={getattr(search, flag)}. Remove that flag.")
    dev = next((each for each in run.main_sets() if each.direction == source.direction), None)
    if dev and run.record.final_search(dev.direction) != run.options.search and not settings.typed & {*TUNED}:
        tuned = best_search(Evaluation(source.model, run, group), dev, run.options.selection.tune_search)
        return dataclasses.replace(search, **tuned)
    return held


@contextlib.contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """Yields a scratch folder. A `folder` that exists may be a mount or have its own mode, so it is filled in place."""
    exists = folder.exists()
    with atomic_directory(folder / ".export" if exists else folder) as scratch:
        yield scratch
    if exists:
        for entry in list((folder / ".export").iterdir()):
            entry.rename(folder / entry.name)
        (folder / ".export").rmdir()
