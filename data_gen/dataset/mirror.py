"""Which files of a dataset travel between a bucket and its local copy. For one on a disk, nothing travels."""

import contextlib
import logging
import re
import time
from collections.abc import Iterator
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.dataset.manifest import MANIFEST, read_manifest
from data_gen.storage import copies, locks
from data_gen.storage.lease import LeaseHeld, beat_seconds
from data_gen.storage.store import BucketStore, Store

_log = logging.getLogger(__name__)

_PAIRS, _SET = r"train-[0-9a-f]{16}/[^/]+", r"set-[0-9a-f]{16}\.json"
# In the order in which they are written. The manifest makes the dataset count.
_FILES = (_PAIRS, _SET, r"vocab\.recipe\.json", re.escape(MANIFEST), r"vocab\.(model|subwords|tokens|pretrained)")


def refresh(store: Store) -> None:
    if isinstance(store, BucketStore) and not store.lease:
        _pull(store)


@contextlib.contextmanager
def writing(store: Store) -> Iterator[None]:
    """Makes this process the dataset's only writer, after waiting for any other, and uploads what the block changes."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(locks.writing(store.path))
        if not isinstance(store, BucketStore):
            yield
            return
        while not store.lease:
            try:
                stack.enter_context(store.leased(".build-lease"))
            except LeaseHeld as holder:
                _log.info("Waiting for a job on %s that is writing %s.", holder, store)
                time.sleep(6 * beat_seconds())
        _pull(store)
        store.changes(_local_files(store.path))  # The pairs came from the cache, and need no upload.
        yield
        _push(store)


def _pull(store: BucketStore) -> None:
    """The training pairs come from the cache, where they lie by fingerprint."""
    entries = {name: entry for name, entry in store.bucket.listing().items() if _is_own(name)}
    store.pull(entries)
    try:
        pairs = read_manifest(store.path)["folder"]
    except UserError:  # Whoever opens the dataset reports that.
        return
    for name, entry in (store.bucket / pairs).listing(recursive=True).items():
        copies.download_once(store.bucket / pairs, name, entry, f"datasets/{pairs}/{name}", store.path / pairs / name)
    if store.bucket.listing().get(MANIFEST) != entries.get(MANIFEST):  # It was replaced meanwhile.
        _pull(store)


def _push(store: BucketStore) -> None:
    written, removed = store.changes(_local_files(store.path))
    if any(re.fullmatch(_PAIRS, name) for name in removed):
        store.require_unused()  # A job may have started during the build.
    for name in (name for pattern in _FILES for name in written if re.fullmatch(pattern, name)):
        store.bucket.upload(name, store.path / name)
    for name in removed:
        store.bucket.delete(name)
    for name, entry in store.bucket.listing(recursive=True, prefix="train-").items():
        if name in written:
            copies.keep(store.path / name, entry, f"datasets/{name}")


def _is_own(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in _FILES)


def _local_files(data_dir: Path) -> list[str]:
    names = (path.relative_to(data_dir).as_posix() for path in (*data_dir.glob("*"), *data_dir.glob("train-*/*")))
    return list(filter(_is_own, names))
