"""From raw text to a model that translates, and scores that can be checked from outside."""

import json
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from tests.processes import lockstep
from tests.runs_on_disk import events


def test_a_small_model_learns_the_synthetic_task(trained):
    scores = {(event["set"], event["step"]): event for event in events(trained, "eval")}
    assert scores["dev", 600]["bleu"] > max(50, scores["dev", 200]["bleu"])
    assert (scores["dev", 600]["sentences"], scores["test", 600]["sentences"]) == (30, 20)


def test_logged_scores_are_those_of_the_sacrebleu_command(trained, corpus):
    for event in events(trained, "eval"):
        hypotheses = trained / "eval" / event["set"] / f"step-{event['step']}.txt"
        command = [sys.executable, "-m", "sacrebleu", corpus / f"{event['set']}.de", "-i", hypotheses]
        bleu, chrf = json.loads(subprocess.check_output([*command, "-m", "bleu", "chrf", "-w", "10"]))
        assert (event["bleu"], event["chrf"]) == pytest.approx((bleu["score"], chrf["score"]), abs=1e-9)
        assert event["signature"] == bleu["signature"]


def test_translate_evaluate_and_score_agree_with_training(trained, corpus, tmp_path):
    logged = events(trained, "eval")[-1]
    assert lockstep("evaluate", f"--output_dir={trained}", f"--test={corpus}/test").json == [logged]
    output = tmp_path / "output.de"
    lockstep("translate", f"--output_dir={trained}", f"--input={corpus}/test.en", f"--output={output}")
    assert output.read_bytes() == (trained / "eval" / "test" / "step-600.txt").read_bytes()
    (scored,) = lockstep("score", f"--hypotheses={output}", f"--references={corpus}/test.de").json
    assert [scored[key] for key in ("bleu", "chrf", "signature")] == [
        logged[key] for key in ("bleu", "chrf", "signature")
    ]


def test_tensorboard_reads_the_same_curves(trained):
    board = EventAccumulator(str(trained / "tensorboard"), size_guidance={"tensors": 0}).Reload()
    shown = {point.step: float(make_ndarray(point.tensor_proto)) for point in board.Tensors("eval/dev/bleu")}
    assert shown == pytest.approx(
        {event["step"]: event["bleu"] for event in events(trained, "eval") if event["set"] == "dev"}
    )
    assert len(board.Tensors("train/loss")) == len(events(trained, "train")) == 60
