"""LibreTranslate's API, the health check and the page.

Clients tell errors apart by their first words, so those are LibreTranslate's.
"""

import asyncio
import dataclasses
import hmac
import itertools
import logging
import os
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple
from urllib.parse import quote

import jinja2
import langcodes
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from app.config.serving import ServerOptions
from app.serving.batching import Batcher, QueueFull, Ranked
from app.serving.downloads import KEPT_SECONDS, Downloads
from app.serving.models import Models, Served
from app.serving.parameters import Parameters, Upload, read_parameters
from app.translation.documents import FORMATS, Document, format_of
from data_gen.base.errors import UserError
from data_gen.text.languages import Direction, Language, closest_direction

log = logging.getLogger(__name__)

_MOST_TEXTS = 1000
_MOST_FILE_BYTES = 2 << 20
_SUFFIXES = tuple(dict.fromkeys([".txt", *(suffix for each in FORMATS.values() for suffix in each.suffixes)]))
_BYTES_A_CHARACTER = 12  # An emoji, escaped for JSON or for a form.
_OTHER_BYTES = 16_384
_RETRY = {"Retry-After": "1"}
_PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{}'; connect-src 'self'; form-action 'none'; "
    "base-uri 'none'; frame-ancestors 'none'"
)


class _Text(NamedTuple):
    """A text or a file of a request."""

    document: Document
    served: Served
    detected: dict[str, Any] | None


