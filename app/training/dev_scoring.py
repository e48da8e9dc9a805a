"""Gets steps their dev scores, from a separate evaluator or else from the workers, and tracks the best step."""

import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence

from app.cluster.group import WorkerGroup
from app.config.stop_metric import parse_stop_metric, stop_score
from app.runs.checkpoints import Checkpoint
from app.runs.directory import Run
from app.runs.exchange import Exchange, Notice, subject_of
from app.runs.history import Result
from app.runs.state import DevScores
from data_gen.base.errors import Unranked
from data_gen.dataset import EvalSet

log = logging.getLogger(__name__)

# Checkpoints that wait for a score cannot be pruned, so this bounds the disk that a slow evaluator costs.
MOST_WAITING = 8
_POLL_SECONDS = 0.2


def carried_over(scores: DevScores, scoring_id: str, kept: Collection[int]) -> DevScores:
    """Stored scores as they hold on a resume. Under other scoring the best is scored again, and patience restarts."""
    best, pending = scores.best_step, {step for step in scores.pending if step in kept and scoring_id}
    if best is not None and not (scoring_id and best in kept):
        log.warning("step %d no longer counts as the best: it or its dev set is gone.", best)
        best, scores = None, dataclasses.replace(scores, best_step=None, best_score=None)
    if scoring_id == scores.scoring_id:
        return dataclasses.replace(scores, pending=sorted(pending))
    if best is not None:
        log.info("The dev sets or their scoring have changed, so step %d is scored again.", best)
        pending.add(best)
    return DevScores(sorted(pending), scores.scored_step, scoring_id, best)


class EvaluatorClient:
    """The chief's end of the exchange with a separate evaluator, which may be absent, slow or dead."""

    def __init__(self, run: Run, expected: bool, silence_limit: float, result_limit: float) -> None:
        """An `expected` evaluator gets `silence_limit` seconds to appear. Any other is used once it does."""
        self._run, self._exchange, self._scoring_id = run, Exchange(run), run.record.scoring_id(run.sets("dev"))
        self._silence_limit, self._result_limit = min(silence_limit, result_limit), result_limit
        self._expected_until = time.monotonic() + (self._silence_limit if expected else 0)
        self._waiting_since: float | None = None
        self._posted: list[int] | None = None

    def is_alive(self) -> bool:
        silence = self._exchange.silence("evaluator", listener="chief")
        return time.monotonic() < self._expected_until or (silence is not None and silence < self._silence_limit)

    def poll(self, pending: list[int]) -> tuple[list[Result] | None, bool]:
        """Offers the pending steps. Returns the oldest one's results if they are in, and whether to wait for them."""
        saved = [step for step in pending if self._run.checkpoint_path(step).is_dir()]
        if saved != self._posted:
            self._exchange.post(Notice(saved))
            self._exchange.discard_results(keep=pending)
            self._posted = saved
        if not saved or saved[0] != pending[0]:
            self._waiting_since = None
            return None, False
        subject = subject_of(Checkpoint.open(self._run.checkpoint_path(saved[0])), self._scoring_id)
        if results := self._exchange.results(saved[0], subject):
            self._waiting_since = None
            return results, False
        self._waiting_since = self._waiting_since or time.monotonic()
        if not self.is_alive():
            cause = "shows no sign of life" if len(pending) > 1 else None
        elif len(pending) > MOST_WAITING:
            cause = f"is more than {MOST_WAITING} checkpoints behind"
        elif time.monotonic() - self._waiting_since > self._result_limit:
            cause = f"has given no result for --evaluator_timeout={self._result_limit:g} s"
        else:
            return None, True
        if cause:
            log.warning("the evaluator %s, so the workers score step %d themselves.", cause, pending[0])
        return None, False


@dataclasses.dataclass(frozen=True)
class DevScorer:
    """Every worker must make the same calls."""

    scores: DevScores
    run: Run
    group: WorkerGroup
    evaluator: EvaluatorClient
    evaluate: Callable[[int, Sequence[EvalSet]], list[Result]]  # Has the workers score a step.

    @functools.cached_property
    def sets(self) -> list[EvalSet]:
        return self.run.record.as_scored(self.run.sets("dev"))

    @functools.cached_property
    def main_sets(self) -> list[str]:
        return [each.name for each in self.run.main_sets()]

    @property
    def choosing_sets(self) -> set[str]:
        """The names of those whose scores choose the best step."""
        terms = parse_stop_metric(self.run.options.selection.stop_metric)
        return {name for term in terms for name in ([term.set_name] if term.set_name else self.main_sets)}

    def request(self, step: int) -> bool:
        """Queues the current step. Returns whether it needs a checkpoint, because it may be scored only later."""
        pending = self.scores.pending
        if not self.sets or step <= self.scores.scored_step or step in pending:
            return False
        pending.append(step)
        return len(pending) > 1 or self.group.on_chief(self.evaluator.is_alive)

    def collect(
        self, wait: bool, complete: Callable[[list[Result], Sequence[EvalSet]], None]
    ) -> Iterator[list[Result]]:
        """The results of the queued steps, oldest first. Without `wait`, stops at one that the evaluator still has.

        `complete` adds the user's metrics to them.
        """
        pending = self.scores.pending

        def poll() -> tuple[list[Result] | None, bool]:
            if wait:
                self.group.stop.check()
            return self.evaluator.poll(pending) if self.group.is_chief else (None, False)

        while pending:
            found, delegated = self.group.all_gather(poll)[0]
            if not delegated:
                results = [Result(*each) for each in found] if found else self.evaluate(pending[0], self.sets)
                complete(results, self.sets)
                self._rank(pending[0], results)
                del pending[0]
                yield results
            elif wait:
                time.sleep(_POLL_SECONDS)
            else:
                return
        self.group.on_chief(lambda: self.evaluator.poll([]))  # Withdraws the offer.

    def _rank(self, step: int, results: Sequence[Result]) -> None:
        scores, by_set = self.scores, {event["set"]: event for event, _ in results}
        selection = self.run.options.selection
        score = stop_score(selection.stop_metric, by_set, self.main_sets)
        if score is None:
            raise Unranked(f"--stop_metric={selection.stop_metric} has no value at step {step}.")
        scores.scored_step = max(step, scores.scored_step)
        if scores.last_gain_score is None or score > scores.last_gain_score + selection.min_gain:
            scores.last_gain_score, scores.evaluations_without_gain = score, 0
        else:
            scores.evaluations_without_gain += 1
        # A tie goes to the later step: early on, every step may score zero. Step 0 is the parent, which has learnt none
        # of the new pairs.
        if step and (scores.best_score is None or score >= scores.best_score):
            scores.best_step, scores.best_score = step, score
