import itertools

import numpy as np
import pytest

from app.config.training import BatchOptions
from app.inputs.pipeline import Split, shares
from app.inputs.plan import BatchPlan
from app.inputs.rows import RowShape, quickest_row_length
from data_gen.dataset import StoredCorpus, TokenArray
from data_gen.dataset.arrays import EncodedText


def corpus_with(long, count=3000, name="train", first=1):
    """Every token of pair i is first + i. The first pairs have the lengths `long`, as (source, target)."""
    lengths = np.array([*long, *((5 + n % 23, 5 + n % 19) for n in range(count - len(long)))]).T
    numbers = np.arange(count) + first
    return StoredCorpus(name, *(TokenArray.of(EncodedText(np.repeat(numbers, own), own)) for own in lengths))


def sentences(side):
    """The ids of each sentence of [..., 3, length], by its row and segment."""
    found = {}
    for row, (ids, segments, positions) in enumerate(side.reshape(-1, *side.shape[-2:])):
        for segment in set(segments) - {0}:
            assert positions[segments == segment].tolist() == list(range((segments == segment).sum()))
            assert np.ptp(np.flatnonzero(segments == segment)) == (segments == segment).sum() - 1
            found[row, segment] = ids[segments == segment].tolist()
    return found


def first_epoch(plan, replicas=1, micro_batches=None):
    for share in shares(plan, plan.start(), Split.of(plan.rows, replicas, micro_batches), range(replicas)):
        yield share
        if share.epoch >= 1:
            return


def test_one_long_pair_widens_only_its_own_step():
    corpora = [corpus_with([(200, 200)])]
    assert RowShape.of(corpora, 2048, None).target == 200
    assert quickest_row_length(corpora, 2048, hidden_size=128) == 64
    plan = BatchPlan(corpora, BatchOptions(2048, row_length=64), seed=1)
    widths = [share.target.shape[-1] for share in first_epoch(plan)]
    assert sorted(widths) == [64] * (len(widths) - 1) + [256]


@pytest.mark.parametrize(
    ("long", "width"), [([], 128), ([(70, 70)], 128), ([(200, 200)] * 1000, 128), ([(99, 99)], 1024)]
)
def test_rows_stay_as_wide_as_the_longest_pair_where_that_costs_little(long, width):
    assert quickest_row_length([corpus_with(long)], 2048, width) is None


@pytest.mark.parametrize(("replicas", "micro_batches"), [(1, None), (1, 3), (3, None), (4, 20)])
def test_long_and_short_pairs_come_whole_once_an_epoch_on_any_split(replicas, micro_batches):
    long = [(200, 9), (9, 150), *((70 + n, 66 + 2 * n) for n in range(40))]
    corpora = [corpus_with(long), corpus_with(long[:9], 500, "extra", first=5000)]
    plan = BatchPlan(corpora, BatchOptions(1024, row_length=64), seed=2)
    seen = []
    for share, whole in zip(first_epoch(plan, replicas, micro_batches), first_epoch(plan), strict=True):
        sources, targets = sentences(share.source), sentences(share.target)
        assert (sources, targets) == (sentences(whole.source), sentences(whole.target))
        assert sources.keys() == targets.keys() and sum(map(len, targets.values())) <= 1024
        assert share.row_numbers.ravel().tolist() == list(range(share.row_numbers.size))
        seen += [(sources[key], targets[key]) for key in sources if sources[key][0] < 5000]
    assert sorted(seen) == [(corpora[0].source[n].tolist(), corpora[0].target[n].tolist()) for n in range(3000)]


def test_any_cursor_continues_exactly_with_wide_rows():
    def steps(cursor=None):
        plan = BatchPlan([corpus_with([(150, 150)] * 30, 400)], BatchOptions(512, row_length=64), seed=1)
        return shares(plan, cursor or plan.start(), Split.of(plan.rows, 1, None), range(1))

    straight = list(itertools.islice(steps(), 60))
    for before, after in itertools.pairwise(straight):
        assert np.array_equal(next(steps(before.cursor)).target, after.target)


def test_a_batch_too_small_for_a_wide_row_has_only_rows_that_hold_every_pair():
    corpora = [corpus_with([(200, 200)])]
    assert RowShape.of(corpora, 240, 64) == RowShape.of(corpora, 240, None)
