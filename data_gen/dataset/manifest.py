"""A dataset's `manifest.json`: what it must hold, and reading it. docs/dataset-format.md describes the keys."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from data_gen.base.errors import NewerFormatError, UserError
from data_gen.dataset.migration import migrate_manifest
from data_gen.dataset.provenance import Provenance
from data_gen.storage.stored import INVALID, MISSHAPEN
from data_gen.text.directions import Directions, convert
from data_gen.text.languages import Direction

FORMAT = 3
MANIFEST = "manifest.json"
SIDES = ("source", "target")
ROLES = ("dev", "test")

# The name of a file or folder that cannot lie outside its parent.
FileName = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.+-]*\Z")]
_Count = Annotated[int, msgspec.Meta(ge=0)]
_MOST_NAME_BYTES = 255


class _Side(TypedDict):
    tokens: _Count
    longest: _Count
    ids_sha256: str
    offsets_sha256: str


class _Example(TypedDict):
    where: str


class _File(TypedDict):
    file: FileName
    sha256: str


class _Corpus(TypedDict):
    index: _Count
    direction: Direction
    tag: str | None
    read: _Count
    reading: list[str]
    kept: _Count
    dropped: dict[str, _Count]
    repaired: dict[str, _Count]
    examples: dict[str, list[_Example]]
    source: _Side
    target: _Side
    notes: NotRequired[list[str]]
    dropped_list: NotRequired[_File]


class _Set(_File):
    name: FileName
    direction: Direction
    tag: str | None


class _Import(TypedDict):
    problem: str


class _Manifest(TypedDict):
    fingerprint: str
    folder: FileName
    id_type: Literal["<u2", "<u4"]
    directions: Directions
    tagged: NotRequired[list[str]]
    vocabulary: _File
    corpora: Annotated[dict[str, _Corpus], msgspec.Meta(min_length=1)]
    dev: list[_Set]
    test: list[_Set]
    set_readings: dict[str, list[str]]
    warnings: list[str]
    imported: NotRequired[_Import]


def read_manifest(data_dir: Path) -> dict[str, Any]:
    if not (file := data_dir / MANIFEST).is_file():
        raise UserError(f"There is no dataset in {data_dir}. Check --data_dir, or build one with --train.")
    try:
        manifest = json.loads(file.read_bytes())
        number = manifest.get("format") if isinstance(manifest, dict) else None
        if isinstance(number, int) and number <= FORMAT:
            manifest = migrate_manifest(manifest)
            _validate(manifest)
            return manifest
    except (OSError, UserError, *INVALID, *MISSHAPEN) as error:
        raise damaged(data_dir, error) from None
    if not isinstance(number, int):
        raise UserError(f"{file} is not a dataset's manifest. Pass another --data_dir.")
    raise NewerFormatError(
        f"The dataset in {data_dir} has format {number}, but this version reads format "
        f"{FORMAT}. Upgrade Lockstep, or build the dataset again in another --data_dir."
    )


def _validate(manifest: dict[str, Any]) -> None:
    convert(manifest, _Manifest)
    if "recipe" in manifest:
        Provenance.from_json(manifest["recipe"])
    if manifest["fingerprint"] != fingerprint_of(manifest["vocabulary"]["sha256"], manifest["corpora"]):
        raise ValueError("its fingerprint is not that of the files in its manifest")


def damaged(data_dir: Path, cause: Exception | str) -> UserError:
    return UserError(
        f"The dataset in {data_dir} is damaged ({str(cause).rstrip('.')}). "
        "Restore it, or build it again with `datagen --rebuild` and its data flags."
    )


def check_set_name(name: str) -> None:
    """A run keeps the translations of each set in a folder of that name."""
    too_long = len(name.encode(errors="replace")) > _MOST_NAME_BYTES
    if too_long or name in ("", ".", "..") or "/" in name or not name.isprintable():
        raise UserError(
            f"{name!r} cannot be the name of a set, which must be one folder name of at most {_MOST_NAME_BYTES} "
            "bytes. Give another as --dev=NAME=PATH or --test=NAME=PATH."
        )


def in_order(corpora: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """A manifest's corpora in flag order. The file has them by name."""
    return dict(sorted(corpora.items(), key=lambda item: item[1]["index"]))


def fingerprint_of(vocabulary_sha256: str, corpora: Mapping[str, dict[str, Any]]) -> str:
    sides = (entry[side] for entry in in_order(corpora).values() for side in SIDES)
    digests = "".join(side["ids_sha256"] + side["offsets_sha256"] for side in sides)
    return hashlib.sha256((vocabulary_sha256 + digests).encode()).hexdigest()
