"""Reads JSON that Lockstep stored earlier, checked against the types that the code expects."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from data_gen.base.errors import UserError

T = TypeVar("T")

# What msgspec raises for text that is not JSON, is not UTF-8, is nested too deeply or has another shape.
INVALID = (ValueError, msgspec.DecodeError, RecursionError)
# What a migration raises for JSON of another shape, since it works on that before it is checked.
MISSHAPEN = (LookupError, TypeError, AttributeError)


def read_stored(path: Path, kind: type[T], remedy: str = "") -> T:
    try:
        # msgspec's own parser refuses the escapes with which `json` stores a path that is not UTF-8.
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except INVALID as error:
        raise UserError(f"{path} is damaged ({error}). {remedy}") from None
