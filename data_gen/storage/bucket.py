"""A folder in a bucket. Each request waits out an outage, and each refusal becomes a message for the user."""

import base64
import dataclasses
import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from data_gen.base.errors import AccessDenied, TemporaryError, UserError
from data_gen.base.extras import how_to_install, require
from data_gen.base.paths import without_secrets

_log = logging.getLogger(__name__)

T = TypeVar("T")

_LIBRARIES = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs")}  # Each with the extra that installs it.
_KEYS = {
    "s3": "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and what those keys may do.",
    "gs": "Check GOOGLE_APPLICATION_CREDENTIALS, and what that account may do.",
}
_BROKEN_OFF = ("RequestTimeout", "IncompleteBody", "BadDigest")  # S3 gives these the status 400.
# The codes of S3, and the errors of botocore's single sign-on.
_EXPIRED = {"ExpiredToken", "TokenRefreshRequired", "TokenRetrievalError", "UnauthorizedSSOTokenError"}
_MOST_BYTES_AT_ONCE = 32 << 20


class _Outage(Exception):
    """A failure that may pass."""

    remedy = "Check the endpoint and the network"


class _Expired(_Outage):
    remedy = "Renew them"


class _WrongClock(_Outage):
    remedy = "Set the clock"


@dataclasses.dataclass(frozen=True)
class Entry:
    size: int
    version: str  # Changes with the content.
    modified: float  # By the server's clock.


