"""Refuses a part that cannot fit in a CPU's memory. Linux would grant it, and kill the process later."""

from app.config.model import ModelOptions
from app.inputs.plan import BatchPlan
from app.runtime.memory import available_memory
from data_gen.errors import UserError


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
    needed, present = 4 * rows * (encoder + decoder + target * vocab_size), available_memory()
    if needed > present:
        raise too_large(
            f"a step needs at least {needed / 2**30:,.1f} GiB of memory, and there are {present / 2**30:,.1f}"
        )
