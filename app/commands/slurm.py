"""Print a Slurm batch script that runs training, with the same flags that train locally.

Pipe it to `sbatch`. The job saves when Slurm warns of its time limit, and requeues itself until training is done. It
runs this Python in this folder, so the nodes must see both. --num_workers counts tasks.
"""

import sys
from pathlib import Path

from app.commands import check_flags, flags_of, train
from app.config.cluster import ClusterOptions, DeviceOptions
from app.config.general import LocationOptions
from app.config.settings import Settings
from app.config.slurm import SlurmOptions
from app.launchers.slurm import batch_script
from data_gen.base.errors import UserError

SECTIONS = (SlurmOptions, LocationOptions, ClusterOptions)
BORROWED = tuple(flags_of(train))
MAIN_FLAGS = "output_dir num_workers gpus cpu memory time_limit partition account sbatch"


def run(settings: Settings) -> None:
    job, cluster = settings.section(SlurmOptions), settings.section(ClusterOptions)
    passed = flags_of(train) - {"help", "version", "num_workers"}
    flags = Settings({name: value for name, value in settings.given.items() if name in passed})
    check_flags(train, flags)
    if not flags.given.get("output_dir"):
        raise UserError("--output_dir is missing: give the folder of the run, where every node can reach it.")
    cluster.require_launchable()
    flags.section(DeviceOptions).require_fit(job.gpus, job.gpus * job.workers_per_node)
    train.warn_if_only_resumable(flags)
    command = [sys.executable, "-P", "-m", "app.main", "train", *flags.arguments()]
    print(batch_script(job, cluster.num_workers, command, Path.cwd()), end="")
