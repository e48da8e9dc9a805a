import itertools
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_gen.base.errors import UserError
from data_gen.build import survey
from data_gen.checks.filter import judge
from data_gen.download import demo
from data_gen.text.lines import normalise
from tests.data_gen.planted_faults import LANGUAGES, join_in_text_order, real_lines, real_pairs, shuffle, slip, surveyed
from tests.data_gen.samples import seeded

PAIRINGS = [(corpus, *pair) for corpus, codes in LANGUAGES.items() for pair in itertools.combinations(codes, 2)]
real = real_pairs


class Verdict(NamedTuple):
    warnings: list
    parallel: bool


CLEAN = Verdict([], parallel=True)


def check(pairs):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return Verdict(surveyed(Path(folder), pairs, repair="all", keep_copies=True).warnings, parallel=True)
        except UserError as error:
            assert "most of it is not parallel" in str(error)
            return Verdict(re.split(r" (?=news: )", str(error))[1:], parallel=False)


def named(verdict):
    """(first line, last line, offset or None) of each warning."""
    found = [re.match(r"news: lines (\d+)-(\d+)(?:.* shifted by ([+-]\d+))?", text) for text in verdict.warnings]
    return [(int(match[1]), int(match[2]), match[3] and int(match[3])) for match in found]


def about(line):
    return pytest.approx(line, abs=25)


@pytest.mark.parametrize("pairing", PAIRINGS, ids="-".join)
def test_clean_corpora_raise_nothing(pairing):
    pairs = real(*pairing)[:1997]
    parts = [pairs[start : start + size] for size in (1, 2, 5, 30, 100, 250) for start in range(0, 1700, 340)]
    for part in (pairs, [pair[::-1] for pair in pairs[:600]], *parts):
        assert check(part) == CLEAN


def test_the_demo_corpus_raises_nothing():
    assert check(list(demo.generate(5000, seed=3))) == CLEAN


@pytest.mark.parametrize("pairing", PAIRINGS, ids="-".join)
def test_a_slip_of_100_lines_is_named_with_its_offset(pairing):
    pairs, slips = real(*pairing)[:1997], {200: -1, 600: 1, 1000: 2, 1400: -20}
    for start, offset in slips.items():
        pairs = slip(pairs, start, 100, offset)
    verdict = check(pairs)
    for start, offset in slips.items():
        assert (about(start + 1), about(start + 100), offset) in named(verdict)
    assert verdict.parallel


def test_a_line_lost_at_300_and_one_gained_at_700():
    english, german = real_lines("multi30k", "en"), list(real_lines("multi30k", "de"))
    del german[299]
    german.insert(699, "Eine Zeile zu viel.")
    verdict = check(list(zip(english, german, strict=True)))
    assert named(verdict) == [(about(300), about(700), -1)]
    source, target = map(int, re.search(r"source line (\d+).*target line (\d+)", verdict.warnings[0]).groups())
    assert german[target - 1] == real_lines("multi30k", "de")[source - 1]


def test_a_growing_offset_is_named_step_by_step():
    pairs = slip(slip(real()[:5000], 1000, 1500, -1), 1500, 500, -2)
    assert [offset for _, _, offset in named(check(pairs))] == [-1, -3, -1]


@pytest.mark.parametrize("pairing", [PAIRINGS[0], PAIRINGS[3]], ids="-".join)
@pytest.mark.parametrize("offset", [-1, -2, -500])
def test_a_mostly_shifted_corpus_is_not_parallel(pairing, offset):
    verdict = check(slip(real(*pairing)[:1997], 500, 1497, offset))
    assert offset in [found for _, _, found in named(verdict)]
    assert not verdict.parallel


@pytest.mark.parametrize("size", [200, 5000])
def test_sides_shuffled_differently_are_not_parallel(size):
    verdict = check(shuffle(real()[:size], 0, size, np.random.default_rng(0)))
    assert named(verdict) == [(about(1), about(size), None)]
    assert not verdict.parallel


def test_a_shuffled_range_matches_at_no_offset():
    verdict = check(shuffle(real()[:3000], 1000, 300, np.random.default_rng(0)))
    assert named(verdict) == [(about(1001), about(1300), None)]
    assert verdict.parallel


def test_parts_joined_as_1_10_11_2_are_named():
    verdict = check(join_in_text_order(real()[:11_000], 11))
    assert named(verdict) == [(about(1001), about(9000), 2000), (about(9001), about(11_000), -8000)]
    assert "same order" in verdict.warnings[0]
    assert not verdict.parallel


@pytest.mark.slow
def test_many_faults_give_few_warnings():
    pairs = real()
    for start in range(100, 28_000, 500):
        pairs = slip(pairs, start, 150, 1)
    verdict = check(pairs)
    assert len(verdict.warnings) == 13
    assert "44 more" in verdict.warnings[-1]


def test_a_long_corpus_is_checked_in_parts(monkeypatch):
    monkeypatch.setattr(survey, "_PART_ROWS", 1000)
    assert named(check(slip(real()[:3000], 1200, 300, 3))) == [(about(1201), about(1503), 3)]


def test_a_corpus_too_small_to_learn_from_is_checked_by_its_lengths():
    assert named(check(slip(real()[:450], 200, 120, 1))) == [(about(201), about(320), 1)]


def test_too_little_evidence_never_refuses():
    rng = np.random.default_rng(0)
    for size in (0, 1, 3, 20, 99):
        assert check(shuffle(real()[:size], 0, size, rng)).parallel
    one_length = [[f"{word} {number}" for number in rng.integers(1000, 9999, 2000)] for word in ("a", "b")]
    assert check(list(zip(*one_length, strict=True))) == CLEAN
    assert check([("", line) for line in real_lines("multi30k", "de")[:500]]) == CLEAN


@pytest.mark.slow
def test_unusual_but_parallel_corpora_raise_nothing():
    english, german = real_lines("multi30k", "en")[:4000], real_lines("multi30k", "de")[:4000]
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
    verdicts = {name: check(corpus) for name, corpus in corpora.items()}
    assert verdicts == dict.fromkeys(corpora, CLEAN)


@seeded(20)
@given(st.lists(st.tuples(*[st.text().map(normalise)] * 2), max_size=40), st.integers(0, 40))
@pytest.mark.filterwarnings("error")
def test_any_text_gets_the_same_verdicts_however_it_is_chunked(learnt, pairs, cut):
    sources, targets = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    chunks = learnt.judge(sources[:cut], targets[:cut]), learnt.judge(sources[cut:], targets[cut:])
    for whole, *parts in zip(learnt.judge(sources, targets), *chunks, strict=True):
        np.testing.assert_array_equal(np.concatenate(parts), whole)
    assert check(pairs).parallel


@pytest.fixture(scope="module")
def learnt():
    return judge.Judge(real()[:600], (None, None))
