"""The chief's side of a run: everything that is written or shown. No other worker has a keeper."""

import contextlib
import dataclasses
import json
import logging
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from app.runs.checkpoints import WEIGHTS, Arrays, Checkpoint
from app.runs.directory import Run
from app.runs.errors import RunFailure
from app.runs.exchange import Exchange
from app.runs.history import Event, History
from app.runs.results import Result
from app.training.display import Display
from app.training.progress import Progress
from app.training.recipe import Recipe
from app.training.schedule import rate_factor
from app.training.stopping import note_scores
from data_gen.base.atomic import atomic_file
from data_gen.dataset import EvalSet

log = logging.getLogger(__name__)

# The loss shows a wild update only one step later, and by then its checkpoint might have evicted a good one.
_HOPELESS_WEIGHT = 1e4


class Keeper:
    def __init__(self, run: Run, recipe: Recipe, progress: Progress, state: Callable[[], dict[str, Arrays]]) -> None:
        self._run, self._recipe, self._progress, self._state = run, recipe, progress, state
        self._history = History(run.path)
        self._history.rewind(progress.history_bytes)
        self._events = tf.summary.create_file_writer(str(run.path / "tensorboard"))
        self._saved_at = time.monotonic()
        self.display = Display(recipe.limits)

    def log_training(self) -> None:
        """Writes a `train` event for the steps since the last one, if there were any."""
        progress = self._progress
        if not progress.window_tokens:
            return
        event = {
            "event": "train",
            "step": progress.step,
            "loss": progress.window_loss / progress.window_tokens,
            "learning_rate": self._recipe.optimizer.learning_rate * rate_factor(self._recipe.schedule, progress.step),
            "epoch": progress.epoch,
            "tokens": progress.window_tokens,
            "tokens_per_second": progress.window_tokens / progress.window_seconds if progress.window_seconds else 0.0,
            "minutes": progress.minutes,
        }
        progress.window_loss, progress.window_tokens, progress.window_seconds = 0.0, 0, 0.0
        self._write(event, "train")
        self.display.trained(event)

    def note_dev(self, step: int, results: Sequence[Result], sets: Sequence[EvalSet]) -> None:
        progress = self._progress
        best = note_scores(progress, self._recipe.selection, step, [result.event for result in results])
        progress.pending.remove(step)
        # An old step that is scored again, by a new measure, keeps what the history already says of it.
        again = step <= progress.scored_step
        self._write_results(
            [r for r in results if not (again and self._run.hypotheses_path(r.event["set"], step).exists())]
        )
        progress.scored_step = max(step, progress.scored_step)
        self.display.scored(results, sets, best)

    def note_test(self, results: Sequence[Result], sets: Sequence[EvalSet]) -> None:
        self._write_results(results)
        self.display.scored(results, sets, best=False)
        self._progress.test_lines = [json.dumps(result.event, ensure_ascii=False) for result in results]

    def has_saved(self) -> bool:
        return self._run.checkpoint_path(self._progress.step).is_dir()

    def clock_says_save(self) -> bool:
        minutes = self._recipe.intervals.checkpoint_minutes
        return bool(minutes) and time.monotonic() - self._saved_at >= 60 * minutes

    def save(self) -> None:
        """Saves this step, or brings its checkpoint's state up to date. Only then are old ones pruned."""
        progress, run = self._progress, self._run
        path = run.checkpoint_path(progress.step)
        with self._failing_clearly(f"could not save step {progress.step}"):
            progress.history_bytes = self._history.commit()
            if self.has_saved():
                Checkpoint.open(path).update_progress(dataclasses.asdict(progress))
            else:
                parts = self._state()
                finite = all(np.isfinite(array).all() for part in parts.values() for array in part.values())
                if not finite or max(np.abs(array).max() for array in parts[WEIGHTS].values()) > _HOPELESS_WEIGHT:
                    raise self.divergence("the weights have blown up")
                Checkpoint.write(path, progress.step, run.record.vocabulary_sha256, parts, dataclasses.asdict(progress))
                self._saved_at = time.monotonic()
            run.prune(self._recipe.intervals.keep_checkpoints, spare={progress.best_step, *progress.pending})
            Exchange(run.path).discard_results(keep=progress.pending)

    def divergence(self, sign: str) -> RunFailure:
        return RunFailure(
            f"training diverged at step {self._progress.step}: {sign}. {self._last_good()} Lower --learning_rate "
            "or --muon_learning_rate, or raise --warmup_steps; to do so in this run, add --allow_changes."
        )

    def _last_good(self) -> str:
        steps = self._run.steps()
        return (
            f"The last good checkpoint is {self._run.checkpoint_path(steps[-1])}."
            if steps
            else "No checkpoint was saved."
        )

    def _write_results(self, results: Sequence[Result]) -> None:
        for event, hypotheses in results:
            with (
                self._failing_clearly("could not save translations"),
                atomic_file(self._run.hypotheses_path(event["set"], event["step"])) as file,
            ):
                file.write("".join(f"{line}\n" for line in hypotheses).encode())
            self._write(event, f"eval/{event['set']}")

    def _write(self, event: Event, scope: str) -> None:
        with (
            self._failing_clearly("could not write the history"),
            self._events.as_default(step=event["step"]),
        ):
            self._history.append(event)
            for name, value in event.items():
                if isinstance(value, float):
                    tf.summary.scalar(f"{scope}/{name}", value)
            self._events.flush()

    @contextlib.contextmanager
    def _failing_clearly(self, what: str) -> Iterator[None]:
        try:
            yield
        except (OSError, tf.errors.OpError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.message.splitlines()[-1]
            raise RunFailure(
                f"{what} in {self._run.path}: {cause}. {self._last_good()} "
                "If the disk is full, free some space. Then run the same command again."
            ) from None
