"""Generates absl flags from option sections, and turns what the user set back into sections."""

import dataclasses
import difflib
import enum
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from absl import flags

from app.config.flagfiles import Assignment, split_arguments
from data_gen.base.errors import UserError
from data_gen.base.schema import Section

S = TypeVar("S", bound=Section)

SHORT_NAMES = {"j": "num_workers", "h": "help"}
_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}
TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def names_of(*sections: type[Section]) -> list[str]:
    return [field.name for section in sections for field in dataclasses.fields(section)]


def as_typed(value: Any, unset: str = "") -> str:
    """An option's value as a user would type it. The items of a repeated one are listed."""
    if isinstance(value, tuple | list):
        return ", ".join(map(str, value)) or unset
    return unset if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def nearest_name(typed: str, known: Collection[str]) -> str | None:
    """The only name that `typed` is part of, or the one that it misspells, or the shortest with that first word."""
    typed = typed.lower().replace("-", "_")
    longer = [name for name in known if len(typed) > 2 and (name.startswith(typed) or typed in name.split("_"))]
    misspelt = difflib.get_close_matches(typed, known, n=1, cutoff=0.8)
    begun = sorted((name for name in longer if name.startswith(f"{typed}_")), key=len)
    return longer[0] if len(longer) == 1 else next(iter(misspelt + begun), None)


def section_of(kind: type[S], values: Mapping[str, Any]) -> S:
    """Builds a section from those values, by flag name, that belong to it. The rest of it has its defaults."""
    chosen = {name: values[name] for name in names_of(kind) if name in values}
    for name, value in chosen.items():
        if isinstance(value, list | tuple):  # JSON, where stored values come from, has no tuples.
            # A flag that is a list in another command has its last value here.
            chosen[name] = tuple(value) if isinstance(getattr(kind, name), tuple) else value[-1] if value else ""
    return kind(**chosen)


class Layer(enum.IntEnum):
    """Where an option's value comes from. A higher layer wins."""

    DEFAULT = enum.auto()
    PARENT = enum.auto()  # The run or model that is fine-tuned.
    PLAN = enum.auto()  # Chosen for a time budget, or for pretrained weights.
    STORED = enum.auto()  # The run's own.
    GIVEN = enum.auto()  # By the user, in a flagfile or on the command line.


