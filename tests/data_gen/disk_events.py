"""Records the system calls that decide what survives a power failure."""

import contextlib
import os
from pathlib import Path
from unittest import mock


@contextlib.contextmanager
def disk_events():
    """Yields a list of ("sync" | "rename" | "delete", path). The calls still take place."""
    events = []

    def recorded(name, kind, path_of):
        real = getattr(os, name)

        def call(*arguments, **keywords):
            real(*arguments, **keywords)
            events.append((kind, Path(path_of(*arguments))))

        return mock.patch.object(os, name, call)

    with (
        recorded("fsync", "sync", lambda descriptor: Path(f"/proc/self/fd/{descriptor}").readlink()),
        recorded("replace", "rename", lambda _old, new: new),
        recorded("unlink", "delete", lambda path: path),
        mock.patch("data_gen.storage.mounts.require_posix"),  # It renames and deletes only files of its own.
    ):
        yield events
