"""Reads stored JSON and checks its shape, so that the code which uses it need not doubt it.

A shape is a type or a union of types, a pattern for a string, `[shape]` for a list, `{str: shape}` for an object
with any keys, or `{"key": shape, ...}` for one with at least those keys.
"""

import json
import re
import reprlib
from typing import Any


def parse_json(content: str | bytes, shape: Any = object) -> Any:
    """Raises only `ValueError`."""
    try:
        value = json.loads(content)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    check_shape(value, shape, "its content")
    return value


def check_shape(value: Any, shape: Any, place: str) -> None:
    """Raises a `ValueError` that names the first part of `value` that does not fit."""
    if isinstance(shape, dict) and isinstance(value, dict):
        for key, inner in (dict.fromkeys(value, shape[str]) if str in shape else shape).items():
            if key not in value:
                raise ValueError(f"{place} lacks {key}")
            check_shape(value[key], inner, f"{place}.{key}")
    elif isinstance(shape, list) and isinstance(value, list):
        for index, item in enumerate(value):
            check_shape(item, shape[0], f"{place}[{index}]")
    elif not _fits(value, shape):
        raise ValueError(f"{place} cannot be {reprlib.repr(value)}")


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, re.Pattern):
        return isinstance(value, str) and bool(shape.fullmatch(value))
    return not isinstance(shape, dict | list) and isinstance(value, shape)
