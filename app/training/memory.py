"""Refuses a model or a step that is too large. Both estimates are lower bounds, so nothing that fits is refused."""

import math

from app.config.model import ModelOptions
from app.inputs.plan import BatchPlan
from app.model.shapes import parameter_count
from data_gen.base.machine import require_memory

SMALLER_STEP = (
    "Raise --micro_batches, which splits the same update into smaller parts, or lower --batch_tokens or --max_length."
)
SMALLER_MODEL = "Lower --hidden_size, --filter_size, --encoder_layers, --decoder_layers or --vocab_size."


def check_model_fits(model: ModelOptions, vocab_size: int, copies: int) -> int:
    """Returns the bytes that so many float32 copies of the weights take."""
    parameters = parameter_count(model, vocab_size)
    require_memory(4 * copies * parameters, f"a model of {parameters:,} parameters", SMALLER_MODEL)
    return 4 * copies * parameters


def check_step_fits(
    model: ModelOptions, vocab_size: int, plan: BatchPlan, rows: int, replicas: int, workers: int, freezes: bool = False
) -> None:
    """For `workers` on this machine's CPU, each with `replicas` that hold `rows` rows at once."""
    # Each worker has the live weights and a moment, and each replica a copy of the weights and a gradient.
    # A frozen weight has no moment and no gradient.
    weights = check_model_fits(model, vocab_size, workers * (1 + replicas) * (1 if freezes else 2))
    width, (source, target) = model.hidden_size, plan.shape.wide_room
    rows = math.ceil(rows / plan.shape.wide)
    encoder = source * model.encoder_layers * (8 * width + model.filter_size + model.num_heads * source)
    decoder = target * model.decoder_layers * (12 * width + model.filter_size + model.num_heads * (source + target))
    require_memory(
        weights + 4 * rows * replicas * workers * (encoder + decoder + target * vocab_size), "a step", SMALLER_STEP
    )
