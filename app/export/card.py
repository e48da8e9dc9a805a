"""The model card: the README.md of an export."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from app.config.decoding import SearchOptions
from app.config.model import ModelOptions
from app.runs.averaging import AVERAGED_STEPS
from app.runs.checkpoints import weights_sha256
from app.runs.trained_model import TrainedModel


def model_card(
    kind: str,
    snapshot: TrainedModel,
    search: SearchOptions,
    tag: str | None,
    scores: Sequence[Mapping[str, Any]],
    facts: Mapping[str, Any],
) -> str:
    """`scores` has one row for each set. `facts` are what the template of this `kind` of export needs."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("app.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["literal"] = repr
    return templates.get_template(f"{kind}.md.jinja").render(
        languages=snapshot.run.languages,
        record=snapshot.run.record,
        vocabulary=snapshot.run.vocabulary,
        model=snapshot.run.section(ModelOptions),
        parameters=sum(array.size for array in snapshot.weights.values()),
        steps=snapshot.checkpoint.progress.get(AVERAGED_STEPS, [snapshot.checkpoint.step]),
        weights_sha256=weights_sha256(snapshot.weights),
        search=search,
        tag=tag,
        scores=scores,
        version=importlib.metadata.version,
        **facts,
    )
