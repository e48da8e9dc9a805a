import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from data_gen.base.errors import UserError
from data_gen.build.cleaning import Cleaner, normalised
from data_gen.build.duplicates import DuplicateFinder
from data_gen.build.stages import ensure_dataset
from data_gen.corpora.batch import Batch
from data_gen.text.lines import normalise, read_lines
from tests.corpora import ROOT, shared_data
from tests.data_gen.samples import TEXT, build, make_pairs, options, read_pairs, seeded, stored_pairs, write_corpus

GOOD, DEV = make_pairs(40), make_pairs(3, start=1000)
DIRTY = [
    ("", "x"),
    ("a", "\xa0"),
    ("the dog " * 200, "der Hund " * 200),
    ("Hi", "der alte Hund " * 5),
    ("Berlin", "Berlin"),
    GOOD[0],
    DEV[0],
    ("other words here", DEV[1][1]),
]


@pytest.fixture
def dirty(tmp_path):
    return {"train": write_corpus(tmp_path / "c", GOOD + DIRTY), "dev": write_corpus(tmp_path / "dev", DEV)}


def test_each_dropped_pair_is_counted_under_one_reason_with_its_line(tmp_path, dirty):
    dataset = build(tmp_path / "data", **dirty)
    corpus = dataset.manifest["corpora"]["train"]
    assert stored_pairs(dataset) == GOOD
    lines = {reason: [int(e["where"][5:]) for e in found] for reason, found in corpus["examples"].items()}
    assert lines == {
        "empty": [41, 42],
        "too_long": [43],
        "length_ratio": [44],
        "untranslated": [45],
        "duplicate": [46],
        "overlap": [47, 48],
    }
    assert corpus["dropped"] == {reason: len(found) for reason, found in lines.items()}
    assert corpus["examples"]["duplicate"][0]["target"] == GOOD[0][1]
    assert "48 pairs read, 40 kept" in dataset.summary()[1]
    assert "  dropped 2: overlap (line 47, line 48)" in dataset.summary()


def test_each_rule_can_be_turned_off(tmp_path, dirty):
    keep = {"keep_copies": True, "keep_duplicates": True, "keep_overlap": True}
    dataset = build(tmp_path / "data", **dirty, **keep, length_ratio=0, max_length=999)
    assert dataset.manifest["corpora"]["train"]["dropped"] == {"empty": 2}


def test_the_length_limit_counts_eos_and_the_tag(tmp_path):
    train = write_corpus(tmp_path / "c", [("a a", "b b b"), ("a a a", "b"), ("a", "b b b b")])
    dataset = build(tmp_path / "data", train=train, max_length=4, corpus_tag="train:t")
    assert stored_pairs(dataset) == [("<t> a a", "b b b")]
    assert dataset.corpora[0].source.longest == dataset.corpora[0].target.longest == 4


def test_control_characters_are_removed_and_counted(tmp_path):
    dataset = build(tmp_path / "data", train=write_corpus(tmp_path / "c", [("a\0b c", "x\x1ay"), ("d", "z")]))
    assert stored_pairs(dataset) == [("ab c", "xy"), ("d", "z")]
    assert dataset.manifest["corpora"]["train"]["repaired"] == {"control_characters": 1}


def test_undecodable_pairs_can_be_dropped_and_counted(tmp_path):
    train = write_corpus(tmp_path / "c", [("", "gut"), ("", "Kaffee"), ("", "Ende")])
    (tmp_path / "c.en").write_bytes(b"ok\ncaf\xe9\nend\n")
    dataset = build(tmp_path / "data", train=train, skip_undecodable=True)
    assert stored_pairs(dataset) == [("ok", "gut"), ("end", "Ende")]
    assert dataset.manifest["corpora"]["train"]["dropped"] == {"undecodable": 1}


