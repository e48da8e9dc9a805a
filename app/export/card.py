"""The model card: the README.md of an export."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from app.config.model import ModelOptions
from app.export.source import Source
from app.runs.averaging import AVERAGED_STEPS
from app.runs.checkpoints import weights_sha256


def model_card(kind: str, source: Source, scores: Sequence[Mapping[str, Any]], facts: Mapping[str, Any]) -> str:
    """`scores` has one row for each set. `facts` are what the template of this `kind` of export needs."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("app.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["literal"] = repr
    return templates.get_template(f"{kind}.md.jinja").render(
        languages=source.run.languages,
        record=source.run.record,
        vocabulary=source.run.vocabulary,
        model=source.run.section(ModelOptions),
        parameters=sum(array.size for array in source.trained.weights.values()),
        steps=source.trained.checkpoint.progress.get(AVERAGED_STEPS, [source.trained.checkpoint.step]),
        weights_sha256=weights_sha256(source.trained.weights),
        search=source.search,
        tag=source.tag,
        scores=scores,
        version=importlib.metadata.version,
        **facts,
    )
