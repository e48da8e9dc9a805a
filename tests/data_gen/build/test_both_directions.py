import pytest

from data_gen.base.errors import UserError
from tests.data_gen.samples import build, make_pairs, stored_pairs, write_corpus

PAIRS, OTHERS = make_pairs(100), make_pairs(30, start=500)


@pytest.fixture
def train(tmp_path):
    return write_corpus(tmp_path / "train", PAIRS)


@pytest.fixture
def other(tmp_path):
    return write_corpus(tmp_path / "other", OTHERS)


def named(sets):
    return [(each.name, str(each.direction)) for each in sets]


def test_each_pair_is_stored_both_ways_and_no_held_out_one_either_way(tmp_path, other):
    train = write_corpus(tmp_path / "train", [(source.replace(" ", "  ", 1), target) for source, target in PAIRS])
    dataset = build(tmp_path / "data", train=train, test=other, hold_out=20, both_directions=True)
    there, back = dataset.sets["dev"]
    assert named(dataset.sets["dev"]) == [("held_out", "en to de"), ("held_out.reversed", "de to en")]
    assert back.sources == there.references[0]
    assert back.references == [[source.replace(" ", "  ", 1) for source in there.sources]]
    kept = [pair for pair in PAIRS if pair not in there.pairs()]
    assert len(kept) == 80 and stored_pairs(dataset) == kept
    assert stored_pairs(dataset, 1) == [(f"<2en> {target}", source) for source, target in kept]
    assert len(dataset.vocabulary.encode(["<2en>"])[0]) == 1
    assert dataset.sets["test"][1].pairs() == [pair[::-1] for pair in OTHERS]
    assert not [warning for warning in dataset.manifest["warnings"] if "swapped" in warning or "reversed" in warning]


def test_a_set_that_is_added_gets_both_directions_and_a_real_swap_is_still_found(tmp_path, train, other):
    data = tmp_path / "data"
    build(data, train=train, both_directions=True)
    dataset = build(data, dev=other)
    assert (
        named(dataset.sets["dev"])
        == named(build(data).sets["dev"])
        == [("dev", "en to de"), ("dev.reversed", "de to en")]
    )
    assert not dataset.manifest["warnings"]
    with pytest.raises(UserError, match="Set test is refused, because its languages look swapped"):
        build(data, test=write_corpus(tmp_path / "swapped", [pair[::-1] for pair in make_pairs(20, start=500)]))


def test_a_rebuild_adds_or_removes_the_direction_of_stored_sets(tmp_path, train, other):
    data = tmp_path / "data"
    first = build(data, train=train, dev=other)
    with pytest.raises(UserError, match="--both_directions was false and is now true"):
        build(data, both_directions=True)
    both = build(tmp_path / "both", train=train, dev=other, both_directions=True)
    for flags in ({"both_directions": True}, {}):
        again = build(data, replace=True, train=train, **flags)
        assert (again.fingerprint, again.sets["dev"]) == (both.fingerprint, both.sets["dev"])
    assert build(data, replace=True, train=train, both_directions=False).manifest == first.manifest


def test_a_synthetic_corpus_is_not_turned_round(tmp_path, train, other):
    corpora = [f"real={train}", f"back={other}"]
    dataset = build(tmp_path / "data", train=corpora, corpus_tag="back:bt", both_directions=True)
    assert [corpus.name for corpus in dataset.corpora] == ["real", "real.reversed", "back"]
    assert "  it is synthetic, so it is used only in its own direction" in dataset.summary()


def test_what_would_clash_with_the_other_direction_is_refused(tmp_path, train):
    for flags, message in (
        ({"train": f"{train}.en,{train}.de", "target_lang": "en"}, "needs two languages"),
        ({"train": f"a.reversed={train}"}, "Give a.reversed another"),
        ({"train": train, "corpus_tag": "train:2en"}, "Remove the --corpus_tag of train"),
    ):
        with pytest.raises(UserError, match=message):
            build(tmp_path / "data", both_directions=True, **flags)
