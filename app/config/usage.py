"""The text of `--help`, written from the option sections."""

import dataclasses
import inspect
import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from data_gen.base.schema import Section

_USAGE = "Usage: lockstep {} [--flagfile=FILE ...] [--flag=value ...]"
_NARROWEST, _WIDEST = 40, 100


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


def overview(summaries: Mapping[str, str]) -> str:
    """The help of the whole program, from each command's summary."""
    lines = [_USAGE.format("[COMMAND]"), "", "Commands (train is the default; COMMAND --help lists its flags):"]
    lines += [_fill(summary, f"  {name:<15}") for name, summary in sorted(summaries.items())]
    return "\n".join([*lines, "", "A first run, with no download: lockstep --flagfile=configs/demo.flags"])


def describe(
    name: str, about: str, sections: Iterable[type[Section]], data_fields: Sequence[dataclasses.Field[Any]]
) -> str:
    """The help of one command."""
    groups = [(title(section), list(dataclasses.fields(section))) for section in sections]
    if data_fields:
        groups.insert(-1, ("Data", list(data_fields)))
    lines = [_USAGE.format(name)]
    for paragraph in about.split("\n\n"):
        lines += ["", _fill(paragraph)]
    for heading, fields in groups:
        lines += ["", f"{heading}:"]
        for field in fields:
            default = default_text(field)
            lines.append(f"  --{field.name}" + (f"={default}" if default else ""))
            lines.append(_fill(help_text(field), " " * 6))
    return "\n".join(lines)


def _fill(text: str, margin: str = "") -> str:
    """Wraps text to the terminal, beside a margin. A flag is never broken at its hyphens."""
    width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)
    indent = " " * len(margin)
    return textwrap.fill(text, width, initial_indent=margin, subsequent_indent=indent, break_on_hyphens=False)
