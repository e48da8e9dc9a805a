"""Builds the model that a run describes, with the weights of one of its checkpoints."""

from typing import Any

from app.config.model import ModelOptions
from app.config.settings import Settings
from app.model.transformer import Transformer
from app.runs.checkpoints import Checkpoint
from app.runs.directory import Run


def load_model(run: Run, checkpoint: Checkpoint | None, strategy: Any) -> Transformer:
    """With a copy on each of the strategy's devices. Without a checkpoint the weights are zero."""
    with strategy.scope():
        model = Transformer(Settings({}).section(ModelOptions, run.record.options), run.vocabulary.size)
    if checkpoint:
        model.assign(checkpoint.inference_weights())
    return model
