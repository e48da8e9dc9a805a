"""The life of the server: it listens, warms the model, answers, and finishes its requests before it stops."""

import ipaddress
import logging
import socket
import threading

import uvicorn

from app.config.serving import KEY_VARIABLE, ServerOptions
from app.serving.batching import Batcher, Ranked
from app.serving.endpoints import Endpoints, Served
from app.translation.pipeline import Pipeline
from data_gen.base.errors import RunFailure, UserError
from data_gen.base.machine import available_cores
from data_gen.text.segment import Segment

log = logging.getLogger(__name__)

_MOST_CONNECTIONS = 1000
_FINISH_SECONDS = 25  # A command has 30 seconds to clean up after a signal.
# Longer than the minute for which most proxies keep a connection, so that they never reuse one that is being closed.
_IDLE_SECONDS = 75
_WARM_UP = "A dog runs. Two <b>men</b> see %s."  # The tag and the placeholder need graphs and scores of their own.


def serve(pipeline: Pipeline, directions: Served, options: ServerOptions, key: str | None) -> None:
    """Runs until a signal raises in the main thread, which is why HTTP has a thread of its own."""
    for direction in directions:
        pipeline.text_path.towards(direction)  # Reads the glossary, which may be refused.
    listener = _listen(options)
    host, port = listener.getsockname()[:2]
    warn_if_open(host, key)
    endpoints = Endpoints(directions, options, key, keeps_tags=pipeline.text_path.options.protect)
    # There is no access log, because a URL may hold the key and the text.
    config = uvicorn.Config(
        endpoints.application(),
        lifespan="off",
        ws="none",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        workers=1,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_FINISH_SECONDS,
    )
    server, ended = uvicorn.Server(config), threading.Event()

    def answer() -> None:
        try:
            server.run([listener])
        finally:
            ended.set()

    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # The caller is told of a malformed form.
    log.info("Listening on %s, and loading the model.", url)
    threading.Thread(target=answer, daemon=True).start()
    try:
        endpoints.batcher = warm_batcher(pipeline, directions, options)
        log.info("Ready to translate from %s on %s", " and ".join(map(str, directions)), url)
        while not ended.wait(0.5):  # Python runs a signal's handler only when this thread wakes.
            pass
        raise RunFailure("the HTTP server has stopped.")
    finally:
        server.should_exit = True
        ended.wait()


def warn_if_open(host: str, key: str | None) -> None:
    if not key and not ipaddress.ip_address(host).is_loopback:
        log.warning("Anyone who can reach this machine can use the server. Set %s to require a key.", KEY_VARIABLE)


def _listen(options: ServerOptions) -> socket.socket:
    try:
        family, _, protocol, _, address = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise UserError(
            f"cannot listen on --host={options.host} --port={options.port}: {cause}. Give another host or port."
        ) from None
    # asyncio turns off the delay of small packets only on a socket that names its protocol.
    return socket.socket(family, socket.SOCK_STREAM, protocol, listener.detach())


def warm_batcher(pipeline: Pipeline, directions: Served, options: ServerOptions) -> Batcher:
    size = pipeline.search.decode_batch_size
    translator = pipeline.start(lines_at_once=size * available_cores())
    for tag in directions.values():
        pipeline.n_best([_WARM_UP], tag)

    def translate(segments: list[Segment], tag: str | None) -> list[Ranked]:
        return [[each.text for each in ranked] for ranked in pipeline.n_best_segments(segments, tag)]

    return Batcher(translate, translator.engine.lanes, size, options.max_queued_characters)
