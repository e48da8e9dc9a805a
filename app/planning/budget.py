"""Fits a run's length, schedule and intervals to the time that is left, and writes the result as a flagfile."""

import dataclasses
import logging
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from app.config.flagfiles import as_line
from app.config.memory import FEWEST_FITTED, MOST_REMEMBERED, ConfidenceOptions
from app.config.run_options import RunOptions
from app.config.settings import Settings
from app.runs.history import Result
from data_gen.base.errors import UserError
from data_gen.dataset import EvalSet

log = logging.getLogger(__name__)

GIVEN_HEADING = "# Given."  # In plan.flags, above the user's own flags.
_INTERVALS = ("eval_every", "checkpoint_every", "log_every")
REVISED = ("train_steps", "decay_steps", "decay_bends", *_INTERVALS, "tune_search", "fit_confidence")

# Shares of the budget.
_USED, _MOST_USED = 0.99, 1.25  # What is aimed at, and what the shortest run may take without a refusal.
_SCORING_SHARE, _TUNING_SHARE, _FITTING_SHARE = 0.04, 0.025, 0.015
_REVIEW_SHARE, _LEAST_TIMED_SHARE = 0.01, 0.03

_FEWEST_STEPS, _MOST_EVALUATIONS = 20, 10
_FEWEST_SCORED, _FEWEST_OF_A_SET, _FEWEST_TUNED = 300, 20, 100  # Sentences.
_SCORING_COST = 2.6  # Of a token with a beam of 4, against training on it.
_IDLE_SENTENCES = 15  # A set costs as if it had so many more, because its last batch leaves cores idle.
_TUNING_COST = 2.0  # Against scoring a sentence.
_LEAST_START_SECONDS, _TRACING_SECONDS, _INDEXED_PER_SECOND = 20, 3, 20_000


class Choice(NamedTuple):
    value: Any
    reason: str


def rounded(value: float) -> float:
    """To two digits, which is all that a rule can claim."""
    return float(f"{value:.2g}")


def refuse_hopeless(budget: float, work: float = 0.0, load: float = 1.0) -> None:
    """Before the dataset is built. `work` has the least seconds of that and of the steps, on a quiet machine."""
    if (least := load * (_LEAST_START_SECONDS + work)) > budget:
        raise _too_short(2 * least, "to start on this machine" + (", which is busy" if load > 1.3 else ""))


def least_operations(parameters: int) -> float:
    """Of the shortest run, with small batches."""
    return _FEWEST_STEPS * 6 * parameters * 512


def _too_short(least: float, purpose: str) -> UserError:
    return UserError(
        f"--time_budget is too short {purpose}. "
        f"Give at least --time_budget={math.ceil(least)}s, or choose a smaller model, corpus, batch or dev set."
    )


def dev_sample(trained_tokens: float, dev_tokens: int, sizes: Sequence[int]) -> dict[str, Choice]:
    """Scores only a part of each dev set, where two evaluations of them all would take more than their share."""
    if (share := _SCORING_SHARE * trained_tokens / (2 * _SCORING_COST * dev_tokens)) >= 1:
        return {}
    most = max(
        round(rounded(share * statistics.fmean(sizes))), math.ceil(_FEWEST_SCORED / len(sizes)), _FEWEST_OF_A_SET
    )
    return {"dev_sentences": Choice(most, "whole dev sets would take too long")} if most < max(sizes) else {}


class SetSize(NamedTuple):
    sentences: int
    tokens: int

    def work(self, most: float = math.inf) -> float:
        """What scoring at most so many of its sentences costs, in tokens."""
        return (min(self.sentences, most) + _IDLE_SENTENCES) * self.tokens / self.sentences


