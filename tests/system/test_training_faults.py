"""What goes wrong in training gets one clear message, and nothing stored is lost."""

import shutil

import numpy as np
import pytest

from app.runs.directory import Run
from data_gen.vocabulary import load_vocabulary
from tests.clusters import addresses, start_task
from tests.processes import TEST_FLAGS, lockstep, refusal
from tests.runs_on_disk import events, weights, weights_hash


@pytest.fixture
def run(short_run, tmp_path):
    return shutil.copytree(short_run, tmp_path / "run")


def stored(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and "evaluator" not in path.parts}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--stop_metric=meteor"], "'meteor' is not computed"),
        (["--stop_metric=ter"], "Add --ter"),
        (["--stop_metric=news/bleu"], "names the set 'news'"),
        (["--patience=2", "--dev="], "--patience needs a dev set"),
        (["--patience=2", "--eval_every=0"], "--eval_every=0 makes none"),
        (["--dev=absent"], "absent"),
        (["--dev=empty"], "is empty"),
        (["--batch_tokens=5"], "cannot hold the longest target"),
        (["--batch_tokens=2000000000"], "Raise --micro_batches"),
        (["--hidden_size=1048576"], "GiB of memory, and there are"),
        (["--decoder_layers=1000000000"], "Lower --hidden_size"),
        ([f"--dev={'集' * 90}=empty"], "name"),
        (["--schedule=linear", "--train_steps=", "--max_epochs=1"], "needs its length"),
        (["--num_heads=5"], "--hidden_size=32 must be a multiple"),
        (["--device=7"], "--device=7, but TensorFlow finds"),
        (["--tokenize=words"], "--tokenize=words is unknown"),
    ],
)
def test_a_hopeless_command_is_refused_before_step_one(short_flags, tmp_path, flags, message):
    for language in ("en", "de"):
        (tmp_path / f"empty.{language}").touch()
    assert message in refusal(*short_flags, *flags, "--output_dir=run", cwd=tmp_path)
    assert not events(tmp_path / "run")
    assert not (tmp_path / "run" / "run.json").exists()


def test_a_false_start_writes_nothing_and_a_foreign_folder_is_left_alone(short_flags, tmp_path):
    refusal("--train=absent", "--output_dir=run", cwd=tmp_path)
    assert not list(tmp_path.iterdir())
    (tmp_path / "metrics.jsonl").write_text("theirs")
    assert "has metrics.jsonl but no run.json" in refusal(*short_flags, f"--output_dir={tmp_path}")
    assert stored(tmp_path) == {tmp_path / "metrics.jsonl": b"theirs"}


def test_resume_names_each_changed_option_and_changes_nothing(short_flags, run):
    before, flags = stored(run), [*short_flags, f"--output_dir={run}", "--train_steps=14"]
    message = refusal(*flags, "--learning_rate=0.02", "--seed=9")
    assert "--learning_rate was 0.01 and is now 0.02; --seed was 1 and is now 9" in message
    assert "--allow_changes" in message
    assert "--hidden_size was 32 and is now 64" in refusal(*flags, "--hidden_size=64", "--allow_changes")
    assert "already reached --train_steps=12" in refusal(f"--output_dir={run}", "--seed=9", "--allow_changes")
    assert stored(run) == before


def test_allowed_changes_that_do_not_fit_in_memory_leave_the_run_as_it_was(run):
    before, changes = stored(run), ["--batch_tokens=2000000000", "--dev=", "--train_steps=14", "--allow_changes"]
    assert "Raise --micro_batches" in refusal(f"--output_dir={run}", *changes)
    assert stored(run) == before


def test_a_trial_is_not_taken_for_the_run_on_all_pairs(corpus, tmp_path):
    flags = [TEST_FLAGS, f"--train={corpus}/train", "--train_steps=1", f"--output_dir={tmp_path}/run"]
    lockstep(*flags, "--limit=50")
    assert "only the first 50 pairs" in refusal(*flags)
    assert "already finished" in lockstep(flags[-1]).stderr
    assert "--limit was 50 and is now 60" in refusal(*flags, "--limit=60")
    new_run = (f"--data_dir={tmp_path}/run/data", f"--output_dir={tmp_path}/new")
    assert "--limit was 50 and is now unset" in refusal(*flags, *new_run)


def test_told_to_go_on_it_takes_the_changes_and_scores_the_best_by_the_new_measure(run, corpus):
    best = Run(run).checkpoint("best").step
    changes = ["--optimizer=muon", "--batch_tokens=300", "--ema_decay=0.5", f"--dev={corpus}/dev", "--stop_metric=loss"]
    finished = lockstep(f"--output_dir={run}", *changes, "--train_steps=14", "--allow_changes")
    assert "--optimizer was adam and is now muon" in finished.stderr
    assert "is scored again" in finished.stderr
    assert [(event["step"], event["set"]) for event in events(run, "eval")[-2:]] == [(best, "dev"), (14, "dev")]
    assert Run(run).latest_progress()["best_score"] < 0


def test_a_dev_set_replaced_under_its_name_is_compared_only_with_itself(run, corpus, tmp_path):
    best, name = Run(run).checkpoint("best").step, Run(run).sets("dev")[0].name
    started = lockstep(f"--output_dir={run}", f"--dev={name}={corpus}/test", "--train_steps=14").stderr
    assert "Training ends at --train_steps=14: 2 more steps" in started
    assert [(event["step"], event["sentences"]) for event in Run(run).scores("dev")] == [(best, 20), (14, 20)]
    assert lockstep("average", f"--output_dir={run}", "--best=3").json[0]["steps"] == [best, 14]


