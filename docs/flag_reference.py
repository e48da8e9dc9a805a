"""Writes flags.md from the commands and their options. Run it with `make flags`."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from app import commands
from app.config.general import GeneralOptions
from app.config.settings import as_typed, names_of
from data_gen.base.schema import Section

PAGE = Path(__file__).with_name("flags.md")

_INTRODUCTION = """\
# Commands and flags

`make flags` writes this page from the options, and `lockstep COMMAND --helpfull` prints the part for one command.
`--help` prints only the main flags.

Write a flag as `--name=value`, or a true one as `--name`. An empty `--name=` unsets a flag that has no default.
[Training](reference/training.md#flags-and-flagfiles) explains flagfiles. For an existing run or dataset, what it
has stored takes the place of the defaults. [tensor2tensor's flags](reference/tensor2tensor.md#flag-by-flag) have a
page of their own.
"""
_BOUNDS = {"minimum": "at least", "above": "above", "maximum": "at most", "below": "below"}


def render() -> str:
    known = dict(sorted(commands.all_commands().items(), key=lambda item: (item[0] != "train", item[0])))
    lines = [_INTRODUCTION, "| Command | Does |", "|---|---|"]
    lines += [f"| `{name}` | {_cell(commands.summary(command))} |" for name, command in known.items()]
    flags = {name: commands.flags_of(command) for name, command in known.items()}
    for section in dict.fromkeys([GeneralOptions, *(each for command in known.values() for each in command.SECTIONS)]):
        lines += _section(section, flags)
    return "\n".join(lines) + "\n"


def _section(section: type[Section], flags: dict[str, set[str]]) -> Iterator[str]:
    users = [command for command in flags if flags[command].issuperset(names_of(section))]
    heading, _, remark = commands.title(section).partition(". ")
    yield f"\n## {heading}\n"
    if remark:
        yield f"{remark}."
    if len(users) < len(flags):
        yield f"For {_listed(users)}.\n"
    yield "| Flag | Default | Meaning |\n|---|---|---|"
    for field in dataclasses.fields(section):
        others = [command for command in flags if field.name in flags[command] and command not in users]
        meaning = commands.help_text(field) + _range(field) + (f" Also for {_listed(others)}." if others else "")
        default = as_typed(field.default)
        yield f"| `--{field.name}` | {default and f'`{default}`'} | {_cell(meaning)} |"


def _range(field: dataclasses.Field[Any]) -> str:
    spec = field.metadata["spec"]
    bounds = [f"{words} {bound:,}" for name, words in _BOUNDS.items() if (bound := getattr(spec, name)) is not None]
    return f" {' and '.join(bounds).capitalize()}." if bounds else ""


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _cell(text: str) -> str:
    """Plain help text as Markdown: flags become code, and what would be taken for markup is escaped."""

    def mark(found: re.Match[str]) -> str:
        return found["code"] or (f"`{found['flag']}`" if found["flag"] else f"\\{found[0]}")

    return re.sub(r"(?P<code>`[^`]*`)|(?P<flag>--\w+(=\w+)?)|[<*\[]", mark, text).replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
