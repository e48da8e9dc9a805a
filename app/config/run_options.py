"""The options that a run stores, and how a command's flags are laid over them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from app.config.cluster import ExecutionOptions
from app.config.decoding import TUNED, SearchOptions
from app.config.model import ModelOptions, RegularizationOptions
from app.config.scoring import ScoringOptions
from app.config.settings import names_of, section_of
from app.config.training import (
    AdaptationOptions,
    AugmentationOptions,
    BatchOptions,
    IntervalOptions,
    LimitOptions,
    OptimizerOptions,
    ScheduleOptions,
    SelectionOptions,
)
from data_gen.base.errors import UserError
from data_gen.base.schema import Section
from data_gen.options import DataOptions

_DEFAULT_STEPS = 100_000
# The sections that alter the updates.
UPDATE_SECTIONS = (
    ModelOptions,
    RegularizationOptions,
    BatchOptions,
    AugmentationOptions,
    OptimizerOptions,
    ScheduleOptions,
)


@dataclasses.dataclass(frozen=True)
class RunOptions:
    model: ModelOptions
    regularization: RegularizationOptions
    batch: BatchOptions
    augmentation: AugmentationOptions
    optimizer: OptimizerOptions
    schedule: ScheduleOptions
    limits: LimitOptions
    selection: SelectionOptions
    intervals: IntervalOptions
    search: SearchOptions
    scoring: ScoringOptions
    execution: ExecutionOptions
    adaptation: AdaptationOptions
    seed: int

    @classmethod
    def of(cls, stored: Mapping[str, Any], given: Mapping[str, Any] | None = None) -> "RunOptions":
        """The given values, then the stored ones, then the defaults."""
        given = given or {}
        values = {**stored, **given}
        # A command that names any limit replaces them all, and one that names none keeps them.
        limits = section_of(LimitOptions, given if given.keys() & names_of(LimitOptions) else stored)
        if limits == LimitOptions():
            limits = LimitOptions(train_steps=_DEFAULT_STEPS)
        values |= dataclasses.asdict(limits)
        if given.keys() & TUNED:
            values["tune_search"] = 0
        if values.get("schedule") == "linear" and not values.get("decay_steps"):
            values["decay_steps"] = stored.get("decay_steps") or limits.train_steps
            if not values["decay_steps"]:
                raise UserError("--schedule=linear needs its length: give --train_steps or --decay_steps.")
        sections: list[Any] = [section_of(kind, values) for kind in RUN_SECTIONS]
        return cls(*sections, values.get("seed", DataOptions.seed))  # type: ignore[call-arg]

    def flags(self) -> dict[str, Any]:
        """Every option by its flag's name."""
        *sections, seed = dataclasses.asdict(self).values()
        return {name: value for section in sections for name, value in section.items()} | {"seed": seed}

    def changes_from(self, before: "RunOptions", *sections: type[Section]) -> list[str]:
        """Describes each option that differs, of some sections, or of all that alter the updates."""
        old, new = before.flags(), self.flags()
        names = names_of(*sections) if sections else [*names_of(*UPDATE_SECTIONS), "seed"]
        return [
            f"--{name} was {_show(old[name])} and is now {_show(new[name])}" for name in names if old[name] != new[name]
        ]


RUN_SECTIONS: tuple[Any, ...] = tuple(field.type for field in dataclasses.fields(RunOptions) if field.name != "seed")


def _show(value: Any) -> str:
    if value is None or value == ():
        return "not set"
    return ",".join(value) if isinstance(value, tuple) else str(value)
