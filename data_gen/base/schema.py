"""How an option is declared: one field of a frozen dataclass, with its default, help and check.

The field's name is the flag's name, and its type gives the kind of flag: `str`, `int`, `float` or `bool`,
each optionally `| None`, or `tuple[str, ...]` for a flag that can be repeated.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from data_gen.base.errors import UserError


@dataclasses.dataclass(frozen=True)
class Spec:
    """The help text of an option, and the values it accepts."""

    help: str
    choices: Sequence[str | int] = ()
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None

    def violation(self, value: Any) -> str | None:
        """Says what the value must be, or returns None if it is acceptable."""
        if isinstance(value, float) and not math.isfinite(value):
            return "a finite number"
        if self.choices and value not in self.choices:
            return "one of " + ", ".join(map(str, self.choices))
        if self.minimum is not None and value < self.minimum:
            return f"at least {self.minimum}"
        if self.maximum is not None and value > self.maximum:
            return f"at most {self.maximum}"
        if self.above is not None and value <= self.above:
            return f"above {self.above}"
        if self.below is not None and value >= self.below:
            return f"below {self.below}"
        if isinstance(value, int) and value >= 2**63:  # No array or tensor could hold it.
            return "below 2^63"
        return None


def option(default: Any, help: str, **limits: Any) -> Any:
    """Declares a field of a `Section`. `limits` are the other fields of `Spec`."""
    return dataclasses.field(default=default, metadata={"spec": Spec(help, **limits)})


@dataclasses.dataclass(frozen=True)
class Section:
    """A group of options that checks itself when it is made. Its docstring heads the group in `--help`."""

    def __post_init__(self) -> None:
        self.check_limits(vars(self))
        self.check()

    @classmethod
    def check_limits(cls, values: Mapping[str, Any]) -> None:
        """Checks each of the section's options that `values` has, by itself."""
        for field in dataclasses.fields(cls):
            value = values.get(field.name)
            for item in value if isinstance(value, tuple) else (value,):
                if item is not None and (needed := field.metadata["spec"].violation(item)):
                    raise UserError(f"--{field.name}={item} is not allowed: it must be {needed}.")

    def check(self) -> None:
        """Raises `UserError` for a bad value that the limits of a single option cannot describe."""
