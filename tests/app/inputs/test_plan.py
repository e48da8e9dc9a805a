import itertools
import math
from collections import Counter

import numpy as np
import pytest

from app.config.training import BatchOptions
from app.inputs import stream
from app.inputs.hashing import permutation
from app.inputs.pipeline import Split, sample_shares, shares
from app.inputs.plan import BatchPlan
from data_gen.base.errors import UserError
from data_gen.dataset import StoredCorpus, TokenArray


def make_corpus(count, name="train", first=0):
    """Every token of pair i is first + i, so any mix-up shows."""
    numbers = np.arange(count)
    target = 3 + numbers * 7919 % 23

    def side(lengths):
        return TokenArray(
            np.repeat(numbers + first, lengths), np.concatenate([[0], np.cumsum(lengths)]), int(lengths.max())
        )

    return StoredCorpus(name, side(target + numbers % 5 - 2), side(target))


def steps(plan, cursor=None):
    cursor = cursor or plan.start()
    while True:
        rows, after = plan.step(cursor)
        yield cursor, rows
        cursor = after


def epoch_pairs(plan, epoch):
    begun = itertools.dropwhile(lambda step: plan.epoch(step[0]) < epoch, steps(plan))
    inside = itertools.takewhile(lambda step: plan.epoch(step[0]) < epoch + 1, begun)
    return [pair for _, rows in inside for row in rows for pair in row.pairs]


@pytest.mark.parametrize("count", [1, 5, 1000, 40_000])
def test_every_pair_comes_exactly_once_an_epoch_in_a_new_order(count):
    plan = BatchPlan([make_corpus(count)], BatchOptions(batch_tokens=512), seed=1)
    first, second = epoch_pairs(plan, 0), epoch_pairs(plan, 1)
    assert sorted(first) == sorted(second) == list(range(count))
    assert count < 1000 or first != second


def test_a_corpus_too_large_to_permute_is_shuffled_in_blocks(monkeypatch):
    monkeypatch.setattr(stream, "_MOST_BLOCKS", 4096)
    pairs = epoch_pairs(BatchPlan([make_corpus(50_001)], BatchOptions(batch_tokens=512), seed=1), 0)
    assert sorted(pairs) == list(range(50_001))
    assert abs(np.corrcoef(pairs, range(len(pairs)))[0, 1]) < 0.1


def test_the_order_is_pinned_and_follows_the_seed():
    assert permutation(8, 1, "x").tolist() == [6, 7, 1, 4, 0, 3, 5, 2]
    first = [next(steps(BatchPlan([make_corpus(1000)], BatchOptions(batch_tokens=64), seed)))[1] for seed in (1, 2)]
    assert [row.pairs for row in first[0]] == [[429, 130], [498, 866]]
    assert first[0] != first[1]


def test_any_cursor_continues_exactly_in_a_new_plan():
    def plan():
        corpora = [make_corpus(300), make_corpus(70, "extra")]
        return BatchPlan(corpora, BatchOptions(256, ("extra:0.5",)), seed=3)

    straight = list(itertools.islice(steps(plan()), 90))
    for start in (1, 27, 28, 60):
        assert list(itertools.islice(steps(plan(), straight[start][0]), 90 - start)) == straight[start:]


def test_resuming_far_into_a_run_packs_only_the_window_at_its_cursor(monkeypatch):
    packed, pack = [], stream.pack
    monkeypatch.setattr(stream, "pack", lambda lengths, *rest: packed.append(len(lengths)) or pack(lengths, *rest))
    plan = BatchPlan([make_corpus(100_000)], BatchOptions(batch_tokens=512), seed=1)
    share = next(shares(plan, [[10**6, 5, 100, 10**10]], Split.of(plan.rows, 1, None), range(1)))
    assert share.cursor == [[10**6, 5, 100 + plan.rows, 10**10 + plan.rows]]
    assert sum(packed) < 20_000


@pytest.mark.parametrize(("weights", "share"), [((), 0.8), ((0.25, 0.75), 0.25), ((0.5, 0.5), 0.5)])
def test_corpora_are_mixed_by_weight_and_each_is_read_in_whole_passes(weights, share):
    plan = BatchPlan([make_corpus(2000), make_corpus(500, "extra")], BatchOptions(512), seed=1, shares=weights)
    rows = [row for _, found in itertools.islice(steps(plan), 200) for row in found]
    assert sum(row.corpus == 0 for row in rows) / len(rows) == pytest.approx(share, abs=0.005)
    seen = Counter(pair for row in rows if row.corpus == 1 for pair in row.pairs)
    assert len(seen) == 500
    assert max(seen.values()) - min(seen.values()) <= 1


def test_rows_are_nearly_full_and_no_step_is_tiny():
    plan = BatchPlan([make_corpus(5000)], BatchOptions(batch_tokens=1024), seed=1)
    tokens = [(plan.fill(rows, plan.rows)[1][:, 1] > 0).sum() for _, rows in itertools.islice(steps(plan), 160)]
    assert 0.9 * 1024 < np.mean(tokens) <= max(tokens) <= 1024
    assert min(tokens) > 0.4 * 1024


def test_a_pair_never_comes_apart_in_its_row():
    corpora = [make_corpus(200), make_corpus(100, "extra", first=200)]
    plan = BatchPlan(corpora, BatchOptions(batch_tokens=512), seed=1)
    for _, rows in itertools.islice(steps(plan), 12):
        for row, source, target in zip(rows, *plan.fill(rows, len(rows)), strict=True):
            corpus = corpora[row.corpus]
            for (ids, segments, positions), side in ((source, corpus.source), (target, corpus.target)):
                assert segments.max() == len(row.pairs)
                for segment, pair in enumerate(row.pairs, start=1):
                    assert ids[segments == segment].tolist() == side[pair].tolist()
                    assert positions[segments == segment].tolist() == list(range(len(side[pair])))


@pytest.mark.parametrize(("replicas", "micro_batches"), [(1, 3), (2, None), (3, 7), (4, 100), (40, None)])
def test_any_split_deals_the_same_rows_under_the_same_numbers(replicas, micro_batches):
    plan = BatchPlan([make_corpus(500)], BatchOptions(batch_tokens=352), seed=1)
    split = Split.of(plan.rows, replicas, micro_batches)
    dealt = [next(shares(plan, plan.start(), split, range(n, n + 1))) for n in range(replicas)]
    target = np.concatenate([share.target.reshape(-1, 3, plan.target_length) for share in dealt])
    assert np.array_equal(target, plan.fill(plan.step(plan.start())[0], len(target))[1])
    assert np.concatenate([share.row_numbers.ravel() for share in dealt]).tolist() == list(range(len(target)))
    assert split.rows <= math.ceil(plan.rows / (micro_batches or replicas))


def test_a_budget_below_one_sentence_names_the_minimum():
    with pytest.raises(UserError, match=r"--batch_tokens=10 .* at least 25"):
        BatchPlan([make_corpus(100)], BatchOptions(batch_tokens=10), seed=1)


def test_a_step_is_a_share_of_an_epoch_even_if_the_first_has_no_row_of_the_first_corpus():
    plan = BatchPlan([make_corpus(100), make_corpus(20_000, "extra")], BatchOptions(batch_tokens=512), seed=1)
    _, epochs = sample_shares(plan, plan.start(), Split(1, plan.rows), range(1))
    assert plan.epoch(plan.step(plan.start())[1]) == 0
    assert epochs == pytest.approx(512 / (20_100 * 14), rel=0.1)
