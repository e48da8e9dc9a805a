import gzip
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from data_gen.base.errors import UserError
from data_gen.build import stages as build_module
from data_gen.build.stages import ensure_vocabulary
from data_gen.dataset import Dataset
from data_gen.download import catalogue
from data_gen.storage import atomic
from tests.data_gen.samples import build, contents, make_pairs, options, stored_pairs, write_corpus

PAIRS, OTHERS = make_pairs(60), make_pairs(20, start=500)


@pytest.fixture
def train(tmp_path):
    return write_corpus(tmp_path / "train", PAIRS)


@pytest.fixture
def other(tmp_path):
    return write_corpus(tmp_path / "other", OTHERS)


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def vocab(data_dir, **flags):
    return ensure_vocabulary(options(**flags), flags, data_dir)


def test_a_built_dataset_needs_no_flags_and_is_not_touched(data, train, other):
    first = build(data, train=train, dev=other, source_lang="de", target_lang="en", max_length=99)
    written = (data / "manifest.json").stat().st_mtime_ns
    for flags in ({}, {"train": train, "dev": other}, {"seed": 5}, {"train": train, "seed": 5}):
        again = build(data, **flags)
        assert (again.fingerprint, again.directions[0].source, again.sets["dev"]) == (
            first.fingerprint,
            "de",
            first.sets["dev"],
        )
    assert (data / "manifest.json").stat().st_mtime_ns == written


def test_the_same_text_in_another_form_is_the_same_dataset(tmp_path, data, train):
    table = tmp_path / "table.csv.gz"
    table.write_bytes(gzip.compress("".join(f"{t};{s}\r\n" for s, t in [("en", "de"), *PAIRS]).encode("utf-16")))
    fingerprint = build(data, train=train).fingerprint
    assert build(data, train=table).fingerprint == build(tmp_path / "new", train=table).fingerprint == fingerprint


def test_a_corpus_that_changed_under_its_name_is_never_served_stale(tmp_path, data, train):
    build(data, train=train)
    before, state = contents(data), (tmp_path / "train.de").stat()
    (tmp_path / "train.de").write_bytes((tmp_path / "train.de").read_bytes().replace(b"Hund", b"Hase", 1))
    os.utime(tmp_path / "train.de", ns=(state.st_atime_ns, state.st_mtime_ns))
    with pytest.raises(UserError, match=r"text of corpus train .* has changed.*--data_dir.*datagen --rebuild"):
        build(data, train=train)
    assert contents(data) == before
    assert "Hase" in str(stored_pairs(build(data, replace=True, train=train)))
    assert len(list(data.glob("train-*"))) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"vocab_size": 300}, "--vocab_size was 8000 and is now 300"),
        ({"limit": 5}, "--limit was unset and is now 5"),
        ({"keep_copies": True}, "--keep_copies was false and is now true"),
        ({"corpus_tag": "train:bt"}, "--corpus_tag of train was unset and is now bt"),
        ({"target_lang": "fr"}, "--target_lang was de and is now fr"),
    ],
)
def test_a_changed_option_is_named(data, train, flags, message):
    build(data, train=train)
    with pytest.raises(UserError, match=message):
        build(data, **flags)


def test_the_seed_matters_only_where_it_chose_the_sample(tmp_path, data, train):
    assert build(tmp_path / "1", train=train).fingerprint == build(tmp_path / "2", train=train, seed=2).fingerprint
    assert build(data, train=train, vocab_sample=9).fingerprint == build(data, seed=2).fingerprint
    with pytest.raises(UserError, match="--seed was 1 and is now 2"):
        build(data, train=train, seed=2)


def test_a_corpus_that_changes_while_it_is_read_is_refused(tmp_path, data, train, monkeypatch):
    encode = build_module.encode_corpora

    def change_then_encode(*arguments):
        write_corpus(tmp_path / "train", OTHERS)
        return encode(*arguments)

    monkeypatch.setattr(build_module, "encode_corpora", change_then_encode)
    with pytest.raises(UserError, match="changed while it was being read"):
        build(data, train=train)


