import collections
import itertools
import random
import re
from types import SimpleNamespace

import numpy as np
import pytest

from app.config.training import AugmentationOptions, BatchOptions
from app.inputs.augmentation import Augmenter
from app.inputs.pipeline import Split, shares
from app.inputs.plan import BatchPlan
from data_gen.base.errors import UserError
from data_gen.dataset import StoredCorpus, TokenArray
from data_gen.dataset.arrays import EncodedText
from data_gen.vocabulary import sentence_piece
from tests.app.inputs.test_rows import first_epoch, sentences

WORDS = {"house": "häuser", "garden": "gärten", "river": "fluss", "window": "fenster", "Anna": "Anna", "猫": "кошка"}
_CHOSEN = [random.Random(n).choices(list(WORDS), k=2 + n % 7) for n in range(600)]
PAIRS = [(" ".join(words) + ".", " ".join(map(WORDS.get, words)) + ".") for words in _CHOSEN]
ALL = AugmentationOptions(subword_dropout=0.1, join_sentences=0.3, upper_case=0.1, copy_spans=0.1)


@pytest.fixture(scope="module")
def vocabulary():
    return sentence_piece.learn(itertools.chain(*PAIRS), 400, ["<bt>", "<2en>"], threads=1)


def plan_of(vocabulary, options, pairs=PAIRS, seed=1, row_length=128):
    rows = ([[*ids, vocabulary.eos_id] for ids in vocabulary.encode(side)] for side in zip(*pairs, strict=True))
    corpus = StoredCorpus("train", *(TokenArray.of(EncodedText.of(side, np.dtype("<u2"))) for side in rows))
    return BatchPlan([corpus], BatchOptions(1024, row_length=row_length), seed, Augmenter.of(options, vocabulary))


def ids_of(plan):
    found = [(sentences(share.source), sentences(share.target)) for share in first_epoch(plan)]
    return [(sources[key], targets[key]) for sources, targets in found for key in sources]


def texts_of(vocabulary, plan):
    pairs = ids_of(plan)
    assert all(ids.index(vocabulary.eos_id) == len(ids) - 1 for pair in pairs for ids in pair)
    return [tuple(vocabulary.decode(pair)) for pair in pairs]


def test_subword_dropout_changes_the_pieces_and_never_the_text(vocabulary):
    counts = []
    for rate in (0, 0.05, 0.3):
        plan = plan_of(vocabulary, AugmentationOptions(subword_dropout=rate))
        assert sorted(texts_of(vocabulary, plan)) == sorted(PAIRS)
        counts.append(sum(len(target) for _, target in ids_of(plan)))
    assert 1.2 * counts[0] < counts[1] < counts[2] / 1.5


def test_a_piece_stays_whole_if_none_of_its_merges_is_dropped(vocabulary):
    ((whole,),) = vocabulary.encode(["garden"])
    pairs = ids_of(plan_of(vocabulary, AugmentationOptions(subword_dropout=0.1), [("garden", "garden")] * 4000))
    kept = collections.Counter((source[0] == whole, target[0] == whole) for source, target in pairs)
    assert (kept[True, True] + kept[True, False]) / 4000 == pytest.approx(0.9**6, abs=0.03)
    assert kept[True, True] / 4000 == pytest.approx(0.9**12, abs=0.03)  # The sides are drawn apart.


def test_each_pass_and_seed_draws_anew_and_any_cursor_continues_exactly(vocabulary):
    def steps(cursor=None, seed=1):
        plan = plan_of(vocabulary, ALL, seed=seed)
        return shares(plan, cursor or plan.start(), Split.of(plan.rows, 1, None), range(1))

    straight = list(itertools.islice(steps(), 30))
    for before, after in itertools.pairwise(straight):
        assert np.array_equal(next(steps(before.cursor)).source, after.source)
    passes = [set(), set()]
    for share in straight:
        if share.epoch <= 2:
            passes[share.epoch > 1] |= {tuple(ids) for ids in sentences(share.source).values()}
    assert len(passes[0] & passes[1]) < len(passes[1]) / 5
    assert not np.array_equal(next(steps(seed=2)).source, straight[0].source)


@pytest.mark.parametrize("tag", ["", "<bt> "])
def test_joined_sentences_stay_aligned_come_once_and_keep_one_tag(vocabulary, tag):
    tagged = [(tag + source, target) for source, target in PAIRS]
    texts = texts_of(vocabulary, plan_of(vocabulary, AugmentationOptions(join_sentences=0.5), tagged))
    assert all(source.startswith(tag) and source.count("<") == bool(tag) for source, _ in texts)
    parts = [[re.split(r"(?<=\.) ", side.removeprefix(tag)) for side in pair] for pair in texts]
    assert sorted(pair for sides in parts for pair in zip(*sides, strict=True)) == sorted(PAIRS)
    assert 2 * (len(PAIRS) - len(texts)) / len(PAIRS) == pytest.approx(0.5, abs=0.08)


def test_pairs_with_different_tags_are_not_joined(vocabulary):
    pairs = [("house", "häuser"), ("<2en> häuser", "house")] * 200
    texts = texts_of(vocabulary, plan_of(vocabulary, AugmentationOptions(join_sentences=1), pairs))
    assert set(texts) == {*pairs, ("house house", "häuser häuser"), ("<2en> häuser häuser", "house house")}


def test_capitals_are_on_both_sides_and_spare_the_tag(vocabulary):
    tagged = [("<bt> " + source, target) for source, target in PAIRS]
    texts = texts_of(vocabulary, plan_of(vocabulary, AugmentationOptions(upper_case=0.2), tagged))
    changed = [pair for pair in texts if pair not in tagged]
    assert set(changed) <= {("<bt> " + source.upper(), target.upper()) for source, target in PAIRS}
    assert len(changed) / len(PAIRS) == pytest.approx(0.2, abs=0.05)


def test_a_copied_span_is_the_same_on_both_sides_and_the_rest_still_translates(vocabulary):
    spans = []
    for source, target in texts_of(vocabulary, plan_of(vocabulary, AugmentationOptions(copy_spans=1))):
        words = source.removesuffix(".").split()
        assert [WORDS.get(word, word) for word in words] == target.removesuffix(".").split()
        spans += [word for word in words if word not in WORDS]
    assert len(spans) > 0.95 * len(PAIRS)
    assert all(any(map(kind, spans)) for kind in (str.isdecimal, str.istitle, "%s".__eq__, "{name}".__eq__))


@pytest.mark.parametrize("row_length", [0, 8, 16])
def test_a_pair_that_would_outgrow_its_row_is_not_lost(vocabulary, row_length):
    options = AugmentationOptions(subword_dropout=0.9, upper_case=0.5)
    texts = texts_of(vocabulary, plan_of(vocabulary, options, row_length=row_length))
    assert sorted(target.upper() for _, target in texts) == sorted(target.upper() for _, target in PAIRS)


def test_another_kind_of_vocabulary_is_refused_by_the_flags_name():
    with pytest.raises(UserError, match="--upper_case cannot be used with a pretrained vocabulary"):
        Augmenter.of(AugmentationOptions(upper_case=0.1), SimpleNamespace(kind="pretrained"))
