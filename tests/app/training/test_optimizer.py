import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

from app.config.training import OptimizerOptions, ScheduleOptions
from app.training.muon import orthogonalize
from app.training.optimizer import Optimizer
from app.training.schedule import rate_factor

SHAPES = {
    "embedding/table": (6, 4),
    "a/norm_scale": (4,),
    "a/input_kernel": (4, 8),
    "b/input_kernel": (4, 8),
    "b/output_kernel": (8, 4),
}


def arrays(seed):
    random = np.random.default_rng(seed)
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}


def updated(options, steps, parts=None):
    optimizer = Optimizer(options, SHAPES)
    optimizer.restore(parts or {"weights": arrays(0)})
    for step in steps:
        gradient = np.concatenate([arrays(step)[name].ravel() for name in optimizer.order])
        optimizer.apply(tf.constant(gradient), tf.constant(0.5), tf.constant(step))
    return optimizer.state()


def test_grouped_adam_equals_keras_adamw_on_each_weight():
    variables = {name: keras.Variable(array, name=name.replace("/", "_")) for name, array in arrays(0).items()}
    adamw = keras.optimizers.AdamW(0.05, weight_decay=0.1, beta_2=0.98, epsilon=1e-8)
    adamw.exclude_from_weight_decay(var_names=["norm"])
    for step in (1, 2, 3):
        adamw.apply([tf.constant(array) for array in arrays(step).values()], list(variables.values()))
    ours = updated(OptimizerOptions("adam", learning_rate=0.1, weight_decay=0.1), (1, 2, 3))["weights"]
    for name, variable in variables.items():
        np.testing.assert_allclose(ours[name], variable.numpy(), atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 8, 32), (3, 32, 8)])
@pytest.mark.parametrize("iterations", [3, 5])
def test_newton_schulz_keeps_the_singular_vectors_and_levels_the_values(shape, iterations):
    stack = np.random.default_rng(0).normal(size=shape).astype(np.float32) * np.float32([[[1e-4]], [[1]], [[50]]])
    left, _, right = np.linalg.svd(stack, full_matrices=False)
    inner = left.mT @ orthogonalize(tf.constant(stack), iterations=iterations).numpy() @ right.mT
    np.testing.assert_allclose(inner * (1 - np.eye(8)), 0, atol=1e-3)
    np.testing.assert_allclose(np.diagonal(inner, axis1=1, axis2=2), 0.93, atol=0.27)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_three_iterations_level_values_that_differ_sixtyfold_and_leave_zeros_alone(precision):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=(16, 48)), full_matrices=False)
    spectra = np.array([1 / 2 ** np.linspace(0, 5.9, 16), np.eye(16)[0], np.zeros(16)])
    spread, single, zero = orthogonalize(tf.constant(left * spectra[:, None] @ right, tf.float32), precision, 3).numpy()
    np.testing.assert_allclose(np.linalg.svd(spread, compute_uv=False), 1, atol=0.3)
    assert 0.7 < np.linalg.norm(single, 2) < 1.3 and not zero.any()


def test_muon_moves_each_kernel_by_its_own_orthogonalized_gradient():
    after = updated(OptimizerOptions("muon", muon_learning_rate=0.2), [1])["weights"]
    for name, scale in (("a/input_kernel", 2**0.5), ("b/input_kernel", 2**0.5), ("b/output_kernel", 1)):
        expected = arrays(0)[name] - 0.1 * scale * orthogonalize(tf.constant(arrays(1)[name][None]))[0]
        np.testing.assert_allclose(after[name], expected, atol=1e-5)


def test_the_average_trails_the_weights_and_all_state_can_be_restored():
    options = OptimizerOptions("muon", ema_decay=0.1, weight_decay=0.01)
    first, straight = updated(options, [1]), updated(options, [1, 2, 3])
    for name in SHAPES:
        np.testing.assert_allclose(first["ema"][name], 0.1 * arrays(0)[name] + 0.9 * first["weights"][name], atol=1e-6)
    np.testing.assert_equal(updated(options, [2, 3], first), straight)


def test_a_relative_rate_moves_each_column_by_a_share_of_its_size_at_the_start():
    start = arrays(0) | {"a/input_kernel": arrays(0)["a/input_kernel"] * np.float32([100] * 4 + [1] * 4)}
    start["b/output_kernel"] *= 0
    options = OptimizerOptions("adam", relative_learning_rate=0.02)
    first = updated(options, [1], {"weights": start})
    for name, before in start.items():
        size = np.maximum(np.sqrt(np.mean(before**2, axis=0)), 1e-3)
        np.testing.assert_allclose(before - first["weights"][name], 0.01 * size * np.sign(arrays(1)[name]), rtol=1e-3)
    np.testing.assert_equal(updated(options, [2, 3], first), updated(options, [1, 2, 3], {"weights": start}))


@pytest.mark.parametrize("kind", ["adam", "muon"])
def test_frozen_weights_keep_their_bits_and_have_no_slots_until_they_are_thawed(kind):
    options = OptimizerOptions(kind, ema_decay=0.5, weight_decay=0.1)
    frozen = updated(dataclasses.replace(options, freeze=("embedding", "a")), [1, 2])
    free = updated(options, [1, 2])
    for part in ("weights", "ema"):
        for name in SHAPES:
            if name.startswith("b/"):
                np.testing.assert_allclose(frozen[part][name], free[part][name], atol=1e-6)
            else:
                np.testing.assert_array_equal(frozen[part][name], arrays(0)[name])
    assert {name.split("/")[2] for name in frozen["optimizer"] if not name.endswith("/updates")} == {"b"}
    thawed = updated(options, [3], frozen)
    assert thawed["optimizer"].keys() == free["optimizer"].keys() and thawed["optimizer"]["adam/updates"] == 1


def test_schedules_warm_up_and_decay():
    inverse = ScheduleOptions("inverse_sqrt", warmup_steps=100)
    assert [rate_factor(inverse, step) for step in (1, 50, 100, 400)] == [0.01, 0.5, 1, 0.5]
    linear = ScheduleOptions("linear", warmup_steps=10, decay_steps=100, decay_share=0.5)
    assert [rate_factor(linear, step) for step in (5, 10, 51, 76, 100, 200)] == [0.5, 1, 1, 0.5, 0.02, 0.02]
    assert rate_factor(ScheduleOptions(warmup_steps=0), 1) == 1