def test_losing_most_pairs_warns_and_losing_all_is_an_error(tmp_path):
    flags = {"train": write_corpus(tmp_path / "c", [*GOOD, ("a" * 5_000_000, "b")]), "data_processes": 1}
    [warning] = build(tmp_path / "some", **flags, max_length=8).manifest["warnings"]
    assert "too long" in warning and "--max_length" in warning
    with pytest.raises(UserError, match=r"No training pair is left.*41 too long.*--max_length"):
        build(tmp_path / "none", **flags, max_length=2)
    assert not (tmp_path / "none").exists()


def test_a_limit_takes_the_first_pairs(tmp_path):
    assert stored_pairs(build(tmp_path / "data", train=write_corpus(tmp_path / "c", GOOD), limit=7)) == GOOD[:7]


@pytest.mark.parametrize("languages", [("en", "zh"), ("zh", "uk"), ("en", "uk")])
def test_the_defaults_keep_good_text_in_any_script(languages):
    columns = [list(read_lines(shared_data("ntrex") / f"news.{language}")) for language in languages]
    pairs = normalised(Batch(range(1997), columns))
    Cleaner(options(), []).clean(pairs)
    assert len(pairs.kept) >= 1995


def test_repeats_are_found_across_spills_to_disk(tmp_path):
    digests = np.random.default_rng(0).integers(0, 40, (3000, 2), np.uint64)
    finder, seen, expected = DuplicateFinder(tmp_path, rows_in_memory=1000), set(), []
    for chunk in np.split(digests, 10):
        finder.add(chunk)
    for digest in map(tuple, digests):
        expected.append(digest in seen)
        seen.add(digest)
    assert finder.repeats().tolist() == expected


def test_the_vocabulary_is_learnt_from_a_seeded_sample_of_the_whole(tmp_path):
    tail = [(f"кошка спит {number}", f"кішка спить {number}") for number in range(300)]
    train = write_corpus(tmp_path / "c", make_pairs(2700) + tail)
    flags = {"vocab_sample": 200, "filter": False}  # The filter would find the tail to be in other languages.
    first, second = (build(tmp_path / f"{seed}", train=train, **flags, seed=seed) for seed in (1, 2))
    assert "▁кошка" in set(first.vocabulary.pieces()) & set(second.vocabulary.pieces())
    assert first.vocabulary.sha256 != second.vocabulary.sha256


@pytest.fixture(scope="module")
def multi30k():
    return list(read_pairs(str(shared_data("multi30k") / "val"), options()))


@pytest.mark.parametrize("flags", [{}, {"filter": False}])
def test_a_shifted_range_is_named_left_out_and_counted(tmp_path, multi30k, flags):
    sources, targets = map(list, zip(*multi30k, strict=True))
    targets.insert(699, targets.pop(299))
    train = write_corpus(tmp_path / "c", list(zip(sources, targets, strict=True)))
    dataset = build(tmp_path / "data", train=train, vocab_size=500, **flags)
    warning = dataset.manifest["warnings"][0]
    assert warning.startswith("train: lines ") and "shifted by -1" in warning and warning.endswith("left out.")
    assert dataset.manifest["corpora"]["train"]["dropped"]["shifted"] == pytest.approx(400, abs=10)
    stored = set(stored_pairs(dataset))
    assert len(stored - set(multi30k)) <= 5 and len(stored) > 595


def test_a_corpus_that_is_not_parallel_is_refused_unless_allowed(tmp_path, multi30k):
    sources, targets = map(list, zip(*multi30k, strict=True))
    random.Random(0).shuffle(targets)
    flags = {"train": write_corpus(tmp_path / "c", list(zip(sources, targets, strict=True))), "vocab_size": 500}
    with pytest.raises(UserError, match=r"not parallel.*--allow_misaligned"):
        build(tmp_path / "data", **flags)
    assert build(tmp_path / "data", **flags, allow_misaligned=True).manifest["warnings"]


