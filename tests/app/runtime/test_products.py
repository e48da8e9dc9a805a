import numpy as np
import pytest
import tensorflow as tf

from app.runtime.products import quick_kernel_gradients


@pytest.mark.parametrize(("inputs", "outputs", "barriers"), [(8, 512, 1), (1024, 8, 2), (8, 520, 0)])
def test_a_kernels_gradient_stays_the_same(inputs, outputs, barriers, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    random = np.random.default_rng(0)
    x, kernel, upstream = (
        tf.constant(random.normal(size=shape), tf.float32) for shape in ((16, inputs), (inputs, outputs), (16, outputs))
    )

    @tf.function(jit_compile=True, autograph=False)
    def gradient(x, kernel, upstream):
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            product = x @ kernel
        with quick_kernel_gradients():
            return tape.gradient(product, kernel, upstream)

    operations = gradient.get_concrete_function(x, kernel, upstream).graph.get_operations()
    assert sum(each.type == "XlaOptimizationBarrier" for each in operations) == barriers
    np.testing.assert_allclose(gradient(x, kernel, upstream), x.numpy().T @ upstream.numpy(), atol=1e-4)
