"""The options of a run: the user's over the stored ones, and which changes a resume can take."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from app.config.cluster import ExecutionOptions
from app.config.decoding import SearchOptions
from app.config.model import ModelOptions, RegularizationOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings, names_of
from app.config.training import (
    BatchOptions,
    IntervalOptions,
    LimitOptions,
    OptimizerOptions,
    ScheduleOptions,
    SelectionOptions,
)
from data_gen.base.schema import Section
from data_gen.errors import UserError
from data_gen.options import DataOptions

_DEFAULT_STEPS = 100_000
# The sections that alter the updates.
SHAPING = (ModelOptions, RegularizationOptions, BatchOptions, OptimizerOptions, ScheduleOptions)


@dataclasses.dataclass(frozen=True)
class Recipe:
    model: ModelOptions
    regularization: RegularizationOptions
    batch: BatchOptions
    optimizer: OptimizerOptions
    schedule: ScheduleOptions
    limits: LimitOptions
    selection: SelectionOptions
    intervals: IntervalOptions
    search: SearchOptions
    scoring: ScoringOptions
    execution: ExecutionOptions
    seed: int

    @classmethod
    def of(cls, settings: Settings, stored: Mapping[str, Any]) -> "Recipe":
        # Limits go together: a command that names any replaces them all, and one that names none keeps them.
        names_limit = any(name in settings.given for name in names_of(LimitOptions))
        limits = settings.section(LimitOptions, None if names_limit else stored)
        if limits == LimitOptions():
            limits = LimitOptions(train_steps=_DEFAULT_STEPS)
        schedule = settings.section(ScheduleOptions, stored)
        if schedule.schedule == "linear" and not schedule.decay_steps:
            length = stored.get("decay_steps") or limits.train_steps
            if not length:
                raise UserError("--schedule=linear needs its length: give --train_steps or --decay_steps.")
            schedule = dataclasses.replace(schedule, decay_steps=length)
        return cls(
            settings.section(ModelOptions, stored),
            settings.section(RegularizationOptions, stored),
            settings.section(BatchOptions, stored),
            settings.section(OptimizerOptions, stored),
            schedule,
            limits,
            settings.section(SelectionOptions, stored),
            settings.section(IntervalOptions, stored),
            settings.section(SearchOptions, stored),
            settings.section(ScoringOptions, stored),
            settings.section(ExecutionOptions, stored),
            settings.section(DataOptions, stored).seed,
        )

    @classmethod
    def stored(cls, options: Mapping[str, Any]) -> "Recipe":
        return cls.of(Settings({}), options)

    def options(self) -> dict[str, Any]:
        """Every option by its flag's name."""
        sections = dataclasses.asdict(self)
        seed = sections.pop("seed")
        return {name: value for section in sections.values() for name, value in section.items()} | {"seed": seed}

    def changes_from(self, before: "Recipe", *sections: type[Section]) -> list[str]:
        """Describes each option that differs, of some sections, or of all that alter the updates."""
        old, new = before.options(), self.options()
        names = names_of(*sections) if sections else [*names_of(*SHAPING), "seed"]
        return [
            f"--{name} was {_show(old[name])} and is now {_show(new[name])}" for name in names if old[name] != new[name]
        ]


def _show(value: Any) -> str:
    if value is None or value == ():
        return "not set"
    return ",".join(value) if isinstance(value, tuple) else str(value)
