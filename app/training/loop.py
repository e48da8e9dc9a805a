"""The training loop: step, log, evaluate, save. It is plain Python, and all workers go through it in lock step."""

import collections
import contextlib
import dataclasses
import functools
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence

from app.cluster.group import WorkerGroup
from app.config.run_options import RunOptions
from app.hooks.callbacks import Hooks
from app.runs.directory import Run
from app.runs.history import Result, mean_score, prints_mean
from app.runs.record import Record, Tuning
from app.runs.state import TrainState, limit_reached
from app.training.dev_scoring import DevScorer
from app.training.display import Display
from app.training.recorder import Recorder
from app.training.schedule import rate_factor
from app.training.step import StartedStep, Votes
from app.training.trainer import Trainer
from data_gen.base.errors import Interrupted, Unranked
from data_gen.dataset import EvalSet

_LARGEST_LOSS = 1000.0  # Nats a token. Guessing blindly costs about ten.


class TrainingLoop:
    def __init__(
        self,
        run: Run,
        state: TrainState,
        group: WorkerGroup,
        trainer: Trainer,
        scorer: DevScorer,
        started: float,
        hooks: Hooks,
        review: Callable[[int], int] | None = None,
    ) -> None:
        """`started` is the `time.perf_counter()` from which the run's minutes count.

        `review` may change the run's options after step 1, and again after each step whose number it returns.
        """
        self._run, self._state, self._group, self._trainer, self._scorer = run, state, group, trainer, scorer
        self._progress, self._clock, self._review = state.progress, started, review
        self._unread: collections.deque[StartedStep] = collections.deque()
        self._busy_since, self._hooks = started, hooks
        self._recorder = Recorder(run, self._options.intervals, group)
        self._display = Display(self._options.limits, visible=group.is_chief)

    @property
    def _options(self) -> RunOptions:
        return self._run.options

    def run(self) -> str:
        """Trains to the end, and returns the limit that was reached."""
        progress = self._progress
        if progress.step:
            progress.restarts.append(progress.step)
        try:
            with self._hooks.observing(self._run, self._state), self._display, self._saving_if_cut_short():
                progress.stopped_by = self._train()
                self._finish()
        except (Interrupted, Unranked) as error:
            raise self._group.fail_together(error) from None
        return progress.stopped_by

    @contextlib.contextmanager
    def _saving_if_cut_short(self) -> Iterator[None]:
        try:
            yield
        except (Interrupted, Unranked) as cause:
            if step := self._progress.step:
                self._save()
            self._recorder.await_uploads()
            saved = f"Stopped and saved at step {step}."
            if isinstance(cause, Interrupted):
                raise Interrupted(f"{saved} Run the same command again to continue.", cause.code) from None
            raise Unranked(f"{cause} {saved} Mend the metric, and run the same command again to continue.") from None

    def _train(self) -> str:
        progress, watching, reviewed_step = self._progress, self._group.watchdog.watching, int(bool(self._review))
        self._collect_dev_scores()  # Those that an earlier process left pending.
        reason = self._limit_reached()
        while not reason:
            with watching(f"step {progress.step + 1}"):
                self._start_step()
            # Workers' clocks differ, so the time limit comes as the chief's vote.
            last = bool(limit_reached(dataclasses.replace(self._options.limits, max_minutes=None), self._state))
            intervals, review = self._options.intervals, progress.step == reviewed_step
            log, evaluate, save = (
                last or (every > 0 and progress.step % every == 0)
                for every in (intervals.log_every, intervals.eval_every, intervals.checkpoint_every)
            )
            with watching(f"step {progress.step}"):
                votes = self._read_outcomes(leave=0 if log or evaluate or save or review else self._trainer.steps_ahead)
            if votes.out_of_time:
                log = evaluate = save = True
            if log:
                self._log()
            if evaluate:
                save |= self._scorer.request(progress.step)
            if save or votes.save:
                self._save()
            if votes.interrupted:
                raise Interrupted("", self._group.stop.exit_code)
            if log or evaluate:
                self._collect_dev_scores()
            if log or evaluate or save or votes.save:
                reason = self._limit_reached()
            if review and self._review and not reason:
                reviewed_step = self._review(progress.step)
                self._display.limits = self._options.limits
        return reason

    def _finish(self) -> None:
        """Logs, saves and scores the last step, then tests the best. What is done already is not repeated."""
        progress, sets = self._progress, self._run.sets("test")
        self._log()
        self._scorer.request(progress.step)
        self._save()
        self._collect_dev_scores(wait=True)
        step = self._state.step_to_test
        self._tune_search()
        self._fit_confidence()
        if sets and (tested := f"{step}/{self._run.record.scoring_id(sets, 'test')}") != progress.tested:
            self._display.evaluating([step], sets)
            results = self._trainer.evaluate(step, sets, final=True)
            self._add_own_metrics(results, sets)
            self._recorder.record_scores(results, repeated=False)
            self._display.scored(results, sets, (), own=self._hooks.metrics)
            progress.tested = tested
            events = [result.event for result in results]
            lines = filter(None, [*events, mean_score(events, sets) if prints_mean(sets) else None])
            progress.test_lines = [json.dumps(event, ensure_ascii=False) for event in lines]
            self._save()
            self._notify_scores(results, "test")

    def _tune_search(self) -> None:
        """Stores the search options that suit the best weights."""
        run, state, dev = self._run, self._state, self._run.main_sets()
        if not (dev and state.awaits_tuning(run.record)):
            return
        self._display.evaluating([state.step_to_test], dev)
        found = self._trainer.best_searches(state.step_to_test)
        usual = next(iter(found.values())) if len(run.directions) == 1 else {}
        tuning = Tuning(usual, state.best, {way: search for way, search in found.items() if search != usual})
        self._store(dataclasses.replace(run.record, tuning=tuning))

    def _fit_confidence(self) -> None:
        run, step = self._run, self._state.step_to_test
        if subject := self._state.awaited_confidence(run.record, run.sets("dev")):
            self._display.evaluating([step], self._scorer.sets)
            self._store(dataclasses.replace(run.record, confidence=self._trainer.fit_confidence(step, subject)))

    def _store(self, record: Record) -> None:
        self._group.on_chief(lambda: self._run.write_record(record, self._run.vocabulary))
        self._run.record = record

    def _start_step(self) -> None:
        progress, chief, minutes = self._progress, self._group.is_chief, self._options.limits.max_minutes
        votes = Votes(
            interrupted=bool(self._group.stop.signal_number),
            out_of_time=chief and progress.minutes >= (minutes or math.inf),
            save=chief and self._recorder.save_is_overdue(),
        )
        if not self._unread:
            self._busy_since = time.perf_counter()
        started = self._trainer.step(rate_factor(self._options.schedule, progress.step + 1), votes)
        self._unread.append(started)
        progress.step, progress.stopped_by = progress.step + 1, ""
        progress.cursor, progress.epoch = started.cursor, started.epoch

    def _read_outcomes(self, leave: int) -> Votes:
        """Waits for all but `leave` of the started steps, or for all once a worker has voted. Returns the votes."""
        progress, votes = self._progress, Votes()
        while len(self._unread) > (0 if any(votes) else leave):
            outcome = self._unread.popleft().outcome()
            now, loss = time.perf_counter(), outcome.loss_sum / outcome.tokens
            if not (loss < _LARGEST_LOSS and math.isfinite(outcome.gradient_norm)):
                sign = f"the loss is {loss:.3g} and its gradient's norm {outcome.gradient_norm:.3g}"
                raise self._group.fail_together(self._recorder.divergence(progress.step - len(self._unread), sign))
            seconds, self._busy_since = now - self._busy_since, now
            progress.minutes, self._clock = progress.minutes + (now - self._clock) / 60, now
            progress.window_loss += outcome.loss_sum
            progress.window_tokens += outcome.tokens
            progress.window_seconds += seconds
            self._display.step(progress, loss, outcome.tokens / max(seconds, 1e-9))
            votes = Votes(*map(max, votes, outcome.votes))
        return votes

    def _log(self) -> None:
        """Records the steps since the last `train` event, if there were any."""
        progress = self._progress
        if not progress.window_tokens:
            return
        event = {
            "event": "train",
            "step": progress.step,
            "loss": progress.window_loss / progress.window_tokens,
            "learning_rate": self._options.optimizer.adam_rate * rate_factor(self._options.schedule, progress.step),
            "epoch": progress.epoch,
            "tokens": progress.window_tokens,
            "tokens_per_second": progress.window_tokens / progress.window_seconds if progress.window_seconds else 0.0,
            "minutes": progress.minutes,
        }
        progress.window_loss, progress.window_tokens, progress.window_seconds = 0.0, 0, 0.0
        self._recorder.record_training(event)
        self._display.trained(event)
        self._hooks.notify(event)

    def _collect_dev_scores(self, wait: bool = False) -> None:
        scores, scored_before = self._state.dev, self._state.dev.scored_step
        self._display.evaluating(scores.pending, self._scorer.sets)
        for results in self._scorer.collect(wait, self._add_own_metrics):
            step = results[0].event["step"]
            self._recorder.record_scores(results, repeated=step <= scored_before)
            chosen_by = self._scorer.choosing_sets if step == scores.best_step else ()
            self._display.scored(results, self._scorer.sets, chosen_by, own=self._hooks.metrics)
            if self._recorder.has_saved(self._progress.step) or scores.best_step == self._progress.step:
                self._save()
            self._notify_scores(results, "dev")

    def _add_own_metrics(self, results: Sequence[Result], sets: Sequence[EvalSet]) -> None:
        """The chief computes them from the translations, so neither the workers nor an evaluator need their code."""
        for (event, hypotheses), each in zip(results, sets, strict=True):
            event |= self._group.on_chief(functools.partial(self._hooks.measure, each, hypotheses))
            if "unseen" in event:
                unseen = each.part(each.unseen), [hypotheses[number] for number in each.unseen]
                event["unseen"] |= self._group.on_chief(functools.partial(self._hooks.measure, *unseen))

    def _notify_scores(self, results: Sequence[Result], role: str) -> None:
        for event, _ in results:
            self._hooks.notify(event | {"role": role})

    def _save(self) -> None:
        step = self._progress.step
        is_new = not self._recorder.has_saved(step)
        if self._group.size > 1 and is_new:
            self._trainer.align()
        self._recorder.save(self._state, self._trainer.optimizer.state)
        if is_new:
            path = self._run.store / "checkpoints" / self._run.checkpoint_path(step).name
            self._hooks.notify({"event": "checkpoint", "step": step, "path": path.location})

    def _limit_reached(self) -> str | None:
        return self._group.on_chief(lambda: limit_reached(self._options.limits, self._state) or self._hooks.stop_reason)
