"""Neither evaluating, nor restarting, nor the number of devices changes what is trained."""

import itertools
import signal
from pathlib import Path

import numpy as np
import pytest

from app.inputs.augmentation import Augmenter
from app.inputs.pipeline import Split, shares
from app.inputs.plan import BatchPlan
from app.runs.directory import Run
from data_gen.dataset import Dataset
from tests.clusters import finish, start_cluster
from tests.processes import TEST_FLAGS, Running, lockstep, refusal
from tests.runs_on_disk import assert_same_training, events, logged_step, weights, weights_hash


def test_evaluating_every_three_steps_or_never_gives_the_same_bits(long_flags, long_run, tmp_path):
    lockstep(*long_flags, "--eval_every=3", "--train_steps=140", f"--output_dir={tmp_path}/often")
    lockstep(*long_flags, "--dev=", "--train_steps=140", f"--output_dir={tmp_path}/never")
    assert (len(events(tmp_path / "often", "eval")), len(events(tmp_path / "never", "eval"))) == (47, 0)
    assert weights_hash(tmp_path / "often") == weights_hash(tmp_path / "never") == weights_hash(long_run, 140)


def test_kills_and_interruptions_change_neither_weights_nor_history(long_flags, long_run, tmp_path):
    flags = [*long_flags, f"--output_dir={tmp_path}"]
    killed = Running(*flags)
    killed.until(lambda: logged_step(tmp_path) > 60)
    killed.send(signal.SIGKILL)
    killed.wait(-signal.SIGKILL)

    stopped = Running(f"--output_dir={tmp_path}")  # A run needs no other flag, and the kill left no lock.
    stopped.until(lambda: "Resuming" in stopped.text())
    stopped.send(signal.SIGSTOP)
    assert "another process is training" in refusal(*flags)
    stopped.send(signal.SIGCONT)
    stopped.until(lambda: "tokens/s" in stopped.text())
    stopped.send(signal.SIGTERM)
    message = stopped.wait(128 + signal.SIGTERM).stderr
    assert f"saved at step {Run(tmp_path).steps()[-1]}." in message

    lockstep(*flags)
    assert weights_hash(tmp_path) == weights_hash(long_run)
    assert events(tmp_path) == events(long_run)
    ours, theirs = (Run(path).checkpoint("last") for path in (tmp_path, long_run))
    for part in ("ema", "optimizer"):
        np.testing.assert_equal(ours.read(part), theirs.read(part))
    for key in ("cursor", "best_step", "best_score", "evaluations_without_gain"):
        assert ours.progress[key] == theirs.progress[key]
    assert len(ours.progress["restarts"]) == 2


@pytest.mark.parametrize("precision", ["float32", pytest.param("bfloat16", marks=pytest.mark.slow)])
def test_a_compiled_run_resumes_to_the_same_bits_whether_or_not_it_evaluates(dataset, tmp_path, precision):
    """Wide enough for XLA to share its products among threads, as it does for a model that it compiles by default."""
    flags = [TEST_FLAGS, f"--data_dir={dataset}", "--xla", "--hidden_size=128", "--batch_tokens=2048", "--beam_size=1"]
    flags += [f"--precision={precision}", "--sampled_softmax=128", "--optimizer=muon", "--muon_iterations=3"]
    flags += ["--lexical_start"]
    lockstep(*flags, "--train_steps=3", f"--output_dir={tmp_path}/resumed")
    lockstep(*flags, "--train_steps=6", f"--output_dir={tmp_path}/resumed")
    lockstep(*flags, "--train_steps=6", "--dev=", f"--output_dir={tmp_path}/straight")
    assert weights_hash(tmp_path / "resumed") == weights_hash(tmp_path / "straight")


