"""Print a Kubernetes manifest that runs training, with the same flags that train locally.

Pipe it to `kubectl apply -f -`. Every flag of train (or of --job_command) is checked and passed on, with
flagfiles expanded. Paths are those inside a pod. --num_workers counts pods.
"""

import logging
from types import ModuleType

from app.commands import backtranslate, datagen, distill, train
from app.config.cluster import ClusterOptions
from app.config.general import LocationOptions
from app.config.kubernetes import JobOptions, PodOptions
from app.config.settings import Settings, names_of

_COMMANDS = {command.NAME: command for command in (train, datagen, backtranslate, distill)}


def _flags_of(command: ModuleType) -> list[str]:
    return [*names_of(*command.SECTIONS), *getattr(command, "BORROWED", ()), "verbose"]


NAME = "tfjob"
SECTIONS = (JobOptions, PodOptions, LocationOptions, ClusterOptions)
BORROWED = tuple(name for command in _COMMANDS.values() for name in _flags_of(command))


def run(settings: Settings) -> None:
    from app.cluster.kubernetes.indexed_job import indexed_jobs
    from app.cluster.kubernetes.kubeflow import tfjob
    from app.cluster.kubernetes.workload import Workload
    from app.cluster.kubernetes.yaml_text import to_yaml

    job = settings.section(JobOptions)
    command = _COMMANDS[job.job_command]
    passed = _flags_of(command)
    flags = Settings({name: value for name, value in settings.given.items() if name in passed})
    for section in command.SECTIONS:
        flags.section(section)
    if unused := sorted(settings.typed & {*BORROWED} - {*passed, "num_workers"}):
        logging.getLogger(__name__).warning("%s does not use --%s.", command.NAME, ", --".join(unused))
    workload = Workload(job, settings.section(PodOptions), settings.section(ClusterOptions).num_workers, flags)
    print(to_yaml(tfjob(workload) if job.is_tfjob else indexed_jobs(workload)), end="")