@dataclasses.dataclass(frozen=True)
class Settings:
    """Values of options by name, in layers. `typed` names those that were given on the command line itself."""

    given: Mapping[str, Any]
    typed: frozenset[str] = frozenset()
    beneath: Mapping[Layer, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    replaced: tuple[
        Assignment, ...
    ] = ()  # The items of flagfiles' lists that the command line or a later file replaced.

    @property
    def values(self) -> dict[str, Any]:
        """Of the options that do not have their defaults."""
        layers = [self.beneath[layer] for layer in sorted(self.beneath)]
        return {name: value for layer in (*layers, self.given) for name, value in layer.items()}

    def layer_of(self, name: str) -> Layer:
        layers = {**self.beneath, Layer.GIVEN: self.given}
        return max((layer for layer in layers if name in layers[layer]), default=Layer.DEFAULT)

    def with_layer(self, layer: Layer, values: Mapping[str, Any]) -> "Settings":
        """Adds values to a layer beneath the user's."""
        return dataclasses.replace(self, beneath={**self.beneath, layer: {**self.beneath.get(layer, {}), **values}})

    def without(self, *names: str) -> "Settings":
        """As if these had not been given."""
        given = {name: value for name, value in self.given.items() if name not in names}
        return Settings(given, self.typed - {*names}, self.beneath)

    def section(self, kind: type[S]) -> S:
        return section_of(kind, self.values)

    def given_of(self, *sections: type[Section]) -> dict[str, Any]:
        """The user's values for some sections."""
        return {name: self.given[name] for name in names_of(*sections) if name in self.given}

    def with_typed(self, name: str, values: Sequence[str]) -> "Settings":
        """As if the command line began with these values of a repeatable flag."""
        later = self.given[name] if name in self.typed else ()
        return dataclasses.replace(self, given={**self.given, name: (*values, *later)}, typed=self.typed | {name})

    def arguments(self) -> list[str]:
        """A command line, without flagfiles, that gives these settings again."""
        written = []
        for name, value in self.given.items():
            for item in (value or ("",)) if isinstance(value, tuple) else (value,):
                written.append(f"--{name}={as_typed(item)}")
        return written


class Parser:
    """Knows the flags of every command, so that one flagfile can serve them all."""

    def __init__(self, sections: Iterable[type[Section]]) -> None:
        self.flags = flags.FlagValues()
        self._types: dict[str, Any] = {}
        for section in dict.fromkeys(sections):
            hints = typing.get_type_hints(section)
            for field in dataclasses.fields(section):
                if field.name in self._types:  # Two commands may each describe one flag, and one as a list.
                    if isinstance(field.default, tuple):
                        self._types[field.name] = hints[field.name]
                    continue
                self._types[field.name] = hints[field.name]
                define = _DEFINERS[self._item_type(field.name)]
                define(field.name, None, field.metadata["spec"].help, flag_values=self.flags)

    def parse(self, arguments: Sequence[str]) -> tuple[list[str], Settings]:
        """Returns the words that are not flags, and the settings."""
        words, assignments = split_arguments(arguments, self.takes_value)
        given: dict[str, Any] = {}
        lists: dict[str, list[Assignment]] = {}
        typed, replaced = set(), []
        for assignment in map(self._spell_out, assignments):
            name, value = assignment.name, self._convert(assignment)
            if typing.get_origin(self._types[name]) is tuple:
                if name in typed and assignment.flagfile:
                    replaced.append(assignment)
                    continue
                items = lists.setdefault(name, [])
                if value is None or (items and items[-1].flagfile != assignment.flagfile):
                    replaced += items
                    items.clear()
                items += [] if value is None else [assignment]
                value = tuple(map(self._convert, items))
            given[name] = value
            if not assignment.flagfile:
                typed.add(name)
        lost = (each for each in replaced if each.flagfile and each.value and each.value not in given[each.name])
        return words, Settings(given, frozenset(typed), replaced=tuple(lost))

    def _item_type(self, name: str) -> type:
        return (typing.get_args(self._types[name]) or (self._types[name],))[0]

    def takes_value(self, name: str) -> bool:
        name = SHORT_NAMES.get(name, name)
        return name in self._types and self._item_type(name) is not bool

    def _spell_out(self, assignment: Assignment) -> Assignment:
        name, value = SHORT_NAMES.get(assignment.name, assignment.name), assignment.value
        negated = name.removeprefix("no")
        if name not in self._types and value is None and negated in self._types:
            name, value = (name, value) if self.takes_value(negated) else (negated, "false")
        if name not in self._types:
            nearest = nearest_name(name, [*self._types, "flagfile"])
            remedy = f"Did you mean --{nearest}?" if nearest else "--helpfull lists the flags."
            raise UserError(f"{assignment.place}unknown flag --{name}. {remedy}")
        if value is None and self.takes_value(name):
            raise UserError(f"{assignment.place}--{name} needs a value: --{name}=VALUE.")
        return dataclasses.replace(assignment, name=name, value="true" if value is None else value)

    def _convert(self, assignment: Assignment) -> Any:
        name, value = assignment.name, assignment.value
        if value == "" and typing.get_args(self._types[name]):
            return None  # `--name=` unsets an option that may be absent, and empties a list.
        try:
            return self.flags[name].parser.parse(str(value))
        except ValueError:
            expected = TYPE_NAMES[self._item_type(name)]
            raise UserError(f"{assignment.place}--{name}={value} is not allowed: it must be {expected}.") from None
