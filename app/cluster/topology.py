"""Who is in the cluster and which of them this process is, from TF_CONFIG, from flags or from Slurm."""

import dataclasses
import os
import re

import msgspec

from app.cluster.slurm import slurm_step
from app.config.cluster import ClusterOptions
from data_gen.base.errors import UserError
from data_gen.base.machine import available_cores
from data_gen.storage.stored import INVALID

_REFUSED = {
    "ps": "Lockstep all-reduces between workers and has no parameter servers. Remove the ps tasks.",
    "master": "TensorFlow 2 has no master. Rename it to chief, or make it worker 0.",
}
_EXAMPLE = '{"cluster": {"worker": ["HOST:PORT", ...]}, "task": {"type": "worker", "index": 0}}'


class _Task(msgspec.Struct):
    type: str
    index: int = 0


class _Config(msgspec.Struct):
    """As in TF_CONFIG."""

    cluster: dict[str, list[str] | None]
    task: _Task


@dataclasses.dataclass(frozen=True)
class Topology:
    jobs: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # Those that train: chief, worker.
    role: str = "worker"
    index: int = 0
    has_evaluator: bool = False
    from_slurm: bool = False
    gpu_share: tuple[int, int] = (0, 1)  # (This worker, workers) among those that divide the GPUs which they see.

    @classmethod
    def detect(cls, options: ClusterOptions) -> "Topology":
        config = _tf_config()
        if options.worker_hosts:
            if config:
                raise UserError("both TF_CONFIG and --worker_hosts describe the cluster. Remove one of them.")
            if options.task_index is None:
                raise UserError("--worker_hosts needs --task_index: this worker's place in the list, from 0.")
            hosts = [host.strip() for host in options.worker_hosts.split(",")]
            config = _Config({"worker": hosts}, _Task("worker", options.task_index))
        elif options.task_index:
            raise UserError("--task_index needs --worker_hosts=HOST:PORT,... with every worker's address.")
        elif not config and options.strategy != "mirrored" and options.num_workers == 1 and (step := slurm_step()):
            return cls({"worker": step.addresses}, index=step.index, from_slurm=True, gpu_share=step.gpu_share)
        topology = _checked(config, "--worker_hosts" if options.worker_hosts else "TF_CONFIG") if config else cls()
        if options.strategy == "mirrored" and topology.role != "evaluator":
            return cls(has_evaluator=topology.has_evaluator)
        if options.strategy == "multi_worker" and not config and options.num_workers == 1:
            raise UserError("--strategy=multi_worker needs a cluster: TF_CONFIG, --worker_hosts, -j or srun.")
        return topology

    @property
    def tasks(self) -> dict[str, str]:
        """The address of each training task by its name, the chief first."""
        return {
            f"{job} {index}": address
            for job in ("chief", "worker")
            for index, address in enumerate(self.jobs.get(job, ()))
        }

    @property
    def size(self) -> int:
        return max(1, len(self.tasks))

    @property
    def name(self) -> str:
        return f"{self.role} {self.index}"

    @property
    def rank(self) -> int:
        return list(self.tasks).index(self.name) if self.tasks else 0

    @property
    def on_this_host(self) -> int:
        """How many training tasks, this one included, share its host name."""
        hosts = [address.rpartition(":")[0] for address in self.tasks.values()]
        return hosts.count(hosts[self.rank]) if hosts else 1

    @property
    def sharing_cores(self) -> int:
        """How many training tasks run on the cores that this one sees. Slurm may bind each to its own."""
        own = os.environ.get("SLURM_CPUS_PER_TASK", "") if self.from_slurm else ""
        return 1 if own.isdecimal() and available_cores() <= int(own) else self.on_this_host

    @property
    def is_on_loopback(self) -> bool:
        hosts = (host_and_port(address)[0] for address in self.tasks.values())
        return all(re.fullmatch(r"localhost|127(\.[0-9]+){3}|::1", host) for host in hosts)


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _tf_config() -> _Config | None:
    try:
        config = msgspec.json.decode(os.environ.get("TF_CONFIG", "").strip() or "{}")
        return msgspec.convert(config, _Config, strict=False) if config else None  # An index may be in quotes.
    except INVALID as error:
        raise UserError(f"TF_CONFIG is not valid ({error}). It should look like {_EXAMPLE}.") from None


def _checked(config: _Config, origin: str) -> Topology:
    jobs = {job: addresses for job, addresses in config.cluster.items() if addresses}
    role, index = config.task.type, config.task.index
    for job in (*jobs, role):
        if job not in ("chief", "worker", "evaluator"):
            remedy = _REFUSED.get(job, "The roles are chief, worker and evaluator.")
            raise UserError(f"TF_CONFIG has the role {job!r}. {remedy}")
    for job in ("chief", "evaluator"):
        if len(jobs.get(job, ())) > 1:
            raise UserError(f"TF_CONFIG has more than one {job}. Keep one.")
    has_evaluator = jobs.pop("evaluator", None) is not None
    addresses = [address for listed in jobs.values() for address in listed]
    for address in addresses:
        match = re.fullmatch(r"[^\s/]+:([0-9]{1,5})", address)
        if not match or not 0 < int(match[1]) < 65536 or addresses.count(address) > 1:
            raise UserError(f"{origin} has the address {address!r}. Give each task a HOST:PORT of its own.")
    if role != "evaluator" and not 0 <= index < len(jobs.get(role, ())):
        raise UserError(f"{origin} lists no {role} {index}. Correct this task's index, which counts from 0.")
    return Topology(jobs, role, index, has_evaluator)
