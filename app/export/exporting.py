"""Writes an export, checks it against its source, scores it, and describes it in a model card."""

import importlib.metadata
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from app.export.saved_model import SavedModelExport
from app.export.source import Source
from app.runs.averaging import AVERAGED_STEPS
from app.runs.checkpoints import weights_sha256
from data_gen.text.directions import Directions, Task
from data_gen.text.languages import Direction
from data_gen.vocabulary import tag_token

log = logging.getLogger(__name__)

Row = dict[str, Any]


def write_export(source: Source, kind: str, quantization: str, folder: Path, score: Callable[..., Row]) -> list[Row]:
    """Returns the export's scores on each of the source's sets. `score` takes hypotheses and their set."""
    if kind == "ctranslate2":
        from app.export.ctranslate2_model import CTranslate2Export  # Its library is an extra, as are the next ones'.

        export: Any = CTranslate2Export(source, folder, quantization)
    elif kind == "argos":
        from app.export.argos_package import ArgosExport

        export = ArgosExport(source, folder, quantization)
    elif kind == "huggingface":
        from app.export.huggingface_model import HuggingFaceExport

        export = HuggingFaceExport(source, folder)
    else:
        export = SavedModelExport(source, folder)
    log.info("%s", check := export.check())
    scores = []
    for each in source.sets:
        found = score(export.translate(each.sources, each.task), each)
        scores.append({"set": each.name, "sentences": len(each.sources), **found})
    card = model_card(kind, source, scores=scores, check=check, **export.facts)
    (folder / "README.md").write_text(card, encoding="utf-8")
    return scores


def model_card(kind: str, source: Source, **facts: Any) -> str:
    loader = jinja2.PackageLoader("app.export")
    templates = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["literal"] = repr
    return templates.get_template(f"{kind}.md.jinja").render(
        languages=source.direction,
        directions=Directions(source.searches),
        needs={way: _needs(source, way) for way in source.searches},
        base=source.run.record.base_model,
        record=source.run.record,
        vocabulary=source.vocabulary,
        model=source.run.options.model,
        parameters=sum(array.size for array in source.trained.weights.values()),
        steps=source.trained.checkpoint.progress.get(AVERAGED_STEPS, [source.trained.checkpoint.step]),
        weights_sha256=weights_sha256(source.trained.weights),
        search=source.search,
        tag=source.tag,
        version=importlib.metadata.version,
        **facts,
    )


def _needs(source: Source, direction: Direction) -> Row:
    """What a caller must know to translate in a direction."""
    vocabulary, tag = source.run.vocabulary.towards(direction), source.run.directions.source_tag(Task(direction))
    before, start = getattr(vocabulary, "prefixes", ("", ""))
    return {"source": f"{before} {tag_token(tag or '')}".strip(), "target": start, "search": source.searches[direction]}
