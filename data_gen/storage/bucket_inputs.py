"""Fetches the corpora and other input files that flags name in a bucket, through the cache."""

import contextlib
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.base.paths import BUCKET_URL, checked_bucket, expand_home, is_bucket, refuse_url
from data_gen.storage import copies
from data_gen.storage.bucket import BucketFolder, Entry

_MOST_LISTED = 100_000


class BucketFiles:
    """Lays out a bucket's names as empty files, so that a corpus is found as on a disk. `fetch` fills those used."""

    def __init__(self, flag: str) -> None:
        self._flag = flag
        self._listed: dict[Path, tuple[BucketFolder, str, Entry]] = {}

    def lay_out(self, value: str) -> str:
        """The value of a flag, with a path in place of each URL."""
        return BUCKET_URL.sub(lambda match: match["before"] + str(self._lay_out(match["url"])), value)

    def _lay_out(self, url: str) -> Path:
        url = checked_bucket(self._flag, url)
        literal = re.split(r"[*?\[]|::", url)[0]
        parent, _, start = literal.rpartition("/") if literal.count("/") > 2 else (literal, "", "")
        folder = BucketFolder(parent)
        entries = folder.listing(recursive=True, prefix=start)
        if len(entries) > _MOST_LISTED:
            raise UserError(f"--{self._flag}: over {_MOST_LISTED:,} files start with {literal}. Give a longer prefix.")
        for name, entry in entries.items():
            path = copies.place_of(parent, "input") / name
            with contextlib.suppress(FileExistsError, NotADirectoryError):  # Laid out already, or also a folder.
                path.parent.mkdir(parents=True, exist_ok=True)
                path.open("x").close()
            self._listed[path] = folder, name, entry
        return copies.place_of(url, "input")

    def fetch(self, paths: Iterable[Path]) -> None:
        for path in filter(self._listed.__contains__, paths):
            folder, name, entry = self._listed[path]
            url = f"{folder.url}/{name}"
            key = f"corpora/{hashlib.sha256(url.encode()).hexdigest()[:32]}"
            if not copies.download_once(folder, name, entry, key, path):
                raise UserError(f"--{self._flag}: {url} has just been deleted. Put it back.")


def input_file(flag: str, value: str) -> Path:
    """The one file that a flag names, on a disk or in a bucket."""
    if not is_bucket(value):
        refuse_url(flag, value)
        return expand_home(value)
    files = BucketFiles(flag)
    files.fetch([path := Path(files.lay_out(value))])
    return path
