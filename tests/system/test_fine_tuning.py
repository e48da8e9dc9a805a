import pytest

from app.runs.directory import Run
from tests.processes import TEST_FLAGS, lockstep, refusal
from tests.runs_on_disk import events, weights_hash


def test_fine_tuning_starts_from_the_parent_and_shows_what_is_gained_and_forgotten(trained, corpus, tmp_path):
    # The new domain ends every sentence with an exclamation mark.
    for name in ("train", "test"):
        (tmp_path / f"{name}.en").write_bytes((corpus / f"{name}.en").read_bytes())
        (tmp_path / f"{name}.de").write_bytes((corpus / f"{name}.de").read_bytes().replace(b".\n", b"!\n"))
    parent_before, child = weights_hash(trained, "best"), tmp_path / "child"
    sets = (f"--train={tmp_path}/train", f"--dev=new={tmp_path}/test", f"--dev=old={corpus}/dev")
    steps = ("--train_steps=30", "--batch_tokens=512", "--optimizer=adam", "--learning_rate=0.005", "--warmup_steps=5")
    lockstep(f"--warm_start_from={trained}", f"--output_dir={child}", *sets, *steps, "--log_every=5")

    scores = {(event["set"], event["step"]): event for event in events(child, "eval")}
    parent = next(e for e in events(trained, "eval") if e["step"] == Run(trained).checkpoint("best").step)
    assert scores["old", 0]["bleu"] == parent["bleu"] and scores["old", 0]["loss"] == pytest.approx(parent["loss"])
    assert scores["new", 30]["bleu"] > scores["new", 0]["bleu"] + 5
    assert scores["old", 30]["bleu"] < scores["old", 0]["bleu"] - 5
    assert events(child, "train")[0]["step"] == 5
    assert weights_hash(child, 0) == weights_hash(trained, "best") == parent_before
    assert Run(child).vocabulary.sha256 == Run(trained).vocabulary.sha256


def test_a_dataset_with_another_vocabulary_is_refused(trained, dataset, tmp_path):
    message = refusal(f"--warm_start_from={trained}", f"--data_dir={dataset}", f"--output_dir={tmp_path}")
    assert "another vocabulary" in message and not Run(tmp_path).steps()


def test_another_architecture_is_refused(trained, corpus, tmp_path):
    message = refusal(TEST_FLAGS, f"--warm_start_from={trained}", f"--train={corpus}/train", f"--output_dir={tmp_path}")
    assert "--hidden_size was 48 and is now 32" in message and not Run(tmp_path).steps()
