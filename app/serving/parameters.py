"""Reads a request's parameters from wherever LibreTranslate's clients put them: JSON, a form or the URL."""

import asyncio
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

_BODY_SECONDS = 30
_MOST_FIELDS = 1000


class Upload(msgspec.Struct):
    name: str
    content: bytes


class Parameters(msgspec.Struct):
    q: str | list[str] | None = None
    file: Upload | None = None
    source: str | None = None
    target: str | None = None
    format: str = "text"
    alternatives: Annotated[int, msgspec.Meta(ge=0)] = 0
    api_key: str = ""

    def require(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is None:
                raise HTTPException(400, f"Invalid request: missing {name} parameter")


async def read_parameters(request: Request, most_bytes: int) -> Parameters:
    """Raises `HTTPException` for a body that is too large, too slow or malformed."""
    fields = await _fields(request, most_bytes)
    try:
        # Clients send what they leave out as empty or null. Forms have only strings.
        return msgspec.convert({n: v for n, v in fields.items() if v or n == "q"}, Parameters, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"Invalid request: {error}") from None


async def _fields(request: Request, most_bytes: int) -> dict[str, Any]:
    body = await _body(request, most_bytes)
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        found = _form(request.scope["query_string"])
        if kind == "multipart/form-data":
            return found | await _multipart(request, body, most_bytes)
        # `curl -d` calls its data a form, whatever it is.
        body = body.removeprefix(b"\xef\xbb\xbf")
        if not body or not (kind.endswith("json") or body.lstrip().startswith(b"{")):
            return found | _form(body)
        return found | msgspec.json.decode(body, type=dict[str, Any])
    except UnicodeError:
        raise HTTPException(400, "Invalid request: the text is not UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise HTTPException(400, f"Invalid request: the body is not a valid JSON object ({error})") from None
    except ValueError:
        raise HTTPException(400, f"Invalid request: the form has more than {_MOST_FIELDS} fields") from None


async def _body(request: Request, most_bytes: int) -> bytes:
    too_large = HTTPException(413, f"Invalid request: the body exceeds the limit of {most_bytes} bytes")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for block in request.stream():
                body += block
                if len(body) > most_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"Invalid request: the body did not arrive within {_BODY_SECONDS} seconds") from None
    return bytes(body)


def _form(encoded: bytes) -> dict[str, Any]:
    pairs = parse_qsl(encoded.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS)
    return _gathered(list(pairs))


async def _multipart(request: Request, body: bytes, most_bytes: int) -> dict[str, Any]:
    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async def read(value: UploadFile | str) -> Any:
        return value if isinstance(value, str) else {"name": value.filename, "content": await value.read()}

    parsed = Request(request.scope, receive).form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=most_bytes)
    async with parsed as form:
        return _gathered([(name, await read(value)) for name, value in form.multi_items()])


def _gathered(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated `q` is a list."""
    texts = [value for name, value in pairs if name == "q"]
    return dict(pairs) | ({"q": texts} if len(texts) > 1 else {})
