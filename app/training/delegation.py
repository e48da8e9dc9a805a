"""How the chief hands checkpoints to a separate evaluator, and when it stops relying on one."""

import logging
import time

from app.runs.checkpoints import Checkpoint
from app.runs.directory import Run
from app.runs.exchange import Exchange, Notice, subject_of
from app.runs.results import Result, scoring_basis

log = logging.getLogger(__name__)

# Checkpoints that wait for a score cannot be pruned, so this bounds the disk that a slow evaluator costs.
MOST_WAITING = 8


class Delegation:
    def __init__(self, run: Run, expected: bool, silence_limit: float, result_limit: float) -> None:
        """An `expected` evaluator gets `silence_limit` seconds to appear. Any other is used once it does."""
        self._run, self._exchange = run, Exchange(run.path)
        self._basis = scoring_basis(run.record.options, run.sets("dev"))
        self._silence_limit, self._result_limit = min(silence_limit, result_limit), result_limit
        self._expected_until = time.monotonic() + (self._silence_limit if expected else 0)
        self._waiting_since: float | None = None
        self._posted: list[int] | None = None

    def evaluator_is_alive(self) -> bool:
        silence = self._exchange.silence("evaluator", listener="chief")
        return time.monotonic() < self._expected_until or (silence is not None and silence < self._silence_limit)

    def ask_for(self, steps: list[int]) -> None:
        saved = [step for step in steps if self._run.checkpoint_path(step).is_dir()]
        if saved != self._posted:
            self._exchange.post(Notice(saved))
            self._posted = saved
        if not saved:
            self._waiting_since = None
        elif self._waiting_since is None:
            self._waiting_since = time.monotonic()

    def results(self, step: int) -> list[Result] | None:
        path = self._run.checkpoint_path(step)
        found = self._exchange.results(step, subject_of(Checkpoint.open(path), self._basis)) if path.is_dir() else None
        if found:
            self._waiting_since = None
        return found

    def worth_waiting(self, steps: list[int]) -> bool:
        """Whether the oldest of the steps should be left to the evaluator."""
        if not self._run.checkpoint_path(steps[0]).is_dir():
            return False
        if not self.evaluator_is_alive():
            cause = "shows no sign of life" if self._waiting_since and len(steps) > 1 else None
        elif len(steps) > MOST_WAITING:
            cause = f"is more than {MOST_WAITING} checkpoints behind"
        elif self._waiting_since and time.monotonic() - self._waiting_since > self._result_limit:
            cause = f"has given no result for --evaluator_timeout={self._result_limit:g} s"
        else:
            return True
        if cause:
            log.warning("the evaluator %s, so the workers score step %d themselves.", cause, steps[0])
        return False
