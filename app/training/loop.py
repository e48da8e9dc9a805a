"""The outer loop: plain Python that owns every side effect. All workers go through it in lock step."""

import contextlib
import logging
import math
import time

import tensorflow as tf

from app.cluster.exits import Interrupted
from app.cluster.group import WorkerGroup
from app.runs.directory import Run
from app.runs.results import Result
from app.training import stopping
from app.training.delegation import Delegation
from app.training.engine import Engine
from app.training.keeper import Keeper
from app.training.progress import Progress
from app.training.recipe import Recipe
from app.training.step import Outcome

log = logging.getLogger(__name__)

_HOPELESS_LOSS = 1000.0  # Nats a token. Guessing blindly costs about ten.
_POLL_SECONDS = 0.2


class Loop:
    def __init__(
        self,
        run: Run,
        recipe: Recipe,
        progress: Progress,
        team: WorkerGroup,
        engine: Engine,
        delegation: Delegation,
        profiled: range,
    ) -> None:
        self._run, self._recipe, self._progress = run, recipe, progress
        self._team, self._engine, self._delegation = team, engine, delegation
        last = min(profiled.stop - 1, recipe.limits.train_steps or profiled.stop)
        self._profiled = range(max(profiled.start, progress.step + 1), last + 1) if team.is_chief else range(0)
        self._dev, self._test = run.sets("dev"), run.sets("test")
        self._clock = time.perf_counter()
        if team.is_chief:
            self._keeper = Keeper(run, recipe, progress, engine.optimizer.state)

    def run(self) -> str:
        """Trains to the end, and returns the limit that was reached."""
        self._team.stop.listen()
        with self._keeper.display if self._team.is_chief else contextlib.nullcontext():
            try:
                reason = self._settle()
                while not reason:
                    reason = self._advance()
                self._progress.stopped_by = reason
                self._conclude()
            except Interrupted as interruption:
                if self._team.is_chief and self._progress.step:
                    self._keeper.save()
                message = f"Stopped and saved at step {self._progress.step}. Run the same command again to continue."
                raise self._team.fail_together(Interrupted(message, interruption.code)) from None
        return reason

    def _advance(self) -> str | None:
        """Takes one step and does what is due after it."""
        progress, limits, intervals = self._progress, self._recipe.limits, self._recipe.intervals
        outcome = self._take_step()
        last = bool(stopping.length_reached(progress, limits)) or outcome.out_of_time
        logs, scores, saves = (
            last or (every > 0 and progress.step % every == 0)
            for every in (intervals.log_every, intervals.eval_every, intervals.checkpoint_every)
        )

        def keep_records() -> None:
            if logs:
                self._keeper.log_training()
            if scores:
                self._request_score()
            if saves or self._keeper.clock_says_save():
                self._keeper.save()

        if logs or scores or saves:
            self._team.on_chief(keep_records)
        elif self._team.is_chief:
            keep_records()
        if outcome.interrupted:
            raise Interrupted("", self._team.stop.exit_code)
        return self._settle() if logs or scores else None

    def _take_step(self) -> Outcome:
        progress, chief = self._progress, self._team.is_chief
        if self._profiled and progress.step + 1 == self._profiled.start:
            tf.profiler.experimental.start(str(self._run.path / "tensorboard"))
        started = time.perf_counter()
        with tf.profiler.experimental.Trace("train", step_num=progress.step + 1, _r=1):
            outcome = self._engine.step(chief and stopping.out_of_time(progress, self._recipe.limits))
        now = time.perf_counter()
        progress.step, progress.cursor, progress.epoch = progress.step + 1, outcome.cursor, outcome.epoch
        if self._profiled and progress.step == self._profiled[-1]:
            tf.profiler.experimental.stop()
        progress.stopped_by, loss = "", outcome.loss_sum / outcome.tokens
        if not (loss < _HOPELESS_LOSS and math.isfinite(outcome.gradient_norm)):

            def diverge() -> None:
                raise self._keeper.divergence(
                    f"the loss is {loss:.3g} and its gradient's norm {outcome.gradient_norm:.3g}"
                )

            self._team.on_chief(diverge)
        progress.minutes, self._clock = progress.minutes + (now - self._clock) / 60, now
        progress.window_loss += outcome.loss_sum
        progress.window_tokens += outcome.tokens
        progress.window_seconds += now - started
        if chief:
            self._keeper.display.step(progress, loss, outcome.tokens / max(now - started, 1e-9))
        return outcome

    def _request_score(self) -> None:
        progress = self._progress
        if self._dev and progress.step > progress.scored_step and progress.step not in progress.pending:
            progress.pending.append(progress.step)
            # Behind older steps, this one may have to wait until its weights have moved on.
            if len(progress.pending) > 1 or self._delegation.evaluator_is_alive():
                self._keeper.save()

    def _settle(self, wait: bool = False) -> str | None:
        """Scores the steps that wait for it, or with `wait` sees them all scored. Returns any reason to stop."""
        while True:
            step, waiting, reason = self._team.all_gather(lambda: self._next_to_score(wait))[0]
            if step is not None:
                results = self._engine.score(step, self._dev)
                self._team.on_chief(lambda: self._note_dev(step, results))  # noqa: B023
            elif waiting and wait:
                time.sleep(_POLL_SECONDS)
            else:
                return reason

    def _next_to_score(self, wait: bool) -> tuple[int | None, bool, str | None]:
        """On the chief: takes the evaluator's results in order, and names a step if the workers must score it."""
        if wait:
            self._team.stop.check()
        if not self._team.is_chief:
            return None, False, None
        pending = self._progress.pending
        while pending and (results := self._delegation.results(pending[0])):
            self._note_dev(pending[0], results)
        self._delegation.ask_for(pending)
        own = pending[0] if pending and not self._delegation.worth_waiting(pending) else None
        return own, bool(pending), stopping.limit_reached(self._progress, self._recipe.limits)

    def _note_dev(self, step: int, results: list[Result]) -> None:
        self._keeper.note_dev(step, results, self._dev)
        if self._keeper.has_saved() or self._progress.best_step == self._progress.step:
            self._keeper.save()

    def _conclude(self) -> None:
        """The last step is logged, saved and scored, and then the best is tested. All of it can be repeated."""
        progress = self._progress

        def close_last_step() -> None:
            self._keeper.log_training()
            self._request_score()
            self._keeper.save()

        self._team.on_chief(close_last_step)
        self._settle(wait=True)
        step, key = self._team.on_chief(lambda: stopping.test_due(self._run, progress))
        if key:
            results = self._engine.score(step, self._test)

            def note_test() -> None:
                self._keeper.note_test(results, self._test)
                progress.tested = key
                self._keeper.save()

            self._team.on_chief(note_test)
