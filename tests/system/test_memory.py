"""A run that trains with matches: it is as exact as any other, and ends with a confidence."""

import shutil

import pytest

from app.api import load
from app.runs.directory import Run
from tests.clusters import finish, start_cluster
from tests.processes import TEST_FLAGS, lockstep, refusal
from tests.runs_on_disk import assert_same_training, weights_hash


@pytest.fixture
def flags(corpus):
    data = [f"--train={corpus}/train", "--limit=1000", "--hold_out=120"]
    search = ["--max_length_ratio=1", "--eval_every=0"]
    return [TEST_FLAGS, *data, *search, "--with_matches=0.6", "--join_sentences=0.2", "--activation=swiglu"]


@pytest.fixture
def matched(made_once, flags):
    return made_once("matched", lambda path: lockstep(*flags, "--train_steps=12", f"--output_dir={path}"))


def test_a_restart_that_lost_the_stored_matches_gives_the_same_bits(flags, matched, tmp_path):
    lockstep(*flags, "--train_steps=5", "--fit_confidence=0", f"--output_dir={tmp_path}")
    assert Run(tmp_path).record.confidence is None
    next(tmp_path.glob("data/train-*/matches-*.npz")).unlink()
    assert "--with_matches was 0.6" in refusal("--with_matches=0.5", "--train_steps=12", f"--output_dir={tmp_path}")
    lockstep("--train_steps=12", "--fit_confidence=1000", f"--output_dir={tmp_path}")
    assert weights_hash(tmp_path) == weights_hash(matched)
    # So young a model may finish no sentence, which leaves nothing to fit the weights to.
    assert sum(band["sentences"] for band in Run(tmp_path).record.confidence.bands["held_out"]) == 80


def test_two_workers_make_the_same_updates(flags, matched, tmp_path):
    finish(start_cluster(*flags, "--train_steps=12", f"--output_dir={tmp_path}", worker=2))
    assert_same_training(tmp_path, matched)
    assert Run(tmp_path).record.confidence.bands["held_out"]


def test_scores_with_a_memory_come_by_band_and_are_not_compared_with_those_of_training(matched, corpus, tmp_path):
    for language in ("en", "de"):
        lines = (corpus / f"test.{language}").read_text(encoding="utf-8").splitlines(keepends=True)
        (tmp_path / f"memory.{language}").write_text("".join(lines[:5]), encoding="utf-8")
    given = [f"--test={corpus}/test", f"--memory={tmp_path}/memory"]
    (event,) = lockstep("evaluate", f"--output_dir={matched}", *given).json
    exact, *others = event["bands"]
    assert (exact["band"], exact["sentences"], exact["chrf"]) == ("100%", 5, 100)
    assert sum(each["sentences"] for each in others) == 15
    assert "basis" not in event
    rows = lockstep("compare", f"--runs={matched}", f"--runs={matched}:last", *given).json
    assert [row["bands"] for row in rows] == [event["bands"]] * 2


def test_an_export_has_the_confidence_and_takes_a_memory_but_holds_none(matched, corpus, tmp_path):
    run = shutil.copytree(matched, tmp_path / "run")
    lockstep(f"--output_dir={run}", "--train_steps=300", "--max_length_ratio=2")
    lockstep("export", f"--output_dir={run}", "--format=ctranslate2", f"--export_dir={tmp_path}/export")
    source, target = (
        (corpus / f"train.{each}").read_text(encoding="utf-8").partition("\n")[0] for each in ("en", "de")
    )
    assert not any(target.encode() in file.read_bytes() for file in (tmp_path / "export").rglob("*") if file.is_file())
    (exact,), (near,) = load(tmp_path / "export", memory=[corpus / "train"]).n_best([source, f"{source} Yes."])
    assert (exact.text, exact.match.similarity) == (target, 1)
    assert 0.5 <= near.match.similarity < 1
    assert 0 <= near.confidence <= 1
