"""What a family of models must say about itself, and the reading of `config.json`."""

import dataclasses
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from app.config.model import ModelOptions
from data_gen.base.errors import UserError

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Config:
    """A model's `config.json`. A key that is absent or null has the default that transformers gives it."""

    model: str
    values: Mapping[str, Any]

    def get(self, key: str, default: Any) -> Any:
        value = default if self.values.get(key) is None else self.values[key]
        if type(value) is not type(default) and not (type(value) is int and type(default) is float):
            raise self.refusal(key, f"a value like {json.dumps(default)}")
        return value

    def choice(self, key: str, default: T, supported: Collection[T]) -> T:
        if (value := self.get(key, default)) not in supported:
            raise self.refusal(key, " or ".join(map(json.dumps, supported)))
        return value

    def require(self, **values: Any) -> None:
        """Each of these keys must be absent or have this value."""
        for key, value in values.items():
            self.choice(key, value, [value])

    def refusal(self, key: str, needed: str) -> UserError:
        found = json.dumps(self.values.get(key))[:80]
        return UserError(f"{self.model} has {key}={found} in its configuration, and Lockstep supports only {needed}.")


@dataclasses.dataclass(frozen=True)
class Family:
    """Both directions of the mapping between one class of transformers and Lockstep's Transformer."""

    model_type: str
    architecture: str  # The name of the class.
    read_config: Callable[[Config], ModelOptions]  # Tables that it leaves untied may still prove equal.
    write_config: Callable[[ModelOptions], dict[str, Any]]
    # For the name of a block, such as `encoder_0_feed_forward`, the modules of each of its parts: `norm`, `output`...
    # A fused kernel is made of several.
    modules: Callable[[str, ModelOptions], Mapping[str, list[str]]]
    root: str = ""  # What the names of the embedding tables start with.
    ties_all_or_none: bool = True  # Whether an output table of its own also unties the two embeddings.
    unused: str = "(?!)"  # A pattern for the tensors that a checkpoint may hold and transformers does not use.
