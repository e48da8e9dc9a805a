"""Paths as users write them in flags."""

import os
import re
from pathlib import Path

from data_gen.base.errors import UserError

# A URL in a flag's value, which may also be NAME=URL or URL,URL.
BUCKET_URL = re.compile(r"(?P<before>^|=|,\s*)(?P<url>(?:s3|gs)://[^,]*)")


def expand_home(path: str | Path) -> Path:
    """Expands `~`. As in a shell, `~name` stays if there is no such user, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_folder() -> Path:
    return expand_home(os.environ.get("XDG_CACHE_HOME") or "~/.cache").absolute() / "lockstep"


def is_bucket(value: str) -> bool:
    return value.startswith(("s3://", "gs://"))


def checked_bucket(flag: str, url: str) -> str:
    """A bucket's URL without a slash at its end."""
    scheme, _, rest = url.partition("://")
    bucket, *parts = rest.rstrip("/").split("/")
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII) or bucket in (".", ".."):
        # The value is not shown, since it may hold a key.
        raise UserError(
            f"--{flag} must be {scheme}://BUCKET/PATH. Credentials and the endpoint go in the environment, not the URL."
        )
    if {"", ".", ".."} & {*parts} or not url.isprintable():
        raise UserError(f"--{flag}={url!r} has //, ., .. or a control character. Give the plain path in the bucket.")
    return url.rstrip("/")


def without_secrets(text: str) -> str:
    """Hides the user and password of any URL."""
    return re.sub(r"://\S*@", "://", text)


def refuse_url(flag: str, value: str) -> None:
    # One slash is enough to match, because `Path` turns s3://bucket into s3:/bucket.
    if re.search(r"(^|[,=])[a-zA-Z][a-zA-Z0-9+]+:/", value):
        raise UserError(
            f"--{flag}={without_secrets(value)} is a URL. Download it, or mount that storage, and give the path. "
            "Only corpora, datasets and runs can be elsewhere, in an s3:// or gs:// bucket."
        )
