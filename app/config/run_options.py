"""The options that a run stores."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from app.config.cluster import ExecutionOptions
from app.config.decoding import SearchOptions
from app.config.memory import ConfidenceOptions, MatchOptions
from app.config.model import ModelOptions, RegularizationOptions
from app.config.scoring import ScoringOptions
from app.config.settings import as_typed, names_of, section_of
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
    MatchOptions,
    OptimizerOptions,
    ScheduleOptions,
)


@dataclasses.dataclass(frozen=True)
class RunOptions:
    model: ModelOptions
    regularization: RegularizationOptions
    batch: BatchOptions
    augmentation: AugmentationOptions
    matches: MatchOptions
    optimizer: OptimizerOptions
    schedule: ScheduleOptions
    limits: LimitOptions
    selection: SelectionOptions
    confidence: ConfidenceOptions
    intervals: IntervalOptions
    search: SearchOptions
    scoring: ScoringOptions
    execution: ExecutionOptions
    adaptation: AdaptationOptions
    seed: int

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "RunOptions":
        """From values by flag name. The rest have their defaults."""
        sections: list[Any] = [section_of(kind, values) for kind in RUN_SECTIONS]
        return cls(*sections, values.get("seed", DataOptions.seed))  # type: ignore[call-arg]

    def with_length(self) -> "RunOptions":
        """With an end to the run and to its decay, where no option gives one."""
        limits, schedule = self.limits, self.schedule
        if limits == LimitOptions():
            limits = LimitOptions(train_steps=_DEFAULT_STEPS)
        if schedule.schedule == "linear" and not schedule.decay_steps:
            if not limits.train_steps:
                raise UserError("--schedule=linear needs its length: give --train_steps or --decay_steps.")
            schedule = dataclasses.replace(schedule, decay_steps=limits.train_steps)
        return dataclasses.replace(self, limits=limits, schedule=schedule)

    def flags(self) -> dict[str, Any]:
        """Every option by its flag's name."""
        *sections, seed = dataclasses.asdict(self).values()
        return {name: value for section in sections for name, value in section.items()} | {"seed": seed}

    def changes_from(self, before: Mapping[str, Any], *sections: type[Section]) -> list[str]:
        """Describes each option that differs, of some sections, or of all that alter the updates."""
        new = self.flags()
        names = names_of(*sections) if sections else [*names_of(*UPDATE_SECTIONS), "seed"]
        return [
            f"--{name} was {as_typed(before[name], 'not set')} and is now {as_typed(new[name], 'not set')}"
            for name in names
            if before[name] != new[name]
        ]


RUN_SECTIONS: tuple[Any, ...] = tuple(field.type for field in dataclasses.fields(RunOptions) if field.name != "seed")