@dataclasses.dataclass
class Clock:
    """Chooses the length of a run on the chief: first from a trial step, and then again and again from its pace.

    Other costs are kept in steps, so that they follow the speed of the machine.
    """

    budget: float
    start_seconds: float  # Since the command began.
    options: RunOptions
    given: Mapping[str, Any]  # What is not the clock's to choose.
    dev: Sequence[SetSize]
    main: Sequence[SetSize]  # The dev sets that tune the search.
    test: Sequence[SetSize]
    pairs: int
    pace: float  # The seconds of a step.
    epoch_steps: float
    fine_tuning: bool = False
    load: float = 1.0  # How many times slower than a quiet one the machine is at first.

    def __post_init__(self) -> None:
        self._began = time.perf_counter() - self.start_seconds
        # Until an evaluation has shown it: a token costs 0.6 of training on it, and 0.5 more for each hypothesis.
        self._token_steps = (0.6 + 0.5 * self.options.search.beam_size) / self.options.batch.batch_tokens
        self._token_steps *= 1.3 if self.options.optimizer.precision == "bfloat16" else 1  # A search is in float32.
        self._quiet_pace = self.pace / self.load
        self._scoring_seconds, self._has_news, self._announced = 0.0, False, 1
        self._marks: list[tuple[int, float]] = []  # Steps, and the time at each, less that of scoring.

    def first_plan(self) -> dict[str, Choice]:
        spent, counts = self._spent() + self.fine_tuning * self._dev_seconds(), self._counts()
        steps = self.given.get("train_steps") or self._fitting_steps(0, spent, counts, self.given.get("eval_every"))
        least = spent + _FEWEST_STEPS * self.pace + self._end_seconds(counts)
        if least > _MOST_USED * self.budget and not self.given.get("train_steps"):
            # A longer budget also chooses a larger model.
            raise _too_short(least * (1.2 if self.fine_tuning else 1.5), f"for {_FEWEST_STEPS} steps and their scoring")
        steps = self._bounded(steps if self.given.get("train_steps") else max(steps, _FEWEST_STEPS))
        values = self._intervals(steps) | counts
        choices = {
            "train_steps": Choice(steps, f"by the clock. At first a step takes {self.pace:.3g} s"),
            "schedule": Choice("linear", "the rate decays to the end of the run"),
            "decay_steps": Choice(steps, "the length of the run"),
            "decay_share": Choice(1.0 if self.fine_tuning else 0.4, "the rate is flat before"),
            "warmup_steps": Choice(min(round(2 * math.sqrt(steps)), steps // 5), "twice the root of the steps"),
        }
        reasons = {
            "eval_every": f"each may take {self._dev_seconds():.0f} s",
            "checkpoint_every": "with each evaluation",
            "log_every": "about twenty lines or more",
            "tune_search": "so many dev sentences choose the length penalty, and whether repeats are discouraged",
            "fit_confidence": "so many dev sentences show what chrF to expect of a translation",
        }
        choices |= {name: Choice(value, reasons[name]) for name, value in values.items()}
        choices = {name: choice for name, choice in choices.items() if self.given.get(name) is None}
        if {"train_steps", "decay_steps"} <= choices.keys():
            choices["decay_bends"] = Choice((), "where the clock moved the end during the decay")
        self._announced = steps
        return choices

    def timed(
        self, evaluate: Callable[[int, Sequence[EvalSet]], list[Result]], step: int, sets: Sequence[EvalSet]
    ) -> list[Result]:
        """Scores the dev sets, and learns from that what the end of the run will cost."""
        started = time.perf_counter()
        results = evaluate(step, sets)
        seconds = time.perf_counter() - started
        tracing = 0 if self._scoring_seconds else min(_TRACING_SECONDS * self.pace / self._quiet_pace, seconds / 2)
        self._token_steps *= (seconds - tracing) / self._dev_seconds()
        self._scoring_seconds, self._has_news = self._scoring_seconds + seconds, True
        return results

    def review(self, step: int, options: RunOptions) -> tuple[dict[str, Any], int]:
        """After a step: the options to change, and the step of the next review, or 0.

        An interval changes only until it is first due, so a repeat of the run logs and scores the same steps.
        """
        if self.given.get("train_steps"):
            return {}, 0
        spent, stored = self._spent(), options.flags()
        self._take_pace(step, spent)
        following = step + math.ceil(min(_REVIEW_SHARE * self.budget, 60) / self.pace)
        is_open = self.given.get("eval_every") is None and step < stored["eval_every"]
        counts, end = self._counts(), stored["train_steps"]
        steps = self._fitting_steps(step, spent, counts, None if is_open else stored["eval_every"])
        # However late the run is, its rate comes down over a few steps.
        steps = self._bounded(max(steps, _FEWEST_STEPS, min(end, step + math.ceil(step / 50))))
        if abs(steps - end) * self.pace <= _REVIEW_SHARE * self.budget:
            if not self._has_news:
                return {}, following
            steps = end
        if abs(steps / self._announced - 1) > 0.2:
            log.info("A step takes %.3g s, so --time_budget now leaves time for %s steps.", self.pace, f"{steps:,}")
            self._announced = steps
        self._has_news = False
        changes = {name: max(every, step + 1) for name, every in self._intervals(steps).items() if step < stored[name]}
        changes |= counts | {"train_steps": steps, "decay_steps": steps}
        return {name: value for name, value in changes.items() if self.given.get(name) is None}, following

    def _spent(self) -> float:
        return time.perf_counter() - self._began

    def _take_pace(self, step: int, spent: float) -> None:
        """A change of speed must show well before the end, so the less time is left, the fewer steps count."""
        now, window = spent - self._scoring_seconds, max((self.budget - spent) / 5, _LEAST_TIMED_SHARE * self.budget)
        while len(self._marks) > 1 and now - self._marks[1][1] >= window:
            del self._marks[0]
        if self._marks:
            self.pace = (now - self._marks[0][1]) / (step - self._marks[0][0])
        self._marks.append((step, now))

    def _fitting_steps(self, step: int, spent: float, counts: Mapping[str, int], eval_every: int | None) -> int:
        """The last step that leaves time for the end. Without `eval_every`, evaluations take their share."""
        left, dev = _USED * self.budget - spent - self._end_seconds(counts), self._dev_seconds()
        if not eval_every:
            return step + int((left - (eval_every is None) * (self._evaluations() - 1) * dev) / self.pace)
        rounds, rest = divmod(left + step % eval_every * self.pace, eval_every * self.pace + dev)
        return int((step // eval_every + rounds) * eval_every + min(eval_every, rest / self.pace))

    def _bounded(self, steps: int) -> int:
        return min(steps, math.ceil(epochs * self.epoch_steps)) if (epochs := self.given.get("max_epochs")) else steps

    def _evaluations(self) -> int:
        """One must come before the last, to be timed. Fine-tuning scores step 0."""
        if not self.dev:
            return 1
        return min(
            max(int(_SCORING_SHARE * self.budget / self._dev_seconds()), 2 - self.fine_tuning), _MOST_EVALUATIONS
        )

    def _intervals(self, steps: int) -> dict[str, int]:
        every = math.ceil(steps / (self._evaluations() - 0.3))  # A slightly longer run needs no further evaluation.
        return dict(zip(_INTERVALS, (every, every, min(math.ceil(steps / 20), 100)), strict=True))

    def _counts(self) -> dict[str, int]:
        """The dev sentences that tune the search, and those that fit the confidence."""
        if not self.main:
            return {}
        sentences, directions = sum(each.sentences for each in self.main), len(self.main)
        affordable = self.budget * sentences / self._seconds(self.main)
        tuned = max(
            round(_TUNING_SHARE * affordable / _TUNING_COST),
            _FEWEST_TUNED,
            2 * _FEWEST_OF_A_SET * directions,
        )
        fitted, least = round(_FITTING_SHARE * affordable), FEWEST_FITTED * directions
        if least > 2 * max(fitted, FEWEST_FITTED):  # So many directions would take too much of the time.
            fitted = 0
        else:
            fitted = max(min(fitted, max(ConfidenceOptions.fit_confidence, 2 * least)), least + FEWEST_FITTED)
        counts = {"tune_search": min(tuned, sentences), "fit_confidence": fitted}
        return {name: self.given.get(name, count) for name, count in counts.items()}

    def _seconds(self, sets: Sequence[SetSize], most: float = math.inf) -> float:
        """To score at most so many sentences of each set."""
        return self.pace * self._token_steps * sum(each.work(most) for each in sets)

    def _dev_seconds(self) -> float:
        return self._seconds(self.dev, self.options.selection.dev_sentences or math.inf)

    def _end_seconds(self, counts: Mapping[str, int]) -> float:
        """All that follows the last step."""
        tuned, fitted = counts.get("tune_search", 0), counts.get("fit_confidence", 0)
        seconds = self._dev_seconds() + self._seconds(self.test)
        quiet_seconds: float = _TRACING_SECONDS if not self._scoring_seconds and (self.dev or self.test) else 0
        if tuned:
            seconds += _TUNING_COST * self._seconds(self.main, tuned / len(self.main))
            quiet_seconds += _TRACING_SECONDS  # Its search has a graph of its own.
        if min(fitted, sum(each.sentences for each in self.dev)) >= FEWEST_FITTED:
            seconds += self._seconds(self.dev, fitted / len(self.dev))
            if self.options.matches.with_matches:
                quiet_seconds += min(self.pairs, MOST_REMEMBERED) / _INDEXED_PER_SECOND
        return seconds + quiet_seconds * self.pace / self._quiet_pace


def explained(choices: Mapping[str, Choice]) -> list[str]:
    flags = ((Settings({name: choice.value}).arguments(), choice.reason) for name, choice in choices.items())
    return [f"{argument}  # {reason}" for arguments, reason in flags for argument in arguments]


def as_flagfile(choices: Mapping[str, Choice], others: Mapping[str, Any]) -> str:
    """The choices with their reasons, then the command's `others` flags."""
    heading = "# Chosen for --time_budget. With a new --output_dir, this file repeats the run."
    return "\n".join([heading, *explained(choices), "", GIVEN_HEADING, *map(as_line, Settings(others).arguments()), ""])
