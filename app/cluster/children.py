"""`train` as the child of another process: of a Python program, or of the launcher of `-j`.

The child's output is for people. What its parent must know arrives as typed messages, over a connection.
"""

import contextlib
import functools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

import msgspec

import app

_DESCRIPTOR = "LOCKSTEP_PARENT"


class Message(msgspec.Struct, tag=True):
    """Travels as JSON. msgspec's own would refuse a NaN, and a path that is not UTF-8."""

    def send(self, connection: Connection) -> None:
        fields = {"type": type(self).__name__, **msgspec.structs.asdict(self)}
        connection.send_bytes(json.dumps(fields).encode())


def receive(connection: Connection, kinds: Any) -> Any:
    return msgspec.convert(json.loads(connection.recv_bytes()), kinds)


class Failure(Message):
    """Why the child ends. The exit code is the kind of error."""

    code: int
    message: str

    def tell_parent(self) -> None:
        if connection := parent_connection():
            with contextlib.suppress(OSError):  # The parent may have gone first.
                self.send(connection)


def start_train(
    arguments: Sequence[str], environment: Mapping[str, str], descriptor: int | None, output: IO[bytes] | int | None
) -> subprocess.Popen[bytes]:
    """Runs `train` with this very Python and Lockstep. `descriptor` becomes its `parent_connection`."""
    search_path = [str(Path(app.__file__).parent.parent), *filter(None, [environment.get("PYTHONPATH")])]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "app.main", "train", *arguments],
        env={**environment, "PYTHONPATH": os.pathsep.join(search_path), _DESCRIPTOR: str(descriptor or "")},
        pass_fds=[descriptor] if descriptor else [],
        stdin=subprocess.PIPE,  # Never written to: it closes when this process ends, however it ends.
        stdout=output,
        stderr=subprocess.STDOUT if output else None,
        process_group=0,  # So that a Ctrl-C reaches the child once, through this process.
    )


@functools.cache
def parent_connection() -> Connection | None:
    descriptor = os.environ.pop(_DESCRIPTOR, "")  # A command that a callback starts has another parent.
    return Connection(int(descriptor)) if descriptor else None


def when_orphaned(action: Callable[[], None]) -> None:
    """Calls `action` from a thread as soon as the parent is gone."""

    def wait() -> None:
        os.read(0, 1)
        action()

    threading.Thread(target=wait, daemon=True).start()
