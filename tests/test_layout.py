import shutil
import subprocess
import sys

import pytest

from app import commands
from tests.corpora import ROOT


def test_no_file_or_folder_shadows_a_standard_module():
    paths = [path for top in ("app", "data_gen", "tests") for path in (ROOT / top).rglob("*")]
    assert not [path for path in paths if path.name.removesuffix(".py") in sys.stdlib_module_names]


def run_and_list_imports(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "app.main", *arguments], capture_output=True, text=True, cwd=ROOT
    )
    return done, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_lists_every_command_without_importing_tensorflow():
    done, imported = run_and_list_imports("--help")
    assert done.returncode == 0
    assert all(name in done.stdout for name in commands.all_commands())
    assert "numpy" in imported
    assert "tensorflow" not in imported


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["train", "--help"], 0, "--batch_tokens=2048"),
        (["--dropout=2"], 2, "--dropout=2.0 is not allowed"),
        (["--output_dir={tmp}/run", "--train={tmp}/absent"], 2, "absent"),
        (["--output_dir=hdfs://host/run"], 2, "is a URL"),
        (["trian"], 2, "Did you mean train?"),
        (["status", "{run}"], 0, "finished"),
        (["inspect", "--output_dir={run}"], 0, '"weights_sha256"'),
        (["inspect", "--output_dir={run}", "--split=train", "--limit=1"], 0, "\t"),
        (["--output_dir={run}", "--train_steps=600"], 0, "already finished"),
    ],
)
def test_what_needs_no_model_does_not_import_tensorflow(arguments, code, text, tmp_path, trained):
    run = shutil.copytree(trained, tmp_path / "copy")
    done, imported = run_and_list_imports(*(argument.format(tmp=tmp_path, run=run) for argument in arguments))
    assert done.returncode == code
    assert text in done.stdout + done.stderr
    assert "tensorflow" not in imported
