"""The directions of a dataset or a model, and the tags and names that follow from them."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple, Self, TypeVar

import msgspec

from data_gen.text.languages import Direction, Language

T = TypeVar("T")

_REVERSED = ".reversed"


class Task(NamedTuple):
    """A kind of text that a model is asked to translate: a direction, and the tags of --corpus_tag if it has any."""

    direction: Direction
    tag: str | None = None  # Several have spaces between them.


def language_tag(target: str) -> str:
    """The tag that asks a model for a language."""
    return f"2{target}"


class Directions(tuple[Direction, ...]):
    """`tagged` has the target languages that the model is asked for by a tag."""

    tagged: tuple[Language, ...]

    def __new__(cls, directions: Iterable[Direction], tagged: Iterable[str] | None = None) -> Self:
        """By default each of several targets has a tag, but for the first of two opposite directions."""
        self = super().__new__(cls, directions)
        if tagged is None:
            tagged = self.targets[1:] if self.is_two_way or len(self.targets) == 1 else self.targets
        self.tagged = tuple(map(Language, tagged))
        return self

    def __str__(self) -> str:
        if len(self) <= 2:
            return " and ".join(map(str, self))
        by_source = ((each, [target for source, target in self if source == each]) for each in self.sources)
        return "; ".join(f"{source} to {', '.join(targets)}" for source, targets in by_source)

    @property
    def sources(self) -> list[Language]:
        return list(dict.fromkeys(each.source for each in self))

    @property
    def targets(self) -> list[Language]:
        return list(dict.fromkeys(each.target for each in self))

    @property
    def languages(self) -> list[Language]:
        return list(dict.fromkeys(language for each in self for language in each))

    @property
    def pairs(self) -> list[Direction]:
        """One direction for each pair of languages: the first."""
        firsts: dict[frozenset[Language], Direction] = {}
        for each in self:
            firsts.setdefault(frozenset(each), each)
        return list(firsts.values())

    @property
    def is_two_way(self) -> bool:
        return len(self) == 2 and self[1] == self[0].reversed

    def source_tag(self, task: Task) -> str | None:
        """The tags that the model reads before each source of a task: its target's, and then its corpus's."""
        tags = [language_tag(task.direction.target)] if task.direction.target in self.tagged else []
        return " ".join(dict.fromkeys([*tags, *(task.tag or "").split()])) or None

    def task_of(self, source_tag: str | None) -> Task:
        """The first task that reads these tags. They may have their brackets, and commas between them."""
        tags = [each.strip("<>") for each in (source_tag or "").replace(",", " ").split()]
        for direction in self:
            if direction.target in self.tagged and (own := language_tag(direction.target)) in tags:
                return Task(direction, " ".join(tag for tag in tags if tag != own) or None)
        return Task(self[0], " ".join(tags) or None)

    def name(self, name: str, direction: Direction) -> str:
        """What a corpus or a set is called in one of the directions."""
        if len(self) == 1 or self.is_two_way:
            return name + _REVERSED if direction in self[1:] else name
        return f"{name}.{direction.source}-{direction.target}"

    def given_name(self, name: str, direction: Direction) -> str:
        """The opposite of `name`."""
        return name.removesuffix(self.name("", direction))

    def reserves(self, name: str) -> bool:
        """Whether `name` has the form of one that is made here, so that the user cannot give it."""
        return any(self.given_name(name, each) != name for each in self)


def tempered(sizes: Mapping[Direction, float], temperature: float) -> dict[Direction, float]:
    """How much more often than the largest direction's each direction's text is drawn."""
    largest = max(sizes.values())
    return {each: math.pow(size / largest, 1 / temperature - 1) for each, size in sizes.items()}


def convert(stored: Any, kind: type[T]) -> T:
    """`msgspec.convert`, for what may hold languages and directions."""

    def decode(own: type, value: Any) -> Any:
        if own is Directions:
            return Directions(convert(value, Annotated[list[Direction], msgspec.Meta(min_length=1)]))  # type: ignore[arg-type]
        return Language(msgspec.convert(value, str))

    return msgspec.convert(stored, kind, dec_hook=decode)
