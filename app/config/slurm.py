"""The options of a Slurm job. Those that a Kubernetes job also has are the same flags, with Slurm's rules."""

import dataclasses
import math
import re

from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option

_MEBIBYTES = {"M": 1, "G": 2**10, "T": 2**20}
# sbatch's options that the script depends on, and the flag that decides each.
_TAKEN = {
    **dict.fromkeys(("nodes", "ntasks", "ntasks-per-node"), "--num_workers and --workers_per_node"),
    **dict.fromkeys(("output", "error", "open-mode"), "--log_file"),
    "cpus-per-task": "--cpu",
    "no-requeue": "--max_requeues=0",
    "signal": "--grace_period",
    "time": "--time_limit",
}


@dataclasses.dataclass(frozen=True)
class SlurmOptions(Section):
    """The Slurm job."""

    job_name: str | None = option(None, "The name that `squeue` shows. By default lockstep.")
    partition: str | None = option(None, "By default, the cluster's.")
    account: str | None = option(None, "The account to charge.")
    time_limit: str | None = option(
        None, "For each stretch between requeues: MINUTES, H:MM:SS or DAYS-H. By default, the partition's."
    )
    workers_per_node: int = option(1, "Tasks on each node. One worker can use all of a node's GPUs.", minimum=1)
    gpus: int = option(0, "GPUs for each worker.", minimum=0, maximum=256)
    cpu: str = option("4", "Whole cores for each worker.")
    memory: str = option("8Gi", "Memory for each worker, such as 32G.")
    grace_period: int = option(
        120,
        "Seconds from the warning signal to the time limit: enough for a step and a save.",
        minimum=1,
        maximum=65_535,
    )
    max_requeues: int = option(100, "Requeues after which the job fails, whatever their causes.", minimum=0)
    log_file: str | None = option(None, "Where all attempts append their output. By default slurm-JOB_ID.out.")
    sbatch: tuple[str, ...] = option((), "Another option of sbatch, as in --sbatch=--qos=high.")

    def check(self) -> None:
        for flag in ("job_name", "partition", "account", "log_file", "sbatch"):
            for text in self.sbatch if flag == "sbatch" else [getattr(self, flag) or ""]:
                if not text.isprintable():
                    raise UserError(f"--{flag}={text!r} has a control character, which no #SBATCH line can hold.")
        if "\\" in (self.log_file or ""):
            raise UserError(f"--log_file={self.log_file}: Slurm drops a backslash from this name. Give another.")
        for text in self.sbatch:
            if not (match := re.fullmatch(r"--([a-z][a-z-]*)(=.*)?", text)):
                raise UserError(f"--sbatch={text} is not allowed: give one long option, as in --sbatch=--qos=high.")
            if match[1] in _TAKEN:
                raise UserError(f"--sbatch={text} would break the script. Give {_TAKEN[match[1]]} instead.")
        if not re.fullmatch(r"[1-9][0-9]{0,4}", self.cpu):
            raise UserError(f"--cpu={self.cpu} is not allowed: Slurm reserves whole cores, such as 8.")
        if self.mebibytes < 256:
            raise UserError(f"--memory={self.memory} is not allowed: give at least 256M, in M, G or T, as in 32G.")
        # Slurm looks at the time once a minute, so the signal may come that much early.
        if self.time_limit and self.seconds <= self.grace_period + 60:
            raise UserError(
                f"--time_limit={self.time_limit} leaves no time to train: the warning signal comes up to "
                f"{self.grace_period + 60} s before it. Raise it, or lower --grace_period."
            )

    @property
    def mebibytes(self) -> int:
        size = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,3})?)([MGT])I?B?", self.memory.upper())
        return math.ceil(float(size[1]) * _MEBIBYTES[size[2]]) if size else 0

    @property
    def seconds(self) -> int:
        """Slurm reads M, M:S and H:M:S, and after `DAYS-` it reads H, H:M and H:M:S."""
        match = re.fullmatch(r"(?:([0-9]{1,6})-)?([0-9]{1,6}(?::[0-9]{1,6}){0,2})", self.time_limit or "")
        if not match:
            raise UserError(f"--time_limit={self.time_limit} is not allowed: write 240, 4:00:00 or 2-0 for two days.")
        parts = [int(part) for part in match[2].split(":")]
        units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
        return 86_400 * int(match[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))
