"""A callback that copies a run to an MLflow server. A thread does the talking, so training never waits for it."""

import logging
import os
import re
import threading
import time
import uuid
from typing import Any

from app.cluster.exits import cause_of
from app.config.settings import as_typed
from app.runs.directory import Run
from app.runs.history import Event, History
from data_gen.base.extras import require
from data_gen.base.paths import without_secrets
from data_gen.storage.atomic import write_bytes

log = logging.getLogger(__name__)

_ID_FILE, _ID_TAG = "mlflow.id", "lockstep.id"
_PAUSE_SECONDS, _RETRY_SECONDS, _LAST_SECONDS = 2, 10, 10
_MOST_POINTS, _MOST_OPTIONS, _LONGEST_VALUE = 1000, 100, 500  # What any server takes in one request.
_STATUS = {"finished": "FINISHED", "interrupted": "KILLED", "failed": "FAILED"}
_BY_THE_CLOCK = ("train/tokens_per_second", "train/minutes")
# The thread does its own retrying, and the client talks to the user's server alone.
_CLIENT_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}

Point = tuple[str, int, float]  # A curve's name, a step and a value.


def _points(event: Event) -> list[Point]:
    scope = "train" if event["event"] == "train" else f"eval/{event['set']}"
    # MLflow allows no + in a name, and nothing that looks like a relative path.
    return [
        (re.sub(r"[^\w/-]", "_", f"{scope}/{name}".replace("+", "p")), event["step"], value)
        for name, value in event.items()
        if isinstance(value, float) and name != "best_score"
    ]


def _identity(name: str, step: int, value: float) -> Point:
    """A step that is taken again after a kill gives the same point, apart from its timing."""
    return name, step, 0.0 if name in _BY_THE_CLOCK else value


class MlflowTracker:
    def __init__(self, uri: str, experiment: str, run: Run) -> None:
        require("mlflow", "mlflow", "--mlflow_uri")
        for name, value in _CLIENT_SETTINGS.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        self._client, self._experiment, self._run = MlflowClient(uri), experiment, run
        self._points: list[Point] = []  # Training appends, and the thread counts those that it has `_handled`.
        self._handled, self._run_id, self._is_complete = 0, "", False
        self._held: set[Point] = set()  # By the server.
        self._start: Event = {}
        self._end: Event | None = None
        self._ended, self._thread = threading.Event(), threading.Thread(target=self._keep_sending, daemon=True)

    def __call__(self, event: Event) -> None:
        if event["event"] == "start":
            self._start, self._id = event, self._own_id()
            self._points += [point for earlier in History(self._run.path).read() for point in _points(earlier)]
            self._thread.start()
        elif event["event"] in ("train", "eval"):
            self._points += _points(event)
        if event["best_score"] is not None and (event.get("role") == "dev" or event["event"] == "end"):
            self._points += [(name, event["step"], float(event[name])) for name in ("best_score", "best_step")]
        if event["event"] == "end":
            self._end = event
            self._ended.set()
            self._thread.join(_LAST_SECONDS)
            if not self._is_complete:
                log.warning("MLflow lacks a part of this run. Run the same command again to send it.")

    def _own_id(self) -> str:
        """Stored before the server hears of the run, so no kill can leave two there."""
        if not (file := self._run.path / _ID_FILE).exists():
            write_bytes(file, uuid.uuid4().hex.encode())
            self._run.upload()
        return re.sub(r"\W", "", file.read_text(errors="replace"))

    def _keep_sending(self) -> None:
        failing = False
        while True:
            end = self._end
            try:
                self._send(end)
                failing, self._is_complete = False, bool(end)
            except Exception as error:
                if not failing:
                    cause = without_secrets(cause_of(error))
                    log.warning("training goes on without MLflow, which is tried again later: %.300s", cause)
                failing, self._run_id = True, ""  # A request may have arrived although its answer did not.
            if end:
                return
            self._ended.wait(_RETRY_SECONDS if failing else _PAUSE_SECONDS)

    def _send(self, end: Event | None) -> None:
        from mlflow.entities import Metric

        if not self._run_id:
            self._open()
        while batch := self._points[self._handled : self._handled + _MOST_POINTS]:
            new = {_identity(*point): point for point in batch if _identity(*point) not in self._held}
            now = int(1000 * time.time())
            if new:
                metrics = [Metric(name, value, now, step) for name, step, value in new.values()]
                self._client.log_batch(self._run_id, metrics, synchronous=True)
            self._held |= new.keys()
            self._handled += len(batch)
        if end:
            self._client.set_terminated(self._run_id, _STATUS[end["status"]])

    def _open(self) -> None:
        """Finds or creates the server's run, gives it the options, and learns which points it has."""
        from mlflow.entities import Param

        client, found = self._client, self._server_run()
        self._run_id, data = found.info.run_id, found.data
        client.update_run(self._run_id, "RUNNING")
        options = {name: as_typed(value)[:_LONGEST_VALUE] for name, value in self._start["options"].items()}
        absent = [Param(name, value) for name, value in options.items() if name not in data.params]
        for first in range(0, len(absent), _MOST_OPTIONS):
            client.log_batch(self._run_id, params=absent[first : first + _MOST_OPTIONS], synchronous=True)
        for name, value in options.items():  # MLflow lets no parameter change.
            if data.tags.get(f"now.{name}", data.params.get(name, value)) != value:
                client.set_tag(self._run_id, f"now.{name}", value, synchronous=True)
        histories = (client.get_metric_history(self._run_id, name) for name in data.metrics)
        self._held = {_identity(each.key, each.step, each.value) for history in histories for each in history}
        self._handled = 0

    def _server_run(self) -> Any:
        client, folder = self._client, self._start["output_dir"]
        known = client.get_experiment_by_name(self._experiment)
        experiment = known.experiment_id if known else client.create_experiment(self._experiment)
        if runs := client.search_runs([experiment], f"tags.`{_ID_TAG}` = '{self._id}'"):
            return runs[0]
        tags = {_ID_TAG: self._id, "lockstep.output_dir": folder}
        return client.create_run(experiment, tags=tags, run_name=folder.rstrip("/").rpartition("/")[2])
