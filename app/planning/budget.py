"""Fits a run's length, schedule and intervals to the time that is left, and writes the result as a flagfile."""

import dataclasses
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from app.config.flagfiles import as_line
from app.config.run_options import RunOptions
from app.config.settings import Settings
from data_gen.base.errors import UserError

GIVEN_HEADING = "# Given."  # In plan.flags, above the user's own flags.

_USED = 0.93  # The share of the budget that is planned. Input, saving, logging and leaving take most of the rest.
_SCORING_SHARE, _MOST_EVALUATIONS = 0.04, 10
_FEWEST_STEPS = 20
_TUNING_SHARE, _FEWEST_TUNED = 0.025, 100
_TUNING_COST = 2.5  # Against scoring a sentence: the search goes on for longer, and may be made twice.
_TRACING_SECONDS = 4  # The first evaluation builds the graphs of search and scoring.


class Choice(NamedTuple):
    value: Any
    reason: str


def rounded(value: float) -> float:
    """To two digits, which is all that a rule can claim."""
    return float(f"{value:.2g}")


@dataclasses.dataclass(frozen=True)
class Costs:
    """What the work takes on this cluster, in seconds."""

    spent: float  # Since the command began.
    step: float
    dev: float  # Scoring all dev sets once.
    test: float  # All that follows the last dev score.
    sentence: float = 0.0  # Scoring one of the first dev set.

    @classmethod
    def estimate(cls, spent: float, step: float, options: RunOptions, *tokens: float) -> "Costs":
        """From the tokens of the dev sets, of the test sets, and of one dev sentence.

        Scoring a token costs about 0.6 of training on it, and 0.5 more for each hypothesis of the beam.
        """
        token = step / options.batch.batch_tokens * (0.6 + 0.5 * options.search.beam_size)
        token *= 1.3 if options.optimizer.precision == "bfloat16" else 1  # A search is in float32.
        return cls(spent, step, *(token * count for count in tokens))

    def with_tuning(self, sentences: int) -> "Costs":
        """After choosing the length penalty on so many sentences. A high one also makes the test's search longer."""
        tuned = 1.5 * self.test + _TRACING_SECONDS + _TUNING_COST * sentences * self.sentence
        return dataclasses.replace(self, test=tuned) if sentences else self


def step_seconds(trials: Sequence[float]) -> float:
    """What a step will take, from the times of trial steps. The first two include compiling and first allocations."""
    # A run pays for its slow steps too, so the median would promise too much.
    return statistics.mean(trials[2:]) if len(trials) > 3 else min(trials)


def tuning(budget: float, costs: Costs, dev_sentences: int) -> dict[str, Choice]:
    affordable = round(_TUNING_SHARE * budget / (_TUNING_COST * costs.sentence))
    count = min(max(affordable, _FEWEST_TUNED), dev_sentences)
    reason = "so many dev sentences choose the length penalty, and whether repeats are forbidden"
    return {"tune_search": Choice(count, reason)}


def choose(
    budget: float, costs: Costs, given: Mapping[str, Any], epoch_steps: float, fine_tuning: bool
) -> dict[str, Choice]:
    """The options that make the command end near `budget` seconds, apart from those that are `given`."""
    fixed = costs.spent + costs.test
    if fine_tuning:  # It also scores step 0.
        fixed += costs.dev
    if costs.dev or costs.test:
        fixed += _TRACING_SECONDS
    evaluations = min(max(int(_SCORING_SHARE * budget / (costs.dev or math.inf)), 1), _MOST_EVALUATIONS)
    step = costs.step
    if "eval_every" in given:
        evaluations, step = 1, step + costs.dev / (given["eval_every"] or math.inf)
    steps = given.get("train_steps") or int((_USED * budget - fixed - evaluations * costs.dev) / step)
    if steps < _FEWEST_STEPS and not given.get("train_steps"):
        # A longer budget also chooses a larger model.
        least = math.ceil((fixed + costs.dev + _FEWEST_STEPS * step) / _USED * (1.1 if fine_tuning else 1.5))
        raise UserError(
            f"--time_budget is too short for {_FEWEST_STEPS} steps of this model and its scoring. "
            f"Give at least --time_budget={least}s, or choose a smaller model, batch or dev set."
        )
    if given.get("max_epochs"):
        steps = min(steps, math.ceil(given["max_epochs"] * epoch_steps))
    interval = math.ceil(steps / evaluations)
    choices = {
        "train_steps": Choice(steps, f"a step takes {costs.step:.3g} s, and starting took {costs.spent:.0f} s"),
        "schedule": Choice("linear", "the rate decays to the end of the run"),
        "decay_steps": Choice(steps, "the length of the run"),
        "decay_share": Choice(1.0 if fine_tuning else 0.4, "the rate is flat before"),
        "warmup_steps": Choice(min(round(2 * math.sqrt(steps)), steps // 5), "twice the root of the steps"),
        "eval_every": Choice(interval, f"each takes about {costs.dev:.0f} s"),
        "checkpoint_every": Choice(interval, "with each evaluation"),
        "log_every": Choice(min(math.ceil(steps / 20), 100), "twenty lines or more"),
    }
    return {name: choice for name, choice in choices.items() if given.get(name) is None}


def explained(choices: Mapping[str, Choice]) -> list[str]:
    flags = ((Settings({name: choice.value}).arguments(), choice.reason) for name, choice in choices.items())
    return [f"{argument}  # {reason}" for arguments, reason in flags for argument in arguments]


def as_flagfile(choices: Mapping[str, Choice], others: Mapping[str, Any]) -> str:
    """The choices with their reasons, then the command's `others` flags."""
    heading = "# Chosen for --time_budget. With a new --output_dir, this file repeats the run."
    return "\n".join([heading, *explained(choices), "", GIVEN_HEADING, *map(as_line, Settings(others).arguments()), ""])
