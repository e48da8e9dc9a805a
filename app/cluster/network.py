"""Where TensorFlow's gRPC connects and listens. It has settings for neither, so this comes before it starts."""

import contextlib
import ctypes
import os
import socket
import struct
import sys
from collections.abc import Sequence

from app.cluster.topology import Topology, host_and_port
from data_gen.base.errors import UserError

# Linux's socket options and classic BPF instructions, which Python's socket module lacks.
_SO_ATTACH_FILTER, _SO_ATTACH_REUSEPORT_CBPF = 26, 51
_LOAD, _JUMP_IF_EQUAL, _RETURN, _INTERFACE = 0x20, 0x15, 0x06, 0xFFFFF008


def prepare_network(topology: Topology) -> None:
    hosts = [host_and_port(address)[0] for address in topology.tasks.values()]
    # gRPC reads no_proxy only where this variable is absent, and nothing else reads this one.
    exempt = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", ""))  # noqa: SIM112
    os.environ["no_grpc_proxy"] = ",".join(filter(None, dict.fromkeys([*hosts, exempt])))  # noqa: SIM112
    if not topology.is_on_loopback:
        return
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    port = host_and_port(topology.tasks[topology.name])[1]
    try:
        _keep_to_loopback(port)
    except OSError as error:
        raise _exposure(error.strerror or str(error)) from None


def require_private_ports() -> None:
    """What can be told before any worker starts."""
    if sys.platform != "linux":
        raise _exposure("that needs Linux")


def _exposure(cause: str) -> UserError:
    return UserError(
        "workers would listen on every interface, without authentication, and Lockstep cannot prevent it here "
        f"({cause}). Give --num_replicas instead of -j, which makes the same updates in one process. In a private "
        "network, you can start each worker with this machine's name in --worker_hosts."
    )


def _keep_to_loopback(port: int) -> None:
    """TensorFlow always binds every interface, but it can share its port with a socket that drops every packet.

    The kernel then asks a program which of the two gets a connection: TensorFlow's if it came through loopback.
    """
    require_private_ports()
    # Sockets share a port only within one family, and gRPC takes IPv6 if it can bind ::1.
    family = socket.AF_INET
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        family = socket.AF_INET6
    with socket.socket(family) as sink:
        for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
            sink.setsockopt(socket.SOL_SOCKET, option, 1)
        if family == socket.AF_INET6:
            sink.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        _attach(sink, _SO_ATTACH_FILTER, [(_RETURN, 0, 0, 0)])
        sink.bind(("", port))
        sink.listen()
        # The program returns a socket's number, and they are numbered in the order in which they began to listen.
        on_loopback = [(_LOAD, 0, 0, _INTERFACE), (_JUMP_IF_EQUAL, 0, 1, socket.if_nametoindex("lo"))]
        _attach(sink, _SO_ATTACH_REUSEPORT_CBPF, [*on_loopback, (_RETURN, 0, 0, 1), (_RETURN, 0, 0, 0)])
        sink.detach()  # It stays open for as long as TensorFlow's server, which ends with the process.
    os.environ["TF_GRPC_REUSE_PORT"] = "true"


def _attach(target: socket.socket, option: int, program: Sequence[tuple[int, int, int, int]]) -> None:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    target.setsockopt(socket.SOL_SOCKET, option, struct.pack("HP", len(program), ctypes.addressof(code)))
