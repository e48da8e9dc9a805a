"""Files and folders that appear whole or not at all, even across a crash or a full disk."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

_PARTIAL = ".partial-"


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:12]}")


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path` once the block has ended without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch_beside(path)
    try:
        with scratch.open("wb") as file:
            yield file
        _flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_directory(path: Path) -> Iterator[Path]:
    """Yields a folder that becomes `path`, which must be absent or empty, once the block has ended."""
    scratch = _scratch_beside(path)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        for entry in (*scratch.rglob("*"), scratch):
            _flush_to_disk(entry)
        scratch.replace(path)
        _flush_to_disk(path.parent)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_json(path: Path, value: Any) -> None:
    with atomic_file(path) as file:
        file.write(json.dumps(value, indent=2, sort_keys=True).encode() + b"\n")


def remove_directory(path: Path) -> None:
    """Removes a folder so that no reader ever finds half of it under its name."""
    scratch = _scratch_beside(path)
    path.replace(scratch)
    shutil.rmtree(scratch, ignore_errors=True)


def remove_leftovers(directory: Path) -> None:
    """Deletes what killed writers left in a folder. The caller must be its only writer."""
    for entry in directory.glob(f"{_PARTIAL}*"):
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.unlink(missing_ok=True)
