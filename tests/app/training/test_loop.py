"""The loop's decisions and records, with a trainer whose scores the test dictates."""

import types

import numpy as np
import pytest

from app.cluster.group import WorkerGroup
from app.hooks.callbacks import Hooks
from app.runs.history import History, Result
from app.runs.state import TrainState
from app.training import loop
from app.training.dev_scoring import DevScorer, EvaluatorClient
from app.training.step import Outcome, StartedStep
from data_gen.base.errors import Interrupted, RunFailure
from data_gen.dataset import EvalSet
from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.corpora import EN_DE
from tests.runs_on_disk import events
from tests.untrained_runs import empty_run

SETS = [EvalSet(name, ["a"], [["b"]], EN_DE) for name in ("news", "talks")]


class Scripted:
    """Trains one step for each row of `metrics`, which has one dict for each set. Weights are NaN from `broken` on."""

    def __init__(self, path, metrics, broken=None, **flags):
        flags = {"train_steps": len(metrics), "eval_every": 1, "checkpoint_every": 1, **flags}
        self.run, self.state = empty_run(path, TokenListVocabulary(["<pad>", "<EOS>", "a"]), flags), TrainState()
        self.metrics, self.broken, self.optimizer = metrics, broken, types.SimpleNamespace(state=self.arrays)
        self.hooks = Hooks()

    def arrays(self):
        return {"weights": {"w": np.float32([0, np.nan if self.state.progress.step == self.broken else 0])}}

    steps_ahead, calls = 0, ()

    def step(self, rate_factor, votes):
        number = self.state.progress.step + 1
        self.calls += (f"start {number}",)

        def outcome():
            self.calls += (f"read {number}",)
            return self.outcome(number, votes)

        return StartedStep([], 0.0, outcome)

    def outcome(self, number, votes):
        return Outcome(6.0, 3, votes, 1.0)

    def evaluate(self, step, sets, final=False):
        common = {"event": "eval", "step": step, "cut_off": 0}
        return [
            Result({**common, "set": each.name, "basis": self.run.record.scoring_id([each]), **own}, ["b"])
            for each, own in zip(sets, self.metrics[step - 1], strict=True)
        ]

    def train(self):
        self.run.write_sets(SETS[: len(self.metrics[0])], self.run.sets("test"))
        group, evaluator = WorkerGroup(), EvaluatorClient(self.run, False, 1, 1)
        scorer, self.hooks.stop = DevScorer(self.state.dev, self.run, group, evaluator, self.evaluate), group.stop
        return loop.TrainingLoop(self.run, self.state, group, self, scorer, loop.time.perf_counter(), self.hooks).run()


def bleu(*scores):
    return [[{"bleu": score}] for score in scores]


def test_sentences_that_were_trained_on_choose_no_checkpoint(tmp_path):
    scores = [[{"bleu": whole, "trained_on": 0.5, "unseen": {"bleu": rest}}] for whole, rest in ((10, 9), (50, 8))]
    script = Scripted(tmp_path, scores)
    script.train()
    assert script.state.dev.best_step == 1


def test_the_best_checkpoint_outlives_the_last_two_and_is_the_default(tmp_path):
    script = Scripted(tmp_path, bleu(10, 30, 20, 19, 18), keep_checkpoints=2)
    script.train()
    assert script.run.steps() == [2, 4, 5]
    assert [script.run.checkpoint(choice).step for choice in ("best", "last", "4")] == [2, 5, 4]


def test_small_gains_count_for_the_best_checkpoint_but_not_for_patience(tmp_path):
    script = Scripted(tmp_path, bleu(10, 10.3, 10.6, 10.7, 10.9, 50), patience=2, min_gain=0.5)
    assert (script.train(), script.state.progress.step) == ("--patience=2", 5)
    assert script.state.dev.best_step == 5


@pytest.mark.parametrize(
    ("metric", "best"),
    [("bleu", 1), ("bleu:0.8,chrf:0.2", 2), ("loss", 3), ("talks/bleu", 2), ("bleu,talks/loss:9", 3)],
)
def test_the_stop_metric_chooses_sets_and_weighs_metrics(tmp_path, metric, best):
    metrics = [
        [{"bleu": 30, "chrf": 40, "loss": 3}, {"bleu": 1, "chrf": 0, "loss": 5}],
        [{"bleu": 29, "chrf": 50, "loss": 3}, {"bleu": 3, "chrf": 0, "loss": 5}],
        [{"bleu": 20, "chrf": 40, "loss": 2}, {"bleu": 2, "chrf": 0, "loss": 3}],
    ]
    script = Scripted(tmp_path, metrics, stop_metric=metric)
    script.train()
    assert script.state.dev.best_step == best


def test_a_step_that_was_scored_without_the_stop_metric_gains_it_in_the_history(tmp_path):
    script = Scripted(tmp_path, [[{"bleu": 5, "chrf++": 30.0}], [{"bleu": 9, "chrf++": 20.0}]], stop_metric="chrF++")
    script.run.write_sets(SETS[:1], [])
    basis = script.run.record.scoring_id(SETS[:1])
    History(tmp_path).append({"event": "eval", "step": 1, "set": "news", "bleu": 5, "basis": basis})
    script.state.progress.step, script.state.dev.scored_step, script.state.dev.pending = 1, 1, [1]
    script.train()
    assert script.state.dev.best_step == 1
    assert [by_set["news"]["chrf++"] for by_set in script.run.dev_scores().values()] == [30, 20]


def test_an_interval_with_no_time_or_no_tokens_divides_nothing_by_zero(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "time", types.SimpleNamespace(perf_counter=lambda: 0.0))
    script = Scripted(tmp_path / "no_tokens", bleu(1))
    script.state.progress.step = 1
    script.train()
    assert events(script.run.path, "train") == []
    Scripted(tmp_path / "no_time", bleu(1)).train()
    assert [event["loss"] for event in events(tmp_path / "no_time", "train")] == [2.0]


@pytest.fixture
def on_gpu(tmp_path):
    script = Scripted(tmp_path, bleu(*range(6)), eval_every=0, checkpoint_every=0, log_every=3)
    script.steps_ahead = 1
    return script


def test_on_a_gpu_the_next_step_starts_before_the_host_waits_unless_something_is_due(on_gpu):
    on_gpu.train()
    assert on_gpu.calls[:7] == ("start 1", "start 2", "read 1", "start 3", "read 2", "read 3", "start 4")
    assert [(event["step"], event["tokens"]) for event in events(on_gpu.run.path, "train")] == [(3, 9), (6, 9)]


def test_on_a_gpu_a_vote_to_stop_saves_the_step_that_was_already_started(on_gpu):
    on_gpu.outcome = lambda number, votes: Outcome(6.0, 3, votes._replace(interrupted=number == 1), 1.0)
    with pytest.raises(Interrupted, match="saved at step 2"):
        on_gpu.train()
    assert on_gpu.run.checkpoint("last").progress["window_tokens"] == 6


def test_on_a_gpu_divergence_names_its_own_step_and_nothing_later_is_saved(on_gpu):
    on_gpu.outcome = lambda number, votes: Outcome(np.inf if number == 5 else 6.0, 3, votes, 1.0)
    with pytest.raises(RunFailure, match="diverged at step 5"):
        on_gpu.train()
    assert on_gpu.run.steps() == []


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    script = Scripted(tmp_path, bleu(1, 2), broken=2, keep_checkpoints=1)
    with pytest.raises(RunFailure, match=r"diverged at step 2.*last good checkpoint is .*step-1"):
        script.train()
    assert script.run.steps() == [1]
