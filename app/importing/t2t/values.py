"""Values as tensor2tensor writes them in flags and in hparams."""

import re
from typing import Any

from data_gen.errors import UserError

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_TOO_LARGE = 2**63


def parse_pairs(flag: str, text: str) -> dict[str, str]:
    """The values of `a=1,b=2`, as text."""
    pairs = {}
    for entry in filter(str.strip, re.split(r",(?![^\[]*\])", text)):  # A list in brackets has commas of its own.
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not (name and equals):
            raise UserError(f"--{flag}: {entry.strip()!r} is not allowed. Write NAME=VALUE,NAME=VALUE.")
        pairs[name] = value
    return pairs


def typed(name: str, value: Any, like: Any) -> Any:
    """A value from JSON or from a command line, as the type of `like`. `name` is how a message refers to it."""
    kind = type(like)
    if kind not in _KINDS:
        return value
    if value is None and not like:  # Older versions write null where newer ones have 0 or "".
        return like
    text = str(value).removesuffix(".0") if kind is int else str(value)
    try:
        converted = _BOOLEANS[text.lower()] if kind is bool else kind(text)
        if isinstance(converted, str) or 0 <= converted < _TOO_LARGE:
            return converted
    except (KeyError, ValueError):
        pass
    least = ", from 0 to below 2^63" if kind in (int, float) else ""
    raise UserError(f"{name}={value} is not allowed: it must be {_KINDS[kind]}{least}.")
