"""LibreTranslate's API, the health check and the page.

Clients tell errors apart by their first words, so those are LibreTranslate's.
"""

import hmac
import itertools
import logging
import os
from collections.abc import Mapping
from typing import Any

import jinja2
import langcodes
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from app.config.serving import ServerOptions
from app.serving.batching import Batcher, QueueFull, Ranked
from app.serving.parameters import Parameters, read_parameters
from app.translation.documents import Document
from data_gen.base.errors import UserError
from data_gen.text.languages import Direction, Language, closest_direction

log = logging.getLogger(__name__)

# The tag of each direction that is served. There is one pair of languages, in one or both directions.
Served = Mapping[Direction, str | None]

_MOST_TEXTS = 1000
_BYTES_A_CHARACTER = 12  # An emoji, escaped for JSON or for a form.
_OTHER_BYTES = 16_384
_RETRY = {"Retry-After": "1"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


class Endpoints:
    """Until it is given a `batcher`, it answers that the model is loading."""

    def __init__(self, directions: Served, options: ServerOptions, key: str | None, *, keeps_tags: bool) -> None:
        self._keeps_tags = keeps_tags
        self.batcher: Batcher | None = None
        self._directions, self._options, self._key = directions, options, key
        self._first = next(iter(directions))
        self._names = {code: _name(code) for code in self._first}
        self._most_bytes = options.max_characters * _BYTES_A_CHARACTER + _OTHER_BYTES
        templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
        self._template = templates.get_template("page.html")

    def application(self) -> Starlette:
        routes = [
            Route("/translate", self._translate, methods=["POST"]),
            Route("/detect", self._detect, methods=["POST"]),
            Route("/languages", self._list_languages, methods=["GET", "POST"]),
            Route("/frontend/settings", self._settings),
            Route("/healthz", self._health),
            Route("/health", self._health),
            Route("/", self._page, methods=["GET", "POST"]),
        ]
        origins = [origin.rstrip("/") for origin in self._options.allow_origin]
        cors = Middleware(CORSMiddleware, allow_origins=origins, allow_methods=["GET", "POST"])
        return Starlette(
            routes=routes, middleware=[cors] if origins else [], exception_handlers={HTTPException: _error}
        )

    async def _health(self, _request: Request) -> Response:
        self._ready()
        return JSONResponse({"status": "ok"})

    async def _list_languages(self, _request: Request) -> Response:
        return JSONResponse(
            [
                {"code": code, "name": name, "targets": [to for source, to in self._directions if source == code]}
                for code, name in self._names.items()
            ]
        )

    async def _settings(self, _request: Request) -> Response:
        source, target = ({"code": code, "name": self._names[code]} for code in self._first)
        return JSONResponse(
            {
                "apiKeys": bool(self._key),
                "keyRequired": bool(self._key),
                "charLimit": self._options.max_characters,
                "frontendTimeout": 500,
                "suggestions": False,
                "filesTranslation": False,
                "supportedFilesFormat": [],
                "language": {"source": source, "target": target},
            }
        )

    async def _detect(self, _request: Request) -> Response:
        raise HTTPException(501, "This server does not detect languages. /languages lists those that it translates")

    async def _translate(self, request: Request) -> Response:
        given = await read_parameters(request, self._most_bytes)
        self._check_key(given)
        given.require("q", "source", "target")
        texts, direction = self._texts(given), self._direction(str(given.source), str(given.target))
        if given.format not in ("text", "html"):
            raise HTTPException(400, f"{given.format:.40} format is not supported. Give text or html")
        if given.format == "html" and not self._keeps_tags:
            raise HTTPException(400, "html format is not supported by a server with --noprotect")
        found = await self._translations(texts, direction, given.format, 1 + given.alternatives)
        fields: dict[str, list[Any]] = {"translatedText": [ranked[0] for ranked in found]}
        if (
            given.source == "auto"
        ):  # Clients need the field. The language follows from the target, so the confidence is 0.
            fields["detectedLanguage"] = [{"confidence": 0.0, "language": direction.source}] * len(found)
        if given.alternatives:
            fields["alternatives"] = [ranked[1:] for ranked in found]
        return JSONResponse(fields if isinstance(given.q, list) else {name: one for name, (one,) in fields.items()})

    async def _page(self, request: Request) -> Response:
        shown: dict[str, Any] = {"names": self._names, "directions": self._directions, "needs_key": bool(self._key)}
        status, direction = 200, self._first
        try:
            if request.method == "POST":
                shown["given"] = given = await read_parameters(request, self._most_bytes)
                direction = self._direction("auto", given.target or direction.target)
                self._check_key(given)
                shown["translations"] = await self._translations(self._texts(given), direction, "text", 1)
        except HTTPException as error:
            shown["error"], status = error.detail, error.status_code
        return HTMLResponse(
            self._template.render({"given": Parameters(), "direction": direction} | shown), status, _PAGE_HEADERS
        )

    def _ready(self) -> Batcher:
        if not self.batcher:
            raise HTTPException(503, "The model is still loading", _RETRY)
        return self.batcher

    def _check_key(self, given: Parameters) -> None:
        if not self._key:
            return
        if not given.api_key:
            raise HTTPException(400, "Please contact the server operator to get an API key")
        if not hmac.compare_digest(given.api_key.encode(), os.fsencode(self._key)):
            raise HTTPException(403, "Invalid API key")

    def _texts(self, given: Parameters) -> list[str]:
        texts = given.q if isinstance(given.q, list) else [given.q or ""]
        sizes = (sum(map(len, texts)), self._options.max_characters, "characters"), (len(texts), _MOST_TEXTS, "texts")
        for size, limit, unit in sizes:
            if size > limit:
                raise HTTPException(413, f"Invalid request: request ({size}) exceeds text limit ({limit}), in {unit}")
        return texts

    def _direction(self, source: str, target: str) -> Direction:
        # A model reads any variety of its source language.
        for label in [None] if source == "auto" else [source, Language(source).base]:
            if found := closest_direction(self._directions, label, target):
                return found
        side, code = ("target", target) if closest_direction(self._directions, label, None) else ("source", source)
        served = " and ".join(map(str, self._directions))
        raise HTTPException(400, f"{code:.40} is not supported as the {side}. This server translates from {served}")

    async def _translations(self, texts: list[str], direction: Direction, kind: str, most: int) -> list[list[str]]:
        """Up to `most` different translations of each text."""
        try:
            documents = [Document(text, kind, "q", direction) for text in texts]
        except UserError as error:
            raise HTTPException(400, f"Invalid request: {error}") from None
        batcher = self._ready()
        try:
            segments = [segment for document in documents for segment in document.segments]
            found = iter(await batcher.translate(segments, self._directions[direction]))
        except QueueFull:
            limit = self._options.max_queued_characters
            raise HTTPException(429, f"Slowdown: the queue is limited to {limit} characters", _RETRY) from None
        except Exception as error:
            log.warning("A request failed: %r", error)
            raise HTTPException(500, "Cannot translate text: the server's log has the cause") from None
        return [_versions(each, list(itertools.islice(found, len(each.segments))), most) for each in documents]


def _versions(document: Document, found: list[Ranked], most: int) -> list[str]:
    """Version N of a document has translation N of each segment, or the best where one has fewer."""
    ranks = range(min(most, max(map(len, found), default=1)))
    versions = (document.translated([ranked[n if n < len(ranked) else 0] for ranked in found]) for n in ranks)
    return list(dict.fromkeys(versions))


def _name(language: Language) -> str:
    """With its region or script, unlike `english_name`: a client shows it in a menu."""
    return str(langcodes.get(language).display_name()) if language.standard else language


async def _error(_request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)
