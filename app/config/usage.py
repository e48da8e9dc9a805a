"""The text of `--help`, written from the option sections."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from data_gen.schema import Section

_WIDTH = 100


def default_text(field: dataclasses.Field[Any]) -> str:
    """The default as a user would type it; empty where there is none."""
    if isinstance(field.default, bool):
        return str(field.default).lower()
    if isinstance(field.default, tuple):
        return ", ".join(field.default)
    return "" if field.default is None else str(field.default)


def help_text(field: dataclasses.Field[Any]) -> str:
    spec = field.metadata["spec"]
    choices = f" One of: {', '.join(spec.choices)}." if spec.choices else ""
    repeatable = " Repeatable." if isinstance(field.default, tuple) and "epeat" not in spec.help else ""
    return f"{spec.help}{choices}{repeatable}"


def title(section: type[Section]) -> str:
    return (inspect.getdoc(section) or "").splitlines()[0].rstrip(".")


def describe(sections: Iterable[type[Section]], data_fields: Sequence[dataclasses.Field[Any]] = ()) -> str:
    groups = [(title(section), list(dataclasses.fields(section))) for section in sections]
    if data_fields:
        groups.insert(-1, ("Data", list(data_fields)))
    lines = []
    for heading, fields in groups:
        lines += ["", f"{heading}:"]
        for field in fields:
            default = default_text(field)
            lines.append(f"  --{field.name}" + (f"={default}" if default else ""))
            lines.append(textwrap.indent(textwrap.fill(help_text(field), _WIDTH - 6), " " * 6))
    return "\n".join(lines)
