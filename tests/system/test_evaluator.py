"""A separate evaluator decides what the chief would have, and neither can leave the other waiting."""

import shutil
import signal

import pytest

from app.runs.directory import Run
from app.training.dev_scoring import MOST_WAITING
from tests.clusters import addresses, finish, start_cluster, start_task
from tests.processes import Running, lockstep
from tests.runs_on_disk import assert_same_events, assert_same_training, events, logged_step, weights_hash


def watching(run, *flags):
    watcher = Running("evaluate", "--watch", f"--output_dir={run}", *flags)
    watcher.until((run / "evaluator" / "evaluator.alive").exists)
    return watcher


def test_the_evaluator_role_gives_the_scores_that_the_workers_would(short_flags, short_run, tmp_path):
    *_, evaluator = finish(
        start_cluster(*short_flags, "--keep_checkpoints=1", f"--output_dir={tmp_path}", worker=2, evaluator=1)
    )
    assert evaluator.json == events(tmp_path, "eval")
    assert_same_events(evaluator.json, events(short_run, "eval"))
    assert set(Run(tmp_path).steps()) == {Run(short_run).checkpoint("best").step, 12}


def test_a_slow_evaluator_stops_training_and_scores_the_last_checkpoint_first(long_flags, tmp_path):
    watcher = watching(tmp_path)
    watcher.send(signal.SIGSTOP)
    flags = ["--train_steps=100000", "--patience=1", "--min_gain=200", "--keep_checkpoints=1", "--peer_timeout=600"]
    chief = Running(*long_flags, *flags, f"--output_dir={tmp_path}")
    chief.until(lambda: logged_step(tmp_path) > 120)
    chief.send(signal.SIGSTOP)
    assert not events(tmp_path, "eval")
    assert {50, 100} <= set(Run(tmp_path).steps())
    watcher.send(signal.SIGCONT)
    watcher.until(lambda: watcher.text("stdout").count("\n") >= 2)
    chief.send(signal.SIGCONT)
    assert "(--patience=1)" in chief.wait().stderr
    assert watcher.wait().json == events(tmp_path, "eval")
    assert events(tmp_path, "eval")[-1]["step"] == logged_step(tmp_path) == Run(tmp_path).steps()[-1]


@pytest.mark.slow
def test_a_frozen_evaluator_neither_stalls_training_nor_fills_the_disk(long_flags, long_run, tmp_path):
    watching(tmp_path).send(signal.SIGSTOP)
    flags = ["--eval_every=10", "--keep_checkpoints=1", "--evaluator_timeout=20"]
    chief, most = Running(*long_flags, *flags, f"--output_dir={tmp_path}"), []

    def ended():
        if "so the workers score step" not in chief.text():  # However slow the chief, it first relies on the evaluator.
            (tmp_path / "evaluator" / "evaluator.alive").touch()
        most.append(len(Run(tmp_path).steps()))
        return chief.poll() is not None

    chief.until(ended)
    assert "so the workers score step" in chief.wait().stderr
    assert max(most) <= MOST_WAITING + 3
    assert [event["step"] for event in events(tmp_path, "eval")] == list(range(10, 201, 10))
    assert weights_hash(tmp_path) == weights_hash(long_run)


def test_an_evaluator_that_never_starts_is_done_without(short_flags, short_run, tmp_path):
    flags = [*short_flags, "--peer_timeout=2", f"--output_dir={tmp_path}"]
    start_task(addresses(worker=1, evaluator=1), "worker", 0, *flags).wait()
    assert_same_training(tmp_path, short_run)


def test_the_evaluator_ends_when_its_chief_dies_or_it_is_told_to(long_flags, tmp_path):
    chief = Running(*long_flags, "--train_steps=100000", f"--output_dir={tmp_path}")
    chief.until(lambda: logged_step(tmp_path))
    patient, impatient = watching(tmp_path), watching(tmp_path, "--evaluator_timeout=3")
    patient.until(lambda: patient.text("stdout"))
    chief.send(signal.SIGKILL)
    assert "nobody has trained in" in impatient.wait(128).stderr
    patient.send(signal.SIGTERM)
    patient.wait(128 + signal.SIGTERM)


def test_watching_a_finished_run_scores_its_last_checkpoint(short_run, corpus, tmp_path):
    run = shutil.copytree(short_run, tmp_path / "run")
    *dev, test = lockstep("evaluate", "--watch", f"--output_dir={run}", f"--test={corpus}/test").json
    assert dev == events(run, "eval")[-2:]
    assert (test["set"], test["step"], test["sentences"]) == ("test", 12, 20)
