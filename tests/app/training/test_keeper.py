"""The chief's decisions and records, with scores that the test dictates."""

import numpy as np
import pytest

from app.config.settings import Settings
from app.runs.directory import Record, Run
from app.runs.errors import RunFailure
from app.runs.results import Result
from app.training.keeper import Keeper
from app.training.progress import Progress
from app.training.recipe import Recipe
from app.training.stopping import limit_reached
from data_gen.dataset import EvalSet
from tests.runs_on_disk import events

SETS = [EvalSet(name, ["a"], [["b"]]) for name in ("news", "talks")]


class Chief:
    def __init__(self, path, **flags):
        self.run, self.progress, self.recipe = Run(path), Progress(), Recipe.of(Settings(flags), {})
        self.run.record = Record({}, "vocab.model", "hash")
        self.weights = np.zeros(3, np.float32)
        self.keeper = Keeper(self.run, self.recipe, self.progress, lambda: {"weights": {"w": self.weights}})

    def score(self, *metrics):
        """Takes a step whose metrics are these, one dict for each set."""
        step = self.progress.step = self.progress.step + 1
        self.progress.pending.append(step)
        common = {"event": "eval", "step": step, "cut_off": 0}
        results = [Result({**common, "set": each.name, **own}, ["b"]) for each, own in zip(SETS, metrics, strict=False)]
        self.keeper.note_dev(step, results, SETS[: len(results)])
        self.keeper.save()
        return limit_reached(self.progress, self.recipe.limits)


def test_the_best_checkpoint_outlives_the_last_two_and_is_the_default(tmp_path):
    chief = Chief(tmp_path, keep_checkpoints=2)
    for bleu in (10, 30, 20, 19, 18):
        chief.score({"bleu": bleu})
    assert chief.run.steps() == [2, 4, 5]
    assert [chief.run.checkpoint(choice).step for choice in ("best", "last", "4")] == [2, 5, 4]


def test_small_gains_count_for_the_best_checkpoint_but_not_for_patience(tmp_path):
    chief = Chief(tmp_path, patience=2, min_gain=0.5)
    assert [chief.score({"bleu": bleu}) for bleu in (10, 10.3, 10.6, 10.7, 10.9)] == [None] * 4 + ["--patience=2"]
    assert chief.progress.best_step == 5


@pytest.mark.parametrize(
    ("metric", "best"),
    [("bleu", 1), ("bleu:0.8,chrf:0.2", 2), ("loss", 3), ("talks/bleu", 2), ("bleu,talks/loss:9", 3)],
)
def test_the_stop_metric_chooses_sets_and_weighs_metrics(tmp_path, metric, best):
    chief = Chief(tmp_path, stop_metric=metric)
    chief.score({"bleu": 30, "chrf": 40, "loss": 3}, {"bleu": 1, "chrf": 0, "loss": 5})
    chief.score({"bleu": 29, "chrf": 50, "loss": 3}, {"bleu": 3, "chrf": 0, "loss": 5})
    chief.score({"bleu": 20, "chrf": 40, "loss": 2}, {"bleu": 2, "chrf": 0, "loss": 3})
    assert chief.progress.best_step == best


def test_an_interval_with_no_time_or_no_tokens_divides_nothing_by_zero(tmp_path):
    chief = Chief(tmp_path)
    chief.progress.step = 1
    chief.keeper.log_training()
    assert events(tmp_path) == []
    chief.progress.window_loss, chief.progress.window_tokens = 6.0, 3
    chief.keeper.log_training()
    assert [event["loss"] for event in events(tmp_path)] == [2.0]


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    chief = Chief(tmp_path, keep_checkpoints=1)
    chief.score({"bleu": 1})
    chief.weights[1] = np.nan
    with pytest.raises(RunFailure, match=r"diverged at step 2.*last good checkpoint is .*step-1"):
        chief.score({"bleu": 2})
    assert chief.run.steps() == [1]
