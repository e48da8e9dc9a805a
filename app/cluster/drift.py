"""Keeps the workers' weights the same.

Each worker applies the same gradient to its own copy. GPUs that choose different kernels round differently, and
nothing would ever pull those copies together again.
"""

import logging
import zlib

import numpy as np

from app.cluster.collectives import broadcast
from app.cluster.group import WorkerGroup
from app.runs.checkpoints import WEIGHTS, Arrays

log = logging.getLogger(__name__)


def correction(group: WorkerGroup, step: int, state: dict[str, Arrays]) -> dict[str, Arrays] | None:
    """The chief's state for every worker to take, or None if all have it already. Every worker must call this."""
    arrays = {(part, name): np.asarray(state[part][name]) for part in sorted(state) for name in sorted(state[part])}
    checksum = 0
    for array in arrays.values():
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    checksums = group.all_gather(lambda: checksum)
    if len(set(checksums)) == 1:
        return None
    content = broadcast(b"".join(array.tobytes() for array in arrays.values()), group.topology)
    chiefs: dict[str, Arrays] = {part: {} for part in state}
    offset = 0
    for (part, name), array in arrays.items():
        chiefs[part][name] = np.frombuffer(content, array.dtype, array.size, offset).reshape(array.shape)
        offset += array.nbytes
    gaps = [np.abs(own - chiefs[WEIGHTS][name]).max() for name, own in state[WEIGHTS].items()]
    largest = np.max(group.all_gather(lambda: float(np.max(gaps))))
    names = [name for name, theirs in zip(group.topology.tasks, checksums, strict=True) if theirs != checksums[0]]
    log.warning(
        "at step %d, the weights of %s differ from the chief's by up to %.2g, so all take the chief's. "
        "Rounding on unlike devices explains a small difference. A large one points to faulty hardware.",
        *(step, ", ".join(names), largest),
    )
    return chiefs
