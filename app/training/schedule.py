"""The course of a run: the learning rate at each step, when the run ends, and whether the two fit together."""

import dataclasses
import itertools
import logging
import math

from app.config.training import LimitOptions, ScheduleOptions
from app.runs.state import Progress, limit_flag, limits_in_use

log = logging.getLogger(__name__)

_MANY_EPOCHS = 500
_SLACK = 0.1  # How far a limit may miss the end of the decay, as a share of it, without a warning.


def rate_factor(options: ScheduleOptions, step: int) -> float:
    """The share of the peak rate at which update number `step`, counted from 1, is made."""
    warmup = max(1, options.warmup_steps)
    if options.schedule == "inverse_sqrt":
        return min(step / warmup, math.sqrt(warmup / step))
    assert options.decay_steps is not None
    bends = options.bends()
    present_end = next((end for bend, end in bends if bend >= step), options.decay_steps)
    lines = [*((bend, end) for bend, end in bends if bend < step), (step, present_end)]
    span = options.decay_share * lines[0][1]  # The steps in which the line would lose the whole rate.
    for (bend, end), (_, next_end) in itertools.pairwise(lines):
        span = _left(bend, next_end) / min(1.0, _left(bend, end) / span)
    return min(1.0, step / warmup, _left(step, present_end) / span)


def _left(step: int, end: int) -> int:
    """A line reaches zero one step after its end, so no update is wasted. Later steps keep the last rate."""
    return max(1, end + 1 - step)


def with_end(options: ScheduleOptions, step: int, end: int) -> ScheduleOptions:
    """Moves the end of the decay, and leaves every rate up to `step` as it was."""
    moved = dataclasses.replace(options, decay_steps=end)
    if rate_factor(moved, step) == rate_factor(options, step):
        return moved
    return dataclasses.replace(moved, decay_bends=(*options.decay_bends, f"{step}:{options.decay_steps}"))


def announce_end(
    limits: LimitOptions,
    schedule: ScheduleOptions,
    progress: Progress,
    step_seconds: float,
    step_epochs: float,
    varied: bool = False,
) -> None:
    """States the limit and the expected time, given what one step takes, and warns where they make no sense.

    The passes are `varied` if their pieces are drawn anew, or a parent's pairs are mixed in.
    """
    per_step = {"train_steps": 1, "max_epochs": step_epochs, "max_minutes": step_seconds / 60}
    ends = [
        (math.ceil((limit - used) / per_step[name]), limit_flag(name, limit))
        for name, (limit, used) in limits_in_use(limits, progress).items()
    ]
    if not ends:
        log.info("Only --patience=%d ends this run. 1,000 steps take %s.", limits.patience, _about(1000 * step_seconds))
        return
    steps, flag = min(ends)
    if steps <= 0:
        return
    end, epochs = progress.step + steps, progress.epoch + steps * step_epochs
    log.info(
        "Training ends at %s%s: %s more steps, to epoch %s, in %s plus evaluations.",
        *(flag, " at the latest" if limits.patience else "", f"{steps:,}", f"{epochs:,.1f}"),
        _about(steps * step_seconds),
    )
    if epochs > _MANY_EPOCHS and steps > 1000 and not (limits.patience or varied):
        log.warning(
            "%s is %s passes over this corpus, and the model will learn it by heart long before. "
            "Give --time_budget, a lower limit such as --max_epochs=50, or --patience=5.",
            *(flag, f"{epochs:,.0f}"),
        )
    decay = schedule.decay_steps if schedule.schedule == "linear" else None
    if decay and abs(end - decay) > (0 if flag.startswith("--train_steps") and end > decay else _SLACK * decay):
        cause = (
            f"the rate has decayed by step {decay}, and the steps from there to {flag} will learn little"
            if end > decay
            else f"{flag} ends the run near step {end}, at {rate_factor(schedule, end):.0%} of the peak rate, "
            f"but the decay lasts until step {decay}"
        )
        flags = f"--decay_steps={end} --allow_changes" if progress.step else f"--decay_steps={end}"
        log.warning("%s. To fit the schedule, give %s.", cause, flags)
    elif end < schedule.warmup_steps:
        log.warning("%s ends the run before --warmup_steps=%d is over. Lower that.", flag, schedule.warmup_steps)


def _about(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"about {seconds / length:,.0f} {unit}"
    return f"about {max(2, seconds):.0f} seconds"
