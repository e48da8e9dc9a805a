"""Reads the tasks of one `srun` from Slurm's variables."""

import dataclasses
import itertools
import os
import re
import zlib

from data_gen.base.errors import UserError

_PORTS = range(10_000, 32_000)  # Below those that Linux gives to outgoing connections.
_MOST_TASKS = 10_000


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
        hosts = _hosts(variables["SLURM_STEP_NODELIST"])
        counts = _task_counts(variables["SLURM_STEP_TASKS_PER_NODE"])
        node, local = int(variables["SLURM_NODEID"]), int(variables["SLURM_LOCALID"])
        if len(hosts) != len(counts) or sum(counts) != int(variables["SLURM_STEP_NUM_TASKS"]):
            raise ValueError("the numbers of nodes and of tasks do not agree")
        if not (0 <= node < len(hosts) and 0 <= local < counts[node] <= sum(counts) <= _MOST_TASKS):
            raise ValueError(f"this task is not among them, or there are over {_MOST_TASKS:,}")
        # Jobs may share a node, and a requeued job should not meet the same busy port again.
        attempt = f"{variables['SLURM_JOB_ID']} {variables['SLURM_STEP_ID']} {variables.get('SLURM_RESTART_COUNT')}"
    except (KeyError, ValueError) as error:
        problem = f"{error.args[0]} is not set" if isinstance(error, KeyError) else error
        raise UserError(
            f"Slurm's variables do not describe this srun: {problem}. "
            "Give --worker_hosts and --task_index, or --strategy=mirrored to train alone."
        ) from None
    first = _PORTS[zlib.crc32(attempt.encode()) % (len(_PORTS) - max(counts))]
    hosts = ["127.0.0.1"] if len(hosts) == 1 else hosts
    addresses = [f"{host}:{first + task}" for host, count in zip(hosts, counts, strict=True) for task in range(count)]
    share = (0, 1) if _binds_gpus() else (local, counts[node])
    # SLURM_PROCID would depend on --distribution.
    return SlurmStep(addresses, sum(counts[:node]) + local, share)


def _binds_gpus() -> bool:
    """Whether Slurm shows each task only its own GPUs. A stated binding wins over the one that a count implies."""
    for_gpus = re.search(r"\bgpu:([^+;]*)", os.environ.get("SLURM_TRES_BIND", ""))
    for binding in (os.environ.get("SLURM_GPU_BIND", ""), for_gpus[1] if for_gpus else ""):
        if kind := binding.lower().removeprefix("verbose").strip(","):
            return kind != "none"
    return bool(os.environ.get("SLURM_GPUS_PER_TASK")) or "gpu" in os.environ.get("SLURM_TRES_PER_TASK", "")


def _hosts(node_list: str) -> list[str]:
    """Expands `a[08-10,12]-ib,b`. `scontrol show hostnames` does too, but a task in a container has no scontrol."""
    hosts: list[str] = []
    for entry in re.split(r",(?![^[]*\])", node_list):
        parts = re.split(r"\[([0-9,-]+)\]", entry)
        if re.search(r"[][]", "".join(parts)):
            raise ValueError(f"{entry} has unbalanced brackets")
        choices = [_numbers(part) if place % 2 else [part] for place, part in enumerate(parts)]
        hosts += itertools.islice(map("".join, itertools.product(*choices)), _MOST_TASKS + 1)
    return hosts


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for first, _, last in (each.partition("-") for each in ranges.split(",")):
        if int(last or first) - int(first) > _MOST_TASKS:
            raise ValueError(f"{first}-{last} is a range too large")
        numbers += (str(number).zfill(len(first)) for number in range(int(first), int(last or first) + 1))
    return numbers


def _task_counts(text: str) -> list[int]:
    """`2(x3),1` is three nodes of two tasks, and one of one."""
    counts: list[int] = []
    for entry in text.split(","):
        if not (match := re.fullmatch(r"([0-9]+)(?:\(x([0-9]{1,5})\))?", entry)):
            raise ValueError(f"{text} is a bad task list")
        counts += [int(match[1])] * int(match[2] or 1)
    return counts
