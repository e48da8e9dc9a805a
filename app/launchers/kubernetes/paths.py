"""Checks that the paths in a command's flags are ones that its pods will see."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from app.config.general import local_path
from app.config.kubernetes import JobOptions, pod_path
from data_gen.base.paths import refuse_url
from data_gen.errors import UserError

log = logging.getLogger(__name__)

_CORPORA = ("train", "dev", "test")
_READ = ("vocab_file", "warm_start_from", "input")
_WRITTEN = ("output_dir", "data_dir", "download_dir", "output")


def check_paths(given: Mapping[str, Any], job: JobOptions) -> None:
    readable = [job.mount, *map(pod_path, job.image_dir)]
    for flag in (*_WRITTEN, *_READ):
        if path := given.get(flag):
            local_path(flag, path)
            # A command that only translates needs no more than to read its run.
            only_read = flag in _READ or (flag == "output_dir" and job.job_command in ("backtranslate", "distill"))
            _require_inside(f"--{flag}={path}", path, readable if only_read else [job.mount], only_read)
    for flag in _CORPORA:
        for corpus in given.get(flag, ()):
            refuse_url(flag, corpus)
            first, *others = re.sub(r"^\w[\w.+-]*=", "", corpus).split(",")
            _require_inside(f"--{flag}={corpus}", first, readable, only_read=True)
            for path in map(str.strip, others):
                if path.startswith(("/", "~", "./", "../")) or (path and _is_here(path)):
                    _require_inside(f"--{flag}={corpus}", path, readable, only_read=True)
                else:
                    log.warning("--%s=%s: %s is no absolute path, so its comma is part of a name.", flag, corpus, path)


def _is_here(path: str) -> bool:
    try:
        return Path(path).expanduser().exists()
    except (OSError, RuntimeError):
        return False


def _require_inside(flag: str, path: str, folders: Sequence[PurePosixPath], only_read: bool) -> None:
    if any(pod_path(path).is_relative_to(folder) for folder in folders):
        return
    mount = folders[0]
    place = f"{path} is on this machine, but" if _is_here(path) else f"{path} is"
    if only_read:
        raise UserError(
            f"{flag}: {place} not on the volume, which pods see at --mount_path={mount}. Copy it there and give its "
            f"path from {mount}, or name a folder of the image with --image_dir."
        )
    raise UserError(
        f"{flag}: {place} not on the volume, which pods see at --mount_path={mount}, so what a pod wrote would end "
        f"with it. Give a path that starts with {mount}/."
    )
