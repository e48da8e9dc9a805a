import keras
import numpy as np
import pytest
import tensorflow as tf

from app.model.loss import Shortlists, summed_loss

COUNTS = 1000 / np.arange(1, 41) ** 2


@pytest.mark.parametrize("shortlist", [None, Shortlists(np.ones(11), 11)(step=3)], ids=["whole", "all drawn"])
def test_the_fused_loss_is_keras_cross_entropy(shortlist):
    random = np.random.default_rng(1)
    states, table = (tf.Variable(random.normal(size=shape).astype(np.float32)) for shape in ((5, 8), (11, 8)))
    ids, real = tf.constant([3, 0, 10, 3, 7]), tf.constant([1.0, 1, 1, 1, 0])
    with tf.GradientTape(persistent=True) as tape:
        ours = summed_loss(states + 0, table + 0, ids, real, 0.2, shortlist)
        logits = tf.matmul(states, table, transpose_b=True)
        each = keras.losses.categorical_crossentropy(tf.one_hot(ids, 11), logits, from_logits=True, label_smoothing=0.2)
        theirs = tf.reduce_sum(each * real)
    assert float(ours) == pytest.approx(float(theirs), rel=1e-5)
    for variable in (states, table):
        np.testing.assert_allclose(tape.gradient(ours, variable), tape.gradient(theirs, variable), atol=1e-5)


@pytest.mark.parametrize("size", [1, 10, 39])
def test_a_shortlist_has_different_pieces_and_draws_each_as_often_as_its_offset_says(size):
    shortlists = Shortlists(np.append(COUNTS[:-1], 0), size)
    drawn = np.array([shortlists(step).pieces for step in range(1, 1001)])
    assert drawn.shape == (1000, size) and (np.diff(drawn) > 0).all()
    chances = np.exp(-shortlists(1).offsets)
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / 1000, chances, atol=0.005)
    assert chances[0] == max(chances) and chances[-1] > 0


def test_the_sampled_loss_is_least_at_the_logits_of_the_whole_loss():
    """One state, whose target is mostly a rare piece. Its logits are the table's only column."""
    targets, smoothing, shortlists = np.zeros(40, np.float32), 0.1, Shortlists(COUNTS, 12)
    targets[[0, 25, 33]] = 0.2, 0.7, 0.1
    best = np.log((1 - smoothing) * targets + smoothing / 40)

    @tf.function(autograph=False)
    def gradient(table, shortlist):
        return tf.gradients(summed_loss(tf.ones([40, 1]), table, tf.range(40), targets, smoothing, shortlist), table)[0]

    def mean_gradient(logits):
        table = tf.constant(logits[:, None], tf.float32)
        return np.mean([tf.convert_to_tensor(gradient(table, shortlists(step))) for step in range(300)], axis=0)[:, 0]

    assert abs(mean_gradient(best)).max() < 0.015
    too_high = best + 1.0 * (np.arange(40) == 33)
    assert mean_gradient(too_high)[33] > 0.03
