"""Paths as users write them in flags."""

import os
import re
from pathlib import Path

from data_gen.errors import UserError


def expand_home(path: str | Path) -> Path:
    """Expands `~`. As in a shell, `~name` stays if there is no such user, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def refuse_url(flag: str, value: str) -> None:
    # One slash is enough to match, because `Path` turns s3://bucket into s3:/bucket.
    if re.search(r"(^|[,=])[a-zA-Z][a-zA-Z0-9+]+:/", value):
        raise UserError(f"--{flag}={value} is a URL. Download it, or mount that storage, and give the path.")
