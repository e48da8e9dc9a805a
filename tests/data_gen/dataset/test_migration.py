"""Data folders that earlier releases stored."""

import json
import shutil
from pathlib import Path

import pytest

from data_gen.build.stages import ensure_vocabulary
from data_gen.dataset import Dataset
from tests.data_gen.samples import build, contents, make_pairs, options, write_corpus

SAMPLES = sorted(Path(__file__).parents[2].glob("compatibility/samples/*-dataset-[12]*/run/data"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.parents[1].name)
def test_an_old_dataset_is_reused_as_it_is_and_takes_a_new_set(sample, tmp_path):
    data = shutil.copytree(sample, tmp_path / "data")
    old = build(data)
    assert contents(data) == contents(sample)
    build(data, test=f"new={write_corpus(tmp_path / 'new', make_pairs(3))}")
    new = Dataset.open(data)
    assert (new.fingerprint, new.tasks, new.sets["dev"]) == (old.fingerprint, old.tasks, old.sets["dev"])
    assert [each.name for each in new.sets["test"]] == [each.name for each in old.sets["test"]] + [
        old.directions.name("new", each) for each in old.directions
    ]


def test_an_old_vocabulary_alone_is_not_learnt_again(tmp_path, caplog):
    flags = {"train": write_corpus(tmp_path / "train", make_pairs(20))}
    old = flags | {"repair": "none", "filter": False}
    record = ensure_vocabulary(options(**old), old, tmp_path / "data").with_name("vocab.recipe.json")
    stored = json.loads(record.read_text())
    for name in ("repair", "hold_out", "both_directions", "filter", "strip_accelerators"):
        del stored["recipe"]["options"][name]
    record.write_text(json.dumps(stored))
    caplog.clear()
    with caplog.at_level("INFO"):
        build(tmp_path / "data", **flags)
    assert "Learning" not in caplog.text
