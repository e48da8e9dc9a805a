"""Builds the model that a run describes."""

from typing import Any

from app.config.model import ModelOptions
from app.model.transformer import Transformer
from app.runs.checkpoints import Arrays
from app.runs.directory import Run


def load_model(run: Run, weights: Arrays | None, strategy: Any) -> Transformer:
    """With a copy on each of the strategy's devices. Weights that are not given are zero."""
    with strategy.scope():
        model = Transformer(run.section(ModelOptions), run.vocabulary.size)
    if weights is not None:
        model.assign(weights)
    return model
