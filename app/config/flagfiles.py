"""Turns a command line and the flagfiles that it names into one flat list of assignments."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.base.paths import expand_home
from data_gen.text.lines import read_verbatim

_SHIPPED = Path(__file__).parents[2] / "configs"  # `import configs` could find a folder of the user's instead.
_LINE = re.compile(
    r"""(?P<flag>-[^\s=]+) (?: (?:\s*=\s*?|\s+) (?!\#) (?P<value> "[^"]*" | '[^']*' | .*? ) )??
        (?: \s+\#.* | \s+\\ )?""",
    re.VERBOSE,
)


@dataclasses.dataclass(frozen=True)
class Assignment:
    """One flag as the user wrote it. `value` is None for a bare `--name`."""

    name: str
    value: str | None
    flagfile: Path | None = None
    line: int = 0

    @property
    def place(self) -> str:
        return f"{self.flagfile}, line {self.line}: " if self.flagfile else ""


def split_arguments(arguments: Sequence[str], takes_value: Callable[[str], bool]) -> tuple[list[str], list[Assignment]]:
    """Returns the words that are not flags, and every assignment in order, with flagfiles expanded."""
    words: list[str] = []
    assignments: list[Assignment] = []
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith("-") or argument == "-":
            words.append(argument)
            continue
        if re.fullmatch(r"-j\d+", argument):
            argument = f"-j={argument[2:]}"
        name, equals, text = argument.lstrip("-").partition("=")
        value = text if equals else None
        lacks_value = value is None and (name == "flagfile" or takes_value(name))
        if lacks_value and remaining and not remaining[0].startswith("--"):
            value = remaining.pop(0)
        assignments.extend(_expand(Assignment(name, value), ()))
    return words, assignments


def as_line(argument: str) -> str:
    """A flagfile reads a ` #` as the start of a comment, and trims spaces and quotes, unless a value is in quotes."""
    flag, _, value = argument.partition("=")
    quote = "'" if '"' in value else '"'
    return f"{flag}={quote}{value}{quote}" if {*" #'\"\\"} & {*value} else argument


def _expand(assignment: Assignment, including: tuple[Path, ...]) -> Iterator[Assignment]:
    if assignment.name != "flagfile":
        yield assignment
        return
    path = _find(assignment)
    if path.resolve() in including:
        raise UserError(f"{assignment.place}{path} includes itself. Remove that --flagfile.")
    for number, line in enumerate(read_verbatim(path), start=1):
        line = line.strip()
        if not line or line.startswith(("#", "//")):
            continue
        if "\0" in line or not (match := _LINE.fullmatch(line)):
            raise UserError(f"{path}, line {number}: {line!r} is not a flag. Write one --name=value a line.")
        value = match["value"] and match["value"].strip()
        if value and len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
            value = value[1:-1]
        found = Assignment(match["flag"].lstrip("-"), value, path, number)
        yield from _expand(found, (*including, path.resolve()))


def _find(assignment: Assignment) -> Path:
    if not assignment.value:
        raise UserError(f"{assignment.place}--flagfile needs a path: --flagfile=FILE.")
    path = expand_home(assignment.value)
    candidates = [assignment.flagfile.parent / path, path] if assignment.flagfile else [path]
    if path.parent == Path("configs"):
        candidates.append(_SHIPPED / path.name)
    for candidate in candidates:
        if candidate.exists() and not candidate.is_dir():
            return candidate
    shipped = ", ".join(sorted(f"configs/{file.name}" for file in _SHIPPED.glob("*.flags")))
    raise UserError(f"{assignment.place}--flagfile={assignment.value}: no such file. Shipped: {shipped}.")