def test_runs_side_by_side_build_one_dataset_and_do_not_disturb_each_other(short_flags, short_run, corpus, tmp_path):
    flags = [*short_flags, f"--train={corpus}/train", f"--data_dir={tmp_path}/data"]
    same = Running(*flags, f"--output_dir={tmp_path}/same")
    other = Running(*flags, "--seed=2", "--train_steps=4", f"--output_dir={tmp_path}/other")
    finish([same, other])
    assert (weights_hash(tmp_path / "same"), events(tmp_path / "same")) == (weights_hash(short_run), events(short_run))
    assert weights_hash(tmp_path / "other") != weights_hash(short_run, 4)
    assert Run(tmp_path / "other").record.data_fingerprint == Run(short_run).record.data_fingerprint


def test_scores_are_those_of_the_averaged_weights(long_run):
    checkpoint = Run(long_run).checkpoint("last")
    assert not np.array_equal(checkpoint.inference_weights()["embedding/table"], weights(long_run)["embedding/table"])
    assert lockstep("evaluate", f"--output_dir={long_run}", "--checkpoint=last").json == events(long_run, "eval")[-1:]


@pytest.mark.parametrize(
    "split",
    [
        ["--num_replicas=2", "--micro_batches=5"],
        ["--num_replicas=4"],
        ["--micro_batches=100"],
        ["--xla", "--num_replicas=2", "--micro_batches=4"],
    ],
    ids=" ".join,
)
def test_any_split_gives_the_same_updates_and_metrics(short_flags, short_run, tmp_path, split):
    lockstep(*short_flags, *split, f"--output_dir={tmp_path}")
    assert_same_training(tmp_path, short_run)
    assert [event["sentences"] for event in events(tmp_path, "eval")] == [3, 1] * 3


def test_augmented_pairs_and_wide_rows_survive_a_restart_and_any_cluster(short_flags, tmp_path):
    flags = [*short_flags, "--subword_dropout=0.1", "--join_sentences=0.3", "--upper_case=0.05", "--copy_spans=0.1"]
    flags += ["--row_length=24", "--dev=", "--log_every=1"]
    straight, resumed, shared = (tmp_path / name for name in ("straight", "resumed", "shared"))
    lockstep(*flags, f"--output_dir={straight}")
    lockstep(*flags, "--train_steps=5", f"--output_dir={resumed}")
    lockstep(*flags, f"--output_dir={resumed}")
    finish(start_cluster(*flags, "--micro_batches=4", f"--output_dir={shared}", worker=2))
    assert weights_hash(resumed) == weights_hash(straight)
    assert_same_training(shared, straight)

    options, data = (
        Run(straight).options,
        Dataset.open(Path(Run(straight).record.data_dir)),
    )
    plan = BatchPlan(data.corpora, options.batch, options.seed, Augmenter.of(options.augmentation, data.vocabulary))
    steps = list(itertools.islice(shares(plan, plan.start(), Split.of(plan.rows, 1, None), range(1)), 12))
    assert len({share.target.shape for share in steps}) == 2
    assert [event["tokens"] for event in events(straight)] == [(share.target[..., 1, :] > 0).sum() for share in steps]


def test_bfloat16_stays_close_to_float32(short_flags, short_run, tmp_path):
    lockstep(*short_flags, "--precision=bfloat16", "--dev=", "--train_steps=4", f"--output_dir={tmp_path}")
    ours, theirs = ([event["loss"] for event in events(run, "train")] for run in (tmp_path, short_run))
    assert ours != theirs[:2]
    assert ours == pytest.approx(theirs[:2], rel=0.01)
    assert weights(tmp_path)["embedding/table"].dtype == np.float32


def test_an_epoch_trains_on_every_token_once(dataset, tmp_path):
    lockstep(
        TEST_FLAGS,
        f"--data_dir={dataset}",
        "--dev=",
        "--max_epochs=2",
        "--batch_tokens=4096",
        "--log_every=1",
        f"--output_dir={tmp_path}",
    )
    pairs = lockstep("inspect", f"--data_dir={dataset}", "--split=train", "--ids").stdout.splitlines()
    stored = sum(len(pair.split("\t")[1].split()) for pair in pairs)
    history = events(tmp_path)
    for epoch in (1, 2):
        assert sum(event["tokens"] for event in history if epoch - 1 < event["epoch"] <= epoch) == stored
    assert history[-1]["epoch"] == 2
