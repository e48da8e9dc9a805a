"""Callbacks and users' metrics, in a loop whose scores the test dictates."""

import signal
import sys
import threading

import numpy as np
import pytest

from app.config.hooks import HookOptions, named_function
from app.config.stop_metric import parse_stop_metric
from app.hooks.callbacks import Hooks, check_metric_names, imported
from app.runs.state import TrainState
from app.training.step import Outcome
from data_gen.base.errors import Interrupted, RunFailure, UserError
from tests.app.training.test_loop import SETS, Scripted, bleu
from tests.runs_on_disk import events


def with_callbacks(script, *callbacks):
    seen = []
    script.hooks.callbacks = [(f"number {n}", each) for n, each in enumerate((*callbacks, seen.append))]
    return seen


def in_turn(*values):
    remaining = iter(values)
    return lambda sources, hypotheses, references: next(remaining)


def test_a_callback_sees_each_event_once_and_in_order(tmp_path):
    script = Scripted(tmp_path, bleu(30, 20), log_every=2)
    script.run.write_sets(SETS[:1], SETS[1:])
    seen = with_callbacks(script, dict.clear)
    script.train()
    assert [(event["event"], event["step"], event.get("role")) for event in seen] == [
        *(("start", 0, None), ("checkpoint", 1, None), ("eval", 1, "dev")),
        *(("train", 2, None), ("checkpoint", 2, None), ("eval", 2, "dev"), ("eval", 1, "test"), ("end", 2, None)),
    ]
    assert seen[1]["path"] == str(script.run.checkpoint_path(1)) and seen[0]["options"]["train_steps"] == 2
    assert seen[-1] == {
        **{"event": "end", "step": 2, "status": "finished", "reason": "--train_steps=2"},
        **{"best_step": 1, "best_score": 30},
    }


@pytest.mark.parametrize(("kind", "step"), [("start", 0), ("train", 2), ("checkpoint", 3), ("eval", 5)])
def test_a_callback_stops_the_run_at_the_step_of_any_event(tmp_path, kind, step):
    script = Scripted(tmp_path, bleu(*range(9)), log_every=2, checkpoint_every=3, eval_every=5)
    with_callbacks(script, lambda event: 1, lambda event: np.bool_(event["event"] == kind))
    assert script.train() == "the callback number 1"
    assert script.run.steps()[-1] == events(tmp_path, "eval")[-1]["step"] == step


@pytest.mark.parametrize("callback", [lambda event: event["absent"], lambda event: sys.exit(3)])
def test_a_callback_that_raises_is_reported_once_for_each_kind_of_event(tmp_path, caplog, callback):
    script = Scripted(tmp_path, bleu(1, 2, 3), log_every=1)
    seen = with_callbacks(script, callback)
    assert script.train() == "--train_steps=3" and len(seen) == 11
    assert caplog.text.count("the callback number 0 failed") == caplog.text.count("test_callbacks.py, line") == 5


@pytest.mark.parametrize(
    ("outcome", "error", "status"),
    [
        (lambda number, votes: Outcome(6.0, 3, votes._replace(interrupted=True), 1.0), Interrupted, "interrupted"),
        (lambda number, votes: Outcome(np.inf, 3, votes, 1.0), RunFailure, "failed"),
    ],
)
def test_the_end_comes_however_training_ends(tmp_path, outcome, error, status):
    script = Scripted(tmp_path, bleu(1, 2))
    script.outcome, seen = outcome, with_callbacks(script)
    with pytest.raises(error):
        script.train()
    assert (seen[-1]["event"], seen[-1]["status"]) == ("end", status) and "at step 1" in seen[-1]["reason"]