def test_a_full_disk_at_a_timed_save_ends_every_worker_with_the_chiefs_code(run):
    flags = ["--train_steps=1000", "--checkpoint_every=0", "--eval_every=0", "--checkpoint_minutes=0.000001"]
    cluster = addresses(worker=2)
    for task in [
        start_task(cluster, "worker", index, f"--output_dir={run}", *flags, file_size_limit=100_000) for index in (0, 1)
    ]:
        assert "could not save step 13" in task.wait(1).stderr


def test_a_finished_run_says_so_and_what_to_raise(short_flags, run):
    history = events(run)
    for steps in (12, 5):
        finished = lockstep(*short_flags, f"--output_dir={run}", f"--train_steps={steps}")
        assert f"already finished, at step 12: it reached --train_steps={steps}. Raise" in finished.stderr
    assert events(run) == history


def test_divergence_stops_at_once_and_names_the_last_good_checkpoint(run):
    flags = [f"--output_dir={run}", "--train_steps=50", "--checkpoint_every=1", "--keep_checkpoints=1"]
    good = weights_hash(run)
    message = lockstep(*flags, "--learning_rate=1e9", "--allow_changes", code=1).stderr
    assert "diverged at step 13" in message
    assert f"last good checkpoint is {run}/checkpoints/step-12" in message
    assert weights_hash(run) == good
    assert all(np.isfinite(array).all() for array in weights(run).values())


def test_a_full_disk_leaves_the_earlier_checkpoint_whole(run):
    good = weights_hash(run)
    message = lockstep(f"--output_dir={run}", "--train_steps=14", code=1, file_size_limit=100_000).stderr
    assert "could not save step 14" in message
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["step-12", "step-4", "step-8"]
    assert weights_hash(run) == good


def test_resume_falls_back_past_damaged_checkpoints_and_ends_the_same(run, short_run):
    archive = run / "checkpoints" / "step-12" / "optimizer.npz"
    content = bytearray(archive.read_bytes())
    content[len(content) // 2] ^= 1
    archive.write_bytes(content)
    (run / "checkpoints" / "step-8" / "state.json").write_text("{")
    assert "step-8 is damaged" in refusal("translate", f"--output_dir={run}", "--checkpoint=8")
    assert lockstep(f"--output_dir={run}").stderr.count("is damaged, so training resumes from step 4") == 2
    assert (weights_hash(run), events(run)) == (weights_hash(short_run), events(short_run))
    assert len(list((run / "checkpoints").glob("damaged-*"))) == 2


def test_another_vocabulary_of_the_same_size_is_refused(run, corpus, tmp_path):
    other = tmp_path / "other"
    lockstep("datagen", TEST_FLAGS, f"--train={corpus}/train", "--limit=1500", f"--data_dir={other}")
    assert Run(run).vocabulary.size == load_vocabulary(other / "vocab.model").size
    assert "another vocabulary" in refusal(f"--output_dir={run}", f"--data_dir={other}", "--allow_changes")
    shutil.copy(other / "vocab.model", run)
    for command in ("translate", "evaluate"):
        assert "content hash differs" in refusal(command, f"--output_dir={run}")


def test_evaluation_counts_blank_and_very_long_lines(run, corpus, tmp_path):
    sides = [(corpus / f"dev.{language}").read_text().splitlines() for language in ("en", "de")]
    for language, lines in zip(("en", "de"), sides, strict=True):
        (tmp_path / f"odd.{language}").write_text(f"{lines[0]}\n\n{' '.join(lines * 12)}\n{lines[1]}\n")
    finished = lockstep("evaluate", f"--output_dir={run}", f"--test={tmp_path}/odd", "--notext_path")
    lengths = [len(ids) + 1 for ids in Run(run).vocabulary.encode((tmp_path / "odd.de").read_text().splitlines())]
    assert max(lengths) > 5000
    assert [(event["sentences"], event["tokens"]) for event in finished.json] == [(4, sum(lengths))]
    assert "1 long lines were translated in pieces" in finished.stderr


def test_patience_and_minutes_end_a_run_and_last_across_restarts(short_flags, tmp_path):
    flags = [*short_flags, f"--output_dir={tmp_path}", "--train_steps=1000", "--min_gain=99", "--patience=3"]
    assert "(--max_minutes=0.0001)" in lockstep(*flags, "--max_minutes=0.0001").stderr
    assert "already finished, at step 2" in lockstep(*flags, "--max_minutes=0.0001").stderr
    assert "Finished at step 12 (--patience=3)" in lockstep(*flags).stderr
    assert [event["step"] for event in events(tmp_path, "eval") if event["set"] == "one"] == [2, 4, 8, 12]


def test_a_run_that_died_before_its_first_save_keeps_its_options(run, short_run):
    shutil.rmtree(run / "checkpoints")
    lockstep(f"--output_dir={run}")
    assert (weights_hash(run), events(run)) == (weights_hash(short_run), events(short_run))


def test_without_a_dev_set_the_last_checkpoint_is_the_best_again(run):
    lockstep(f"--output_dir={run}", "--dev=", "--train_steps=13", "--micro_batches=2")
    assert Run(run).checkpoint("best").step == 13
    assert Run(run).options.execution.micro_batches == 2


def test_a_damaged_best_checkpoint_is_set_aside_and_the_run_still_ends_with_test_scores(run, corpus):
    last = Run(run).checkpoint("last")
    last.update_progress({**last.progress, "best_step": 4})
    (run / "checkpoints" / "step-4" / "weights.npz").write_bytes(b"")
    flags = (f"--output_dir={run}", f"--test=again={corpus}/three", f"--data_dir={run}/data")
    finished = lockstep(*flags)
    assert "step-4 is damaged, so it is set aside" in finished.stderr
    assert [(event["set"], event["step"]) for event in finished.json] == [("again", 12)]
    assert lockstep(*flags).stdout == finished.stdout
