"""TensorFlow's side of a group: the tf.distribute strategy, and small messages between workers."""

import functools
import json
import logging
import math
import re
import signal
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.distribute import multi_worker_util
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended
from tensorflow.python.eager import context

from app.cluster.local_workers import is_local_worker
from app.cluster.network import prepare_network
from app.cluster.rendezvous import await_everyone
from app.cluster.topology import Topology
from app.config.cluster import ClusterOptions

log = logging.getLogger(__name__)

# What a collective raises when a peer has died, frozen or restarted, and also what a faulty device raises.
PEER_ERRORS = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.FailedPreconditionError,
    tf.errors.InternalError,
    tf.errors.UnknownError,
)
# Only a failed call to another process, or NCCL's ncclRemoteError, leaves these in a message.
_REMOTE = re.compile(r"GRPC error information|Coordination ?Service|sending heartbeats|remote process exit", re.I)
_BLOCK_BYTES, _BLOCK_KEY = 1 << 22, 1
_MESSAGE_KEYS = 1 << 30  # Far above the keys that tf.distribute hands out.
_JOINING_SECONDS = 15
_A_YEAR = 365 * 86_400


def mirrored(devices: list[str]) -> tf.distribute.Strategy:
    on_cpu = devices[0].startswith("CPU")
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice() if on_cpu else None)


def multi_worker(topology: Topology, options: ClusterOptions, devices: list[str]) -> tf.distribute.Strategy:
    await_everyone(topology, options.startup_timeout)
    prepare_network(topology)
    # Should a peer die in the second that joining takes, no Python code could end the wait. SIGALRM can,
    # and it gives a retryable exit code.
    seconds = math.ceil(options.peer_timeout) + _JOINING_SECONDS
    log.info("All have started. If they cannot connect within %d s, SIGALRM ends this worker.", seconds)
    signal.alarm(seconds)
    try:
        return _join(topology, options, devices)
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))  # TensorFlow has put in its own handler.


def _join(topology: Topology, options: ClusterOptions, devices: list[str]) -> tf.distribute.Strategy:
    spec = tf.train.ClusterSpec(topology.jobs)
    # The public constructor has no way to set the heartbeat's timeout. Collectives get no timeout of their
    # own, because a healthy chief may pause for as long as a dataset or a save takes.
    # The launcher of `-j` watches its workers itself, and missed heartbeats would end a job that Ctrl-Z paused.
    silence = _A_YEAR if is_local_worker() else options.peer_timeout
    jobs = context.coordination_config_pb2.CoordinatedJob
    context.context().configure_coordination_service(
        service_type="standalone",
        service_leader=multi_worker_util.coordination_leader(spec),
        heartbeat_timeout_in_ms=round(1000 * silence),
        coordinated_jobs=[jobs(name=job, num_tasks=len(tasks)) for job, tasks in topology.jobs.items()],
    )
    on_gpu = devices[0].startswith("GPU")
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        spec,
        task_type=topology.role,
        task_id=topology.index,
        rpc_layer="grpc",
        num_accelerators={"GPU": len(devices) if on_gpu else 0},
    )
    kinds = tf.distribute.experimental.CommunicationImplementation
    communication = tf.distribute.experimental.CommunicationOptions(implementation=kinds.NCCL if on_gpu else kinds.RING)
    if not on_gpu and len(devices) > 1:
        # The strategy counts only GPUs, and has no argument for several logical CPUs.
        def local_devices(_self: Any, _resolver: Any, worker: str) -> tuple[tuple[str, ...], str]:
            return tuple(f"{worker}/device:{device}" for device in devices), "CPU"

        CollectiveAllReduceExtended._initialize_local_devices = local_devices
    return tf.distribute.MultiWorkerMirroredStrategy(resolver, communication)


def all_gather(value: Any, topology: Topology) -> list[Any]:
    """Every worker's value, by rank. Values travel as JSON, between the hosts' CPUs."""
    message = json.dumps([topology.rank, value]).encode()
    gather = functools.partial(_collective, tf.raw_ops.CollectiveGatherV2, topology)
    longest = int(gather(np.array([len(message)], np.int64), key=0).max())
    # A collective's key is tied to one shape, so messages are padded to a few sizes.
    bits = max(8, longest.bit_length())
    gathered = gather(np.frombuffer(message.ljust(1 << bits), np.int64), key=bits)
    by_rank = dict(json.loads(row.tobytes()) for row in gathered.reshape(topology.size, -1))
    return [by_rank[rank] for rank in range(topology.size)]


def broadcast(content: bytes, topology: Topology) -> bytes:
    """The chief's content, which must have the length of everyone's. It is summed with the others' zeros."""
    add = functools.partial(tf.raw_ops.CollectiveReduceV2, merge_op="Add", final_op="Id")
    blocks = []
    for start in range(0, len(content), _BLOCK_BYTES):
        own = b"" if topology.rank else content[start : start + _BLOCK_BYTES]
        summed = _collective(add, topology, np.frombuffer(own.ljust(_BLOCK_BYTES, b"\0"), np.int64), _BLOCK_KEY)
        blocks.append(summed.tobytes()[: len(content) - start])
    return b"".join(blocks)


def _collective(operation: Callable[..., Any], topology: Topology, array: np.ndarray, key: int) -> np.ndarray:
    with tf.device(f"/job:{topology.role}/replica:0/task:{topology.index}/device:CPU:0"):
        return operation(
            input=tf.constant(array),
            group_size=topology.size,
            group_key=_MESSAGE_KEYS,
            instance_key=_MESSAGE_KEYS + key,
            ordering_token=[],
            communication_hint="ring",
        ).numpy()


def is_lost_peer(error: tf.errors.OpError, topology: Topology) -> bool:
    """Whether an error began outside this worker. A fault of its own would only come back after a restart."""
    reporter = re.search(r"Error reported from /job:(\w+)(?:/replica:\d+)?/task:(\d+)", error.message)
    if reporter and " ".join(reporter.groups()) != topology.name:
        return True
    return isinstance(error, tf.errors.CancelledError) or bool(_REMOTE.search(error.message))
