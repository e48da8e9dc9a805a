"""Writes a run's history, translations and checkpoints. Every worker makes the same calls, and the chief writes."""

import errno
import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from app.cluster.group import WorkerGroup
from app.config.stop_metric import parse_stop_metric
from app.config.training import IntervalOptions
from app.runs.checkpoints import WEIGHTS, Arrays, Checkpoint
from app.runs.directory import Run
from app.runs.history import Event, History, Result
from app.runs.state import TrainState
from data_gen.base.errors import RunFailure, TemporaryError
from data_gen.storage import mounts
from data_gen.storage.atomic import write_bytes

# The loss shows a wild update only one step later, and by then its checkpoint might have evicted a good one.
_LARGEST_WEIGHT = 1e4


class Recorder:
    def __init__(self, run: Run, intervals: IntervalOptions, group: WorkerGroup) -> None:
        self._run, self._intervals, self._group = run, intervals, group
        self._history = History(run.path)
        self._saved_step = max(run.steps(), default=None)
        self._saved_at = time.monotonic()

    def has_saved(self, step: int) -> bool:
        return step == self._saved_step

    def save_is_overdue(self) -> bool:
        minutes = self._intervals.checkpoint_minutes
        return bool(minutes) and time.monotonic() - self._saved_at >= 60 * minutes

    def record_training(self, event: Event) -> None:
        def write() -> None:
            self._append(event, "train")
            self._upload_history()

        self._on_chief("write the history", write)

    def record_scores(self, results: Sequence[Result], repeated: bool) -> None:
        """With `repeated`, the step may have been scored before. A score that the history has is not added again."""

        def write() -> None:
            known = self._run.dev_scores() if repeated else {}
            ranked_by = {term.metric for term in parse_stop_metric(self._run.options.selection.stop_metric)}
            for event, hypotheses in results:
                text = "".join(f"{line}\n" for line in hypotheses)
                write_bytes(self._run.hypotheses_path(event["set"], event["step"]), text.encode())
                earlier = known.get(event["step"], {}).get(event["set"], {})
                # It may have been scored before the stop metric was computed.
                if earlier.get("bleu") != event["bleu"] or ranked_by & (event.keys() - earlier.keys()):
                    self._append(event, f"eval/{event['set']}")
            self._upload_history()

        self._on_chief("save the scores", write)

    def save(self, state: TrainState, arrays: Callable[[], dict[str, Arrays]]) -> None:
        """Saves this step, or brings its checkpoint's state up to date. Only then are old ones pruned."""
        run, step = self._run, state.progress.step

        def write() -> None:
            stored = state.as_dict() | {"history_bytes": self._history.commit()}
            if self.has_saved(step):
                Checkpoint.open(run.checkpoint_path(step)).update_progress(stored)
            else:
                parts, base = arrays(), run.record.base_model
                largest = max(_LARGEST_WEIGHT, 10 * base.largest_weight if base else 0)
                finite = all(np.isfinite(array).all() for part in parts.values() for array in part.values())
                if not finite or max(np.abs(array).max() for array in parts[WEIGHTS].values()) > largest:
                    raise self.divergence(step, "the weights have blown up")
                Checkpoint.write(run.checkpoint_path(step), step, run.record.vocabulary_sha256, parts, stored)
            run.prune(self._intervals.keep_checkpoints, spare={state.dev.best_step, *state.dev.pending})
            run.upload()

        self._on_chief(f"save step {step}", write)
        self._saved_step, self._saved_at = step, time.monotonic()

    def await_uploads(self) -> None:
        if self._run.mirror:
            self._on_chief("upload the run", lambda: self._run.upload(wait=True))

    def _upload_history(self) -> None:
        if self._run.mirror:
            self._run.mirror.push_history()

    def divergence(self, step: int, sign: str) -> RunFailure:
        return RunFailure(
            f"training diverged at step {step}: {sign}. {self._last_good()} Lower --learning_rate, "
            "--muon_learning_rate or --relative_learning_rate, or raise --warmup_steps; "
            "to do so in this run, add --allow_changes."
        )

    def _last_good(self) -> str:
        if self._saved_step is None:
            return "No checkpoint was saved."
        return f"The last good checkpoint is {self._run.checkpoint_path(self._saved_step)}."

    @functools.cached_property
    def _tensorboard(self) -> Any:
        return tf.summary.create_file_writer(str(self._run.path / "tensorboard"))

    def _append(self, event: Event, scope: str) -> None:
        self._history.append(event)
        with self._tensorboard.as_default(step=event["step"]):
            for name, value in event.items():
                if isinstance(value, float):
                    tf.summary.scalar(f"{scope}/{name}", value)
        self._tensorboard.flush()

    def _on_chief(self, what: str, write: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                write()
            except (OSError, tf.errors.OpError) as error:
                cause = error.strerror if isinstance(error, OSError) else error.message.splitlines()[-1]
                if mounts.is_away(error) or os.strerror(errno.ESTALE) in str(cause):  # TensorFlow keeps no errno.
                    raise TemporaryError(f"could not {what} in {self._run.path}: {cause}. Run it again.") from None
                raise RunFailure(
                    f"could not {what} in {self._run.path}: {cause}. {self._last_good()} "
                    "If the disk is full, free some space. Then run the same command again."
                ) from None

        self._group.on_chief(attempt)
