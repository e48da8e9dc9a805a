"""The packages, in the real Argos Translate."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from app.api import load
from app.commands import export
from app.config.settings import Settings
from app.export.argos_package import _codes
from app.export.argos_sentences import sentence_model
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.text.languages import Direction
from tests.compatibility.sample import SAMPLES

OFFLINE = "import socket; socket.socket.connect = socket.getaddrinfo = None\n"


def test_argos_installs_each_direction_and_translates_offline_as_the_model_does(tmp_path):
    run = Run(shutil.copytree(SAMPLES / "run-1-dataset-1-both-directions" / "run", tmp_path / "run"))
    folder = tmp_path / "packages"
    export.run(Settings({"output_dir": str(run.path), "export_dir": str(folder), "format": "argos", "alpha": 0.2}))
    example = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    english, german = (each.sources for each in run.sets("dev"))
    both = f"[translate({english!r}), [argos.translate(line, 'de', 'en') for line in {german!r}]]"
    done = subprocess.run(
        [sys.executable, "-I", "-c", f"{OFFLINE}{example}\nimport json; print(json.dumps({both}))"],
        env={"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        cwd=folder,
    )
    assert done.returncode == 0, done.stderr
    search = {"alpha": 0.2, "beam_patience": 1, "penalty_ratio": None, "no_repeat": 0, "beam_size": 4}
    for found, lines, source in zip(json.loads(done.stdout), (english, german), ("en", "de"), strict=True):
        expected = load(run.path, source_lang=source, protect=False, **search).translate(lines)
        assert sum(a != b for a, b in zip(found, expected, strict=True)) <= 1  # Argos cuts a loop off later.


def test_a_run_that_would_write_much_less_without_its_own_search_is_refused(trained, tmp_path):
    flags = {"output_dir": str(trained), "export_dir": str(tmp_path / "packages"), "format": "argos"}
    with pytest.raises(UserError, match="writes only"):
        export.run(Settings(flags | {"checkpoint": "200", "alpha": 10.0, "beam_patience": 16}))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "sentences",
    [
        ["It rains.", "Does it?", "Yes!", "Ärger folgt."],
        ["Dr. Smith and J. R. Ewing paid 3.50 on 1. May, e.g. at example.com. and left"],
        ["下雨了。", "是吗？", "是"],
        ["A"],
        ["This sentence is one of very many."] * 60,
    ],
)
def test_the_packaged_rule_splits_sentences_in_argoss_own_library(tmp_path, sentences):
    from minisbd import SBDetect

    (file := tmp_path / "sentences.onnx").write_bytes(sentence_model())
    assert SBDetect(str(file), use_gpu=False).sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    ("languages", "codes"),
    [("eng_Latn German", "en de"), ("pt-BR zho_Hant", "pb zt"), ("zh bzd", "zh bzd"), ("en-US en-GB", "en-us en-gb")],
)
def test_languages_get_the_codes_of_argos(languages, codes):
    assert list(_codes(Direction.of(*languages.split())).values()) == codes.split()
