"""Finds the runs that a pattern such as `runs/*` names, on a disk or in a bucket."""

import fnmatch
import glob
import re
from collections.abc import Iterable
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.base.paths import checked_bucket, expand_home, is_bucket, refuse_url
from data_gen.storage import locks
from data_gen.storage.bucket import BucketFolder

_WILDCARD = re.compile(r"[*?[]")


def expand_patterns(values: Iterable[str]) -> list[str]:
    """Replaces each pattern by its runs, with numbers in their order. Any other value stays as it is."""
    runs = []
    for value in values:
        if not is_bucket(value):
            refuse_url("runs", value)
        if not _WILDCARD.search(value) or (not is_bucket(value) and expand_home(value).exists()):
            runs.append(value)
        elif found := _in_bucket(checked_bucket("runs", value)) if is_bucket(value) else _on_disk(value):
            runs += sorted(found, key=lambda name: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name))
        else:
            raise UserError(f"no run matches {value}. Give a pattern for the folders that hold a run.json.")
    return runs


def _on_disk(pattern: str) -> list[str]:
    found = glob.glob(str(expand_home(pattern)), recursive=True)  # noqa: PTH207
    return [each for each in found if Path(each, "run.json").is_file() or was_started(Path(each))]


def was_started(folder: Path) -> bool:
    """Whether a job has taken the folder for a run. It writes run.json only once it has tried a step."""
    if (folder / ".lock").exists():
        return (folder / "evaluator").is_dir() or locks.is_held(folder / ".lock")
    return (folder / "evaluator" / "job.json").exists()


def _in_bucket(pattern: str) -> list[str]:
    root, _, start = _WILDCARD.split(pattern)[0].rpartition("/")
    parts = [*pattern.removeprefix(f"{root}/").split("/"), "run.json"]
    return [
        f"{root}/{name}".removesuffix("/run.json")
        for name in BucketFolder(root).listing(recursive=True, prefix=start)
        if name.count("/") + 1 == len(parts) and all(map(fnmatch.fnmatchcase, name.split("/"), parts))
    ]
