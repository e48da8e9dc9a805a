"""The commands. Each public module is one: its docstring is its help, and it has `NAME`, `SECTIONS` and `run`.
`BORROWED`, if present, names the few data options that it reads without taking their whole section.

Every module is imported to parse any command line, so TensorFlow is imported only inside `run`.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from types import ModuleType
from typing import Any

from app.config.general import GeneralOptions
from app.config.settings import Parser, names_of
from data_gen.options import DataOptions


def all_commands() -> dict[str, ModuleType]:
    names = [found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    return {module.NAME: module for module in modules}


def parser() -> Parser:
    sections = [kind for command in all_commands().values() for kind in command.SECTIONS]
    return Parser([GeneralOptions, DataOptions, *sections])


def borrowed(command: ModuleType) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(DataOptions) if field.name in getattr(command, "BORROWED", ())]


def flags_of(command: ModuleType) -> set[str]:
    """The name of every flag that has an effect on a command."""
    return {*names_of(GeneralOptions, *command.SECTIONS), *getattr(command, "BORROWED", ())}


def about(command: ModuleType) -> str:
    return inspect.getdoc(command) or ""


def summary(command: ModuleType) -> str:
    return about(command).partition("\n")[0]
