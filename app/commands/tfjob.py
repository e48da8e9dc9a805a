"""Print a Kubernetes manifest that runs training, with the same flags that train locally.

Pipe it to `kubectl apply -f -`. Every flag of train (or of --job_command) is checked and passed on, with
flagfiles expanded. Paths are those inside a pod. The run is by default runs/JOB_NAME on the volume.
With buckets there need be no volume. --num_workers counts pods.
"""

import logging
import re

from app.commands import backtranslate, check_flags, datagen, distill, flags_of, train
from app.config.cluster import ClusterOptions, DeviceOptions
from app.config.general import LocationOptions, StreamOptions
from app.config.kubernetes import JobOptions, PodOptions, SiteOptions
from app.config.settings import Settings, names_of
from app.launchers.kubernetes.workload import Workload

log = logging.getLogger(__name__)

_COMMANDS = {"train": train, "datagen": datagen, "backtranslate": backtranslate, "distill": distill}
SECTIONS = (JobOptions, PodOptions, SiteOptions, LocationOptions, ClusterOptions)
BORROWED = tuple(name for command in _COMMANDS.values() for name in flags_of(command))
MAIN_FLAGS = "job_name image volume_claim output_dir num_workers gpus cpu memory namespace job_command"


def run(settings: Settings) -> None:
    from app.launchers.kubernetes.manifests import manifests

    job, pod = settings.section(JobOptions), settings.section(PodOptions)
    command = _COMMANDS[job.job_command]
    passed = flags_of(command) - {"help", "version"}
    placed = _run_on_the_volume(settings, job) if command is train and job.volume_claim else None
    given = {name: value for name, value in settings.given.items() if name in passed}
    flags = Settings(given | ({"output_dir": placed} if placed else {}))
    check_flags(command, flags)
    if unused := sorted(settings.typed & {*BORROWED} - {*flags_of(command), "num_workers"}):
        log.warning("%s does not use --%s.", job.job_command, ", --".join(unused))
    flags.section(ClusterOptions).require_launchable()
    workers, devices = settings.section(ClusterOptions).num_workers, flags.section(DeviceOptions)
    arguments = {role: _arguments(flags, job, pod, role) for role in ("worker", "evaluator")}
    workload = Workload(job, pod, settings.section(SiteOptions), workers, devices, flags.given, arguments)
    if command in (backtranslate, distill):
        backtranslate.text_and_corpus(flags.section(StreamOptions))
    if placed:
        log.info("The run will be in %s. --output_dir names another place.", placed)
    if "evaluator_gpus" in settings.typed and not job.evaluator:
        log.warning("--evaluator_gpus has no effect without --evaluator.")
    if "max_restarts" in settings.typed and job.is_tfjob and job.restart_policy == "ExitCode":
        log.warning("--max_restarts has no effect on a TFJob under --restart_policy=ExitCode, which has no limit.")
    if command is train:
        train.warn_if_only_resumable(flags)
    print(manifests(workload), end="")


def _arguments(flags: Settings, job: JobOptions, pod: PodOptions, role: str) -> list[str]:
    """The command and its flags for one role. The evaluator has devices of its own, and uses them all."""
    left_out = {"num_workers", *(names_of(DeviceOptions) if role == "evaluator" else ())}
    given = {name: value for name, value in flags.given.items() if name not in left_out}
    if given.get("train") or given.get("download"):
        # A pod sees all of its node's cores, and loses its home folder when it restarts.
        given["data_processes"] = given.get("data_processes") or min(pod.threads, 256)
        if job.volume_claim and not (given.get("train") or given.get("download_dir")):
            given["download_dir"] = str(job.mount / "downloads")
    return [job.job_command, *Settings(given).arguments()]


def _run_on_the_volume(settings: Settings, job: JobOptions) -> str | None:
    """Where the run goes if the command line does not say. A flagfile's relative path was meant for a laptop."""
    path = settings.given.get("output_dir") or f"runs/{job.job_name}"
    return None if "output_dir" in settings.typed or re.match(r"[/~]|.*://", path) else str(job.mount / path)
