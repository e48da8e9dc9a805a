import errno
import hashlib
import json
import os

import pytest

from data_gen.base.errors import UserError
from data_gen.dataset import Dataset, EvalSet, check_set_name
from data_gen.dataset.arrays import EncodedText
from data_gen.dataset.writer import DatasetWriter, id_type, workspace
from data_gen.storage.store import Store
from data_gen.text.directions import Directions, Task
from data_gen.text.languages import Direction
from data_gen.vocabulary.sentence_piece import learn
from tests.data_gen.disk_events import disk_events
from tests.data_gen.samples import build, contents, make_pairs, write_corpus

EN_FR = Direction.of("en", "fr")
DEV = EvalSet("dev", ["a", ""], [["x ", "y"]], EN_FR)


def write_dataset(data_dir, vocabulary, corpora, dev_sets):
    """Stores ids directly, as an importer does."""
    with workspace(Store(data_dir)) as scratch:
        writer = DatasetWriter(data_dir, scratch, vocabulary, Directions([EN_FR]))
        for name, pairs in corpora.items():
            sides = [EncodedText.of(rows, id_type(vocabulary)) for rows in zip(*pairs, strict=True)]
            writer.add_corpus(name, Task(EN_FR), [sides])
        writer.publish({"dev": dev_sets, "test": []})
    return Dataset.open(data_dir)


@pytest.fixture(scope="module")
def vocabulary():
    return learn(["the dog runs"], 300, [], threads=1)


@pytest.fixture
def dataset(tmp_path, vocabulary):
    corpora = {"z": [([5, 6, 1], [7, 1]), ([1], [8, 9, 9, 1])], "a": iter([([4, 1], [3, 1])])}
    return write_dataset(tmp_path / "data", vocabulary, corpora, [DEV])


def test_ids_are_stored_flat_and_in_order(dataset):
    first, second = Dataset.open(dataset.path).corpora
    assert (first.name, len(first), second.name) == ("z", 2, "a")
    assert (first.source.ids.tolist(), first.source.offsets.tolist()) == ([5, 6, 1, 1], [0, 3, 4])
    assert (first.target[-1].tolist(), first.target.longest) == ([8, 9, 9, 1], 4)
    assert not first.source.ids.flags.writeable
    assert dataset.sets["dev"] == [DEV]


def test_the_fingerprint_comes_from_the_ids_not_from_names_or_sets(tmp_path, vocabulary):
    def fingerprint(folder, name, pair, sets):
        return write_dataset(tmp_path / folder, vocabulary, {name: [pair]}, sets).fingerprint

    first = fingerprint("1", "a", ([5, 1], [6, 1]), [])
    assert first == fingerprint("2", "b", ([5, 1], [6, 1]), [DEV]) != fingerprint("3", "a", ([6, 1], [5, 1]), [])


def test_an_imported_dataset_opens_takes_sets_and_is_never_overwritten(dataset, tmp_path):
    text = write_corpus(tmp_path / "c", make_pairs(3), ["en", "fr"])
    assert build(dataset.path, test=text).sets["test"][0].sources[0] == make_pairs(3)[0][0]
    with pytest.raises(UserError, match="imported"):
        build(dataset.path, train=text)


@pytest.mark.parametrize("pattern", ["manifest.json", "set-*", "*/vocab.model", "*/0.source.ids", "*/1.target.offsets"])
def test_a_file_that_was_cut_short_is_noticed(dataset, pattern):
    [path] = dataset.path.glob(pattern)
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(UserError, match=r"is damaged.*--rebuild"):
        Dataset.open(dataset.path)


def test_a_changed_id_is_noticed(dataset):
    [path] = dataset.path.glob("*/0.source.ids")
    path.write_bytes(b"\x09" + path.read_bytes()[1:])
    with pytest.raises(UserError, match=r"0\.source\.ids has changed"):
        Dataset.open(dataset.path)


@pytest.mark.parametrize("name", ["../../x", "..", "", "a\0b", "语" * 90])
def test_a_set_name_must_be_one_folder_name(name):
    check_set_name("语" * 85)
    with pytest.raises(UserError, match="one folder name"):
        check_set_name(name)


def test_a_set_name_that_is_too_long_is_refused_before_anything_is_built(tmp_path):
    text = write_corpus(tmp_path / "c", make_pairs(3))
    with pytest.raises(UserError, match="at most 255 bytes"):
        build(tmp_path / "data", train=text, dev=f"{'语' * 90}={text}")
    assert not (tmp_path / "data").exists()


def test_a_stored_set_cannot_name_a_place_outside_a_run(dataset):
    dataset.manifest["dev"][0]["name"] = "../../x"
    (dataset.path / "manifest.json").write_text(json.dumps(dataset.manifest))
    with pytest.raises(UserError, match=r"is damaged.*dev\[0\]\.name"):
        Dataset.open(dataset.path)


@pytest.mark.parametrize("text", [{"sources": [1], "references": [["x"]]}, {"sources": ["a"], "references": [[]]}])
def test_a_stored_set_of_the_wrong_shape_is_refused_even_with_the_right_hash(dataset, text):
    (entry,), content = dataset.manifest["dev"], json.dumps(text).encode()
    (dataset.path / entry["file"]).write_bytes(content)
    entry["sha256"] = hashlib.sha256(content).hexdigest()
    (dataset.path / "manifest.json").write_text(json.dumps(dataset.manifest))
    with pytest.raises(UserError, match="is damaged"):
        Dataset.open(dataset.path)


def test_a_new_dataset_is_on_the_disk_before_the_old_one_is_deleted(dataset, vocabulary):
    with disk_events() as events:
        new = write_dataset(
            dataset.path, vocabulary, {"b": [([5, 1], [6, 1])]}, [EvalSet("dev", ["b"], [["y"]], EN_FR)]
        )
    before = events[: next(place for place, (kind, _) in enumerate(events) if kind == "delete")]
    files = [path for path in new.path.rglob("[!.]*") if path.is_file()]
    assert len(files) == 7
    for path in files:
        place = before.index(("rename", path))
        assert (before[place - 1][0], before[place + 1]) == ("sync", ("sync", path.parent))


def test_an_absent_or_newer_dataset_is_explained(dataset, tmp_path):
    with pytest.raises(UserError, match="no dataset in"):
        build(tmp_path / "absent")
    (dataset.path / "manifest.json").write_text(json.dumps({**dataset.manifest, "format": 99}))
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        build(dataset.path, replace=True, train=write_corpus(tmp_path / "c", make_pairs(3)))


def test_a_read_only_dataset_can_be_used_with_a_new_set(dataset, tmp_path, monkeypatch):
    dev = write_corpus(tmp_path / "c", make_pairs(3), ["en", "fr"])
    (dataset.path / ".use.lock").unlink()
    before = contents(dataset.path)

    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    with monkeypatch.context() as patch:  # Permissions would not stop root.
        patch.setattr(os, "open", refuse)
        patch.setattr(os, "access", lambda *_: False)
        opened = build(dataset.path, dev=dev)
        with opened.in_use():
            assert len(opened.sets["dev"][0].sources) == 3
    assert contents(dataset.path) == before
