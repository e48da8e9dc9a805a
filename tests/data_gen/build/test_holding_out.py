import json

import pytest

from data_gen.base.errors import UserError
from data_gen.build.stages import ensure_vocabulary, survey_text
from tests.data_gen.samples import build, contents, make_pairs, options, stored_pairs, write_corpus

PAIRS, OTHERS = make_pairs(100), make_pairs(100, start=500)


@pytest.fixture
def train(tmp_path):
    return write_corpus(tmp_path / "train", PAIRS)


def test_held_out_pairs_are_clean_untouched_and_gone_from_training(tmp_path):
    spaced = [(source, target.replace(" ", "  ", 1)) for source, target in PAIRS]
    reworded = [(source, target.replace(".", "!")) for source, target in spaced]
    dirty = [(f"same {n}", f"same {n}") for n in range(100)] + [("", "leer")]
    train = write_corpus(tmp_path / "train", spaced + dirty + spaced + reworded)
    test = write_corpus(tmp_path / "test", PAIRS[:30])
    dataset = build(tmp_path / "data", train=train, test=test, hold_out=20)
    (dev,) = dataset.sets["dev"]
    assert len(set(dev.sources)) == 20 and set(dev.pairs()) <= {*spaced[30:], *reworded[30:]}
    assert {source for source, _ in stored_pairs(dataset)} == {source for source, _ in PAIRS[30:]} - {*dev.sources}
    assert dataset.manifest["corpora"]["train"]["dropped"]["held_out"] == 60
    assert "  held out of train with --seed=1" in dataset.summary()
    overlapping = build(tmp_path / "overlapping", train=train, hold_out=20, keep_overlap=True)
    assert not {source for source, _ in stored_pairs(overlapping)} & {*overlapping.sets["dev"][0].sources}


def test_the_set_depends_on_the_seed_and_not_on_order_batches_or_stages(tmp_path, monkeypatch, train):
    first = build(tmp_path / "a", train=train, hold_out=10)
    assert build(tmp_path / "b", train=train, hold_out=10, seed=2).sets["dev"] != first.sets["dev"]
    flags = {"train": train, "hold_out": 10}
    ensure_vocabulary(options(**flags), flags, tmp_path / "c")
    build(tmp_path / "c", train=train)
    assert contents(tmp_path / "c") == contents(tmp_path / "a")
    monkeypatch.setattr("data_gen.corpora.batch.BATCH_ROWS", 7)
    (table := tmp_path / "pairs.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in reversed(PAIRS)))
    assert build(tmp_path / "d", train=table, hold_out=10).sets["dev"] == first.sets["dev"]


def test_reuse_keeps_the_set_and_a_rebuild_can_give_it_back(tmp_path, train):
    data, other = tmp_path / "data", write_corpus(tmp_path / "other", OTHERS)
    first = build(data, train=train, hold_out=10)
    for flags in ({}, {"train": train}, {"train": train, "hold_out": 10, "dev": []}, {"seed": 3}):
        assert build(data, **flags).sets["dev"] == first.sets["dev"]
    for flags in ({"hold_out": 11}, {"hold_out": 0}, {"train": train, "seed": 3}):
        with pytest.raises(UserError, match=r"--(hold_out was 10|seed was 1) and is now"):
            build(data, **flags)
    assert build(data, replace=True, train=train).fingerprint == first.fingerprint
    assert build(data, train=train, dev=other).fingerprint == first.fingerprint
    whole = build(data, replace=True, train=train, hold_out=0)
    assert [each.name for each in whole.sets["dev"]] == ["dev"] and stored_pairs(whole) == PAIRS
    assert not whole.provenance.options.hold_out


def test_all_real_corpora_give_pairs_and_synthetic_ones_none(tmp_path, train):
    corpora = [f"a={train}", f"b={write_corpus(tmp_path / 'b', OTHERS)}"]

    def drawn(name, **flags):
        sets = build(tmp_path / name, train=corpora, hold_out=20, **flags).sets["dev"]
        return {(each.name, each.tag): {"a" if pair in PAIRS else "b" for pair in each.pairs()} for each in sets}

    assert drawn("plain") == {("held_out", None): {"a", "b"}}
    assert drawn("tagged", corpus_tag=["b:noisy"]) == {("held_out", None): {"a"}}
    assert drawn("back", corpus_tag=["a:real", "b:bt"]) == {("held_out.real", "real"): {"a"}}
    assert drawn("each", corpus_tag=["a:x", "b:y"]) == {("held_out.x", "x"): {"a"}, ("held_out.y", "y"): {"b"}}
    records = (json.dumps({"en": en, "de": de, "made_by": "lockstep:synthetic"}) for en, de in PAIRS)
    (made := tmp_path / "renamed.jsonl").write_text("\n".join(records))
    corpora[0] = f"a={made}"
    assert drawn("made") == {("held_out", None): {"b"}}
    with pytest.raises(UserError, match=r"every corpus is synthetic.*--dev"):
        build(tmp_path / "none", train=made, hold_out=5)


def test_a_small_corpus_and_a_second_dev_set_are_refused(tmp_path, train):
    with pytest.raises(UserError, match=r"--hold_out=51 .* 100 different sources.*at most --hold_out=50"):
        build(tmp_path / "data", train=train, hold_out=51)
    with pytest.raises(UserError, match=r"--hold_out .* --dev"):
        options(train=train, dev=train, hold_out=5)


def test_a_survey_counts_only_the_sources_that_could_be_held_out(tmp_path):
    real = write_corpus(tmp_path / "real", PAIRS[:30] + [(source, f"{target} Ja.") for source, target in PAIRS[:30]])
    made = write_corpus(tmp_path / "made", OTHERS)

    def counts(**flags):
        sources, _, eligible = survey_text(options(**flags), flags)
        return len(sources), eligible

    assert counts(train=real) == (60, 30)
    assert counts(train=real, dev=made) == (60, 0)
    assert counts(train=[real, made], corpus_tag="made:bt") == (160, 30)
    assert counts(train=made, corpus_tag="train:bt") == (100, 0)
