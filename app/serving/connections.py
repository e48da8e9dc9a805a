"""Keeps silent connections from using up the server. Uvicorn times out only one that is idle after an answer."""

import asyncio
import resource
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Longer than the minute for which most proxies keep a connection, so that they never reuse one that is being closed.
IDLE_SECONDS = 75
_HEADER_SECONDS = 10
_MOST_CONNECTIONS = 1000
_OPEN_FILES = 8192  # asyncio accepts a whole backlog of connections before any can be closed.


def most_connections() -> int:
    """Raises the limit on open files, which is often 1,024, and returns what there is then room for."""
    soft, hard = (each % (1 << 63) for each in resource.getrlimit(resource.RLIMIT_NOFILE))  # No limit may be -1.
    if soft < min(_OPEN_FILES, hard):
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft := min(_OPEN_FILES, hard), hard))
    return min(_MOST_CONNECTIONS, soft // 4)


class Connection(HttpToolsProtocol):
    """It is closed if its request is late, or sooner if a newer connection needs its place."""

    _without_request: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}  # The longest wait comes first.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        assert self.limit_concurrency
        if self._without_request and len(self.connections) >= self.limit_concurrency:  # It would get 503.
            next(iter(self._without_request))._close()
        self._wait(_HEADER_SECONDS)

    def on_headers_complete(self) -> None:
        if timer := self._without_request.get(self):
            timer.cancel()  # The endpoint times the body, since it can answer.
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        if self.cycle and not self.cycle.response_complete:
            self._stop_waiting()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:
            self._wait(IDLE_SECONDS)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def _wait(self, seconds: float) -> None:
        self._stop_waiting()
        self._without_request[self] = self.loop.call_later(seconds, self._close)

    def _stop_waiting(self) -> None:
        if timer := self._without_request.pop(self, None):
            timer.cancel()

    def _close(self) -> None:
        self._stop_waiting()
        self.connections.discard(self)
        self.transport.abort()
