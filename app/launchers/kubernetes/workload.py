"""What a job is to run, checked for the mistakes that would otherwise show only inside a pod."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from app.config.cluster import DeviceOptions
from app.config.kubernetes import SYSTEM_FOLDERS, JobOptions, PodOptions, SiteOptions, pod_path
from app.config.pretrained import HUB
from data_gen.base.errors import UserError
from data_gen.base.paths import BUCKET_URL, checked_bucket, expand_home, is_bucket, refuse_url

CACHE = "/var/cache/lockstep"  # For a pod's copies of what is in buckets, and its downloads.
_REQUIRED = {"job_name": "a name for the job", "image": "the container image"}
_LONGEST_HOST_NAME = 63
_CORPORA = ("train", "dev", "test")
_READ = ("vocab_file", "warm_start_from", "input", "glossary")
_IN_BUCKETS = ("output_dir", "data_dir", "warm_start_from", *_CORPORA)
_WRITTEN = ("output_dir", "data_dir", "download_dir", "output")


@dataclasses.dataclass(frozen=True)
class Workload:
    job: JobOptions
    pod: PodOptions
    site: SiteOptions
    workers: int
    devices: DeviceOptions
    flags: Mapping[str, Any]  # What the user gave for the command that the pods run, by name.
    arguments: Mapping[str, list[str]]  # The command line of a `worker`, and of the `evaluator`.

    def __post_init__(self) -> None:
        for flag, purpose in _REQUIRED.items():
            if not getattr(self.job, flag):
                raise UserError(f"--{flag} is missing: give {purpose}.")
        for argument in self.arguments["worker"]:
            if re.search("[\0\ud800-\udfff]", argument):
                raise UserError(f"{argument!r} is not valid text, so a manifest cannot hold it. Correct that flag.")
        self._check_command()
        self._check_host_names()
        self._check_devices()
        self._check_secret_dirs()
        _check_paths(self.flags, self.job)

    @property
    def name(self) -> str:
        return str(self.job.job_name)

    @property
    def needs_cache(self) -> bool:
        return not self.job.volume_claim or any(map(BUCKET_URL.search, self.arguments["worker"]))

    def gpus(self, role: str) -> int:
        if role != "evaluator":
            return self.pod.gpus
        return min(self.pod.gpus, 1) if self.pod.evaluator_gpus is None else self.pod.evaluator_gpus

    def _check_command(self) -> None:
        command, given = self.job.job_command, self.flags
        if command == "datagen":
            if not (given.get("data_dir") or given.get("output_dir")):
                raise UserError("--data_dir is missing: give the place of the dataset, on the volume or in a bucket.")
            if not any(given.get(name) for name in ("train", "download", "rebuild")):
                raise UserError("--job_command=datagen has nothing to read. Give --train or --download.")
        elif not given.get("output_dir"):
            raise UserError("--output_dir is missing: give the place of the run, on a --volume_claim or in a bucket.")
        if self.workers > 1 and (command == "datagen" or given.get("join")):
            raise UserError(f"--num_workers={self.workers}: this is the work of one pod. Remove that flag.")
        if given.get("shard"):
            raise UserError("--shard differs from pod to pod, so the job sets it. Give --num_workers instead.")

    def _check_host_names(self) -> None:
        endings = [f"{'-worker' if self.job.is_tfjob else ''}-{self.workers - 1}"]
        endings += ["-evaluator-0"] if self.job.evaluator else []
        ending = max(endings, key=len)
        if len(self.name + ending) > _LONGEST_HOST_NAME:
            raise UserError(
                f"--job_name={self.name} is too long: a pod's host name adds {ending}, and may have "
                f"{_LONGEST_HOST_NAME} characters. Use at most {_LONGEST_HOST_NAME - len(ending)}."
            )

    def _check_devices(self) -> None:
        if (gpus := self.pod.gpus) and self.job.job_command == "datagen":
            raise UserError(f"--gpus={gpus} would be reserved and stay idle under --job_command=datagen. Remove it.")
        self.devices.require_fit(gpus, gpus)

    def _check_secret_dirs(self) -> None:
        taken = [PurePosixPath(CACHE), PurePosixPath("/dev/shm"), *([self.job.mount] if self.job.volume_claim else [])]
        for each in self.site.parts("secret_dir"):
            folder = pod_path(each["folder"])
            if str(folder) in SYSTEM_FOLDERS or any(other.is_relative_to(folder) for other in taken):
                raise UserError(f"--secret_dir would hide what a pod has in {folder}. Give a folder of its own.")
            taken.append(folder)


def _check_paths(given: Mapping[str, Any], job: JobOptions) -> None:
    """Every path in the command's flags must be one that its pods will see."""
    for flag in (*_WRITTEN, *_READ):
        if (path := given.get(flag)) and not (flag == "warm_start_from" and path.startswith(HUB)):
            # A command that only translates needs no more than to read its run.
            only_read = flag in _READ or (flag == "output_dir" and job.job_command in ("backtranslate", "distill"))
            _require_reachable(flag, path, path, job, only_read)
    for flag in _CORPORA:
        for corpus in given.get(flag, ()):
            for path in re.sub(r"^\w[\w.+-]*=", "", corpus).split(","):
                _require_reachable(flag, corpus, path.strip(), job, only_read=True)


def _require_reachable(name: str, value: str, path: str, job: JobOptions, only_read: bool) -> None:
    """`path` is the value of the flag `name`, or a part of it."""
    if name in _IN_BUCKETS and is_bucket(path):
        checked_bucket(name, path)
        return
    refuse_url(name, path)
    flag, mount = f"--{name}={value}", job.mount
    folders = [*([mount] if job.volume_claim else []), *map(pod_path, job.image_dir if only_read else ())]
    if any(pod_path(path).is_relative_to(folder) for folder in folders):
        return
    if not job.volume_claim:
        url = ", or an s3:// or gs:// URL instead of the path" if name in _IN_BUCKETS else ""
        raise UserError(f"--volume_claim is missing, so pods cannot reach {flag}. Give a PersistentVolumeClaim{url}.")
    place = f"{path} is on this machine, but" if os.path.lexists(expand_home(path)) else f"{path} is"
    fault = f"{flag}: {place} not on the volume, which pods see at --mount_path={mount}"
    if only_read:
        raise UserError(
            f"{fault}. Copy it there and give its path from {mount}, or name a folder of the image with --image_dir."
        )
    raise UserError(f"{fault}, so what a pod wrote would end with it. Give a path that starts with {mount}/.")
