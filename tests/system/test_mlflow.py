"""--mlflow_uri against a real MLflow server on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

import pytest
import requests

from app.cluster.local_workers import free_ports
from app.hooks import mlflow_tracker
from app.runs.directory import Run
from data_gen.base.errors import UserError
from tests.app.training.test_loop import Scripted, bleu
from tests.processes import Running, lockstep, wait_for
from tests.runs_on_disk import events, logged_step

# Nothing may leave this machine.
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


@contextlib.contextmanager
def server(port, folder):
    """Yields a function that asks its REST API."""
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    command += ["--backend-store-uri=sqlite:///mlflow.db", "--no-serve-artifacts"]
    environment = os.environ | QUIET | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def answers():
        assert process.poll() is None, (folder / "server.log").read_text()
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    def ask(method, path, **fields):
        where = "params" if method == "GET" else "json"
        reply = requests.request(method, f"http://127.0.0.1:{port}/api/2.0/mlflow/{path}", **{where: fields})
        reply.raise_for_status()
        return reply.json()

    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, process_group=0)
    try:
        wait_for(answers, (folder / "server.log").read_text)
        yield ask
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.slow
def test_a_server_that_was_down_holds_one_whole_run_after_a_kill_and_a_resume(short_flags, tmp_path):
    (port,), run = free_ports(1), tmp_path / "run"
    tracked = [*short_flags, f"--output_dir={run}", f"--mlflow_uri=http://me:swordfish@127.0.0.1:{port}"]
    # Holds training at step 7, after the checkpoint of step 4, while the tracker's thread goes on.
    (tmp_path / "mine.py").write_text("import time\ndef hold(event):\n    time.sleep(600 * (event['step'] == 7))\n")
    first = Running(*tracked, "--log_every=1", "--train_steps=8", "--callbacks=mine:hold", cwd=tmp_path, env=QUIET)
    first.until(lambda: logged_step(run) == 7 and "without MLflow" in first.text())

    with server(port, tmp_path) as ask:

        def runs():
            listed = ask("POST", "experiments/search", max_results=10)["experiments"]
            return ask("POST", "runs/search", experiment_ids=[each["experiment_id"] for each in listed]).get("runs", [])

        def curve(name):
            found = ask("GET", "metrics/get-history", run_id=runs()[0]["info"]["run_id"], metric_key=name)
            return sorted((point["step"], point["value"]) for point in found.get("metrics", []))

        first.until(lambda: runs() and len(curve("train/loss")) == 6)
        first.send(signal.SIGKILL)
        assert first.wait(-signal.SIGKILL).stderr.count("MLflow") == 1 and "swordfish" not in first.text()
        assert Run(run).steps() == [4] and runs()[0]["info"]["status"] == "RUNNING"

        assert "MLflow" not in lockstep(*tracked, "--log_every=1", env=QUIET).stderr
        (found,) = runs()
        assert (found["info"]["status"], found["info"]["run_name"]) == ("FINISHED", "run")
        assert curve("train/loss") == [(event["step"], event["loss"]) for event in events(run, "train")]
        assert [step for step, _ in curve("train/minutes")] == list(range(1, 13))
        scored = [(event["step"], event["chrf++"]) for event in events(run, "eval") if event["set"] == "three"]
        assert curve("eval/three/chrfpp") == scored and len(scored) == 3
    params, tags, last = ({x["key"]: x["value"] for x in found["data"][kind]} for kind in ("params", "tags", "metrics"))
    assert (params["hidden_size"], params["train_steps"], tags["now.train_steps"]) == ("32", "8", "12")
    progress = Run(run).latest_progress()
    assert (last["best_step"], last["best_score"]) == (progress["best_step"], progress["best_score"])


def test_a_server_that_never_answers_holds_nothing_up(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(os, "environ", os.environ | QUIET)
    monkeypatch.setattr(mlflow_tracker, "_LAST_SECONDS", 0)
    script = Scripted(tmp_path, bleu(1, 2, 3), log_every=1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        tracker = mlflow_tracker.MlflowTracker(f"http://127.0.0.1:{silent.getsockname()[1]}", "lockstep", script.run)
        script.hooks.callbacks = [("MLflow", tracker)]
        assert script.train() == "--train_steps=3"
        assert caplog.messages == ["MLflow lacks a part of this run. Run the same command again to send it."]


def test_without_the_extra_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(UserError, match=r"--mlflow_uri needs mlflow.*pip install .*\[mlflow\]"):
        mlflow_tracker.MlflowTracker("http://127.0.0.1:5000", "lockstep", Run(tmp_path))
