import json
import shutil
import subprocess
import sys

import pytest

from app.runs.directory import Run
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import UserError
from tests.corpora import ROOT
from tests.processes import refusal

FILES = ("model.bin", "config.json", "shared_vocabulary.json", "vocab.model", "record.json", "lockstep.json")


@pytest.fixture
def copy(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "export")


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_altered_or_missing_is_named(copy, name):
    whole = (copy / name).read_bytes()
    for content in (whole[: len(whole) // 2], b"\xff" + whole[1:], None):
        (copy / name).write_bytes(content) if content else (copy / name).unlink()
        with pytest.raises(UserError, match=name):
            TrainedModel.open(copy, "best")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["model.bin", "config.json", "vocab.model"], "from another program or an earlier Lockstep"),
        (["saved_model.pb"], "is a SavedModel"),
        (["translate-en_de.argosmodel"], "Argos packages"),
        (["config.json", "model.safetensors"], "`import_model` makes it one"),
        ([], "is not a run"),
    ],
)
def test_another_kind_of_model_is_named(tmp_path, files, message):
    for name in files:
        (tmp_path / name).touch()
    with pytest.raises(UserError, match=message):
        TrainedModel.open(tmp_path, "best")


def test_a_newer_format_and_another_checkpoint_are_refused(copy):
    assert TrainedModel.open(copy, "200").checkpoint.step == 200
    with pytest.raises(UserError, match="holds only step-200"):
        TrainedModel.open(copy, "400")
    (copy / "lockstep.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match=r"format 2.*Upgrade"):
        TrainedModel.open(copy, "best")


def test_what_needs_a_run_says_so(copy, corpus, tmp_path):
    before, other = sorted(copy.iterdir()), f"{tmp_path}/other"
    for arguments in (
        ("export", f"--output_dir={copy}", f"--export_dir={other}"),
        ("average", f"--output_dir={copy}"),
        (f"--warm_start_from={copy}", f"--train={corpus}/train", f"--output_dir={other}"),
    ):
        assert "is an export" in refusal(*arguments)
    refusal(f"--train={corpus}/train", f"--output_dir={copy}")
    assert sorted(copy.iterdir()) == before


def test_an_export_holds_none_of_the_users_sentences_or_paths(exported, trained, corpus):
    held = b"".join(file.read_bytes() for file in exported.iterdir()).decode(errors="replace")
    lines = [line for file in corpus.iterdir() for line in file.read_text(encoding="utf-8").splitlines()[:30]]
    assert any(line[:20] in "".join(Run(trained).record.data_summary) for line in lines)
    assert not [text for text in (*(line[:20] for line in lines), str(corpus), str(trained)) if text in held]


@pytest.mark.parametrize("command", ["translate", "evaluate"])
def test_an_export_is_used_without_tensorflow(exported, corpus, command):
    flag = f"--test={corpus}/three" if command == "evaluate" else f"--input={corpus}/three.en"
    arguments = [sys.executable, "-X", "importtime", "-m", "app.main", command, f"--output_dir={exported}", flag]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=ROOT)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and len(done.stdout.splitlines()) == (3 if command == "translate" else 1)
    assert "ctranslate2" in imported and not imported & {"tensorflow", "keras", "torch", "transformers", "matplotlib"}