@pytest.mark.parametrize(("stop_metric", "best"), [("mine", 2), ("mine:-1", 1), ("bleu:9,news/mine", 3)])
def test_a_users_metric_can_be_the_stop_metric_in_either_direction(tmp_path, stop_metric, best):
    script = Scripted(tmp_path, bleu(1, 2, 3), stop_metric=stop_metric)
    script.hooks.metrics = {"mine": in_turn(1, np.float32(7), 4.5)}
    script.train()
    assert script.run.checkpoint("best").step == best
    assert [event["mine"] for event in events(tmp_path, "eval")] == [1, 7, 4.5]


@pytest.mark.parametrize("value", [np.nan, np.inf, None, "3", {"score": 1}, [1.0]])
def test_a_metric_without_a_number_is_left_out_with_a_warning(tmp_path, caplog, value):
    script = Scripted(tmp_path, bleu(1, 2))
    script.hooks.metrics = {"mine": in_turn(value, 2)}
    script.train()
    assert [event.get("mine") for event in events(tmp_path, "eval")] == [None, 2]
    assert "the metric mine failed on the set news: it returned" in caplog.text


def test_a_stop_metric_that_raises_saves_the_step_and_a_resume_scores_it(tmp_path, caplog):
    script = Scripted(tmp_path, bleu(1, 2, 3), stop_metric="mine", checkpoint_every=0)
    script.hooks.metrics = {"mine": in_turn(1)}
    with pytest.raises(UserError, match=r"mine has no value at step 2\. Stopped and saved at step 2"):
        script.train()
    assert "StopIteration" in caplog.text
    script.state, script.hooks.metrics = TrainState.from_dict(script.run.latest_progress()), {"mine": in_turn(9, 5)}
    script.train()
    assert [(event["step"], event["mine"]) for event in events(tmp_path, "eval")] == [(1, 1), (2, 9), (3, 5)]
    assert script.run.checkpoint("best").step == 2


def test_a_metric_is_named_after_its_function_unless_it_has_a_name():
    options = HookOptions(metrics=("a.b:c", "own=a:Scores.c"))
    assert list(map(named_function, options.metrics)) == [("c", "a.b:c"), ("own", "a:Scores.c")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HookOptions(callbacks=("mine.py",)), "write MODULE:FUNCTION"),
        (lambda: HookOptions(metrics=("a:b,c:d",)), "Repeat the flag"),
        (lambda: HookOptions(mlflow_uri="localhost:5000"), "such as http://"),
        (lambda: check_metric_names(["BLEU"]), "'BLEU' is taken"),
        (lambda: check_metric_names(["step"]), "'step' is taken"),
        (lambda: check_metric_names(["a", "a"]), "'a' is taken"),
        (lambda: check_metric_names(["<lambda>"]), "must be letters"),
        (lambda: check_metric_names(["mine"], "bleu,mien"), "'mien' is not computed.*, mine"),
        (lambda: parse_stop_metric("bleu:-1"), "above 0"),
        (lambda: parse_stop_metric("mine:0"), "other than 0"),
        (lambda: imported("metrics", "absent_module:f"), "No module named 'absent_module'"),
        (lambda: imported("metrics", "math:absent"), "no attribute 'absent'"),
        (lambda: imported("callbacks", "math:pi"), "not a function"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(UserError, match=message):
        call()


@pytest.mark.parametrize("kind", ["callback", "metric"])
def test_a_stopped_run_is_saved_although_a_users_function_hangs(tmp_path, monkeypatch, kind):
    def hang(*arguments):
        if script.state.progress.step == 2:
            script.hooks.stop.signal_number = signal.SIGINT
            threading.Event().wait()
        return 0

    monkeypatch.setitem(Hooks.call.__kwdefaults__, "patience", 0.01)
    script = Scripted(tmp_path, bleu(*range(9)), log_every=1, checkpoint_every=0)
    seen = with_callbacks(script, *([hang] if kind == "callback" else []))
    script.hooks.metrics = {"own": hang} if kind == "metric" else {}
    with pytest.raises(Interrupted, match=r"saved at step [23]"):
        script.train()
    assert script.run.steps()[-1] == script.state.progress.step and seen[-1]["status"] == "interrupted"
