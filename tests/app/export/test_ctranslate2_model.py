import dataclasses
import re
import shutil
import sys
from pathlib import Path

import pytest

from app.api import load
from app.commands import export
from app.config.decoding import SearchOptions
from app.config.model import ModelOptions
from app.config.run_options import RunOptions
from app.config.settings import Settings
from app.export import ctranslate2_spec
from app.export.ctranslate2_model import CTranslate2Export
from app.export.exporting import model_card
from app.export.source import Source
from app.runs.directory import Run
from app.runs.record import Tuning
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import RunFailure, UserError
from data_gen.text.directions import Task
from tests.corpora import EN_DE
from tests.untrained_runs import random_run


def variants():
    """Each choice of each option, and then all at once, with unequal depths. A new option joins by itself."""
    changes = []
    for field in dataclasses.fields(ModelOptions):
        choices = (False, True) if isinstance(field.default, bool) else field.metadata["spec"].choices
        changes += [{field.name: choice} for choice in choices if choice != field.default]
    together = {name: value for change in changes for name, value in change.items()}
    return [*({**change, "encoder_layers": 2} for change in changes), {**together, "decoder_layers": 2}]


@pytest.mark.parametrize("options", variants(), ids=lambda options: "+".join(options))
def test_ctranslate2_computes_the_same_for_every_architecture(trained, tmp_path, options):
    run = random_run(tmp_path / "run", Run(trained).vocabulary, options)
    source = Source(
        TrainedModel.open(run.path, "last"), {EN_DE: SearchOptions()}, Task(EN_DE), Run(trained).sets("test")
    )
    found = CTranslate2Export(source, tmp_path, "float32").agreement()
    assert found.largest_gap < 1e-3 and found.same_text == found.pairs == 20


def settings_for(run, folder):
    return Settings({"output_dir": str(run), "export_dir": str(folder), "format": "ctranslate2"})


def test_an_export_that_fails_its_check_leaves_nothing(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(ctranslate2_spec._ACTIVATIONS, "relu", ctranslate2_spec._ACTIVATIONS["gelu"])
    with pytest.raises(RunFailure, match="differs from its source"):
        export.run(settings_for(trained, tmp_path / "export"))
    assert not list(tmp_path.iterdir())


def test_without_the_library_the_message_says_how_to_get_it(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(UserError, match=r"pip install '.\[ctranslate2\]'"):
        export.run(settings_for(trained, tmp_path / "export"))


def example_of(card):
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], example := {})
    return example["translate"]


def test_a_lines_text_does_not_depend_on_the_lines_beside_it(trained, tmp_path, monkeypatch):
    run = random_run(tmp_path / "run", Run(trained).vocabulary)  # It never ends a sentence, so the limit shows.
    source = Source(TrainedModel.open(run.path, "last"), {EN_DE: SearchOptions()}, Task(EN_DE), [])
    export = CTranslate2Export(source, tmp_path, "float32")
    card = model_card("ctranslate2", source, scores=[], check="", **export.facts)
    monkeypatch.chdir(tmp_path)
    lines = ["A dog.", "", "The old dog sees the small cat in the garden today.", "A cat."]
    for translate in (example_of(card), lambda lines: export.translate(lines, Task(EN_DE))):
        together = translate(lines)
        assert together == [translate([line])[0] for line in lines] and 0 < len(together[0]) < len(together[2])
    assert "bare model" in card


@pytest.mark.parametrize(
    "tuned",
    [
        {"alpha": 2.2, "beam_patience": 4, "penalty_ratio": None, "no_repeat": 2},
        {"alpha": 3.0, "beam_patience": 8, "penalty_ratio": 1.0, "repetition_penalty": 3.0},
        {"alpha": 3.0, "penalty_ratio": 1.1, "no_repeat": 0},  # As earlier releases tuned.
    ],
)
def test_an_export_and_its_card_keep_the_tuned_search(trained, tmp_path, monkeypatch, tuned):
    run = Run(shutil.copytree(trained, tmp_path / "run"))
    options = RunOptions.of(run.options.flags() | {"tune_search": 20})
    run.write_record(dataclasses.replace(run.record, options=options, tuning=Tuning(tuned, "")), run.vocabulary)
    export.run(Settings(settings_for(run.path, tmp_path / "export").given | {"checkpoint": "200"}))
    lines, bare = run.sets("test")[0].sources, {"protect": False, "split_sentences": False}
    expected = load(run.path, checkpoint="200", **bare).translate(lines)
    monkeypatch.chdir(tmp_path / "export")
    assert example_of(Path("README.md").read_text())(lines) == load(".", **bare).translate(lines) == expected
    assert load(".", alpha=0.6, beam_patience=0, no_repeat=0, **bare).translate(lines) != expected
