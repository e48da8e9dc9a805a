import keras
import numpy as np
import pytest
import tensorflow as tf

from app import commands
from app.config.model import ModelOptions, RegularizationOptions
from app.model.dropout import Dropout, element_keys
from app.model.layers import FinalNorm
from app.model.loss import summed_loss
from app.model.transformer import Tokens, Transformer

VOCABULARY = 23
ARCHITECTURES = {
    "plain": {"positions": "sinusoid", "source_bias": True},
    "other": {"activation": "swiglu", "positions": "rotary"},
    "t5": {"positions": "relative", "norm": "rms", "head_size": 6, "tied_output": False, "biases": "none"},
    "marian": {"positions": "marian", "post_norm": True, "output_bias": True, "tied_source": False, "biases": "all"},
}
PAIRS = [([4, 5, 6, 1], [7, 8, 1]), ([9, 1], [10, 11, 12, 13, 1]), ([14, 15, 1], [0, 1])]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def model(request):
    options = ModelOptions(
        encoder_layers=1, decoder_layers=2, hidden_size=16, filter_size=24, num_heads=2, **ARCHITECTURES[request.param]
    )
    start_id = {"t5": 0, "marian": 22}.get(request.param)
    model, random = Transformer(options, VOCABULARY, start_id=start_id), np.random.default_rng(0)
    model.assign(
        {name: (w + random.normal(0, 0.1, w.shape)).astype(np.float32) for name, w in model.initial_weights(1).items()}
    )
    return model


def row(sentences, length):
    columns = [(token, segment, place) for segment, ids in enumerate(sentences, 1) for place, token in enumerate(ids)]
    return Tokens(*tf.constant(np.array(columns + [(0, 0, 0)] * (length - len(columns)), np.int32).T[:, None]))


def loss_and_gradients(model, pairs, length):
    source, target = (row(side, length) for side in zip(*pairs, strict=True))
    with tf.GradientTape() as tape:
        real = tf.cast(target.segments[0] > 0, tf.float32)
        loss = summed_loss(*model.logit_factors(model(source, target)), target.ids[0], real, 0.1)
    gradients = tape.gradient(loss, list(model.named_weights().values()))
    return np.concatenate([[loss], *(np.ravel(tf.convert_to_tensor(part)) for part in gradients)])


def test_packed_loss_and_gradients_equal_unpacked(model):
    unpacked = sum(loss_and_gradients(model, [pair], 5) for pair in PAIRS)
    np.testing.assert_allclose(loss_and_gradients(model, PAIRS, 12), unpacked, rtol=1e-4, atol=1e-4)


def test_a_row_of_only_padding_adds_nothing(model):
    empty = row([], 6)
    with tf.GradientTape() as tape:
        loss = summed_loss(*model.logit_factors(model(empty, empty)), empty.ids[0], tf.zeros(6), 0.1)
    gradients = tape.gradient(loss, list(model.named_weights().values()))
    assert loss == 0
    assert not any(np.any(tf.convert_to_tensor(part)) for part in gradients)


def test_cached_decoding_equals_uncached(model):
    source = Tokens.padded(tf.constant([[4, 5, 6, 1], [9, 1, 0, 0]]), tf.constant([4, 2]))
    targets = tf.constant([[7, 8, 3, 1], [2, 2, 5, 1], [10, 11, 12, 1], [6, 20, 4, 1]])  # Two beams for each source.
    repeated = Tokens(*(tf.repeat(part, 2, axis=0) for part in source))
    whole = tf.reshape(model.logits(model(repeated, Tokens.padded(targets, tf.fill([4], 4)))), [4, 4, VOCABULARY])
    encoded, cache = model.start(source, beams=2)
    for position in range(4):
        logits, cache = model.step(targets[:, position - 1], tf.constant(position), encoded, cache)
        np.testing.assert_allclose(logits, whole[:, position], atol=1e-5)


def test_training_sees_the_logits_that_decoding_does(model):
    states = model(*(row(side, 12) for side in zip(*PAIRS, strict=True)))
    np.testing.assert_allclose(
        tf.matmul(*model.logit_factors(states), transpose_b=True), model.logits(states), atol=1e-5
    )


@pytest.mark.parametrize(("kind", "keras_layer"), [("layer", "LayerNormalization"), ("rms", "RMSNormalization")])
def test_the_norm_and_its_gradient_are_those_of_keras(kind, keras_layer):
    random = np.random.default_rng(2)
    x, upstream, (scale, bias) = (random.normal(size=shape).astype(np.float32) for shape in ((5, 8), (5, 8), (2, 8)))
    ours, theirs = (
        FinalNorm("norm", ModelOptions(hidden_size=8, norm=kind)),
        getattr(keras.layers, keras_layer)(epsilon=1e-6),
    )
    theirs.build(x.shape)
    x, found = tf.Variable(x), []
    for layer in (ours, theirs):
        layer.set_weights([scale, bias][: len(layer.weights)])
        with tf.GradientTape() as tape:
            y = layer(x + 0)
        found.append([y, *tape.gradient(y, [x, *(weight.value for weight in layer.weights)], tf.constant(upstream))])
    for actual, expected in zip(*found, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def masks(seed=1, step=1, rows=(0, 1, 2, 3)):
    numbers = tf.constant(step, tf.int64), tf.constant(rows, tf.int64)
    dropout = Dropout(RegularizationOptions(), seed, *numbers, element_keys(1 << 17))
    return np.stack([dropout(tf.ones([len(rows), 20_000]), 0.25) for _site in range(2)])


def test_dropout_keeps_the_mean_and_is_independent_across_seeds_steps_sites_rows_and_elements():
    drawn = np.concatenate([masks(), masks(seed=2), masks(step=2)]).reshape(-1, 20_000)
    np.testing.assert_allclose((drawn == 0).mean(axis=1), 0.25, atol=0.015)
    assert drawn.mean() == pytest.approx(1, abs=0.005)
    drawn = np.concatenate([drawn, np.roll(drawn[:4], 1, axis=1)])
    assert np.abs(np.corrcoef(drawn) - np.eye(len(drawn))).max() < 0.035


def test_a_row_gets_the_same_masks_in_any_part():
    assert np.array_equal(masks(rows=(2, 3)), masks()[:, 2:])


@pytest.mark.parametrize(("size", "width", "millions"), [("base", 512, 60.9), ("big", 1024, 209.8)])
def test_the_standard_sizes_have_the_expected_parameters(size, width, millions):
    _, settings = commands.parser().parse([f"--flagfile=configs/transformer_{size}.flags"])
    weights = Transformer(settings.section(ModelOptions), settings.given["vocab_size"]).named_weights()
    norm = 2 * width
    attention, feed_forward = 4 * width**2 + norm, 8 * width**2 + 5 * width + norm
    expected = 32768 * width + 6 * (3 * attention + 2 * feed_forward) + 2 * norm
    assert sum(weight.shape.num_elements() for weight in weights.values()) == expected
    assert round(expected / 1e6, 1) == millions
