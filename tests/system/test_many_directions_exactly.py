"""Scores, restarts, workers and data are as exact with six directions as with one."""

import signal
import statistics

import pytest
import sacrebleu

from app.runs.directory import Run
from tests.clusters import finish, start_cluster
from tests.corpora import shared_data
from tests.processes import TEST_FLAGS, Running, lockstep
from tests.runs_on_disk import assert_same_training, events, logged_step, weights_hash


@pytest.fixture(scope="module")
def flags():
    text = [f"--train={shared_data('multi30k')}/val", "--limit=150", "--hold_out=7", "--dev=", "--corpus_tag=train:a"]
    varied = ["--join_sentences=0.3", "--subword_dropout=0.1", "--sampling_temperature=5", "--sampled_softmax=120"]
    varied += ["--lexical_start"]
    scoring = ["--beam_size=1", "--max_length_ratio=0", "--extra_length=6", "--dev_sentences=5", "--notext_path"]
    languages = ["--source_lang=en,de,fr", "--target_lang=en,de,fr"]
    return [TEST_FLAGS, *languages, *text, *varied, *scoring, "--train_steps=12", "--eval_every=12", "--log_every=1"]


@pytest.fixture(scope="module")
def plain(made_once, flags):
    return made_once("six_directions", lambda path: lockstep(*flags, f"--output_dir={path}"))


def test_two_workers_build_train_and_score_as_one_process(flags, plain, tmp_path):
    finish(start_cluster(*flags, "--data_processes=2", f"--output_dir={tmp_path}", worker=2))
    run = Run(tmp_path)
    assert run.record.data_fingerprint == Run(plain).record.data_fingerprint
    assert_same_training(tmp_path, plain)
    scores = {event["set"]: event for event in events(tmp_path, "eval")}
    assert len(scores) == 6
    for each in run.record.as_scored(run.sets("dev")):
        lines = run.hypotheses_path(each.name, 12).read_text(encoding="utf-8").split("\n")[:-1]
        assert scores[each.name]["sentences"] == len(lines) == 5
        assert scores[each.name]["chrf"] == pytest.approx(sacrebleu.corpus_chrf(lines, each.references).score)
    mean = statistics.fmean(event["bleu"] for event in scores.values())
    assert run.latest_progress()["best_score"] == pytest.approx(mean)


def test_evaluations_and_a_kill_change_no_bit(flags, plain, tmp_path):
    flags = [*flags, "--eval_every=4", "--checkpoint_every=3", f"--output_dir={tmp_path}"]
    killed = Running(*flags)
    killed.until(lambda: logged_step(tmp_path) >= 4)
    killed.send(signal.SIGKILL)
    killed.wait(-signal.SIGKILL)
    assert "Resuming" in lockstep(f"--output_dir={tmp_path}").stderr
    assert weights_hash(tmp_path) == weights_hash(plain)
