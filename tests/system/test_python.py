"""`app.api.train`, callbacks and users' metrics, in real processes."""

import ast
import os
import signal

import pytest
from jupyter_client.manager import start_new_kernel

from app.api import RunFailure, TemporaryError, UserError, train
from app.runs.directory import Run
from data_gen.download import demo
from tests.clusters import finish, start_cluster
from tests.compatibility.test_interface import PINNED
from tests.corpora import ROOT
from tests.manual.pages import examples
from tests.processes import PATIENCE_SECONDS, TEST_FLAGS, lockstep, refusal
from tests.runs_on_disk import assert_same_events, events, weights_hash

HOST_STATE = """
import logging, os, signal, sys, warnings
def host_state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals() - {signal.SIGINT}]
    logger = logging.getLogger("app")
    return handlers, dict(os.environ), [*sys.path], sys.stderr, [*logger.handlers], logger.level, [*warnings.filters]
"""
MINE = """
print("imported", file=open("imports", "a"))
values = iter([1, 3, 2])
def second(sources, hypotheses, references):
    return next(values) if len(sources) == 3 else 0
def note(event):
    print(event["event"], file=open("events", "a"))
"""


@pytest.fixture
def notebook(tmp_path):
    """`notebook(code)` runs a cell of a real kernel, and returns its stdout, its stderr and the name of its error."""
    own = {name: str(tmp_path / name) for name in ("XDG_CACHE_HOME", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    environment = os.environ | own | {"PYTHONPATH": str(ROOT)}
    manager, client = start_new_kernel(PATIENCE_SECONDS, cwd=tmp_path, env=environment)

    def cell(code, interrupt_at=None):
        shown = {"stdout": "", "stderr": ""}

        def show(message):
            nonlocal interrupt_at
            if message["msg_type"] == "stream":
                shown[message["content"]["name"]] += message["content"]["text"]
            if interrupt_at and interrupt_at in shown["stderr"]:
                interrupt_at = manager.interrupt_kernel()

        reply = client.execute_interactive(code, output_hook=show, timeout=PATIENCE_SECONDS, stop_on_error=False)
        return shown["stdout"], shown["stderr"], reply["content"].get("ename")

    yield cell
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.mark.slow
def test_a_notebook_runs_the_example_twice_saves_on_an_interrupt_and_matches_the_command_line(notebook, tmp_path):
    ((_, example),), run = examples("docs/guides/python.md"), tmp_path / "runs" / "notebook"
    printed, progress, error = notebook(example)
    assert error is None and "step 100 " in progress and "same_length" in progress, progress
    lines = [line for line in printed.splitlines() if not line.startswith("INFO:tensorflow")]
    scores, translations = map(ast.literal_eval, lines)
    assert scores == [(event["step"], event["same_length"]) for event in events(run, "eval")] and len(scores) == 2
    assert len(translations) == 1 and translations[0]
    again, progress, error = notebook(example)
    assert (again.splitlines()[0], again.splitlines()[-1], error) == (*lines, None) and "already finished" in progress

    # By now the kernel has started TensorFlow, with settings of its own.
    endless = "train('runs/notebook', train_steps=100_000, eval_every=0, callbacks=[(seen := []).append])"
    _, progress, error = notebook(f"{HOST_STATE}\nbefore = host_state()\n{endless}", interrupt_at="step 110 ")
    step = Run(run).steps()[-1]
    assert error == "KeyboardInterrupt" and step >= 110 and f"saved at step {step}." in progress
    assert notebook("print(host_state() == before, seen[-1]['status'])")[0] == "True interrupted\n"

    pairs = demo.generate(2000, seed=1)
    for name, part in (("train", pairs[30:]), ("dev", pairs[:30])):
        (tmp_path / f"{name}.en-de.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in part))
    flags = ("--train=train.en-de.tsv", "--dev=dev.en-de.tsv", f"--train_steps={step}", "--output_dir=command")
    lockstep(TEST_FLAGS, *flags, cwd=tmp_path)
    assert weights_hash(tmp_path / "command") == weights_hash(run)


HANGING = """
import os, signal, threading
def hang(event):
    if event["event"] == "train":
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait()
"""


@pytest.mark.parametrize("caller", ["command", pytest.param("program", marks=pytest.mark.slow)])
def test_an_interrupt_saves_the_run_while_a_callback_hangs(short_flags, tmp_path, monkeypatch, request, caller):
    (tmp_path / "hanging.py").write_text(HANGING)
    if caller == "command":
        lockstep(*short_flags, "--callbacks=hanging:hang", "--output_dir=run", cwd=tmp_path, code=130)
    else:
        monkeypatch.syspath_prepend(tmp_path)
        (flagfile := tmp_path / "short.flags").write_text("\n".join(short_flags))
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # Ignored where pytest is in the background.
        request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "run", flagfile, "hanging:hang")
    assert Run(tmp_path / "run").steps() == [3]


@pytest.mark.slow
def test_with_two_workers_a_closure_picks_the_best_checkpoint_and_stops_the_run(short_flags, short_run, tmp_path):
    (flagfile := tmp_path / "short.flags").write_text("\n".join(short_flags))
    values, calls, seen, run = iter([1, 3, 2]), [], [], tmp_path / "run"

    def second(*texts):
        calls.append(texts)
        return next(values) if len(texts[0]) == 3 else 0

    callbacks = [lambda event: 1 / 0, lambda event: event["step"] == 12, seen.append]
    flags = {"stop_metric": "second", "num_workers": 2, "train_steps": 100}
    model, history = train(run, flagfile, callbacks, [second], **flags)
    assert model.trained[0].checkpoint.step == 8 and history[-1]["step"] == 12 and len(calls) == 6
    three, translations = Run(run).sets("dev")[0], Run(run).hypotheses_path("three", 4).read_text().splitlines()
    assert calls[0] == (three.sources, translations, three.references[0])
    assert_same_events(events(run, "train"), events(short_run, "train"))
    assert {event["event"] for event in seen} == PINNED["events"].keys()
    assert all({*PINNED["events"][event["event"]].split(), "best_step", "best_score"} <= {*event} for event in seen)

    with pytest.raises(UserError, match=r"^--stop_metric: 'second' is not computed.*when you resume\.$"):
        train(run)


@pytest.mark.slow
def test_the_chief_alone_imports_a_metric_which_picks_the_best_of_an_evaluators_scores(short_flags, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    own = ["--metrics=mine:second", "--stop_metric=second", "--callbacks=mine:note", "--output_dir=run"]
    _, evaluator = finish(start_cluster(*short_flags, *own, "--time_budget=1h", cwd=tmp_path, worker=1, evaluator=1))
    run, kinds = tmp_path / "run", (tmp_path / "events").read_text().split()
    assert len(evaluator.json) == kinds.count("eval") == 6 and (kinds[0], kinds[-1]) == ("start", "end")
    assert [event["second"] for event in events(run, "eval") if event["set"] == "three"] == [1, 3, 2]

    assert lockstep("inspect", "--output_dir=run", cwd=tmp_path).json[0]["best_step"] == 8
    assert "give --metrics" in refusal("--output_dir=run", "--train_steps=20", cwd=tmp_path)
    assert (tmp_path / "imports").read_text() == "imported\n"
    assert "mine:" not in (run / "run.json").read_text() + (run / "plan.flags").read_text()


PLANTED = """
import json, os, signal
if json.loads(os.environ.get("TF_CONFIG", "{{}}")).get("task", {{}}).get("index", 0) == {worker}:
    from app.cluster.group import WorkerGroup
    from data_gen.base.errors import *

    def fail(*_):
        print("Error: only a line of the output")
        {fault}

    WorkerGroup.__init__ = fail
"""


@pytest.mark.parametrize(
    ("workers", "worker", "fault", "kind", "message"),
    [
        (1, 0, r"raise UserError('one\nError: caf\udce9')", UserError, "^one\nError: caf\udce9$"),
        (1, 0, "raise TemporaryError('away')", TemporaryError, "^away$"),
        (1, 0, "1 / 0", RunFailure, "^ZeroDivisionError: division by zero$"),
        (1, 0, "os.kill(os.getpid(), signal.SIGKILL)", TemporaryError, "^training was killed"),
        pytest.param(2, 0, "raise UserError('the chief')", UserError, "^the chief$", marks=pytest.mark.slow),
        pytest.param(2, 1, "raise RunFailure('the other')", RunFailure, "^the other$", marks=pytest.mark.slow),
    ],
    ids=["two lines", "temporary", "bug", "killed", "chief", "other worker"],
)
def test_the_error_that_ends_a_command_is_raised_whatever_it_printed(
    tmp_path, monkeypatch, workers, worker, fault, kind, message
):
    (tmp_path / "sitecustomize.py").write_text(PLANTED.format(worker=worker, fault=fault))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(kind, match=message):
        train(tmp_path / "run", num_workers=workers)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"metrics": [lambda *texts: 0]}, 'metrics={"NAME": function}'),
        ({"callbacks": [3]}, "not a function"),
        ({"callbacks": "absent_module:f"}, "cannot be imported"),
        ({"stop_metric": ["bleu", "chrf"]}, "'bleu,chrf'"),
        ({"train_step": 3}, "^unknown flag --train_step. Did you mean --train_steps"),
        ({"train": [("A dog", "Un perro")]}, "^nothing in the text given as train= says what languages it is in"),
        ({"train": {"pets": [("A dog", "Un perro")]}}, "^nothing in the text given as train= says"),
    ],
)
def test_misuse_is_explained_and_leaves_no_folder(tmp_path, keywords, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", **keywords)
    assert not (tmp_path / "run").exists()
