import itertools
import json
import shutil

import numpy as np
import pytest

from app.runs.directory import Run
from data_gen.dataset import Dataset
from tests.clusters import finish, start_cluster
from tests.processes import TEST_FLAGS, lockstep, refusal
from tests.runs_on_disk import assert_same_training, events, weights_hash


def test_fine_tuning_starts_from_the_parent_and_shows_what_is_gained_and_forgotten(trained, corpus, tmp_path):
    # The new domain ends every sentence with an exclamation mark.
    for name in ("train", "test"):
        (tmp_path / f"{name}.en").write_bytes((corpus / f"{name}.en").read_bytes())
        (tmp_path / f"{name}.de").write_bytes((corpus / f"{name}.de").read_bytes().replace(b".\n", b"!\n"))
    parent_before, child = weights_hash(trained, "best"), tmp_path / "child"
    sets = (f"--train={tmp_path}/train", f"--dev=new={tmp_path}/test", f"--dev=old={corpus}/dev")
    steps = ("--train_steps=30", "--batch_tokens=512", "--optimizer=adam", "--learning_rate=0.005", "--warmup_steps=5")
    lockstep(f"--warm_start_from={trained}", f"--output_dir={child}", *sets, *steps, "--log_every=5", "--noreplay")

    scores = {(event["set"], event["step"]): event for event in events(child, "eval")}
    parent = next(e for e in events(trained, "eval") if e["step"] == Run(trained).checkpoint("best").step)
    assert scores["old", 0]["bleu"] == parent["bleu"] and scores["old", 0]["loss"] == pytest.approx(parent["loss"])
    assert scores["new", 30]["bleu"] > scores["new", 0]["bleu"] + 5
    assert scores["old", 30]["bleu"] < scores["old", 0]["bleu"] - 5
    assert events(child, "train")[0]["step"] == 5
    assert weights_hash(child, 0) == weights_hash(trained, "best") == parent_before
    assert Run(child).vocabulary.sha256 == Run(trained).vocabulary.sha256


