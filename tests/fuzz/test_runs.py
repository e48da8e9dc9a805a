"""The JSON files of a run, edited or damaged."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.runs.directory import Run
from data_gen.base.errors import UserError
from tests.compatibility.sample import SAMPLES
from tests.data_gen.samples import seeded
from tests.fuzz.inputs import altered_json, damaged

ORIGINAL = SAMPLES / "run-1-dataset-1" / "run"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(ORIGINAL, tmp_path_factory.mktemp("fuzz") / "run")


@seeded(200)
@given(st.data(), st.sampled_from(["run.json", "sets.json"]))
def test_a_run_that_opens_has_usable_options_and_sets(folder, data, name):
    for each in ("run.json", "sets.json"):
        shutil.copy(ORIGINAL / each, folder)
    whole = (ORIGINAL / name).read_bytes()
    content = data.draw(st.just(whole) | damaged(whole) | altered_json(json.loads(whole)).map(str.encode))
    (folder / name).write_bytes(content)
    run = Run(folder)
    try:
        record, sets = run.record, run.sets("dev") + run.sets("test")
        options, scores = record.options, run.scores("dev")
    except UserError:
        assert content != whole
        return
    assert type(options.search.beam_size) is int and all(isinstance(language, str) for language in run.directions[0])
    for each in sets:
        assert run.hypotheses_path(each.name, 1).resolve().parent.parent == folder.resolve() / "eval"
        assert each.references and all(len(lines) == len(each.sources) for lines in each.references)
    assert content != whole or len(scores) == 1
