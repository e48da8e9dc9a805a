"""Keeps the local copy of a dataset in step with its bucket. For a dataset on a disk, nothing here does anything."""

import contextlib
import dataclasses
import logging
import re
import time
from collections.abc import Iterator
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.dataset.manifest import MANIFEST, read_manifest
from data_gen.storage import copies, locks
from data_gen.storage.bucket import BucketFolder
from data_gen.storage.lease import Lease, LeaseHeld, beat_seconds

_log = logging.getLogger(__name__)

_PAIRS, _SET = r"train-[0-9a-f]{16}/[^/]+", r"set-[0-9a-f]{16}\.json"
# In the order in which they are written. The manifest makes the dataset count.
_FILES = (_PAIRS, _SET, r"vocab\.recipe\.json", re.escape(MANIFEST), r"vocab\.(model|subwords|tokens|pretrained)")

_versions: dict[Path, str] = {}  # Of the files that have been downloaded.
_changing: set[Path] = set()  # The local copies that are ahead of their buckets.


def _place(name: str) -> int | None:
    return next((place for place, pattern in enumerate(_FILES) if re.fullmatch(pattern, name)), None)


def pull(data_dir: Path) -> None:
    """Brings the local copy up to date. The training pairs come from the cache, where they lie by fingerprint."""
    if not (url := copies.url_of(data_dir)) or data_dir in _changing:
        return
    folder = BucketFolder(url)
    entries = {name: entry for name, entry in folder.listing().items() if _place(name) is not None}
    for path in [path for path in _versions if path.parent == data_dir and path.name not in entries]:
        del _versions[path]
        path.unlink(missing_ok=True)
    for name, entry in entries.items():
        if _versions.get(path := data_dir / name) != entry.version and copies.download(folder, name, path):
            _versions[path] = entry.version
    try:
        pairs = read_manifest(data_dir)["folder"]
    except UserError:  # Whoever opens the dataset reports that.
        return
    for name, entry in (folder / pairs).listing(recursive=True).items():
        copies.download_once(folder / pairs, name, entry, f"datasets/{pairs}/{name}", data_dir / pairs / name)
    if folder.listing().get(MANIFEST) != entries.get(MANIFEST):  # It was replaced meanwhile.
        pull(data_dir)


@contextlib.contextmanager
def writing(data_dir: Path) -> Iterator[None]:
    """Makes this process the dataset's only writer, after waiting for any other, and uploads what the block changes."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(locks.writing(data_dir))
        if not (url := copies.url_of(data_dir)):
            yield
            return
        lease = Lease(url, ".build-lease")
        while True:
            try:
                stack.enter_context(lease.held())
                break
            except LeaseHeld as holder:
                _log.info("Waiting for a job on %s that is writing %s.", holder, url)
                time.sleep(6 * beat_seconds())
        pull(data_dir)
        before = _stamps(data_dir)
        _changing.add(data_dir)
        stack.callback(_changing.remove, data_dir)
        yield
        _push(data_dir, dataclasses.replace(BucketFolder(url), guard=lease.confirm), before)


def _stamps(data_dir: Path) -> dict[str, copies.Stamp]:
    names = (path.relative_to(data_dir).as_posix() for path in (*data_dir.glob("*"), *data_dir.glob("train-*/*")))
    return {name: copies.stamp(data_dir / name) for name in names if _place(name) is not None}


def _push(data_dir: Path, folder: BucketFolder, before: dict[str, copies.Stamp]) -> None:
    after = _stamps(data_dir)
    changed = sorted((name for name in after if after[name] != before.get(name)), key=lambda name: _place(name) or 0)
    for name in changed:
        folder.upload(name, data_dir / name)
    for name in before.keys() - after.keys():
        folder.delete(name)
    for name, entry in folder.listing(recursive=True, prefix="train-").items():
        if name in changed:
            copies.keep(data_dir / name, entry, f"datasets/{name}")
