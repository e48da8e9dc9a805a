"""Passes small messages between workers."""

import json
from typing import Any

import numpy as np
import tensorflow as tf

from app.cluster.topology import Topology

# What a collective raises when a peer has died, frozen or restarted.
PEER_ERRORS = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.FailedPreconditionError,
    tf.errors.InternalError,
    tf.errors.UnknownError,
)
_MESSAGE_KEYS = 1 << 30  # Far above the keys that tf.distribute hands out.


def all_gather(value: Any, topology: Topology) -> list[Any]:
    """Every worker's value, by rank. Values travel as JSON, between the hosts' CPUs."""
    message = json.dumps([topology.rank, value]).encode()
    longest = int(_gather(np.array([len(message)], np.int64), topology, key=0).max())
    # A collective's key is tied to one shape, so messages are padded to a few sizes.
    bits = max(8, longest.bit_length())
    gathered = _gather(np.frombuffer(message.ljust(1 << bits), np.int64), topology, key=bits)
    by_rank = dict(json.loads(row.tobytes()) for row in gathered.reshape(topology.size, -1))
    return [by_rank[rank] for rank in range(topology.size)]


def _gather(array: np.ndarray, topology: Topology, key: int) -> np.ndarray:
    with tf.device(f"/job:{topology.role}/replica:0/task:{topology.index}/device:CPU:0"):
        gathered = tf.raw_ops.CollectiveGatherV2(
            input=tf.constant(array),
            group_size=topology.size,
            group_key=_MESSAGE_KEYS,
            instance_key=_MESSAGE_KEYS + key,
            ordering_token=[],
            communication_hint="ring",
        )
    return gathered.numpy()
