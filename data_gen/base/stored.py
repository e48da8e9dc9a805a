"""Reads JSON that Lockstep stored earlier, checked against the types that the code expects."""

from pathlib import Path
from typing import TypeVar

import msgspec

from data_gen.errors import UserError

T = TypeVar("T")

# What msgspec raises for text that is not JSON, is not UTF-8, is nested too deeply or has another shape.
INVALID = (ValueError, msgspec.DecodeError, RecursionError)


def read_stored(path: Path, kind: type[T], remedy: str) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except INVALID as error:
        raise UserError(f"{path} is damaged ({error}). {remedy}") from None
