import numpy as np
import pytest

from app.runs.checkpoints import AVERAGED, WEIGHTS, Checkpoint
from app.runs.history import History
from data_gen.dataset import EvalSet
from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.corpora import EN_DE
from tests.processes import lockstep, refusal
from tests.untrained_runs import empty_run


def run_with(path, steps, scores=None, **options):
    """Each checkpoint's moving average is its step, and its live weights are something else."""
    run = empty_run(path, TokenListVocabulary(["<pad>", "<EOS>", "a"]), options)
    for step in steps:
        parts = {WEIGHTS: {"w": np.zeros(64, np.float32)}, AVERAGED: {"w": np.full(64, step, np.float32)}}
        Checkpoint.write(run.checkpoint_path(step), step, run.record.vocabulary_sha256, parts, {})
    run.write_sets([EvalSet("dev", ["a"], [["a"]], EN_DE)] if scores else [], [])
    for step, score in (scores or {}).items():
        History(path).append({"event": "eval", "step": step, "set": "dev", "bleu": score, "loss": score})
    return run


def averaged(run):
    return run.checkpoint("average").inference_weights()["w"].tolist()


def test_the_last_are_averaged_from_the_weights_that_translate(tmp_path):
    run = run_with(tmp_path, [9, 10, 20, 60])
    (result,) = lockstep("average", f"--output_dir={tmp_path}", "--last=3").json
    assert (result["steps"], averaged(run), run.steps()) == ([10, 20, 60], [30] * 64, [9, 10, 20, 60])
    again = lockstep("average", f"--output_dir={tmp_path}")
    assert "keeps only 4 of 5" in again.stderr and averaged(run) == [24.75] * 64


@pytest.mark.parametrize(("metric", "steps", "gone"), [("bleu", [20, 50], "10."), ("loss", [30, 40], None)])
def test_the_best_are_ranked_by_the_stop_metric_among_those_kept(tmp_path, metric, steps, gone):
    run_with(tmp_path, [20, 30, 40, 50, 55], {10: 29, 20: 30, 30: 5, 40: 19, 50: 19.5}, stop_metric=metric)
    done = lockstep("average", f"--output_dir={tmp_path}", "--best=2")
    assert done.json[0]["steps"] == steps
    assert f"no longer kept: {gone}" in done.stderr if gone else "Warning" not in done.stderr


def test_fewer_scored_checkpoints_than_asked_for_are_reported(tmp_path):
    run_with(tmp_path / "some", [10, 20, 25], {10: 1, 20: 2})
    assert "only 2 scored" in lockstep("average", f"--output_dir={tmp_path}/some", "--best=3").stderr
    run_with(tmp_path / "none", [10, 20])
    assert "--last=3" in refusal("average", f"--output_dir={tmp_path}/none", "--best=3")


def test_a_damaged_checkpoint_is_named_and_the_earlier_average_stays(tmp_path):
    run = run_with(tmp_path, [10, 20, 30])
    lockstep("average", f"--output_dir={tmp_path}", "--last=2")
    file = run.checkpoint_path(10) / f"{AVERAGED}.npz"
    file.write_bytes(file.read_bytes()[:-40])
    assert "step-10 is damaged" in refusal("average", f"--output_dir={tmp_path}", "--last=3")
    assert averaged(run) == [25] * 64
