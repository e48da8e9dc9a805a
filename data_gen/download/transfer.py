"""One file over HTTP, with resume, retries, a checksum and a lock."""

import contextlib
import dataclasses
import hashlib
import logging
import os
import time
import uuid
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3

from data_gen.base.console import progress
from data_gen.base.errors import TemporaryError, UserError
from data_gen.base.paths import without_secrets
from data_gen.storage import atomic, locks

MIRROR_VARIABLE = "LOCKSTEP_MIRROR"

# The pauses add up to two minutes.
_RETRY = urllib3.Retry(total=8, backoff_factor=1, backoff_max=30, status_forcelist=(408, 429, 500, 502, 503, 504))
_LONGEST_PAUSE = 600  # seconds that a server may ask for
_TIMEOUTS = (10, 60)  # seconds to connect, and of silence
_AS_STORED = {"Accept-Encoding": "identity"}
_BLOCK = 1 << 16

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Remote:
    """A file on the web, and its checksum where one is published."""

    url: str
    checksum: str | None = None
    algorithm: str = "sha256"

    @property
    def location(self) -> str:
        """HOST/PATH: where the file lies under a mirror."""
        return self.url.partition("://")[2]

    def matches(self, path: Path) -> bool:
        if self.checksum is None:
            return True
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.new(self.algorithm, usedforsecurity=False))
        return digest.hexdigest() == self.checksum


class _Outage(TemporaryError):
    """A failure that is worth retrying, but not before `pause` seconds."""

    def __init__(self, problem: str, pause: float = 0) -> None:
        super().__init__(problem)
        self.pause = pause


def locked(path: Path) -> contextlib.AbstractContextManager[None]:
    """Makes this process the only one that creates `path`."""
    return locks.in_turn(_hidden(path, "lock"), f"another process that is fetching {path}")


def download(remote: Remote, path: Path) -> None:
    """Makes `path` a verified copy of `remote`. If it is one already, nothing is sent or written."""
    if path.is_file() and remote.matches(path):
        return
    with locked(path):
        if path.is_file():
            if remote.matches(path):
                return
            set_aside(path)
        url, partial = _address(remote), _hidden(path, "part")
        _log.info("Downloading %s", without_secrets(url))
        try:
            _receive_with_retries(remote, url, partial)
        except (_Outage, UserError) as error:
            raise type(error)(
                f"--download could not fetch {without_secrets(url)}: {error}. Run the command again to go "
                f"on, set {MIRROR_VARIABLE} to a server that has the file, or put the file at {path}."
            ) from None
        atomic.move_file(partial, path)
        _hidden(partial, "version").unlink(missing_ok=True)


def set_aside(path: Path) -> None:
    """Makes room for the original of a file or a folder that has changed. Somebody may have edited it."""
    aside = path.parent / f"changed-{uuid.uuid4().hex[:8]}" / path.name
    aside.parent.mkdir()
    path.rename(aside)
    _log.warning("%s has changed, so it is moved to %s, and the original is used.", path, aside)


def _hidden(path: Path, kind: str) -> Path:
    return path.with_name(f".{path.name.lstrip('.')}.{kind}")


def _address(remote: Remote) -> str:
    mirror = os.environ.get(MIRROR_VARIABLE)
    if not mirror:
        return remote.url
    with contextlib.suppress(ValueError):
        parts = urllib3.util.parse_url(mirror)
        if parts.scheme in ("http", "https") and parts.host:
            return f"{mirror.rstrip('/')}/{remote.location}"
    raise UserError(f"{MIRROR_VARIABLE} must be an address that starts with http:// or https://.")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _receive_with_retries(remote: Remote, url: str, partial: Path) -> None:
    """Progress resets the count. An HTTP adapter would not retry a body that was cut off, and pooch cannot resume."""
    furthest, retry = _size(partial), _RETRY
    while True:
        try:
            return _receive(remote, url, partial)
        except _Outage as outage:
            if _size(partial) > furthest:
                furthest, retry = _size(partial), _RETRY
            if not retry.total or outage.pause > _LONGEST_PAUSE:
                raise
            retry = retry.increment()
            pause = max(retry.get_backoff_time(), outage.pause)
            _log.warning("Trying again in %d s: %s.", pause, outage)
            time.sleep(pause)


def _receive(remote: Remote, url: str, partial: Path) -> None:
    """Completes `partial` in one request, and checks it."""
    version = _hidden(partial, "version")
    known_version = version.read_text("latin-1") if version.exists() else None
    # With neither a checksum nor a version, pieces of two different files could be joined unnoticed.
    start = _size(partial) if remote.checksum or known_version else 0
    headers = {"Range": f"bytes={start}-", "If-Range": known_version or None} if start else {}
    try:
        with requests.get(url, headers=headers | _AS_STORED, stream=True, timeout=_TIMEOUTS) as response:
            if response.status_code == HTTPStatus.OK:
                start = 0
                partial.write_bytes(b"")
                version.write_text(_version(response), "latin-1")
            elif response.status_code not in (HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
                raise _refusal(response)
            elif not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                partial.unlink(missing_ok=True)
                raise _Outage("the server did not send the rest of the file")
            _append(response, partial, start, Path(remote.url).name)
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):  # Waiting does not mend that.
            raise UserError("no secure connection (REQUESTS_CA_BUNDLE names the certificates to trust)") from None
        raise _Outage(f"the connection failed ({type(error).__name__})") from None
    if not remote.matches(partial):
        partial.unlink()
        problem = f"what arrived does not have the {remote.algorithm} checksum {remote.checksum}"
        # A resumed file may have had a bad first part. One that arrived whole would be the same next time.
        raise _Outage(problem) if start else UserError(problem)


def _version(response: requests.Response) -> str:
    """What If-Range accepts: a strong entity tag, or else a date."""
    tag = response.headers.get("ETag", "")
    return tag if tag.startswith('"') else response.headers.get("Last-Modified", "")


def _refusal(response: requests.Response) -> Exception:
    problem = f"the server answered {response.status_code} {response.reason}"
    if response.status_code == HTTPStatus.NOT_FOUND:
        problem += " (check the name, its letter case and the languages)"
    if not _RETRY.is_retry("GET", response.status_code):
        return UserError(problem)
    with contextlib.suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        if pause := _RETRY.get_retry_after(response.raw):
            return _Outage(f"{problem}, and asks for a pause of {pause:,.0f} s", pause)
    return _Outage(problem)


def _append(response: requests.Response, partial: Path, start: int, name: str) -> None:
    """urllib3 raises if the body is shorter than its Content-Length."""
    length = response.raw.length_remaining
    with partial.open("ab") as file, progress(name, length and start + length) as advance:
        advance(start)
        # Some servers label a .gz file as encoded, and its checksum is of the compressed bytes.
        for block in response.raw.stream(_BLOCK, decode_content=False):
            file.write(block)
            advance(len(block))