class Endpoints:
    """Until it is given a `batcher`, it answers that the model is loading."""

    def __init__(self, models: Models, options: ServerOptions, key: str | None) -> None:
        self.batcher: Batcher | None = None
        self._models, self._options, self._key, self._downloads = models, options, key, Downloads()
        self._most_bytes = options.max_characters * _BYTES_A_CHARACTER + _OTHER_BYTES
        templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
        self._template = templates.get_template("page.html")

    def application(self) -> ASGIApp:
        routes = [
            Route("/translate", self._call(self._translate, self._most_bytes), methods=["POST"]),
            Route("/translate_file", self._call(self._translate_file, _MOST_FILE_BYTES), methods=["POST"]),
            Route("/detect", self._call(self._detect, self._most_bytes), methods=["POST"]),
            Route("/download_file/{token}/{name:path}", self._download, name="download"),
            Route("/languages", self._list_languages, methods=["GET", "POST"]),
            Route("/frontend/settings", self._settings),
            Route("/healthz", self._health),
            Route("/health", self._health),
            Route("/", self._page),
        ]
        origins = [origin.rstrip("/") for origin in self._options.allow_origin]
        cors = Middleware(CORSMiddleware, allow_origins=origins, allow_methods=["GET", "POST"])
        routed = Starlette(
            routes=routes, middleware=[cors] if origins else [], exception_handlers={HTTPException: _error}
        )

        async def with_single_slashes(scope: Scope, receive: Receive, send: Send) -> None:
            """A client whose base URL ends in a slash asks for //translate."""
            await routed({**scope, "path": re.sub("//+", "/", scope["path"])}, receive, send)

        return with_single_slashes

    def _call(
        self, answer: Callable[[Parameters, Request], Awaitable[Any]], most_bytes: int
    ) -> Callable[[Request], Awaitable[Response]]:
        """An endpoint that takes text. It needs the key, and its work ends when its caller hangs up."""

        async def endpoint(request: Request) -> Response:
            tasks: list[asyncio.Future[Any]] = []
            try:
                given = await read_parameters(request, most_bytes)
                self._check_key(given)
                tasks += map(asyncio.ensure_future, (answer(given, request), request.receive()))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                return JSONResponse(tasks[0].result()) if tasks[0].done() else Response(status_code=499)
            except UserError as error:
                raise HTTPException(400, f"Invalid request: {error}") from None
            except asyncio.CancelledError:
                raise HTTPException(503, "The server is stopping", _RETRY) from None
            finally:
                for task in tasks:
                    task.cancel()

        return endpoint

    async def _health(self, _request: Request) -> Response:
        self._ready()
        return JSONResponse({"status": "ok"})

    async def _list_languages(self, _request: Request) -> Response:
        def targets(tag: str) -> list[str]:
            return [target.tag for source, target in self._models.directions if source.tag == tag]

        return JSONResponse([_described(each) | {"targets": targets(each.tag)} for each in self._models.languages])

    async def _settings(self, _request: Request) -> Response:
        source, target = map(_described, self._models.directions[0])
        return JSONResponse(
            {
                "apiKeys": bool(self._key),
                "keyRequired": bool(self._key),
                "charLimit": self._options.max_characters,
                "frontendTimeout": 500,
                "suggestions": False,
                "filesTranslation": self._models.keeps_tags,
                "supportedFilesFormat": _SUFFIXES,
                "language": {"source": source, "target": target},
            }
        )

    async def _page(self, _request: Request) -> Response:
        nonce = secrets.token_urlsafe()
        page = self._template.render(
            directions=[list(map(_described, each)) for each in self._models.directions],
            needs_key=bool(self._key),
            most_characters=self._options.max_characters,
            most_texts=_MOST_TEXTS,
            nonce=nonce,
        )
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY.format(nonce)})

    async def _detect(self, given: Parameters, _request: Request) -> Any:
        given.require("q")
        text = "\n".join(self._texts(given))
        ranked = await asyncio.to_thread(self._models.detector.ranked, text)
        return [_detected(*each) for each in ranked]

    async def _translate(self, given: Parameters, _request: Request) -> Any:
        given.require("q", "source", "target")
        texts = self._texts(given)
        if given.format not in ("text", "html"):
            raise HTTPException(400, f"{given.format:.40} format is not supported. Give text or html")
        read = await asyncio.to_thread(lambda: [self._read(text.encode(), given.format, "q", given) for text in texts])
        found = list(zip((text.document for text in read), await self._translations(read), strict=True))
        versions = [_versions(*each, 1 + given.alternatives) for each in found]
        fields: dict[str, list[Any]] = {"translatedText": [own[0] for own in versions]}
        if given.source == "auto":
            fields["detectedLanguage"] = [text.detected for text in read]
        if given.alternatives:
            fields["alternatives"] = [own[1:] for own in versions]
        reviews = [_review(*each) for each in found]
        for name in ("confidence", "match", "repairs"):
            if any(review[name] not in (None, []) for review in reviews):
                fields[name] = [review[name] for review in reviews]
        return fields if isinstance(given.q, list) else {name: one for name, (one,) in fields.items()}

    async def _translate_file(self, given: Parameters, request: Request) -> Any:
        given.require("file", "source", "target")
        assert given.file
        name, content = PureWindowsPath(given.file.name).name, given.file.content  # That path takes either slash.
        if not name.lower().endswith(_SUFFIXES):
            raise HTTPException(400, f"Invalid request: file format not supported. Give one of {' '.join(_SUFFIXES)}")
        read = await asyncio.to_thread(self._read, content, format_of(name, content[:65536]), name, given)
        document = read.document
        _check_size(sum(map(len, document.segments)), self._options.max_queued_characters, "characters")
        (found,) = await self._translations([read])
        text = await asyncio.to_thread(document.translated, [best for best, *_ in found])
        token = self._downloads.add(Upload(name, text.encode()))
        url = request.url_for("download", token=token, name=quote(name))
        return {"translatedFileUrl": str(url), "warnings": document.warnings}

    async def _download(self, request: Request) -> Response:
        if not (file := self._downloads.get(request.path_params["token"])):
            raise HTTPException(404, f"There is no such file. A translation is kept for {KEPT_SECONDS // 60} minutes")
        # As an attachment, so that a browser never runs a translated page on this site.
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name)}",
            "Cache-Control": "no-store",
        }
        return Response(file.content, headers=headers, media_type="application/octet-stream")

    def _ready(self) -> Batcher:
        if not self.batcher:
            raise HTTPException(503, "The model is still loading", _RETRY)
        return self.batcher

    def _check_key(self, given: Parameters) -> None:
        if not self._key:
            return
        if not given.api_key:
            raise HTTPException(400, "Please contact the server operator to get an API key")
        if not hmac.compare_digest(given.api_key.strip().encode(), os.fsencode(self._key)):
            raise HTTPException(403, "Invalid API key")

    def _texts(self, given: Parameters) -> list[str]:
        texts = given.q if isinstance(given.q, list) else [given.q or ""]
        _check_size(sum(map(len, texts)), self._options.max_characters, "characters")
        _check_size(len(texts), _MOST_TEXTS, "texts")
        return texts

    def _read(self, content: bytes, kind: str, name: str, given: Parameters) -> _Text:
        if kind != "text" and not self._models.keeps_tags:
            raise HTTPException(400, f"{kind} format is not supported by a server with --noprotect")
        encoding = None if given.file else "utf-8"
        directions = directions_for(self._models.directions, str(given.source), str(given.target))
        direction, detected = directions[0], None
        document = Document.of_bytes(content, kind, name, direction, encoding)
        if given.source == "auto":
            text = "\n".join(each.text for each in document.segments)
            source, probability = self._models.detector.among(text, [each.source for each in directions])
            detected = _detected(source, probability)
            direction = next(each for each in directions if each.source.tag == source.tag)
            if direction != directions[0]:
                document = Document.of_bytes(content, kind, name, direction, encoding)
        try:
            return _Text(document, self._models.served[direction].for_document(document), detected)
        except UserError as error:  # A memory has turned unreadable, which is no fault of the caller's.
            raise _failure(error) from None

    async def _translations(self, texts: Sequence[_Text]) -> list[list[Ranked]]:
        """Of each text's segments."""
        batcher, found = self._ready(), {}
        try:
            for served in dict.fromkeys(text.served for text in texts):
                segments = [each for text in texts if text.served is served for each in text.document.segments]
                found[served] = iter(await batcher.translate(segments, served))
        except QueueFull:
            limit = self._options.max_queued_characters
            raise HTTPException(429, f"Slowdown: the queue is limited to {limit} characters", _RETRY) from None
        except Exception as error:
            raise _failure(error) from None
        return [list(itertools.islice(found[text.served], len(text.document.segments))) for text in texts]


