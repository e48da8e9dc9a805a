"""Runs that are written directly, for tests that need some weights but no skill."""

import numpy as np

from app.config.model import ModelOptions
from app.config.settings import Settings
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Record, Run

SMALL = {"encoder_layers": 1, "decoder_layers": 1, "hidden_size": 16, "filter_size": 24, "num_heads": 2}


def empty_run(path, vocabulary, options=None, **record):
    """A run without checkpoints."""
    run = Run(path)
    options = {"source_lang": "en", "target_lang": "de", **SMALL, **(options or {})}
    run.write_record(Record(options, vocabulary.filename, vocabulary.sha256, **record), vocabulary)
    return run


def random_run(path, vocabulary, options=None, seed=0, **record):
    """A run whose every weight is random, biases and norms too, so that a misplaced one shows."""
    from app.model.transformer import Transformer

    run, generator = empty_run(path, vocabulary, options, **record), np.random.default_rng(seed)
    model = Transformer(Settings(run.record.options).section(ModelOptions), vocabulary.size)
    weights = {
        name: generator.normal(name.endswith("norm_scale"), 0.3, variable.shape).astype(np.float32)
        for name, variable in model.named_weights().items()
    }
    Checkpoint.write(run.checkpoint_path(1), 1, vocabulary.sha256, {WEIGHTS: weights}, {})
    return run
