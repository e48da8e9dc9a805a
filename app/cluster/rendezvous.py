"""Waits until every worker has started, before any of them joins TensorFlow's cluster.

TensorFlow's own wait holds the interpreter's lock, ignores SIGTERM and cannot say who is missing. So the
chief first answers on its port itself: a worker sends its name, and gets back the names still absent.
"""

import contextlib
import json
import socket
import time

from app.cluster.topology import Topology, host_and_port
from data_gen.base.errors import TemporaryError, UserError

_ASK_EVERY_SECONDS = 0.1
_FORGET_AFTER_SECONDS = 10  # A worker that has stopped asking has died since.
_REPLY_SECONDS = 2


def await_everyone(topology: Topology, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    with _listen(topology) as server:
        absent = _answer(server, topology, deadline) if topology.rank == 0 else _ask(topology, deadline)
    if absent:
        names = ", ".join(f"{name} ({topology.tasks[name]})" for name in absent)
        raise TemporaryError(
            f"{names} did not join within --startup_timeout={timeout:g} s. "
            "Check that every worker has started, with the same list of workers, and can reach the chief."
        )


def _listen(topology: Topology) -> socket.socket:
    """Every worker takes its port now, since gRPC would share a busy one with its owner in silence."""
    address = topology.tasks[topology.name]
    host, port = host_and_port(address)
    try:
        if topology.is_on_loopback or host in ("127.0.0.1", "localhost"):
            return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        if socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("", port))
    except OSError as error:
        problem = f"{topology.name} cannot listen at {address}: {error.strerror}."
        if topology.from_slurm:
            raise TemporaryError(f"{problem} Run it again: each attempt gets other ports.") from None
        raise UserError(f"{problem} Give it a free port.") from None


def _answer(server: socket.socket, topology: Topology, deadline: float) -> list[str]:
    """The chief's side. Returns those still absent at the deadline."""
    heard: dict[str, float] = {}
    absent, untold = list(topology.tasks)[1:], set(list(topology.tasks)[1:])
    server.settimeout(_ASK_EVERY_SECONDS)
    while untold and (now := time.monotonic()) < deadline:
        # Besides workers, the gRPC clients of a previous attempt may call. They say nothing that counts.
        with contextlib.suppress(OSError), server.accept()[0] as caller:
            caller.settimeout(_REPLY_SECONDS)
            name = caller.makefile("rb").readline(64).decode(errors="replace").strip()
            if name not in untold:
                continue
            heard[name] = now
            if absent:
                recent = {other for other, when in heard.items() if now - when < _FORGET_AFTER_SECONDS}
                absent = [other for other in topology.tasks if other in untold - recent]
            caller.sendall(json.dumps(absent).encode())
            if not absent:
                untold.remove(name)
    return absent or sorted(untold)


def _ask(topology: Topology, deadline: float) -> list[str]:
    """A worker's side. Returns those still absent at the deadline."""
    chief, address = next(iter(topology.tasks.items()))
    absent = [chief]
    while absent and time.monotonic() < deadline:
        time.sleep(_ASK_EVERY_SECONDS)
        with (
            contextlib.suppress(OSError, ValueError),
            socket.create_connection(host_and_port(address), _REPLY_SECONDS) as connection,
        ):
            connection.sendall(f"{topology.name}\n".encode())
            absent = json.loads(connection.makefile("rb").read(1 << 20))
    return absent
