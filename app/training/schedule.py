"""The learning rate as a pure function of the step."""

import math

from app.config.training import ScheduleOptions


def rate_factor(options: ScheduleOptions, step: int) -> float:
    """The share of the peak rate at which update number `step`, counted from 1, is made."""
    warmup = max(1, options.warmup_steps)
    if options.schedule == "inverse_sqrt":
        return min(step / warmup, math.sqrt(warmup / step))
    assert options.decay_steps is not None
    # The line reaches zero one step after the end, so no update is wasted. Later steps keep the last rate.
    left = max(1, options.decay_steps + 1 - step)
    return min(1.0, step / warmup, left / (options.decay_share * options.decay_steps))
