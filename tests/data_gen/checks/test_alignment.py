import functools
import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_gen.checks.alignment import Verdict, check, measure
from data_gen.download import demo
from tests.data_gen.planted_faults import LANGUAGES, join_in_text_order, real_lines, shuffle, slip

CLEAN = Verdict([], parallel=True)
PAIRINGS = [(corpus, *pair) for corpus, codes in LANGUAGES.items() for pair in itertools.combinations(codes, 2)]


@functools.cache
def real(corpus="multi30k", source="en", target="de", split="train"):
    return measure(real_lines(corpus, source, split), real_lines(corpus, target, split))


def named(verdict):
    """(first line, last line, offset or None) of each warning."""
    found = [re.match(r"news: lines (\d+)-(\d+)(?:.* shifted by ([+-]\d+))?", text) for text in verdict.warnings]
    return [(int(match[1]), int(match[2]), match[3] and int(match[3])) for match in found]


def about(line):
    return pytest.approx(line, abs=25)


@pytest.mark.parametrize("pairing", PAIRINGS, ids="-".join)
def test_clean_corpora_raise_nothing(pairing):
    features = real(*pairing)
    parts = [features[start : start + size] for size in (1, 2, 5, 30, 100, 250) for start in range(0, 1700, 170)]
    for part in (features, features[:, ::-1], *parts):
        assert check("news", part) == CLEAN


def test_the_demo_corpus_raises_nothing():
    assert check("demo", measure(*zip(*demo.generate(5000, seed=3), strict=True))) == CLEAN


@pytest.mark.parametrize("pairing", PAIRINGS, ids="-".join)
@pytest.mark.parametrize("offset", [-1, 1, 2, -20])
def test_a_slip_of_100_lines_is_named_with_its_offset(pairing, offset):
    verdict = check("news", slip(real(*pairing)[:1997], 900, 100, offset))
    assert (about(901), about(1000), offset) in named(verdict)
    assert verdict.parallel


def test_a_line_lost_at_300_and_one_gained_at_700():
    english, german = real_lines("multi30k", "en"), list(real_lines("multi30k", "de"))
    del german[299]
    german.insert(699, "Eine Zeile zu viel.")
    verdict = check("news", measure(english, german))
    assert named(verdict) == [(about(300), about(700), -1)]
    source, target = map(int, re.search(r"source line (\d+).*target line (\d+)", verdict.warnings[0]).groups())
    assert german[target - 1] == real_lines("multi30k", "de")[source - 1]


def test_a_growing_offset_is_named_step_by_step():
    features = slip(slip(real()[:5000], 1000, 1500, -1), 1500, 500, -2)
    assert [offset for _, _, offset in named(check("news", features))] == [-1, -3, -1]


@pytest.mark.parametrize("pairing", [PAIRINGS[0], PAIRINGS[3]], ids="-".join)
@pytest.mark.parametrize("offset", [-1, -2, -500])
def test_a_mostly_shifted_corpus_is_not_parallel(pairing, offset):
    verdict = check("news", slip(real(*pairing)[:1997], 500, 1497, offset))
    assert offset in [found for _, _, found in named(verdict)]
    assert not verdict.parallel


@pytest.mark.parametrize("size", [200, 29_000])
def test_sides_shuffled_differently_are_not_parallel(size):
    verdict = check("news", shuffle(real()[:size], 0, size, np.random.default_rng(0)))
    assert named(verdict) == [(about(1), about(size), None)]
    assert not verdict.parallel


def test_a_shuffled_range_matches_at_no_offset():
    verdict = check("news", shuffle(real(), 5000, 300, np.random.default_rng(0)))
    assert named(verdict) == [(about(5001), about(5300), None)]
    assert verdict.parallel


def test_parts_joined_as_1_10_11_2_are_named():
    verdict = check("news", join_in_text_order(real()[:11_000], 11))
    assert named(verdict) == [(about(1001), about(9000), 2000), (about(9001), about(11_000), -8000)]
    assert "same order" in verdict.warnings[0]
    assert not verdict.parallel


def test_many_faults_give_few_warnings():
    features = real()
    for start in range(100, 28_000, 500):
        features = slip(features, start, 150, 1)
    verdict = check("news", features)
    assert len(verdict.warnings) == 13
    assert "44 more" in verdict.warnings[-1]


def test_a_long_corpus_on_disk_is_checked_across_blocks(tmp_path):
    rng = np.random.default_rng(0)
    features = real()[rng.integers(0, 29_000, 200_000)]
    np.save(tmp_path / "features.npy", slip(features, 50_000, 90_000, 3))
    verdict = check("news", np.load(tmp_path / "features.npy", mmap_mode="r"))
    assert named(verdict) == [(about(50_001), about(140_000), 3)]


def test_too_little_evidence_never_refuses():
    rng = np.random.default_rng(0)
    for size in (0, 1, 3, 20, 99):
        assert check("news", shuffle(real()[:size], 0, size, rng)).parallel
    one_length = [[f"{word} {number}" for number in rng.integers(1000, 9999, 2000)] for word in ("a", "b")]
    assert check("news", measure(*one_length)) == CLEAN
    assert check("news", measure([""] * 500, real_lines("multi30k", "de")[:500])) == CLEAN


def test_unusual_but_parallel_corpora_raise_nothing():
    english, german = real_lines("multi30k", "en")[:6000], real_lines("multi30k", "de")[:6000]
    pairs = list(zip(english, german, strict=True))
    rng = np.random.default_rng(0)
    corpora = {
        "sorted by length": sorted(pairs, key=lambda pair: len(pair[0])),
        "in alphabetical order": sorted(pairs),
        "one source length": [pair for pair in pairs if 50 <= len(pair[0]) <= 55],
        "repeats": [pair for pair in pairs[:600] for _ in range(5)],
        "boilerplate": pairs[:900] + [("Read more", german[0] * 2)] * 300 + pairs[900:],
        "untranslated stretch": pairs[:900] + [(line, "") for line in english[:300]] + pairs[900:],
        "a wordier language": pairs[:3000] + [(source, target * 3) for source, target in pairs[3000:4000]],
        "a tenth is noise": [(s, rng.choice(german[:99]) if rng.random() < 0.1 else t) for s, t in pairs],
        "first words": [(source.split()[1], target.split()[1]) for source, target in pairs],
    }
    verdicts = {name: check(name, measure(*zip(*corpus, strict=True))) for name, corpus in corpora.items()}
    assert verdicts == dict.fromkeys(corpora, CLEAN)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.tuples(st.text(), st.text()), max_size=40), st.integers(0, 40))
@pytest.mark.filterwarnings("error")
def test_any_text_gives_the_same_rows_however_it_is_chunked(pairs, cut):
    sources, targets = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    chunks = measure(sources[:cut], targets[:cut]), measure(sources[cut:], targets[cut:])
    np.testing.assert_array_equal(np.concatenate(chunks), measure(sources, targets))
    assert check("news", np.concatenate(chunks)).parallel
