"""What this process may use of its machine."""

import os
from pathlib import Path

from data_gen.base.errors import UserError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_memory() -> int:
    """The bytes of this machine, or of this container if it has a lower limit."""
    texts = (Path(file).read_text().strip() for file in _CONTAINER_LIMITS if os.access(file, os.R_OK))
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(text) for text in texts if text.isdecimal())])


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Refuses at once. Linux would grant the memory, and kill the process later."""
    if needed > (present := available_memory()):
        raise UserError(
            f"{what} needs at least {needed / 2**30:,.1f} GiB of memory, and there are {present / 2**30:,.1f}. {remedy}"
        )
