"""The life of the server: it listens, warms the model, answers, and finishes its requests before it stops."""

import ipaddress
import logging
import socket
import threading

import uvicorn

from app.config.serving import KEY_VARIABLE, ServerOptions
from app.serving.connections import IDLE_SECONDS, Connection, most_connections
from app.serving.endpoints import Endpoints
from app.serving.models import Models
from data_gen.base.errors import RunFailure, UserError

log = logging.getLogger(__name__)

_FINISH_SECONDS = 20  # A command has 30 seconds to clean up after a signal.


def serve(models: Models, options: ServerOptions, key: str | None) -> None:
    """Runs until a signal raises in the main thread, which is why HTTP has a thread of its own."""
    listener = _listen(options, may_be_reached=bool(key) or options.public)
    host, port = listener.getsockname()[:2]
    endpoints = Endpoints(models, options, key)
    # There is no access log, because a URL may hold the key and the text.
    config = uvicorn.Config(
        endpoints.application(),
        lifespan="off",
        http=Connection,
        ws="none",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        workers=1,
        limit_concurrency=most_connections(),
        timeout_keep_alive=IDLE_SECONDS,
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
        endpoints.batcher = models.load(options)
        log.info("Ready to translate from %s on %s", ", ".join(map(str, models.directions)), url)
        while not ended.wait(0.5):  # Python runs a signal's handler only when this thread wakes.
            pass
        raise RunFailure("the HTTP server has stopped.")
    finally:
        server.should_exit = True
        ended.wait()


def _listen(options: ServerOptions, may_be_reached: bool) -> socket.socket:
    try:
        family, _, protocol, _, address = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)[0]
        if not (may_be_reached or ipaddress.ip_address(address[0]).is_loopback):
            raise UserError(
                f"with --host={options.host}, anyone who can reach this machine could use the server. "
                f"Set {KEY_VARIABLE} to require a key, or give --public."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise UserError(
            f"cannot listen on --host={options.host} --port={options.port}: {cause}. Give another host or port."
        ) from None
    # asyncio turns off the delay of small packets only on a socket that names its protocol.
    return socket.socket(family, socket.SOCK_STREAM, protocol, listener.detach())
