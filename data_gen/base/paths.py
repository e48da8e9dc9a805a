"""Paths as users write them in flags."""

import os
import re
from pathlib import Path

from data_gen.errors import UserError


def expand_home(path: str | Path) -> Path:
    """As in a shell, a `~name` that is nobody's stays as it is. `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def refuse_url(flag: str, value: str) -> None:
    # A Path has already made one slash of the two.
    if re.search(r"(^|[,=])[a-zA-Z][a-zA-Z0-9+]+:/", value):
        raise UserError(f"--{flag}={value} is a URL. Download it, or mount that storage, and give the path.")
