"""Export a run as a TensorFlow SavedModel or a CTranslate2 model.

The export is loaded back and compared with its source; if they differ, nothing is written. Its README.md
says how to call it, and gives its own scores on the sets that --test names, or else on the run's.
"""

import dataclasses
import importlib.util
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from app.config.cluster import DeviceOptions
from app.config.decoding import SearchOptions, TagOptions
from app.config.general import CheckpointOptions, LocationOptions, local_path
from app.config.scoring import ScoringOptions
from app.config.settings import Settings, names_of
from app.evaluation.chosen_sets import chosen_sets, with_checked_tags
from app.runs.trained_model import TrainedModel
from app.runtime.startup import start_tensorflow
from data_gen.base.atomic import atomic_directory
from data_gen.base.schema import Section, option
from data_gen.dataset import EvalSet
from data_gen.errors import UserError

if TYPE_CHECKING:
    from app.export.ctranslate2_model import CTranslate2Export
    from app.export.saved_model import SavedModelExport
    from app.export.source import Source

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ExportOptions(Section):
    """The export."""

    export_dir: str | None = option(None, "The folder to create.")
    format: str = option("saved_model", "What to write.", choices=("saved_model", "ctranslate2"))
    quantization: str = option("float32", "The type of CTranslate2's weights.", choices=("float32", "int8"))

    def check(self) -> None:
        if self.quantization != "float32" and self.format != "ctranslate2":
            raise UserError(f"--quantization={self.quantization} needs --format=ctranslate2.")


NAME = "export"
SECTIONS = (LocationOptions, CheckpointOptions, ExportOptions, SearchOptions, TagOptions, ScoringOptions)
BORROWED = ("test", "dev", "encoding", "columns", "corpus_tag")


def run(settings: Settings) -> None:
    from app.evaluation.text_scores import TextScorer
    from app.export.card import model_card

    options = settings.section(ExportOptions)
    folder = _free_folder(options.export_dir)
    snapshot = TrainedModel.open(settings.section(LocationOptions).run, settings.section(CheckpointOptions).checkpoint)
    trained = snapshot.run
    _check_format(options.format, trained.vocabulary.kind)
    if options.format == "ctranslate2" and (idle := settings.typed & {*names_of(SearchOptions)} - {"beam_size"}):
        log.warning("CTranslate2 has its own search, so the export ignores --%s.", ", --".join(sorted(idle)))
    search = settings.section(SearchOptions, trained.record.options)
    tag = trained.check_tag(settings.section(TagOptions).source_tag)
    sets = with_checked_tags(trained, chosen_sets(settings, trained))
    scorer = TextScorer(settings.section(ScoringOptions, trained.record.options), trained.languages[1])
    log.info("Converting step %d, and checking the result against it.", snapshot.checkpoint.step)
    with atomic_directory(folder) as scratch:
        export = _write(options, _source(snapshot, search, tag, sets), scratch)
        check = export.check()
        log.info("%s", check)
        scores = [
            {
                "set": each.name,
                "sentences": len(each.sources),
                **scorer.score(export.translate(each.sources, each.tag), each.references),
            }
            for each in sets
        ]
        card = model_card(options.format, snapshot, search, tag, scores, {**export.facts, "check": check})
        (scratch / "README.md").write_text(card, encoding="utf-8")
    log.info("Exported step %d. %s says how to call it.", snapshot.checkpoint.step, folder / "README.md")
    summary = {"export_dir": str(folder), "format": options.format, "step": snapshot.checkpoint.step, "scores": scores}
    print(json.dumps(summary, ensure_ascii=False))


def _free_folder(value: str | None) -> Path:
    folder = local_path("export_dir", value, "the folder to create").resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir()) or folder.is_mount()):
        raise UserError(f"--export_dir={value} exists already. Give a new folder, or remove that one first.")
    if file := next((parent for parent in folder.parents if parent.is_file()), None):
        raise UserError(f"--export_dir={value}: {file} is a file. Give a folder.")
    return folder


def _check_format(kind: str, vocabulary_kind: str) -> None:
    if kind == "ctranslate2" and not importlib.util.find_spec("ctranslate2"):
        raise UserError("--format=ctranslate2 needs that library. Install it with `pip install ctranslate2`.")
    if kind == "saved_model" and vocabulary_kind != "sentencepiece":
        raise UserError(
            f"--format=saved_model needs a SentencePiece vocabulary, and this run's is of the kind {vocabulary_kind}, "
            "which no graph operation applies. Give --format=ctranslate2."
        )


def _source(snapshot: TrainedModel, search: SearchOptions, tag: str | None, sets: list[EvalSet]) -> "Source":
    # On the CPU, where both sides of the check compute in full float32.
    devices = start_tensorflow(DeviceOptions(device="cpu"))
    from app.export.source import Source

    return Source.of(snapshot, devices, search, tag, sets)


def _write(options: ExportOptions, source: "Source", folder: Path) -> "SavedModelExport | CTranslate2Export":
    if options.format == "ctranslate2":
        from app.export.ctranslate2_model import CTranslate2Export

        return CTranslate2Export(source, folder, options.quantization)
    from app.export.saved_model import SavedModelExport

    return SavedModelExport(source, folder)
