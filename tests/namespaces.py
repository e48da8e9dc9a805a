"""Machines of a test's own: network namespaces, which reach nothing but each other."""

import contextlib
import ctypes
import dataclasses
import os
import shutil
import subprocess

import pytest

_CLONE_NEWNET = 0x40000000


@dataclasses.dataclass(frozen=True)
class Host:
    pid: int  # Of a process that keeps the namespace in being.
    address: str = ""

    def enter(self):
        """Moves the calling thread, and whatever it starts, to this host."""
        with open(f"/proc/{self.pid}/ns/net") as namespace:  # noqa: PTH123
            assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0

    def run(self, command):
        subprocess.run(["nsenter", f"--target={self.pid}", "--net", *command.split()], check=True)


@contextlib.contextmanager
def host(address=""):
    """A host that has only loopback."""
    programs = all(map(shutil.which, ("ip", "nsenter", "unshare")))
    if not programs or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs iproute2, and root on Linux")
    command = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo up && exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        try:
            assert keeper.stdout.readline() == b"up\n"
            yield Host(keeper.pid, address)
        finally:
            keeper.kill()


@contextlib.contextmanager
def joined_hosts():
    """Two hosts, each with one end of a cable named `link0`."""
    with host("192.0.2.1") as first, host("192.0.2.2") as second:
        first.run(f"ip link add link0 type veth peer name link0 netns {second.pid}")
        for each in (first, second):
            each.run(f"ip address add {each.address}/24 dev link0")
            each.run("ip link set link0 up")
        yield first, second
