"""Reads the tasks of one `srun` from Slurm's variables."""

import dataclasses
import os
import zlib

import hostlist

from data_gen.base.errors import UserError

_PORTS = range(10_000, 32_000)  # Below those that Linux gives to outgoing connections.
_MOST_TASKS = 10_000
# With any of these, Slurm shows each task only its own GPUs.
_GPU_BINDINGS = ("SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND", "SLURM_TRES_BIND")


@dataclasses.dataclass(frozen=True)
class SlurmStep:
    addresses: list[str]
    index: int
    gpu_share: tuple[int, int]  # (This task, tasks) among those that see the same GPUs.


def slurm_step() -> SlurmStep | None:
    """None outside `srun`, and for one task. A batch script's own commands have the job's variables, but no step's."""
    variables = os.environ
    # Under `srun --pty`, only one of the tasks runs the user's shell.
    if variables.get("SLURM_STEP_NUM_TASKS", "1") == "1" or "SLURM_PTY_PORT" in variables:
        return None
    try:
        hosts = hostlist.expand_hostlist(variables["SLURM_STEP_NODELIST"])
        counts = hostlist.parse_slurm_tasks_per_node(variables["SLURM_STEP_TASKS_PER_NODE"])
        node, local = int(variables["SLURM_NODEID"]), int(variables["SLURM_LOCALID"])
        if len(hosts) != len(counts) or sum(counts) != int(variables["SLURM_STEP_NUM_TASKS"]):
            raise ValueError("the numbers of nodes and of tasks do not agree")
        if not (0 <= node < len(hosts) and 0 <= local < counts[node] <= sum(counts) <= _MOST_TASKS):
            raise ValueError(f"this task is not among them, or there are over {_MOST_TASKS:,}")
        # Jobs may share a node, and a requeued job should not meet the same busy port again.
        attempt = f"{variables['SLURM_JOB_ID']} {variables['SLURM_STEP_ID']} {variables.get('SLURM_RESTART_COUNT')}"
    except (KeyError, ValueError, hostlist.BadHostlist) as error:
        problem = f"{error.args[0]} is not set" if isinstance(error, KeyError) else error
        raise UserError(
            f"Slurm's variables do not describe this srun: {problem}. "
            "Give --worker_hosts and --task_index, or --strategy=mirrored to train alone."
        ) from None
    first = _PORTS[zlib.crc32(attempt.encode()) % (len(_PORTS) - max(counts))]
    hosts = ["127.0.0.1"] if len(hosts) == 1 else hosts
    addresses = [f"{host}:{first + task}" for host, count in zip(hosts, counts, strict=True) for task in range(count)]
    share = (0, 1) if any(name in variables for name in _GPU_BINDINGS) else (local, counts[node])
    # SLURM_PROCID would depend on --distribution.
    return SlurmStep(addresses, sum(counts[:node]) + local, share)
