"""Makes the tf.distribute strategy, and passes small messages between workers."""

import json
import signal
import socket
import time
from concurrent.futures import Future
from threading import Thread
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.distribute import multi_worker_util
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended
from tensorflow.python.eager import context

from app.cluster.exits import Interrupted
from app.cluster.topology import Topology
from app.config.cluster import ClusterOptions
from data_gen.errors import UserError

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


def mirrored(devices: list[str]) -> tf.distribute.Strategy:
    on_cpu = devices[0].startswith("CPU")
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice() if on_cpu else None)


def multi_worker(topology: Topology, options: ClusterOptions, devices: list[str]) -> tf.distribute.Strategy:
    """Joins the cluster. TensorFlow would wait for ever and ignore SIGTERM, so it waits in another thread."""
    _check_port_is_free(topology)
    joined: Future[tf.distribute.Strategy] = Future()

    def join() -> None:
        try:
            joined.set_result(_join(topology, options, devices))
        except Exception as error:
            joined.set_exception(error)

    def give_up(number: int, _frame: object) -> None:
        raise Interrupted("Interrupted while waiting for the other workers.", 128 + number)

    Thread(target=join, daemon=True).start()
    deadline = time.monotonic() + options.startup_timeout
    while not joined.done():
        signal.signal(signal.SIGTERM, give_up)  # Again and again, since TensorFlow replaces it at some point.
        if time.monotonic() > deadline:
            absent = [f"{name} ({address})" for name, address in topology.tasks.items() if not _listens(address)]
            raise Interrupted(
                f"Error: {', '.join(absent) or 'a worker'} did not join within --startup_timeout="
                f"{options.startup_timeout:g} s. Check that every worker has started and can reach the others."
            )
        time.sleep(0.05)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return joined.result()


def _join(topology: Topology, options: ClusterOptions, devices: list[str]) -> tf.distribute.Strategy:
    spec = tf.train.ClusterSpec(topology.jobs)
    # The public constructor has no way to set the heartbeat's timeout. Collectives get no timeout of their
    # own, because a healthy chief may pause for as long as a dataset or a save takes.
    jobs = context.coordination_config_pb2.CoordinatedJob
    context.context().configure_coordination_service(
        service_type="standalone",
        service_leader=multi_worker_util.coordination_leader(spec),
        cluster_register_timeout_in_ms=round(1000 * (options.startup_timeout + 60)),
        heartbeat_timeout_in_ms=round(1000 * options.peer_timeout),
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


def _listens(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=1).close()
    except OSError:
        return False
    return True


def _check_port_is_free(topology: Topology) -> None:
    """gRPC would share the port with its present owner in silence, and the two would steal each other's peers."""
    address = topology.tasks[topology.name]
    try:
        socket.create_server(("127.0.0.1", int(address.rpartition(":")[2]))).close()
    except OSError as error:
        raise UserError(
            f"{topology.name} cannot listen at {address} ({error.strerror}). Give it a free port."
        ) from None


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
