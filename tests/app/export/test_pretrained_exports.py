"""What exports keep of a pretrained model's search, languages and prefixes."""

import dataclasses
import json
import re
import zipfile

import pytest
import yaml

from app.api import load
from app.commands import export
from app.config.pretrained import PrefixOptions
from app.config.run_options import RunOptions
from app.config.settings import Settings
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.importing import read_model
from app.runs.directory import Run
from app.runs.record import Tuning
from data_gen.base.errors import UserError
from data_gen.dataset import EvalSet
from tests.huggingface_models import PAIRS, Judge

SOURCES, TARGETS = map(list, zip(*PAIRS[:5], strict=True))


def imported(model, path, **languages):
    read_model(ModelFiles(str(model)), languages, PrefixOptions()).write_to(Run(path))
    return Run(path)


def exported_as(kind, run, folder, **flags):
    export.run(Settings({"output_dir": str(run.path), "export_dir": str(folder), "format": kind, **flags}, {*flags}))
    return (folder / "README.md").read_text(encoding="utf-8")


def test_transformers_searches_as_the_export_was_tuned_and_the_card_has_the_hubs_codes(
    published, tmp_path, monkeypatch
):
    run, folder = (
        imported(published("nllb"), tmp_path / "run", source_lang="eng_Latn", target_lang="German"),
        tmp_path / "hf",
    )
    options = RunOptions.of(run.options.flags() | {"tune_search": 5, "min_length": 0})
    tuning = Tuning({"alpha": 3.0, "penalty_ratio": 1.1, "no_repeat": 0}, "")  # As earlier releases tuned.
    run.write_record(dataclasses.replace(run.record, options=options, tuning=tuning), run.vocabulary)
    run.write_sets([EvalSet("dev", SOURCES, [TARGETS], run.directions[0])], [])
    with pytest.raises(UserError, match="no search with --beam_patience=2"):
        exported_as("huggingface", run, folder, beam_patience=2)
    card = exported_as("huggingface", run, folder)
    assert yaml.safe_load(card.split("---")[1])["language"] == ["en", "de"]

    config = json.loads((folder / "generation_config.json").read_bytes())
    assert config["length_penalty"] != 3.0
    search = {"alpha": config["length_penalty"], "no_repeat": config.get("no_repeat_ngram_size", 0)}
    limit = {"max_length_ratio": 0, "extra_length": 30}
    (folder / "generation_config.json").write_text(json.dumps(config | {"max_length": 32}))
    model = load(run.path, protect=False, beam_patience=1, penalty_ratio=None, **search, **limit)
    monkeypatch.chdir(folder)
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], example := {})
    assert [" ".join(text.split()) for text in example["translate"](SOURCES)] == model.translate(SOURCES)


@pytest.mark.parametrize("kind", ["nllb", "marian"])
def test_a_run_of_several_directions_and_its_export_write_each_as_transformers_does(published, tmp_path, kind):
    run, judge = imported(published(kind), tmp_path / "run", target_lang="de,fr"), Judge(published(kind))
    run.write_sets([EvalSet(f"dev.{each.target}", SOURCES, [TARGETS], each) for each in run.directions], [])
    model, found = load(run.path, protect=False, beam_size=1, min_length=0), []
    for language, code in (("de", "deu"), ("fr", "fra")):
        if kind == "nllb":
            judge.forced = {"forced_bos_token_id": judge.tokenizer.convert_tokens_to_ids(f"{code}_Latn")}
        else:
            judge.prefix = f">>{code}<< "
        found.append(judge.greedy(SOURCES))
        assert model.translate(SOURCES, target_lang=language) == found[-1]
    assert found[0] != found[1]
    card = exported_as("huggingface", run, tmp_path / "hf", target_lang="fr", beam_size=1)
    config = json.loads((tmp_path / "hf" / "generation_config.json").read_bytes())
    assert config.get("forced_bos_token_id") == judge.forced.get("forced_bos_token_id")
    assert (">>fra<< " in card) == (kind == "marian") and ">>deu<<" not in card


def test_argos_takes_one_token_before_each_side_and_no_more(published, tmp_path):
    exported_as("argos", imported(published("nllb"), tmp_path / "nllb"), tmp_path / "packages")
    with zipfile.ZipFile(tmp_path / "packages" / "translate-en_de.argosmodel") as archive:
        assert json.loads(archive.read("translate-en_de/metadata.json"))["target_prefix"] == "deu_Latn"
    with pytest.raises(UserError, match="Argos can put only one token"):
        exported_as("argos", imported(published("t5"), tmp_path / "t5"), tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
