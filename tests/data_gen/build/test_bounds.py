"""What a build holds in memory, and what a refused one leaves on disk."""

import tracemalloc

import numpy as np
import pytest

from data_gen.base.errors import UserError
from data_gen.build.vocabulary_stage import Sample
from tests.data_gen.samples import build, make_pairs, stored_pairs, write_corpus


def test_the_vocabulary_sample_stays_small_however_much_text_passes_and_draws_on_all_of_it():
    sample, generator, held = Sample(most_pairs=200), np.random.default_rng(0), []
    for chunk in range(1000):
        ranks = np.column_stack([generator.integers(0, 2**63, 50), np.ones(50, int)]).astype(np.uint64)
        sample.add(ranks, [f"{chunk}\n{chunk}".encode()] * 50)
        held.append(len(sample))
    sample.trim()
    assert max(held) <= 2 * len(sample) == 400
    assert {int(text) // 100 for text in sample.sentences()} == set(range(10))


def test_a_line_of_five_megabytes_is_dropped_within_bounded_memory(tmp_path):
    pairs = make_pairs(40)
    train = write_corpus(tmp_path / "c", [*pairs, ("the dog " * 625_000, "der Hund")])
    tracemalloc.start()
    try:
        dataset = build(tmp_path / "data", train=train, data_processes=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert stored_pairs(dataset) == pairs
    assert peak < 200_000_000


@pytest.mark.parametrize("short", ["en", "de"])
def test_sides_of_unequal_length_leave_nothing_written(tmp_path, short):
    train = write_corpus(tmp_path / "c", make_pairs(4))
    (tmp_path / f"c.{short}").write_text("a\nb\nc\n")
    with pytest.raises(UserError, match=rf"c\.{short} has 3"):
        build(tmp_path / "data", train=train)
    assert not (tmp_path / "data").exists()
