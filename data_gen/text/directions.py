"""The directions of a dataset or a model, and the tags and names that follow from them."""

from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from data_gen.text.languages import Direction, Language

T = TypeVar("T")

_REVERSED = ".reversed"


class Task(NamedTuple):
    """A kind of text that a model is asked to translate: a direction, and a tag of --corpus_tag if it has one."""

    direction: Direction
    tag: str | None = None


class Directions(tuple[Direction, ...]):
    """The first is the direction in which the files are read. It needs no tag, and its corpora keep their names."""

    def __str__(self) -> str:
        return " and ".join(map(str, self))

    def source_tag(self, task: Task) -> str | None:
        """The tag that the model reads before each source of a task."""
        return f"2{task.direction.target}" if task.direction in self[1:] else task.tag

    def task_of(self, source_tag: str | None) -> Task:
        """The opposite of `source_tag`. A tag may be written with its brackets."""
        tag = source_tag.strip("<>") if source_tag else None
        return next((task for task in map(Task, self[1:]) if self.source_tag(task) == tag), Task(self[0], tag))

    def name(self, name: str, direction: Direction) -> str:
        """What a corpus or a set is called in one of the directions."""
        return name + _REVERSED if direction in self[1:] else name

    def names(self, name: str) -> list[str]:
        """What it is called in each."""
        return [self.name(name, direction) for direction in self]

    def reserves(self, name: str) -> bool:
        """Whether `name` has the form of one that is made here, so that the user cannot give it."""
        return len(self) > 1 and name.endswith(_REVERSED)


def convert(stored: Any, kind: type[T]) -> T:
    """`msgspec.convert`, for what may hold languages and directions."""

    def decode(own: type, value: Any) -> Any:
        if own is Directions:
            return Directions(convert(value, Annotated[list[Direction], msgspec.Meta(min_length=1)]))  # type: ignore[arg-type]
        return Language(msgspec.convert(value, str))

    return msgspec.convert(stored, kind, dec_hook=decode)
