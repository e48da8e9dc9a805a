"""The state of training apart from its arrays. Every worker has the same, and every checkpoint stores it."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from app.config.memory import FEWEST_FITTED
from app.config.training import LimitOptions
from app.runs.migration import migrate_progress
from app.runs.record import Record
from data_gen.base.errors import UserError
from data_gen.dataset import EvalSet


@dataclasses.dataclass
class Progress:
    """How far training has come. Only the loop changes it."""

    step: int = 0
    cursor: list[list[int]] = dataclasses.field(default_factory=list)  # The batch plan's place in each corpus.
    data_key: str = ""  # Identifies the data and the row shape that the cursor is a position in.
    epoch: float = 0.0
    minutes: float = 0.0  # By each worker's own clock. The chief's counts.
    restarts: list[int] = dataclasses.field(default_factory=list)  # The steps that training resumed from.
    history_bytes: int = 0  # The length of the history at the checkpoint that this was read from.
    stopped_by: str = ""  # The limit that ended training. A score that arrives later does not undo it.

    # Sums since the last `train` event.
    window_loss: float = 0.0
    window_tokens: int = 0
    window_seconds: float = 0.0

    tested: str = ""  # The step and scoring id of the last test scores.
    test_lines: list[str] = dataclasses.field(default_factory=list)  # Those scores, as they are printed.


@dataclasses.dataclass
class DevScores:
    """What the dev sets have shown so far. Only `DevScorer` changes it."""

    pending: list[int] = dataclasses.field(default_factory=list)  # Steps that wait for a score.
    scored_step: int = -1
    scoring_id: str = ""  # The sets, options and stop metric of the scores below. Empty without a dev set.
    best_step: int | None = None
    best_score: float | None = None
    last_gain_score: float | None = None
    evaluations_without_gain: int = 0


@dataclasses.dataclass(frozen=True)
class TrainState:
    progress: Progress = dataclasses.field(default_factory=Progress)
    dev: DevScores = dataclasses.field(default_factory=DevScores)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "TrainState":
        stored = migrate_progress(stored)
        try:
            return cls(msgspec.convert(stored, Progress), msgspec.convert(stored, DevScores))
        except msgspec.ValidationError as error:
            raise UserError(f"the newest checkpoint's state.json is damaged ({error}). Delete its folder.") from None

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self.progress) | dataclasses.asdict(self.dev)

    @property
    def best(self) -> str:
        """Names the best weights, and the dev scores that chose them."""
        return f"{self.step_to_test}/{self.dev.scoring_id}"

    def awaits_tuning(self, record: Record) -> bool:
        is_tuned = record.tuning and record.tuning.made_for == self.best
        return bool(record.options.selection.tune_search and not is_tuned)

    def awaited_confidence(self, record: Record, dev: Sequence[EvalSet]) -> str | None:
        """What a confidence has to be fitted for, if the record lacks that fit and the dev sets are large enough."""
        count = min(record.options.confidence.fit_confidence, sum(len(each.unseen) for each in dev))
        subject = f"{self.best}/{count}/{record.scoring_id(dev, 'test')}" if count >= FEWEST_FITTED else None
        return None if record.confidence and record.confidence.made_for == subject else subject

    def finished_by(self, record: Record, dev: Sequence[EvalSet], test: Sequence[EvalSet]) -> str | None:
        """The limit that ended the run, if its last step is also logged and scored, its search tuned, and tested."""
        unscored = dev and (self.dev.pending or self.dev.scored_step < self.progress.step or self.awaits_tuning(record))
        untested = test and self.progress.tested != f"{self.step_to_test}/{record.scoring_id(test, 'test')}"
        if unscored or untested or self.awaited_confidence(record, dev) or self.progress.window_tokens:
            return None
        return limit_reached(record.options.limits, self)

    @property
    def step_to_test(self) -> int:
        return self.progress.step if self.dev.best_step is None else self.dev.best_step


def limits_in_use(limits: LimitOptions, progress: Progress) -> dict[str, tuple[float, float]]:
    """For each limit on the run's length that is set: its value, and how much of it is used."""
    used = {"train_steps": progress.step, "max_epochs": progress.epoch, "max_minutes": progress.minutes}
    return {name: (limit, amount) for name, amount in used.items() if (limit := getattr(limits, name))}


def limit_flag(name: str, limit: float) -> str:
    return f"--{name}={limit:g}" if isinstance(limit, float) else f"--{name}={limit}"


def share_done(limits: LimitOptions, progress: Progress) -> float | None:
    return max((used / limit for limit, used in limits_in_use(limits, progress).values()), default=None)


def limit_reached(limits: LimitOptions, state: TrainState) -> str | None:
    """The flag that ends the run, if any does."""
    patience = f"--patience={limits.patience}"
    if state.progress.stopped_by == patience or state.dev.evaluations_without_gain >= (limits.patience or math.inf):
        return patience
    reached = (
        limit_flag(name, limit)
        for name, (limit, used) in limits_in_use(limits, state.progress).items()
        if used >= limit
    )
    return next(reached, None)