def test_a_failed_rebuild_leaves_the_old_dataset_whole(tmp_path, data, train, other, monkeypatch):
    build(data, train=train)
    before = contents(data)
    with pytest.raises(UserError, match="60 lines but"):
        build(data, replace=True, train=f"{train}.en,{other}.de")
    assert contents(data) == before

    def fill_the_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(atomic, "write_json", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        build(data, replace=True, train=other)
    assert stored_pairs(Dataset.open(data)) == PAIRS


def test_a_rebuild_mends_a_damaged_dataset(data, train):
    build(data, train=train)
    before = contents(data)
    next(data.glob("*/0.source.ids")).write_bytes(b"")
    build(data, replace=True, train=train)
    assert contents(data) == before


def test_a_dataset_in_use_is_not_replaced(data, train, other):
    dataset = build(data, train=train)
    with dataset.in_use(), dataset.in_use(), pytest.raises(UserError, match="in use by a running job"):
        build(data, replace=True, train=other)
    build(data, replace=True, train=other)
    with pytest.raises(UserError, match="has just been replaced"), dataset.in_use():
        pass


def test_jobs_that_build_at_once_never_mix_their_data(data, train, other):
    with ThreadPoolExecutor(4) as threads:
        jobs = [threads.submit(build, data, train=spec) for spec in (train, other, train, other)]
    winners = [stored_pairs(job.result()) for job in jobs if not job.exception()]
    assert winners in ([PAIRS] * 2, [OTHERS] * 2)
    assert all("has changed" in str(job.exception()) for job in jobs if job.exception())


def test_foreign_files_are_never_deleted_or_overwritten(tmp_path, data, train, other):
    data.mkdir()
    (data / "train-notes.txt").write_text("mine")
    build(data, train=train)
    build(data, replace=True, train=other)
    assert (data / "train-notes.txt").read_text() == "mine"
    for name in ("manifest.json", "vocab.model"):
        (folder := tmp_path / name).mkdir()
        (folder / name).write_text("mine")
        with pytest.raises(UserError, match="another --data_dir"):
            build(folder, replace=True, train=train)
        assert contents(folder) == {name: b"mine"}


def test_a_set_added_later_is_stored_and_only_warns_about_overlap(tmp_path, data, train, other):
    first = build(data, train=train, dev=f"old={other}", corpus_tag="train:t")
    leaky = write_corpus(tmp_path / "leaky", [OTHERS[0], (PAIRS[7][0], "x"), ("a", PAIRS[9][1])])
    later = build(data, dev=f"new={leaky}", corpus_tag="new:t")
    assert [(each.name, each.tag) for each in later.sets["dev"]] == [("new", "t")]
    assert later.fingerprint == first.fingerprint
    assert "Set new overlaps the training data in 2 of its 3 sentences" in later.summary()[-1]
    assert [each.name for each in build(data).sets["dev"]] == ["old", "new"]
    assert build(data, dev=f"new={leaky}").sets["dev"] == later.sets["dev"]
    assert build(data, dev=[]).sets["dev"] == []
    rebuilt = build(data, replace=True, train=train)
    assert (len(rebuilt.corpora[0]), rebuilt.manifest["warnings"]) == (58, [])


def test_vocab_then_datagen_gives_the_bytes_of_datagen_alone(tmp_path, data, train):
    model = vocab(data, train=train, vocab_size=320)
    assert not Dataset.exists(data)
    assert build(data, train=train).vocabulary.content == model.read_bytes()
    build(tmp_path / "direct", train=train, vocab_size=320)
    assert contents(data) == contents(tmp_path / "direct")
    assert vocab(data) == model


@pytest.mark.parametrize("flag", ["keep_copies", "dev"])
def test_a_vocabulary_of_other_cleaning_is_learnt_again(tmp_path, data, flag, caplog):
    train = write_corpus(tmp_path / "c", [*PAIRS, ("copy copy", "copy copy"), ("zebra zebra", "Zebra Zebra")])
    dev = write_corpus(tmp_path / "dev", [("zebra zebra", "x")])
    flags = {"train": train, flag: dev if flag == "dev" else True}
    earlier, direct = vocab(data, train=train).read_bytes(), build(tmp_path / "direct", **flags)
    shutil.copytree(data, tmp_path / "again")
    assert vocab(tmp_path / "again", **flags).read_bytes() == direct.vocabulary.content != earlier
    assert caplog.text.count("learnt again") == 1
    for folder in (data, tmp_path / "again"):
        assert contents(build(folder, **flags).path) == contents(direct.path)
    assert caplog.text.count("learnt again") == 2


@pytest.fixture
def swapped(tmp_path):
    return write_corpus(tmp_path / "swapped", [pair[::-1] for pair in make_pairs(20, start=500)])


def test_a_set_added_later_is_checked_for_swapped_languages(data, train, other, swapped):
    build(data, train=train)
    with pytest.raises(UserError, match=r"^Set dev is refused, .* swapped against those of corpus train\."):
        build(data, dev=swapped)
    assert build(data, dev=other).manifest["warnings"] == []


def test_a_set_may_have_the_name_of_a_corpus_and_then_has_its_tag(data, train, other, swapped):
    dataset = build(data, train=f"new={train}", dev=f"new={other}", corpus_tag="new:t")
    assert (dataset.corpora[0].name, dataset.sets["dev"][0].name, dataset.sets["dev"][0].tag) == ("new", "new", "t")
    with pytest.raises(UserError, match=r"^Set new is refused, .* swapped against those of corpus new\."):
        build(data, dev=f"new={swapped}")


def test_a_vocabulary_of_other_text_is_used_only_on_request(data, train, other):
    model = vocab(data, train=other)
    content = model.read_bytes()
    with pytest.raises(UserError, match="--vocab_file="):
        build(data, train=train)
    assert build(data, train=train, vocab_file=str(model)).vocabulary.content == content


def test_corpora_keep_flag_order_and_their_tags(data, train, other):
    dataset = build(data, train=[f"real={train}", f"back={other}"], corpus_tag="back:<bt>")
    assert ([corpus.name for corpus in dataset.corpora], dataset.tags) == (["real", "back"], {"back": "bt"})
    assert stored_pairs(dataset, 0) == PAIRS
    assert stored_pairs(dataset, 1) == [(f"<bt> {source}", target) for source, target in OTHERS]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"corpus_tag": "trian:bt"}, "--corpus_tag names trian, but the corpora and sets are: train"),
        ({"corpus_tag": "bt"}, "must be NAME:TAG"),
        ({"dev": "{}", "corpus_tag": "dev:bt"}, "which no corpus has"),
        ({"dev": "a={}", "test": "a={}"}, "The name a is taken"),
        ({"columns": "web:1,2"}, "--columns names web"),
    ],
)
def test_a_name_that_means_nothing_or_two_things_is_refused(data, train, other, flags, message):
    with pytest.raises(UserError, match=message):
        build(data, train=train, **{flag: value.format(other) for flag, value in flags.items()})


