"""Makes the tf.distribute strategy."""

import math
import signal
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import multi_worker_util
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended
from tensorflow.python.eager import context

from app.cluster.rendezvous import await_everyone
from app.cluster.topology import Topology
from app.config.cluster import ClusterOptions

_JOINING_SECONDS = 15


def mirrored(devices: list[str]) -> tf.distribute.Strategy:
    on_cpu = devices[0].startswith("CPU")
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice() if on_cpu else None)


def multi_worker(topology: Topology, options: ClusterOptions, devices: list[str]) -> tf.distribute.Strategy:
    await_everyone(topology, options.startup_timeout)
    # Should a peer die in the second that joining takes, no Python code could end the wait. SIGALRM can,
    # and it gives a retryable exit code.
    signal.alarm(math.ceil(options.peer_timeout) + _JOINING_SECONDS)
    try:
        return _join(topology, options, devices)
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # TensorFlow's handler would swallow it.


def _join(topology: Topology, options: ClusterOptions, devices: list[str]) -> tf.distribute.Strategy:
    spec = tf.train.ClusterSpec(topology.jobs)
    # The public constructor has no way to set the heartbeat's timeout. Collectives get no timeout of their
    # own, because a healthy chief may pause for as long as a dataset or a save takes.
    jobs = context.coordination_config_pb2.CoordinatedJob
    context.context().configure_coordination_service(
        service_type="standalone",
        service_leader=multi_worker_util.coordination_leader(spec),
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
