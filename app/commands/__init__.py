"""The commands and their help. Each public module is a command of its own name, unless it gives another `NAME`.

Its docstring is its help, and it has `SECTIONS` and `run`. `BORROWED`, if present, names the few data options that it
reads without taking their whole section. `POSITIONAL`, if present, names a flag whose values may be given as words.
`MAIN_FLAGS`, if present, are those that `--help` shows, in the order in which a newcomer needs them.

Every module is imported to parse any command line, so TensorFlow is imported only inside `run`.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import shutil
import textwrap
from types import ModuleType
from typing import Any

from app.config.general import GeneralOptions
from app.config.model import ModelOptions
from app.config.settings import Parser, Settings, as_typed, names_of
from data_gen.base.schema import Section
from data_gen.options import DataOptions

_USAGE = "Usage: lockstep {} [--flagfile=FILE ...] [--flag=value ...]"
_NARROWEST, _WIDEST = 40, 100


def all_commands() -> dict[str, ModuleType]:
    names = [found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")]
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in names}
    return {getattr(module, "NAME", name): module for name, module in modules.items()}


def parser() -> Parser:
    sections = [kind for command in all_commands().values() for kind in command.SECTIONS]
    return Parser([GeneralOptions, DataOptions, *sections])


def flags_of(command: ModuleType) -> set[str]:
    """The name of every flag that has an effect on a command."""
    return {*names_of(GeneralOptions, *command.SECTIONS), *getattr(command, "BORROWED", ())}


def check_flags(command: ModuleType, settings: Settings) -> None:
    """Each section checks its values when it is made. A time budget has yet to choose a part of the model."""
    for kind in command.SECTIONS:
        if kind is ModelOptions and settings.given.get("time_budget"):
            kind.check_limits(settings.given)
        else:
            settings.section(kind)


def summary(command: ModuleType) -> str:
    return (inspect.getdoc(command) or "").partition("\n")[0]


def help_text(field: dataclasses.Field[Any]) -> str:
    spec = field.metadata["spec"]
    choices = f" One of: {', '.join(map(str, spec.choices))}." if spec.choices else ""
    repeatable = " Repeatable." if isinstance(field.default, tuple) and "epeat" not in spec.help else ""
    return f"{spec.help}{choices}{repeatable}"


def title(section: type[Section]) -> str:
    return (inspect.getdoc(section) or "").splitlines()[0].rstrip(".")


def overview() -> str:
    """The help of the whole program."""
    lines = [_USAGE.format("[COMMAND]"), "", "Commands (train is the default; COMMAND --help lists its flags):"]
    lines += [_fill(summary(command), f"  {name:<15}") for name, command in sorted(all_commands().items())]
    return "\n".join([*lines, "", "A first run, with no download: lockstep --flagfile=configs/demo.flags"])


def describe(name: str, command: ModuleType, full: bool = True) -> str:
    """The help of one command. Unless it is `full`, a command with many flags shows only its main ones."""
    groups = [(title(section), list(dataclasses.fields(section))) for section in (*command.SECTIONS, GeneralOptions)]
    if borrowed := [each for each in dataclasses.fields(DataOptions) if each.name in getattr(command, "BORROWED", ())]:
        groups.insert(-1, ("Data", borrowed))
    by_name, ending = {field.name: field for _, fields in groups for field in fields}, []
    if not full and hasattr(command, "MAIN_FLAGS"):
        groups = [("The main flags", [by_name[flag] for flag in command.MAIN_FLAGS.split()])]
        ending = ["", _fill(f"`lockstep {name} --helpfull` lists all {len(by_name)} flags.")]
    lines = [_USAGE.format(f"{name} RUN..." if hasattr(command, "POSITIONAL") else name)]
    for paragraph in (inspect.getdoc(command) or "").split("\n\n"):
        lines += ["", _fill(paragraph)]
    for heading, fields in groups:
        lines += ["", f"{heading}:"]
        for field in fields:
            default = as_typed(field.default)
            lines.append(f"  --{field.name}" + (f"={default}" if default else ""))
            lines.append(_fill(help_text(field), " " * 6))
    return "\n".join([*lines, *ending])


def _fill(text: str, margin: str = "") -> str:
    """Wraps text to the terminal, beside a margin. A flag is never broken at its hyphens."""
    width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)
    indent = " " * len(margin)
    return textwrap.fill(text, width, initial_indent=margin, subsequent_indent=indent, break_on_hyphens=False)
