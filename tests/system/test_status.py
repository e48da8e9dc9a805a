"""`status` on real runs: live, killed, finished, and in a bucket."""

import dataclasses
import functools
import json
import os
import shutil
import signal
import time

import pytest

from app.config.general import store_at
from app.config.training import LimitOptions
from app.report.status import seconds_left
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from tests.processes import Running, lockstep, refusal, wait_for
from tests.runs_on_disk import events, logged_step
from tests.untrained_runs import empty_run


def status(*runs, **how):
    return lockstep("status", "--json", *runs, **how).json


def changed_copy(run, path, **options):
    record = json.loads((shutil.copytree(run, path) / "run.json").read_bytes())
    record["options"] = {name: value for name, value in (record["options"] | options).items() if value != "absent"}
    (path / "run.json").write_text(json.dumps(record))
    return Run(path)


def test_a_run_is_alive_until_it_is_killed_even_while_it_is_paused(short_flags, tmp_path):
    training = Running(*short_flags, "--train_steps=1000000", f"--output_dir={tmp_path}")
    training.until(lambda: logged_step(tmp_path) > 8)
    training.send(signal.SIGSTOP)
    (live,) = status(tmp_path)
    assert (live["state"], live["alive"], live["step"]) == (
        "running",
        True,
        max(logged_step(tmp_path), *Run(tmp_path).steps()),
    )
    assert live["eta_seconds"] > 0 and live["best_step"] == Run(tmp_path).checkpoint("best").step
    training.send(signal.SIGKILL)
    training.wait(-signal.SIGKILL)
    assert status(tmp_path) == [
        live | {"state": "stopped", "alive": False, "eta_seconds": None, "silent_seconds": None}
    ]


def test_a_run_that_still_builds_its_dataset_is_starting(short_run, tmp_path):
    with Run(tmp_path / "new").locked():
        found = status(tmp_path / "new", short_run)
        assert [(each["state"], each["differences"]) for each in found] == [("starting", {}), ("finished", {})]
        assert len(status(tmp_path / "n*")) == 1
    assert "is not a run" in refusal("status", tmp_path / "new")


def test_a_live_run_whose_steps_do_not_end_is_stalled(trained, tmp_path):
    run, yesterday = changed_copy(trained, tmp_path / "run"), time.time() - 86_400
    for name in ("run.json", "metrics.jsonl"):
        os.utime(run.path / name, (yesterday, yesterday))
    with run.locked():
        assert "stalled  600/600  no step for 1 day" in lockstep("status", run.path).stdout


def test_a_run_that_was_killed_in_planning_is_stopped_and_a_looping_link_hides_no_run(corpus, tmp_path):
    training = Running(f"--train={corpus}/train", "--time_budget=1h", f"--output_dir={tmp_path}/run")
    training.until((tmp_path / "run" / "evaluator" / "job.json").exists)
    training.send(signal.SIGKILL)
    training.wait(-signal.SIGKILL)
    (tmp_path / "loop").symlink_to("loop")
    done = lockstep("status", "--json", "loop", "run", cwd=tmp_path, code=2)
    assert [each["state"] for each in done.json] == ["stopped"] and "loop cannot be read" in done.stderr
    assert status("*", cwd=tmp_path) == done.json


