import numpy as np
import pytest

from app.config.run_options import RunOptions
from app.config.training import BatchOptions
from app.inputs.plan import BatchPlan
from app.inputs.shares import corpus_shares
from data_gen.base.errors import UserError
from tests.data_gen.samples import build, make_pairs, write_corpus


@pytest.fixture(scope="module")
def two_ways_each(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shares")
    train = [
        f"large={write_corpus(folder / 'a', make_pairs(400))}",
        f"small={write_corpus(folder / 'b', make_pairs(50, start=1000), ('en', 'fr'))}",
    ]
    tags = ["small:chat"]
    return build(
        folder / "data", train=train, target_lang="de,fr", both_directions=True, corpus_tag=tags, vocab_size=330
    )


def shares(dataset, **options):
    return dict(
        zip((each.name for each in dataset.corpora), corpus_shares(dataset, BatchOptions(**options)), strict=True)
    )


@pytest.mark.parametrize("temperature", [1, 3, 1000])
def test_a_direction_gets_a_root_of_its_size(two_ways_each, temperature):
    roots = np.array([len(each.target.ids) for each in two_ways_each.corpora]) ** (1 / temperature)
    assert list(shares(two_ways_each, sampling_temperature=temperature).values()) == pytest.approx(roots / roots.sum())


def test_a_weight_covers_every_direction_of_its_corpus_but_one_that_has_its_own(two_ways_each):
    found = shares(two_ways_each, corpus_weight=("small:3",))
    assert found["small.en-fr"] + found["small.fr-en"] == pytest.approx(0.75)
    found = shares(two_ways_each, corpus_weight=("small:3", "small.fr-en:4"))
    assert (found["small.en-fr"], found["small.fr-en"]) == pytest.approx((3 / 8, 4 / 8))
    with pytest.raises(UserError, match=r"there is no corpus 'tiny'\. The dataset has large\.en-de"):
        shares(two_ways_each, corpus_weight=("tiny:3",))


def test_varied_and_joined_pairs_keep_both_their_tags_once_at_the_start(two_ways_each):
    options = RunOptions.of({"join_sentences": 1.0, "upper_case": 0.5, "batch_tokens": 4096, "row_length": 256})
    plan = BatchPlan.of(two_ways_each, options)
    rows = [row for row in plan.step(plan.start())[0] if plan.corpora[row.corpus].name == "small.en-fr"]
    ids = [row.augmented.source[pair][:-1].tolist() for row in rows for pair in row.pairs]
    sources = two_ways_each.vocabulary.decode(ids)
    assert any(text.count(".") == 2 for text in sources) and any("DOG" in text for text in sources)
    assert all(text.startswith("<2fr> <chat> ") and text.count("<") == 2 for text in sources)