def seconds_from(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    if not re.fullmatch(r"[0-9]{1,7}(\.[0-9]+)?", text) or float(text) < 1:
        raise UserError(f"{variable}={text} is not allowed: it must be a number of seconds, at least 1.")
    return float(text)


def is_usable(library: str) -> bool:
    """Where other packages conflict with it, pip settles for an s3fs of 2020, which has no conditional writes."""
    return bool(importlib.util.find_spec(library)) and int(importlib.metadata.version(library).split(".")[0]) >= 2025


@functools.cache
def _file_system(scheme: str, _environment: frozenset[tuple[str, str]]) -> Any:
    """A client reads its endpoint and keys from the environment once, so other values need another client."""
    library, extra = _LIBRARIES[scheme]
    require(library, extra, f"{scheme}://")
    if not is_usable(library):
        raise UserError(f"{scheme}:// needs a newer {library}. {how_to_install(extra)}")
    # The libraries' own retries would hide an outage for minutes, and repeat a write after its lease has ended.
    system = (_s3 if scheme == "s3" else _gcs)(use_listings_cache=False, skip_instance_cache=True)
    system.retries = 1
    # asyncio would print a traceback for a body that a broken connection left unsent. The request fails by itself.
    system.loop.set_exception_handler(lambda _loop, context: _log.debug("%s", context["message"]))
    return system


def _s3(**options: bool) -> Any:
    import s3fs

    # Cloudflare's R2 refuses a request with botocore's own checksum beside Content-MD5.
    config = {"retries": {"total_max_attempts": 1}, "read_timeout": 60, "request_checksum_calculation": "when_required"}
    return s3fs.S3FileSystem(config_kwargs=config, max_concurrency=4, **options)


def _gcs(**options: bool) -> Any:
    from gcsfs.core import GCSFileSystem  # The default class also calls a second service, with retries of its own.

    # No option reaches the retries of these methods.
    retried = ("_request", "_get_file_request", "_get_file_concurrent")
    once = type(
        "GCSFileSystem", (GCSFileSystem,), {name: inspect.unwrap(getattr(GCSFileSystem, name)) for name in retried}
    )
    # Without a token, gcsfs goes on anonymously if the account that was named cannot be read.
    return once(token="google_default" if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") else None, **options)


@dataclasses.dataclass(frozen=True)
class BucketFolder:
    """Names are relative to `url`, with `/` between their parts."""

    url: str
    patient: bool = True  # Otherwise an outage raises `TemporaryError` at once.
    guard: Callable[[], None] | None = None  # Called before each attempt to change something.

    def __truediv__(self, name: str) -> "BucketFolder":
        return dataclasses.replace(self, url=f"{self.url}/{name}")

    def listing(self, *, recursive: bool = False, prefix: str = "") -> dict[str, Entry]:
        """The files. With `recursive`, those in subfolders too, where their names start with `prefix`."""
        root = self.url.partition("://")[2]

        def request(system: Any) -> list[dict[str, Any]]:
            if recursive:
                return list(system.find(root, prefix=prefix, detail=True).values())
            return system.ls(root, detail=True)

        found = {}
        for info in self._request("list", "", request) or ():
            name = info["name"].removeprefix(f"{root}/")
            # A key is any text, and one such as a/../b would lead out of the local copy.
            if info["type"] == "file" and name != info["name"] and not {"", ".", ".."} & {*name.split("/")}:
                modified = info.get("LastModified") or info["mtime"]
                found[name] = Entry(info["size"], info.get("ETag") or info["etag"], modified.timestamp())
        return found

    def read(self, name: str) -> bytes | None:
        # Otherwise s3fs first asks for the size with HEAD, whose refusal names no cause.
        whole = {"max_concurrency": 1} if self.url.startswith("s3:") else {}
        return self._request("read", name, lambda system: system.cat_file(f"{self.url}/{name}", **whole))

    def download(self, name: str, path: Path) -> bool:
        """Returns False if there is no such file."""

        def request(system: Any) -> bool:
            system.get_file(f"{self.url}/{name}", str(path))
            return True

        return bool(self._request("read", name, request))

    def write(self, name: str, content: bytes) -> None:
        self._request("write", name, lambda system: self._put(system, name, content, "overwrite"))

    def create(self, name: str, content: bytes) -> bool:
        """Writes a file unless it exists, which the server decides in one step."""

        def request(system: Any) -> bool:
            try:
                self._put(system, name, content, "create")
            except Exception as error:
                if isinstance(error, FileExistsError) or _answer(error)[0] == 412:
                    return False
                if _answer(error)[0] == 501:
                    raise unconditional(self.url) from None
                raise
            return True

        return bool(self._request("write", name, request))

    def upload(self, name: str, path: Path) -> None:
        if path.stat().st_size <= _MOST_BYTES_AT_ONCE:
            self.write(name, path.read_bytes())
        else:
            self._request("write", name, lambda system: system.put_file(str(path), f"{self.url}/{name}"))

    def delete(self, name: str) -> None:
        self._request("delete", name, lambda system: system.rm_file(f"{self.url}/{name}"))

    def _put(self, system: Any, name: str, content: bytes, mode: str) -> None:
        # Without this digest, SeaweedFS stores an empty file for a client that dies between the headers and the body.
        digest = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
        checked = {"ContentMD5": digest} if self.url.startswith("s3:") else {}
        system.pipe_file(f"{self.url}/{name}", content, mode=mode, **checked)

    def _request(self, verb: str, name: str, request: Callable[[Any], T]) -> T | None:
        """Returns None if there is no such file."""
        patience, url = seconds_from("LOCKSTEP_OUTAGE_SECONDS", 600), f"{self.url}/{name}".rstrip("/")
        environment = frozenset(item for item in os.environ.items() if item[0].startswith(("AWS_", "GOOGLE_")))

        def attempt() -> T | None:
            if self.guard and verb in ("write", "delete"):
                self.guard()
            try:
                return request(_file_system(self.url.partition(":")[0], environment))
            except Exception as error:
                if isinstance(error, FileNotFoundError) and verb != "write" and _answer(error)[1] != "NoSuchBucket":
                    return None
                if isinstance(failure := _translated(error, verb, url), _Expired):
                    _file_system.cache_clear()  # A new client reads the credentials anew.
                raise failure from None

        try:
            return _waiting_out(attempt, verb, url, patience) if self.patient else attempt()
        except _Outage as outage:
            raise TemporaryError(
                f"could not {verb} {url} for {patience:g} s: {outage}. {outage.remedy}, then run the command again."
            ) from None


def unconditional(url: str) -> UserError:
    return UserError(
        f"the server of {url} does not honour conditional writes (If-None-Match), so nothing would keep two jobs from "
        "writing there at once. Upgrade it, or write to a folder and copy that to the bucket."
    )


def _waiting_out(attempt: Callable[[], T], verb: str, url: str, patience: float) -> T:
    """The `patience` starts with the first failure, which may come at the end of a long transfer."""
    try:
        return attempt()
    except _Outage as outage:
        _log.warning("could not %s %s: %s. Trying again for up to %g s.", verb, url, outage, patience)
    import tenacity  # Slow to import, and seldom needed.

    pauses = tenacity.wait_exponential(multiplier=0.2, max=5)
    outages, stop = tenacity.retry_if_exception_type(_Outage), tenacity.stop_after_delay(patience)
    result = tenacity.Retrying(retry=outages, stop=stop, wait=pauses, reraise=True)(attempt)
    _log.info("%s answers again.", url)
    return result


def _answer(error: BaseException) -> tuple[int | None, str]:
    """The HTTP status and the error code with which the server answered, if it did."""
    for each in (error, error.__cause__):
        if isinstance(response := getattr(each, "response", None), dict):
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response.get("Error", {}).get("Code", "")
        if isinstance(code := getattr(each, "code", None), int):
            return code, ""
    return None, ""


def _translated(error: Exception, verb: str, url: str) -> Exception:
    """An `_Outage`, a `UserError`, or else the error itself. A server's words may quote a key, so are left out."""
    (status, code), (scheme, _, bucket, *_) = _answer(error), url.split("/")
    kinds, keys = {kind.__name__ for kind in type(error).__mro__}, _KEYS[scheme.rstrip(":")]
    # gcsfs reports every failure to get a token as a 401.
    if (refresh := error.__cause__) and type(refresh).__name__ == "RefreshError":
        if "iat and exp" in str(refresh):
            return _WrongClock("this machine's clock is too far from the server's")
        if getattr(refresh, "retryable", False) or type(refresh.__cause__).__name__ == "TransportError":
            return _Outage("the service that gives the credentials failed")
        return AccessDenied(f"cannot {verb} {url}: the account was refused a token. {keys}")
    if _EXPIRED & {code, *kinds} or re.search("Invalid Credentials|credentials are still expired", str(error)):
        return _Expired("the credentials have expired")
    if code == "RequestTimeTooSkewed":
        return _WrongClock("this machine's clock is too far from the server's")
    if status and (status in (408, 409, 429) or (status >= 500 and status != 501) or code in _BROKEN_OFF):
        return _Outage(f"the server answered {status} {code}".strip())
    if kinds & {"CredentialRetrievalError", "TransportError"}:
        return _Outage("the service or program that gives the credentials failed")
    if code == "NoSuchBucket" or (isinstance(error, FileNotFoundError) and not error.filename):
        return UserError(f"there is no bucket {scheme}//{bucket}. Check its name and the endpoint, or create it.")
    if kinds & {"NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "DefaultCredentialsError"}:
        return AccessDenied(f"cannot {verb} {url}: no credentials were found. {keys}")
    if status in (401, 403) or code == "InvalidToken" or str(error).startswith("Forbidden"):
        return AccessDenied(f"cannot {verb} {url}: access is denied ({code or status or 403}). {keys}")
    if status:
        return UserError(
            f"cannot {verb} {url}: the server answered {status} {code}".strip()
            + ". Check the URL, the endpoint and the region."
        )
    # Both libraries talk through aiohttp, whose errors are `ClientError`s. botocore wraps some in its own.
    broken = {"ConnectionError", "HTTPClientError", "ClientError", "TimeoutError", "IncompleteReadError", "ProxyError"}
    if kinds & {*broken, "ChecksumError"} and "SSLError" not in kinds:
        return _Outage(without_secrets(str(error).partition("?")[0]).rstrip(".") or type(error).__name__)
    if kinds & {"ValueError", "BotoCoreError"} and "OSError" not in kinds:  # That would be the local disk's.
        return UserError(
            f"cannot {verb} {url} ({type(error).__name__}). Check the URL and the client's settings: "
            "its endpoint, which starts with https:// or http://, its certificates and its keys."
        )
    return error
