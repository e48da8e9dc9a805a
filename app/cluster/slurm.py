"""Reads the tasks of one `srun` from Slurm's variables."""

import dataclasses
import os
import re
import zlib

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
    # Under `srun --pty`, only one of the tasks runs the user's shell.
    if os.environ.get("SLURM_STEP_NUM_TASKS", "1") == "1" or "SLURM_PTY_PORT" in os.environ:
        return None
    variables = os.environ
    try:
        hosts = expand_hosts(variables["SLURM_STEP_NODELIST"])
        counts = _expand_counts(variables["SLURM_STEP_TASKS_PER_NODE"])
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
    share = (0, 1) if any(name in variables for name in _GPU_BINDINGS) else (local, counts[node])
    # SLURM_PROCID would depend on --distribution.
    return SlurmStep(addresses, sum(counts[:node]) + local, share)


def expand_hosts(text: str) -> list[str]:
    """`a[08-10,12],r[1-2]n[1-2]` gives a08, a09, a10, a12, r1n1, r1n2, r2n1 and r2n2."""
    hosts: list[str] = []
    for pattern in re.split(r",(?![^\[\]]*\])", text):
        if not re.fullmatch(r"([\w.-]|\[[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*\])+", pattern, re.ASCII):
            raise ValueError(f"{text!r} is not a list of nodes")
        names = [""]
        for place, part in enumerate(re.split(r"[\[\]]", pattern)):
            endings = _numbers(part) if place % 2 else [part]
            _limit(len(hosts) + len(names) * len(endings))
            names = [name + ending for name in names for ending in endings]
        hosts += names
    return hosts


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for low, _, high in (each.partition("-") for each in ranges.split(",")):
        _limit(len(numbers) + int(high or low) - int(low))
        numbers += [str(number).zfill(len(low)) for number in range(int(low), int(high or low) + 1)]
    return numbers


def _limit(nodes: int) -> None:
    if nodes > _MOST_TASKS:
        raise ValueError(f"there are over {_MOST_TASKS:,} nodes")


def _expand_counts(text: str) -> list[int]:
    """`2(x3),1` gives 2, 2, 2 and 1."""
    counts: list[int] = []
    for item in text.split(","):
        if not (match := re.fullmatch(r"([0-9]+)(?:\(x([0-9]{1,5})\))?", item)):
            raise ValueError(f"{text!r} is not a list of task counts")
        counts += [int(match[1])] * int(match[2] or 1)
    return counts
