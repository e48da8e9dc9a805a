"""Damage in files too large to be hashed when a dataset is opened."""

import shutil

import numpy as np
import pytest

from app.config.training import BatchOptions
from app.inputs.pipeline import Split, build_pipeline
from app.inputs.plan import BatchPlan
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset, arrays
from data_gen.dataset.writer import DatasetWriter, workspace
from data_gen.storage.store import Store
from data_gen.text.directions import Directions, Task
from data_gen.vocabulary.sentence_piece import learn
from tests.corpora import EN_DE

PAIRS, LENGTH = 2_200_000, 4  # Each file has 17.6 MB.
IDS = np.tile(np.array([5, 6, 7, 1], "<u2"), PAIRS)
EVERY_BLOCK = np.arange(0, PAIRS, 256)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with workspace(Store(data_dir := tmp_path_factory.mktemp("large"))) as scratch:
        writer = DatasetWriter(data_dir, scratch, learn(["the dog runs"], 300, [], threads=1), Directions([EN_DE]))
        writer.add_corpus("train", Task(EN_DE), [[arrays.EncodedText(IDS, np.full(PAIRS, LENGTH))] * 2])
        writer.publish({"dev": [], "test": []})
    yield data_dir
    shutil.rmtree(data_dir)


@pytest.fixture
def data(original, tmp_path):
    yield shutil.copytree(original, tmp_path / "data")
    shutil.rmtree(tmp_path / "data")


def overwrite(data, name, content):
    (path,) = data.glob(f"*/{name}")
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 4)
        file.write(content)


def read_target(data):
    return Dataset.open(data).corpora[0].target.take(EVERY_BLOCK).ids.tolist()


def test_a_whole_dataset_is_read_without_a_pass_over_its_files(data, monkeypatch):
    monkeypatch.delattr(arrays, "scan")
    assert read_target(data) == [5, 6, 7, 1] * len(EVERY_BLOCK)


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("content", [b"\x09", bytes(1 << 20)], ids=["one byte", "zeros"])
@pytest.mark.parametrize("name", ["0.target.ids", "0.target.offsets"])
def test_damage_is_named_when_it_is_read(data, name, content, has_checksums):
    for path in [] if has_checksums else data.glob("*/*.crc32"):
        path.unlink()
    overwrite(data, name, content)
    with pytest.raises(UserError, match=rf"is damaged \({name} has changed\).*--rebuild"):
        read_target(data)


@pytest.mark.parametrize("spoil", [lambda _: b"", lambda content: bytes(len(content)), None])
def test_checksums_that_are_damaged_or_absent_are_made_again(data, spoil):
    before = {path: path.read_bytes() for path in data.glob("*/0.target.*.crc32")}
    for path, content in before.items():
        path.write_bytes(spoil(content)) if spoil else path.unlink()
    assert read_target(data) == [5, 6, 7, 1] * len(EVERY_BLOCK)
    assert len(before) == 2 and {path: path.read_bytes() for path in before} == before


def test_the_pipeline_gives_only_whole_batches_and_then_the_users_error(data, capfd):
    overwrite(data, "0.target.ids", np.random.default_rng(0).bytes(200_000))
    plan = BatchPlan(Dataset.open(data).corpora, BatchOptions(batch_tokens=64), seed=1)
    pipeline = build_pipeline(plan, plan.start(), Split.of(plan.rows, 1, None), range(1))
    with pytest.raises(UserError, match=r"0\.target\.ids has changed"):
        for _ in range(1000):
            assert set(next(pipeline).target.numpy()[..., 0, :].flat) == {5, 6, 7, 1}
    assert "Traceback" not in capfd.readouterr().err