def directions_for(served: Sequence[Direction], source: str, target: str) -> list[Direction]:
    """The one that a request names, or for `auto` the one from each language into the target."""
    # A model reads any variety of its source language.
    for label in [None] if source == "auto" else [source, Language(source).base]:
        if found := closest_direction(served, label, target):
            return [found] if label else [each for each in served if each.target.tag == found.target.tag]
    side, code = ("target", target) if closest_direction(served, label, None) else ("source", source)
    listed = ", ".join(f"{each.source.tag} to {each.target.tag}" for each in served)
    raise HTTPException(400, f"{code:.40} is not supported as the {side}. This server translates from {listed}")


def _failure(error: Exception) -> HTTPException:
    log.warning("A request failed: %r", error)
    return HTTPException(500, "Cannot translate text: the server's log has the cause")


def _check_size(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise HTTPException(413, f"Invalid request: request ({size}) exceeds text limit ({limit}), in {unit}")


def _versions(document: Document, found: list[Ranked], most: int) -> list[str]:
    """Up to `most` different ones. Version N has translation N of each segment, or the best where one has fewer."""
    ranks = range(min(most, max(map(len, found), default=1)))
    versions = (document.translated([ranked[n if n < len(ranked) else 0] for ranked in found]) for n in ranks)
    return list(dict.fromkeys(versions))


def _review(document: Document, found: list[Ranked]) -> dict[str, Any]:
    """What a caller needs to judge a text's translation. It is as sure as its weakest segment."""
    best = [ranked[0] for ranked in found] + [each for _, each in document.recalled]
    repairs = [dataclasses.asdict(repair) for each in best for repair in each.repairs]
    repairs += [{"kind": "untranslated", "text": "it reached the length limit"} for each in best if each.cut_off]
    return {
        "confidence": min((each.confidence for each in best if each.confidence is not None), default=None),
        "match": dataclasses.asdict(best[0].match) if len(best) == 1 and best[0].match else None,
        "repairs": repairs,
    }


def _described(language: Language) -> dict[str, str]:
    """The name has its region or script, unlike `english_name`: a client shows it in a menu."""
    return {"code": language.tag, "name": langcodes.get(language.tag).display_name() if language.iso639 else language}


def _detected(language: Language, probability: float) -> dict[str, Any]:
    return {"confidence": round(100 * probability, 1), "language": language.tag}


async def _error(_request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)
