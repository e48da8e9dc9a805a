"""How much memory there is. Linux grants more than that, and kills the process when it is used."""

import os
from pathlib import Path

TENSORFLOW_BYTES = 300 << 20  # What an idle worker holds for itself, besides the libraries that workers share.

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    """The bytes of this machine, or of this container if it has a lower limit."""
    texts = (Path(file).read_text().strip() for file in _CONTAINER_LIMITS if os.access(file, os.R_OK))
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(text) for text in texts if text.isdecimal())])
