"""Refuses a part that cannot fit in a CPU's memory. Linux would grant it, and kill the process later."""

import os
from pathlib import Path

from app.config.model import ModelOptions
from app.inputs.plan import BatchPlan
from data_gen.errors import UserError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def too_large(what: str) -> UserError:
    return UserError(
        f"{what}. Raise --micro_batches, which splits the same update into smaller parts, "
        "or lower --batch_tokens or --max_length."
    )


def check_host_memory(model: ModelOptions, vocab_size: int, plan: BatchPlan, rows: int) -> None:
    """`rows` are in memory at once. The estimate is a lower bound, so nothing that fits is refused."""
    width, source, target = model.hidden_size, plan.source_length, plan.target_length
    encoder = source * model.encoder_layers * (8 * width + model.filter_size + model.num_heads * source)
    decoder = target * model.decoder_layers * (12 * width + model.filter_size + model.num_heads * (source + target))
    needed, present = 4 * rows * (encoder + decoder + target * vocab_size), _memory_limit()
    if needed > present:
        raise too_large(
            f"a step needs at least {needed / 2**30:,.1f} GiB of memory, and there are {present / 2**30:,.1f}"
        )


def _memory_limit() -> int:
    texts = (Path(file).read_text().strip() for file in _CONTAINER_LIMITS if os.access(file, os.R_OK))
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(text) for text in texts if text.isdecimal())])