def test_corrections_are_learnt_and_the_rest_is_kept_with_no_further_flag(trained, corpus, tmp_path):
    sources, targets = ((corpus / f"three.{side}").read_text().splitlines() for side in ("en", "de"))
    sources[0] = "Der König"
    corrected = [sources[0], *(f"Also {target[0].lower()}{target[1:]}" for target in targets[1:])]
    (tmp_path / "new.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in zip(sources, corrected, strict=True)))
    child = f"--output_dir={tmp_path}/child"
    lockstep(f"--warm_start_from={trained}", f"--train={tmp_path}/new.tsv", child)
    kept = lockstep("translate", child, "--output_format=jsonl", stdin="\n".join(sources)).stdout.splitlines()
    assert [json.loads(line)["translations"][0]["match"]["target"] for line in kept] == corrected
    (tmp_path / "child" / "corrections.json").unlink()  # The model has learnt them too.
    assert lockstep("translate", child, stdin="\n".join(sources)).stdout.splitlines() == corrected
    before, *_, after = events(tmp_path / "child", "eval")
    assert (before["step"], after["set"]) == (0, "parent.dev") and after["chrf"] > before["chrf"] - 3


def test_a_dataset_with_another_vocabulary_is_refused(trained, dataset, tmp_path):
    message = refusal(f"--warm_start_from={trained}", f"--data_dir={dataset}", f"--output_dir={tmp_path}")
    assert "another vocabulary" in message and not Run(tmp_path).steps()


def test_another_architecture_is_refused(trained, corpus, tmp_path):
    message = refusal(TEST_FLAGS, f"--warm_start_from={trained}", f"--train={corpus}/train", f"--output_dir={tmp_path}")
    assert "--hidden_size was 48 and is now 32" in message and not Run(tmp_path).steps()


def test_frozen_weights_keep_their_bits_through_a_restart_and_on_two_workers(trained, corpus, tmp_path):
    data = shutil.copytree(trained / "data", tmp_path / "data")
    flags = [f"--warm_start_from={trained}", f"--data_dir={data}", f"--dev={corpus}/three", "--test="]
    flags += ["--freeze=embedding", "--freeze=encoder", "--optimizer=adam", "--relative_learning_rate=0.01"]
    flags += ["--ema_decay=0.9", "--warmup_steps=2", "--batch_tokens=256", "--beam_size=1", "--log_every=1"]
    flags += ["--schedule=inverse_sqrt"]
    straight, resumed, shared = (tmp_path / name for name in ("straight", "resumed", "shared"))
    lockstep(*flags, "--train_steps=4", f"--output_dir={straight}")
    lockstep(*flags, "--train_steps=2", f"--output_dir={resumed}")
    lockstep("--train_steps=4", f"--output_dir={resumed}")
    finish(start_cluster(*flags, "--train_steps=4", "--micro_batches=2", f"--output_dir={shared}", worker=2))

    assert weights_hash(resumed) == weights_hash(straight)
    assert_same_training(shared, straight)
    parent = Run(trained).checkpoint("best").inference_weights()
    for run, part in itertools.product((resumed, shared), ("weights", "ema")):
        after = Run(run).checkpoint("last").read(part)
        changed = {name for name in parent if not np.array_equal(parent[name], after[name])}
        assert changed == {name for name in parent if name.startswith("decoder")}
    slots = Run(resumed).checkpoint("last").read("optimizer")
    assert [name for name in slots if "/decoder" not in name] == ["adam/updates"]


def test_freezing_is_refused_for_an_unknown_part_and_for_random_weights(trained, corpus, tmp_path):
    flags = (f"--train={corpus}/train", f"--output_dir={tmp_path}/run")
    assert "embedding, encoder, " in refusal(*flags, f"--warm_start_from={trained}", "--freeze=embeddings")
    assert "Add --warm_start_from" in refusal(*flags, "--freeze=embedding")
    assert not (tmp_path / "run").exists()


def _in_other_letters(corpus, folder):
    """The corpus with a target language that no vocabulary fits."""
    for name in ("train", "three"):
        lines = (corpus / f"{name}.de").read_text(encoding="utf-8").translate(str.maketrans("enrsia", "ëkжtui"))
        (folder / f"{name}.bzd").write_text(lines, encoding="utf-8")
        shutil.copy(corpus / f"{name}.en", folder)
    return [f"--train={folder}/train", f"--dev={folder}/three", "--target_lang=bzd", "--limit=600", "--beam_size=1"]


@pytest.mark.slow
def test_a_badly_fitting_vocabulary_is_reported_and_an_extended_one_learns_the_language(trained, corpus, tmp_path):
    flags, run = [f"--warm_start_from={trained}", *_in_other_letters(corpus, tmp_path)], tmp_path / "run"
    warned = lockstep(*flags, "--batch_tokens=1", f"--output_dir={tmp_path}/plain", code=2).stderr
    assert "--batch_tokens=1 cannot hold" in warned
    (warning,) = Dataset.open(tmp_path / "plain" / "data").manifest["warnings"]
    assert "fits the bzd text badly" in warning and "--extend_vocabulary=2000" in warning

    flags += ["--extend_vocabulary=2000", "--extend_vocabulary=bzd:de", "--trim_vocabulary", f"--output_dir={run}"]
    flags += ["--corpus_tag=train:bzd", "--corpus_tag=dev:bzd", "--batch_tokens=512", "--warmup_steps=10"]
    lockstep(*flags, "--train_steps=50")
    assert "--extend_vocabulary was 2000, bzd:de and is now 9" in refusal(
        "--extend_vocabulary=9", f"--output_dir={run}"
    )
    assert "Resuming from step 50" in lockstep(*flags, "--train_steps=120").stderr
    first, *_, last = events(run, "eval")
    assert first["bleu"] < 10 and last["bleu"] > 50 and Run(run).record.data_warnings == []
    assert "▁<bzd>" in Run(run).vocabulary.pieces()
    lockstep("export", f"--output_dir={run}", "--format=ctranslate2", "--source_tag=bzd", f"--export_dir={run}/ct2")


@pytest.mark.slow
def test_a_pretrained_model_learns_a_new_language_untuned_and_resumes_exactly(published, corpus, tmp_path):
    flags = [f"--warm_start_from={published('nllb')}", *_in_other_letters(corpus, tmp_path), "--decay_steps=20"]
    flags += ["--extend_vocabulary=300", "--extend_vocabulary=bzd:de", "--trim_vocabulary", "--log_every=5"]
    lockstep(*flags, f"--output_dir={tmp_path}/straight")
    lockstep(*flags, "--train_steps=10", "--dev=", f"--output_dir={tmp_path}/resumed")
    lockstep("--train_steps=20", f"--output_dir={tmp_path}/resumed")
    assert weights_hash(tmp_path / "resumed", 20) == weights_hash(tmp_path / "straight")
    first, last = events(tmp_path / "straight", "eval")
    assert last["loss"] < first["loss"]