def test_runs_are_listed_with_their_own_stop_metric_and_only_what_differs(trained, tmp_path):
    changed_copy(trained, tmp_path / "r2", clip_norm="absent", data_dir=str(trained / "data"))
    changed_copy(trained, tmp_path / "r10", stop_metric="loss", train_steps=900)
    (tmp_path / "results").mkdir()
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    best = Run(trained).checkpoint("best").step
    (scores,) = (event for event in events(trained, "eval") if (event["set"], event["step"]) == ("dev", best))

    first, second = status("r*", cwd=tmp_path)
    assert (first["run"], first["finished_by"], first["best_score"]) == ("r2", "--train_steps=600", scores["bleu"])
    assert (second["state"], second["best_score"]) == ("stopped", scores["loss"])
    assert second["differences"] == {"stop_metric": "loss", "train_steps": 900}
    table = lockstep("status", "r2", "r10", "results", cwd=tmp_path)
    assert table.stdout.splitlines()[2].split() == [
        *("r10", "stopped", "600/900", "-", "loss", f"{scores['loss']:.3f}", "at", str(best)),
        *("train_steps=900", "stop_metric=loss"),
    ]
    assert "no run.json: results." in table.stderr
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_the_options_of_the_datasets_are_compared_while_they_are_at_hand(trained, short_run, tmp_path):
    ours, theirs = (each["differences"] for each in status(trained, short_run))
    assert ours["vocab_size"] == 1000 != theirs["vocab_size"] and ours["dataset"] != theirs["dataset"]
    moved = changed_copy(short_run, tmp_path / "run")
    moved.write_record(dataclasses.replace(moved.record, data_dir=str(trained / "data")), moved.vocabulary)
    assert status(trained, moved.path)[0]["differences"].keys() & {"vocab_size", "dataset"} == {"dataset"}


def test_a_run_without_its_test_scores_is_not_finished_and_an_import_has_no_limit(trained, tmp_path):
    last = changed_copy(trained, tmp_path / "[untested]").checkpoint("last")
    last.update_progress(last.progress | {"tested": ""})
    imported = empty_run(tmp_path / "import", Run(trained).vocabulary)
    Checkpoint.write(imported.checkpoint_path(0), 0, last.vocabulary_sha256, {WEIGHTS: last.read(WEIGHTS)}, {})
    found = status(tmp_path / "[untested]", f"--runs={tmp_path}/import")
    assert [(each["state"], each["train_steps"]) for each in found] == [("stopped", 600), ("imported", None)]


def test_a_bad_name_or_a_damaged_run_is_an_error_that_hides_no_other_run(trained, tmp_path):
    (tmp_path / "run.json").write_text("{")
    done = lockstep("status", tmp_path, trained, tmp_path / "absent", code=2)
    assert "finished" in done.stdout and "run.json is damaged" in done.stderr and "absent is not a run" in done.stderr
    assert "no run matches" in refusal("status", tmp_path / "*")
    assert "no run is given" in refusal("status")


@pytest.mark.parametrize(
    ("limits", "seconds"),
    [
        ({"train_steps": 1000}, 6 * 60),
        ({"train_steps": 400}, 0),
        ({"train_steps": 1000, "max_epochs": 5}, 60),
        ({"train_steps": 1000, "max_minutes": 15}, 2 * 60),
        ({"patience": 3}, None),
    ],
)
def test_the_time_left_is_to_the_first_limit_at_the_recent_pace(limits, seconds):
    """The first hundred steps took ten minutes, and each later hundred one."""
    logged = [{"step": 100 * number, "epoch": number, "minutes": 9 + number} for number in (1, 2, 3, 4)]
    assert seconds_left(LimitOptions(**limits), logged) == seconds
    assert seconds_left(LimitOptions(**limits), []) is None


def hold(url):
    with Run(store_at("output_dir", url)).locked():
        print("held", flush=True)
        signal.pause()


@pytest.mark.slow
def test_a_reader_of_a_bucket_sees_a_writer_live_and_die(bucket, trained, tmp_path):
    small = shutil.copytree(trained, tmp_path / "run", ignore=shutil.ignore_patterns("data", "eval", "*.npz"))
    ended, live, _ = (bucket.put(small, f"runs/{name}") for name in ("a", "b", "deeper/c"))
    reader = bucket.machine("other", "reader")
    writer = Running(before=functools.partial(hold, live), env=bucket.machine(LOCKSTEP_LEASE_SECONDS="6"))
    writer.until(lambda: writer.text("stdout"))
    found = status(f"{bucket.url}/runs/*", env=reader)
    assert [(each["run"], each["state"]) for each in found] == [(ended, "finished"), (live, "running")]
    assert found[0]["best_score"] == status(trained)[0]["best_score"] > 0
    writer.send(signal.SIGKILL)
    wait_for(lambda: time.sleep(3) or not status(live, env=reader)[0]["alive"])
    assert f"{bucket.url}/absent is not a run" in refusal("status", f"{bucket.url}/absent", env=reader)
