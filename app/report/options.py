"""The options that tell several runs apart."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from app.config.settings import as_typed
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.dataset.manifest import read_manifest
from data_gen.dataset.provenance import STORED_OPTIONS, Provenance

NOT_FLAGS = ("base_model_name", "dataset")  # The second is the start of the dataset's fingerprint.
_ORIGIN = ("source_lang", "target_lang", "both_directions", "warm_start_from", "checkpoint")
_MOST_SHOWN = 8


def options_of(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Each run's values by name. A dataset may be elsewhere, so its options count only where they differ."""
    recipes = [_data_options(run) for run in runs]
    recipes = differences(recipes) if all(recipes) else [{} for _ in runs]
    return [
        {
            **{name: run.record.flags().get(name) for name in _ORIGIN},
            "base_model_name": run.record.base_model and run.record.base_model.name,
            "dataset": run.record.data_fingerprint[:8] or None,
            **recipe,
            **run.options.flags(),
            **vars(run.record.final_search()),
        }
        for run, recipe in zip(runs, recipes, strict=True)
    ]


def differences(options: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For each run, its values of the options that are not the same in all."""
    return [
        {name: value for name, value in own.items() if any(as_typed(each[name]) != as_typed(value) for each in options)}
        for own in options
    ]


def in_brief(options: Mapping[str, Any]) -> list[str]:
    """The first few as NAME=VALUE, and the count of the rest."""
    items = [f"{name}={as_typed(value)}" for name, value in options.items()]
    return items if len(items) <= _MOST_SHOWN else [*items[:_MOST_SHOWN], f"and {len(items) - _MOST_SHOWN} more"]


def manifest_of(run: Run) -> dict[str, Any]:
    """That of the run's dataset. Empty if it is in a bucket, or is gone or replaced."""
    try:
        manifest = read_manifest(run.data_store(run.record.data_dir).path)
    except (UserError, OSError):
        return {}
    return manifest if manifest["fingerprint"] == run.record.data_fingerprint else {}


def _data_options(run: Run) -> dict[str, Any]:
    """Only the dataset stores these."""
    if not (recipe := manifest_of(run).get("recipe")):
        return {}
    options = dataclasses.asdict(Provenance.from_json(recipe).options)
    return {name: options[name] for name in STORED_OPTIONS if name not in _ORIGIN}