def test_a_number_that_no_array_can_hold_is_refused(data, train):
    with pytest.raises(UserError, match=r"--max_length=\d+ is not allowed: it must be below 2\^63"):
        build(data, train=train, max_length=2**63)


def test_a_pipe_is_refused_as_a_corpus(tmp_path, data):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="is a pipe"):
        build(data, train=tmp_path / "pipe")


def test_a_download_is_fetched_once_and_gives_way_to_flags(tmp_path, data, train, other, monkeypatch):
    calls, mine = [], write_corpus(tmp_path / "mine", make_pairs(2, start=900))
    fetched = catalogue.Fetched((train,), (other,), (other,))
    monkeypatch.setattr(catalogue, "fetch_corpus", lambda *arguments: calls.append(arguments) or fetched)
    for _ in range(2):
        dataset = build(data, download="multi30k", dev=mine)
        assert [len(each.sources) for each in dataset.sets["dev"] + dataset.sets["test"]] == [2, 20]
    assert stored_pairs(build(tmp_path / "own", download="multi30k", train=other)) == OTHERS
    assert calls == [("multi30k", "en", "de", None)]


def test_a_trial_subset_never_passes_for_the_whole_corpus(data, train):
    build(data, train=train, limit=5)
    assert len(build(data).corpora[0]) == 5
    with pytest.raises(UserError, match="--limit was 5 and is now unset"):
        build(data, train=train)
    assert stored_pairs(build(data, replace=True, train=train)) == PAIRS


def test_a_set_that_changes_its_role_leaves_the_dataset_usable(data, train, other):
    build(data, train=train, dev=f"old={other}")
    build(data, dev=f"new={other}", test=f"old={other}")
    again = build(data)
    assert [[each.name for each in sets] for sets in (again.sets["dev"], again.sets["test"])] == [["new"], ["old"]]


def test_a_set_that_was_tagged_later_keeps_its_tag_when_a_rebuild_reads_it_again(data, train, other):
    build(data, train=train, corpus_tag="train:t")
    build(data, dev=other, corpus_tag="dev:t")
    assert build(data, replace=True, train=train, dev=other).tags == {"train": "t", "dev": "t"}
