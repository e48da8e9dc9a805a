"""Turns what earlier releases stored of a run into today's format, in memory. No other module knows those."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from data_gen.dataset.migration import with_direction
from data_gen.options import DataOptions
from data_gen.text.directions import Directions

# What an option was in a run that does not store it: one from before the option, or an import. These never change,
# so today's defaults can. A new option needs an entry unless its default is what all earlier runs did.
UNSTORED_OPTIONS: dict[str, Any] = json.loads(Path(__file__).with_name("unstored_options.json").read_bytes())


def migrate_record(old: dict[str, Any], path: Path) -> dict[str, Any]:
    """Formats 1 and 2 keep a run's origin and its results among its options. `path` is the run's folder."""
    options = old["options"]
    directions = msgspec.convert(options, DataOptions).directions
    tags = old.get("tags", []) if _has_only_tagged_text(old, {path}) else [None, *old.get("tags", [])]
    tasks = [with_direction({"tag": tag}, directions) for tag in tags]
    new = old | {
        "directions": directions,
        "tasks": [[task["direction"], task["tag"]] for task in tasks],
        "data_dir": options.get("data_dir"),
        "planned_data": options.get("planned_data", {}),
    }
    if len(directions) > 1 and (weights := options.get("corpus_weight")):
        # Each way of a corpus had a weight of its own, by default 1.
        named = {entry.replace("=", ":").rpartition(":")[0] for entry in weights}
        corpora = re.findall(r"(?m)^Corpus (\S+?)[,:] .*read, [1-9]", "\n".join(old.get("data_summary", [])))
        new["options"] = options | {
            "corpus_weight": [*weights, *(f"{name}:1" for name in corpora if name not in named)]
        }
    if options.get("warm_start_from"):
        new["parent"] = {"location": options["warm_start_from"], "checkpoint": options.get("checkpoint", "best")}
    if "base_model_name" in options:
        names = [name for name in options if name.startswith("base_model_")]
        new["base_model"] = {name.removeprefix("base_model_"): options[name] for name in names}
    if options.get("tuned"):
        new["tuning"] = {"search": options["tuned"], "made_for": options.get("tuned_for", "")}
    return new


def _has_only_tagged_text(old: dict[str, Any], seen: set[Path]) -> bool:
    """Only the summary of the data says so. The parent's data counts too."""
    corpora = [line for line in old.get("data_summary", []) if re.match(r"Corpus .* read, [1-9]", line)]
    if not corpora or not all(", tagged <" in line for line in corpora):
        return False
    if not old["options"].get("warm_start_from"):
        return True
    path = Path(old["options"]["warm_start_from"])
    try:
        parent = json.loads((path / "run.json").read_bytes())
    except (OSError, ValueError):
        return False
    if "tasks" in parent:
        return [parent["directions"][0], None] not in parent["tasks"]
    return path not in seen and _has_only_tagged_text(parent, seen | {path})


def migrate_sets(stored: dict[str, list[dict[str, Any]]], directions: Directions) -> dict[str, Any]:
    """`sets.json` has no version, and is written after the record, so each set is looked at."""
    return {
        role: [each if "direction" in each else with_direction(each, directions) for each in sets]
        for role, sets in stored.items()
    }


def migrate_progress(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {"scoring_id" if key == "basis" else key: value for key, value in stored.items()}


def migrate_scores(events: list[dict[str, Any]], scoring_id: str, count_tokens: Callable[[], int]) -> None:
    """Format 1 stored no `basis` with the scores on one set. Those that match the set in all they store get its own."""
    if unmarked := [event for event in events if "basis" not in event]:
        expected = {"tokens": count_tokens(), "signature": events[-1].get("signature")}
        for event in unmarked:
            if all(event.get(key, value) == value for key, value in expected.items()):
                event["basis"] = scoring_id
