"""The searches, on toy tables in which the next token depends on the sentence, the position and the last two."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from app.config.decoding import SamplingOptions
from app.engines.beam import beam_search
from app.engines.sampling import likeliest, sampler, single_search
from app.engines.search import Penalties, Rules, discourage_repeats, likeliest_tokens

BLANK, EOS, SIZE = 0, 1, 4
VISIBLE = [False, False, True, True]


def toy_table(sentences, bias=(0, 0, 0, 0)):
    logits = np.random.default_rng(5).normal(size=(sentences, 6, SIZE, SIZE, SIZE)) * 1.5 + bias
    return tf.nn.log_softmax(logits.astype(np.float32)).numpy()


def search(
    table, limits, beams, min_length=0, alpha=0.6, n_best=1, choose=likeliest, no_repeat=0, penalties=None, patience=0
):
    def step(previous, position, sentence, before):
        at = tf.stack([tf.repeat(sentence, beams), tf.fill(tf.shape(previous), position), before, previous], axis=1)
        return tf.gather_nd(table, at), previous

    arguments = (step, tf.range(len(limits)), tf.zeros(len(limits) * beams, tf.int32), tf.constant(limits))
    rules = Rules(EOS, tf.constant(VISIBLE), min_length, alpha, no_repeat, patience)
    found = (
        beam_search(*arguments, rules, beams, n_best, penalties)
        if beams > 1
        else single_search(*arguments, rules, choose)
    )
    found = tf.nest.map_structure(np.asarray, found)
    texts = [
        [tuple(ids[:length]) for ids, length in zip(*each, strict=True)]
        for each in zip(found.ids, found.lengths, strict=True)
    ]
    return texts, found


def brute_force(table, limit, alpha, most_tokens=99):
    scored = []
    for length in range(limit):
        for ids in itertools.product((0, 2, 3), repeat=length):
            path = (0, 0, *ids, EOS)
            total = sum(table[position][path[position : position + 3]] for position in range(length + 1))
            scored.append((total / ((5 + min(length + 1, most_tokens)) / 6) ** alpha, ids))
    return sorted(scored, reverse=True)


@pytest.mark.parametrize("alpha", [0.0, 0.6, 2.0])
def test_a_wide_beam_equals_brute_force(alpha):
    table, limits = toy_table(6), [5, 3, 4, 5, 2, 5]
    texts, found = search(table, limits, beams=3**4 * 2, alpha=alpha, n_best=3)
    for sentence, limit in enumerate(limits):
        scores, expected = zip(*brute_force(table[sentence], limit, alpha)[:3], strict=True)
        assert texts[sentence] == list(expected)
        np.testing.assert_allclose(found.scores[sentence], scores, rtol=1e-5)


def penalties_of(pairs, sentences):
    alphas, most_tokens = zip(*pairs, strict=True)
    return Penalties(tf.constant(alphas), tf.constant([most_tokens] * sentences), tf.zeros(len(pairs), tf.int32))


def test_one_search_gives_the_best_under_each_penalty():
    table, limits, pairs = toy_table(6, (0, -1, 0, 0)), [5, 3, 4, 5, 2, 5], [(0.0, 99.0), (6.0, 2.5), (6.0, 99.0)]
    texts, found = search(table, limits, beams=3**4 * 2, penalties=penalties_of(pairs, 6))
    for sentence, limit in enumerate(limits):
        scores, expected = zip(*(brute_force(table[sentence], limit, *pair)[0] for pair in pairs), strict=True)
        assert texts[sentence] == list(expected)
        np.testing.assert_allclose(found.scores[sentence], scores, rtol=1e-5)
    assert len(set(zip(*texts, strict=True))) == 3
    narrow = [search(table, limits, beams=2, penalties=penalties_of([pair], 6))[0] for pair in pairs]
    together = search(table, limits, beams=2, penalties=penalties_of(pairs, 6))[0]
    assert together == [[best for (best,) in each] for each in zip(*narrow, strict=True)]


def test_one_search_gives_the_best_under_each_patience():
    table, limits, patiences = toy_table(12, (0, 0.5, 0, 0)), [6] * 12, (1, 2, 4)
    penalties = Penalties(tf.fill([3], 3.0), tf.fill([12, 3], 99.0), tf.constant(patiences))
    together = search(table, limits, beams=2, penalties=penalties, patience=1)[0]
    alone = [search(table, limits, beams=2, alpha=3.0, patience=patience)[0] for patience in patiences]
    assert together == [[best for (best,) in each] for each in zip(*alone, strict=True)]
    lengths = [sum(len(best) for (best,) in texts) for texts in alone]
    assert lengths[0] < lengths[1] <= lengths[2]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_no_repeat_gives_the_best_text_without_a_repeated_run(size):
    def repeats(ids):
        runs = [ids[start : start + size] for start in range(len(ids) - size + 1)]
        return len(set(runs)) < len(runs)

    table = toy_table(8, bias=(0, 0, 3, 0))
    free, banned = (search(table, [6] * 8, beams=3**5 * 2, alpha=5.0, no_repeat=n)[0] for n in (0, size))
    assert any(repeats(best) for (best,) in free)
    for sentence, (best,) in enumerate(banned):
        assert best == next(ids for _, ids in brute_force(table[sentence], 6, 5.0) if not repeats(ids))


def test_greedy_search_takes_the_likeliest_token_each_time():
    table = toy_table(8)
    texts, _ = search(table, [6] * 8, beams=1)
    for sentence, (text,) in enumerate(texts):
        path = [0, 0]
        while len(path) < 8 and path[-1] != EOS:
            path.append(table[sentence, len(path) - 2, path[-2], path[-1]].argmax())
        assert list(text) == [token for token in path[2:] if token != EOS]


def test_a_model_that_loops_is_cut_at_each_sentences_own_limit():
    for beams in (1, 2):
        texts, found = search(toy_table(3, bias=(0, -1e9, 0, 0)), [2, 6, 4], beams)
        assert [len(best) for (best,) in texts] == [2, 6, 4]
        assert not found.ended.any()


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("bias", [(0, 20, 0, 0), (20, 10, 0, 0)], ids=["prefers EOS", "prefers blanks"])
def test_real_input_never_gives_a_blank_output(beams, bias):
    table = toy_table(4, bias)
    assert not any(VISIBLE[token] for (best,) in search(table, [6] * 4, beams)[0] for token in best)
    assert all(any(VISIBLE[token] for token in best) for (best,) in search(table, [6] * 4, beams, min_length=1)[0])


def test_samples_follow_the_distribution_and_depend_only_on_their_keys():
    log_probabilities = tf.math.log(tf.tile([[0.1, 0.2, 0.3, 0.4]], [4000, 1]))

    def draw(sentences, **options):
        return sampler(SamplingOptions(**options), tf.range(4000))(
            log_probabilities[: len(sentences)], sentences, 0
        ).numpy()

    everything = draw(tf.range(4000), top_k=0)
    np.testing.assert_allclose(np.bincount(everything) / 4000, [0.1, 0.2, 0.3, 0.4], atol=0.025)
    sharpened = draw(tf.range(4000), top_k=2, temperature=0.5)
    np.testing.assert_allclose(np.bincount(sharpened) / 4000, [0, 0, 0.36, 0.64], atol=0.025)
    assert np.array_equal(draw(tf.range(100, 140), top_k=0), everything[100:140])


@pytest.mark.parametrize("size", [50, 4000, 4099])
def test_the_likeliest_tokens_are_those_of_a_full_sort(size):
    scores = np.random.default_rng(3).normal(size=(9, size)).astype(np.float32) - 20
    scores[0, -8:] += 10  # All in one group, which is the padded one.
    best, tokens = likeliest_tokens(tf.constant(scores), 8)
    assert np.array_equal(tokens, np.argsort(-scores)[:, :8])
    assert np.array_equal(best, -np.sort(-scores)[:, :8])


def test_a_written_token_gets_less_likely_once_however_often_it_was_written():
    logits, written = tf.constant([[4.0, -1, 3], [4, -1, 3]]), tf.constant([[0, 0, 1], [2, 2, 2]])
    assert discourage_repeats(logits, written, tf.constant(2.0)).numpy().tolist() == [[2, -2, 3], [4, -1, 1.5]]
    np.testing.assert_array_equal(discourage_repeats(logits, written[:, :0], tf.constant(2.0)), logits)
