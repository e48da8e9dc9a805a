"""Turns what earlier releases stored of a dataset into today's format, in memory. No other module knows those."""

from typing import Any

# How a dataset was built before each of these options was stored.
_UNSTORED_OPTIONS = {
    "repair": "none",
    "hold_out": 0,
    "both_directions": False,
    "strip_accelerators": False,
    "filter": False,
    "sampling_temperature": 1.0,
}


def migrate_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    return recipe | {"options": _UNSTORED_OPTIONS | recipe["options"]}


def migrate_manifest(old: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 have one pair of languages, and mark the way back by a tag."""
    if old["format"] == 3:
        return old | {"recipe": migrate_recipe(old["recipe"])} if "recipe" in old else old
    new = {key: value for key, value in old.items() if key not in ("source_lang", "target_lang")}
    directions = [[old["source_lang"], old["target_lang"]]]
    if "recipe" in old:
        new["recipe"] = migrate_recipe(old["recipe"])
        if new["recipe"]["options"]["both_directions"]:
            directions.append(directions[0][::-1])
    return new | {
        "format": 3,
        "directions": directions,
        "corpora": {name: {"reading": [], **with_direction(each, directions)} for name, each in old["corpora"].items()},
        "set_readings": old.get("set_readings", {}),
        **{role: [with_direction(each, directions) for each in old[role]] for role in ("dev", "test")},
    }


def with_direction(entry: dict[str, Any], directions: Any) -> dict[str, Any]:
    """A corpus or a set of format 1 or 2, with the direction that its tag stands for."""
    if len(directions) > 1 and entry.get("tag") == f"2{directions[0][0]}":
        return entry | {"direction": directions[1], "tag": None}
    return entry | {"direction": directions[0]}
