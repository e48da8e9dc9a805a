import os
import subprocess
import sys

from tests.corpora import ROOT

SCRIPT = """
import numpy as np, tensorflow as tf
from app.runtime.device_map import DeviceMap

def products(x):
    dense = tf.nn.bias_add(tf.matmul(x[0], kernel), bias)
    return dense, tf.while_loop(lambda y: y[0, 0, 0] < 9, lambda y: [tf.matmul(y, x, transpose_b=True)], [x])[0]

kernel, bias, x = tf.Variable(tf.ones([4, 4])), tf.Variable(tf.ones([4])), np.ones([2, 4, 4], "float32")
(mapped,) = DeviceMap(products, [tf.TensorSpec([None, 4, 4])], ["CPU:0"])([[x]], lambda _: None)
print("as in training", flush=True)
for ours, plain in zip(mapped, tf.function(products)(x)):
    np.testing.assert_array_equal(ours, plain)
"""


def test_decoding_compiles_no_onednn_product_and_leaves_other_graphs_alone():
    env = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_VERBOSE": "all"}
    log = subprocess.check_output([sys.executable, "-c", SCRIPT], env=env, cwd=ROOT, text=True)
    decoding, training = (
        [line for line in part.splitlines() if "create:cache_miss" in line and "matmul" in line]
        for part in log.split("as in training")
    )
    assert decoding == []
    assert training
