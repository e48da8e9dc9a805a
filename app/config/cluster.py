"""The options that say where the work runs. None of them changes the updates."""

import dataclasses
import re

from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option

GPUS_VARIABLE = "LOCKSTEP_GPUS"  # The GPUs that a scheduler has reserved for this process. Finding fewer is an error.


@dataclasses.dataclass(frozen=True)
class DeviceOptions(Section):
    """Devices."""

    device: str = option("auto", "`auto` (every GPU, or else the CPU), `cpu`, or GPU numbers such as 0,2.")
    num_replicas: int | None = option(
        None, "Devices in this process; logical CPUs where there is no GPU.", minimum=1, maximum=256
    )

    def check(self) -> None:
        if not re.fullmatch(r"auto|cpu|(gpu:)?[0-9]+(,(gpu:)?[0-9]+)*", self.device.lower()):
            raise UserError(f"--device={self.device} is not allowed: give auto, cpu or GPU numbers such as 0,2.")

    def require_fit(self, gpus: int, visible: int) -> None:
        """Refuses these options for a job whose workers each reserve `gpus`, and see `visible` GPUs."""
        if gpus and self.device.lower() == "cpu":
            raise UserError(f"--gpus={gpus} would be reserved and stay idle under --device=cpu. Remove one of them.")
        if any(number >= visible for number in self.gpu_numbers):
            raise UserError(
                f"--device={self.device} does not fit --gpus={gpus}: a job numbers its own GPUs from 0. "
                "Give --device=auto."
            )
        if gpus and (self.num_replicas or 1) > min(len(self.gpu_numbers) or gpus, gpus):
            raise UserError(f"--num_replicas={self.num_replicas} needs more GPUs than a worker has. Raise --gpus.")

    @property
    def gpu_numbers(self) -> list[int]:
        return [int(number) for number in dict.fromkeys(re.findall(r"[0-9]+", self.device))]


@dataclasses.dataclass(frozen=True)
class ExecutionOptions(Section):
    """How an update is computed."""

    micro_batches: int | None = option(
        None,
        "Parts per update: more of them need less memory. By default one for each replica, or for each CPU core if "
        "the model is small.",
        minimum=1,
    )
    xla: bool | None = option(
        None, "Compile the update with XLA. By default on, except on a CPU for a model of under a million parameters."
    )


@dataclasses.dataclass(frozen=True)
class ClusterOptions(Section):
    """Several workers. TF_CONFIG or else Slurm, where present, describes the cluster."""

    num_workers: int = option(1, "Worker processes to start here (-j); for tfjob and slurm, the job's.", minimum=1)
    strategy: str = option(
        "auto", "mirrored trains in this process alone.", choices=("auto", "mirrored", "multi_worker")
    )
    worker_hosts: str | None = option(None, "HOST:PORT,... of every worker, where there is no TF_CONFIG.")
    task_index: int | None = option(None, "This worker's place in --worker_hosts, from 0.", minimum=0)
    startup_timeout: float = option(600.0, "Seconds to wait for every worker to start.", above=0)
    peer_timeout: float = option(60.0, "Seconds of silence after which a worker counts as lost.", minimum=2)
    step_timeout: float = option(1800.0, "Seconds after which a step counts as hung. 0 means never.", minimum=0)
    max_futile_restarts: int = option(
        20, "Restarts in a row that may fail before they save a checkpoint. The next one exits with 1.", minimum=0
    )

    def require_launchable(self) -> None:
        """Refuses these options for a job whose workers a scheduler starts."""
        if self.worker_hosts or self.task_index is not None:
            raise UserError("the job sets --worker_hosts and --task_index itself. Give --num_workers instead.")
        if self.strategy == ("mirrored" if self.num_workers > 1 else "multi_worker"):
            raise UserError(
                f"--strategy={self.strategy} does not fit --num_workers={self.num_workers}. Remove --strategy."
            )


@dataclasses.dataclass(frozen=True)
class EvaluatorOptions(Section):
    """A separate evaluator."""

    evaluator_timeout: float = option(
        600.0,
        "Seconds after which the chief scores a checkpoint that the evaluator has not, and after which "
        "an evaluator gives up on a run that shows no sign of life.",
        above=0,
    )
