import dataclasses
import re
import sys

import pytest

from app.commands import export
from app.config.decoding import SearchOptions
from app.config.model import ModelOptions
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
    source = Source(TrainedModel.open(run.path, "last"), SearchOptions(), Task(EN_DE), Run(trained).sets("test"))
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
    source = Source(TrainedModel.open(run.path, "last"), SearchOptions(), Task(EN_DE), [])
    export = CTranslate2Export(source, tmp_path, "float32")
    card = model_card("ctranslate2", source, scores=[], check="", **export.facts)
    monkeypatch.chdir(tmp_path)
    lines = ["A dog.", "", "The old dog sees the small cat in the garden today.", "A cat."]
    for translate in (example_of(card), lambda lines: export.translate(lines, None)):
        together = translate(lines)
        assert together == [translate([line])[0] for line in lines] and 0 < len(together[0]) < len(together[2])
    assert "bare model" in card


def test_an_export_keeps_a_tuned_ban_on_repeats_and_names_the_penalty_that_it_loses(
    trained, tmp_path, monkeypatch, caplog
):
    run = random_run(tmp_path / "run", Run(trained).vocabulary, {"tune_search": 20})  # It repeats itself.
    tuning = Tuning({"alpha": 2.0, "penalty_ratio": 1.1, "no_repeat": 2}, "")
    run.write_record(dataclasses.replace(run.record, tuning=tuning), run.vocabulary)
    run.write_sets([], [])
    export.run(settings_for(run.path, tmp_path / "export"))
    assert "cannot hold this run's length penalty (--alpha=2.0 --penalty_ratio=1.1)" in caplog.text

    def translated(**search):
        source = Source(TrainedModel.open(run.path, "last"), SearchOptions(**search), Task(EN_DE), [])
        return CTranslate2Export(source, tmp_path, "float32").translate(["A dog."], None)

    monkeypatch.chdir(tmp_path / "export")
    from_card = example_of((tmp_path / "export/README.md").read_text())(["A dog."])
    assert from_card == translated(no_repeat=2) != translated()
    assert translated(beam_size=1, no_repeat=2) == translated(beam_size=1)
