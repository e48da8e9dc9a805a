"""A dataset's `manifest.json`: what it must hold."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from data_gen.base.json_shapes import check_shape
from data_gen.dataset.recipe import RECIPE_SHAPE

MANIFEST = "manifest.json"
SIDES = ("source", "target")
ROLES = ("dev", "test")

_FILE_NAME = re.compile(r"\w[\w.-]*")
_SIDE = {"tokens": int, "longest": int, "ids_sha256": str, "offsets_sha256": str}
_CORPUS = {
    "tag": str | None,
    "dropped": {str: int},
    "repaired": {str: int},
    "examples": {str: [{"where": str}]},
    **dict.fromkeys(("index", "read", "kept"), int),
    **dict.fromkeys(SIDES, _SIDE),
}
_SETS = [{"name": str, "tag": str | None, "file": _FILE_NAME, "sha256": str}]
_SHAPE = {
    "folder": _FILE_NAME,
    "id_type": re.compile("<u[24]"),
    "vocabulary": {"file": _FILE_NAME, "size": int, "sha256": str},
    "corpora": {str: _CORPUS},
    "warnings": [str],
    **dict.fromkeys(("fingerprint", "source_lang", "target_lang"), str),
    **dict.fromkeys(ROLES, _SETS),
}
_ORIGINS = {"recipe": RECIPE_SHAPE, "imported": {"problem": str}}


def check_manifest(manifest: dict[str, Any]) -> None:
    """Raises `ValueError` for a manifest that no writer left."""
    check_shape(manifest, _SHAPE | {key: _ORIGINS[key] for key in _ORIGINS if key in manifest}, "manifest")
    if manifest["fingerprint"] != fingerprint_of(manifest["vocabulary"]["sha256"], manifest["corpora"]):
        raise ValueError("its fingerprint is not that of the files in its manifest")


def in_order(corpora: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """A manifest's corpora in flag order. The file has them by name."""
    return dict(sorted(corpora.items(), key=lambda item: item[1]["index"]))


def fingerprint_of(vocabulary_sha256: str, corpora: Mapping[str, dict[str, Any]]) -> str:
    sides = (entry[side] for entry in in_order(corpora).values() for side in SIDES)
    digests = "".join(side["ids_sha256"] + side["offsets_sha256"] for side in sides)
    return hashlib.sha256((vocabulary_sha256 + digests).encode()).hexdigest()