def test_a_swapped_corpus_is_refused_unless_allowed_even_where_it_is_the_first(tmp_path, multi30k):
    corpora = {"swapped": [pair[::-1] for pair in multi30k[300:600]], "good": multi30k[:300]}
    train = [write_corpus(tmp_path / name, pairs) for name, pairs in corpora.items()]
    with pytest.raises(UserError, match=r"^Corpus swapped is refused, because its languages look swapped"):
        build(tmp_path / "data", train=train)
    assert len(build(tmp_path / "data", train=train, allow_misaligned=True, vocab_size=500).corpora) == 2


def test_a_copied_corpus_is_named_and_a_clean_one_is_not(tmp_path, multi30k):
    corpora = {"good": multi30k[:300], "copied": [(source, source) for source, _ in multi30k[600:700]]}
    dataset = build(tmp_path / "data", train=[write_corpus(tmp_path / n, p) for n, p in corpora.items()])
    warnings = "\n".join(dataset.manifest["warnings"])
    assert "copied: both sides are the same" in warnings
    assert "good:" not in warnings
    assert [corpus.name for corpus in dataset.corpora] == ["good"]


def test_corrections_that_leave_the_text_as_it_is_are_fine_tuned_on(tmp_path):
    vocabulary = build(tmp_path / "parent", train=write_corpus(tmp_path / "c", GOOD)).vocabulary
    copies = [(source, source) for source, _ in GOOD]
    chosen = options(train=write_corpus(tmp_path / "corrections", copies))
    dataset = ensure_dataset(chosen, ["train"], tmp_path / "data", vocabulary=vocabulary)
    assert stored_pairs(dataset) == copies and not dataset.manifest["warnings"]


def test_inspect_lists_every_dropped_pair_whole_with_its_corpus_line_and_reason(tmp_path, dirty):
    dataset = build(tmp_path / "data", **dirty)
    reasons = ["empty", "empty", "too_long", "length_ratio", "untranslated", "duplicate", "overlap", "overlap"]
    rows = [
        [str(line), reason, *map(normalise, pair)]
        for line, reason, pair in zip(range(41, 49), reasons, DIRTY, strict=True)
    ]
    command = [sys.executable, "-m", "app.main", "inspect", f"--data_dir={dataset.path}", "--dropped"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=True).stdout
    assert [line.split("\t") for line in printed.splitlines()] == [["train", *row] for row in rows]
    next(dataset.path.glob("train-*/dropped-*")).write_text("")
    with pytest.raises(UserError, match=r"damaged.*dropped-"):
        list(dataset.dropped("train"))


@seeded(40)
@example([("0▅", "▅")])
@example([("<unk>", "</s>"), ("<0x41>", "<pad>")])
@example([("▁", "▁▁")])
@given(st.lists(st.tuples(*[TEXT.map("".join).map(lambda text: text.replace("\n", " "))] * 2), max_size=3))
def test_any_text_builds_or_gives_a_message(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("any")
    train = write_corpus(folder / "c", pairs)
    try:
        dataset = build(folder / "data", train=train, repair="none")
    except UserError as error:
        assert "No training pair is left" in str(error)
    else:
        assert set(stored_pairs(dataset)) <= set(read_pairs(train, options()))


@pytest.mark.parametrize(
    ("short", "long", "stays"),
    [
        ("ulà", "the hand together with the forearm", True),
        ("ko kà", "a tall tree whose bark is used for making rope.", True),
        ("狗", "a domesticated animal that people keep at home", True),
        ("Yes.", "Ein Mann schläft in einem grünen Raum auf dem Sofa.", False),
        ("@@", "the hand together with the forearm", False),
        ("12", "the hand together with the forearm", False),
        ("mexi.", "a fringe of cords in the shape of fingers that is hung up as an ornament.", True),
        ("Hand", "a hand and " * 5, False),
        ("ulà", "a hand and " * 12, False),
        ("a", "两只狗在雪地里玩" * 8, False),
    ],
)
def test_a_dictionary_entry_stays_in_either_direction_and_other_lopsided_pairs_go(short, long, stays):
    pairs = normalised(Batch(range(2), [[short, long], [long, short]]))
    Cleaner(options(), []).clean(pairs)
    assert pairs.dropped.counts == ({} if stays else {"length_ratio": 2})
