"""Runs that are written directly, for tests that need some weights but no skill."""

import numpy as np

from app.config.run_options import RunOptions
from app.config.settings import section_of
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from app.runs.record import Record
from data_gen.options import DataOptions
from data_gen.text.directions import Task

SMALL = {"encoder_layers": 1, "decoder_layers": 1, "hidden_size": 16, "filter_size": 24, "num_heads": 2}


def empty_run(path, vocabulary, options=None, tags=(), **fields):
    """A run without checkpoints, which was trained on untagged text and on each of `tags`."""
    run, flags = Run(path), SMALL | (options or {})
    directions = section_of(DataOptions, flags).directions
    tasks = [*map(Task, directions), *(Task(directions[0], tag) for tag in tags)]
    options = RunOptions.of(flags).with_length()
    run.write_record(Record(options, directions, tasks, vocabulary.filename, vocabulary.sha256, **fields), vocabulary)
    return run


def random_run(path, vocabulary, options=None, seed=0, **record):
    """A run whose every weight is random, biases and norms too, so that a misplaced one shows."""
    from app.model.transformer import Transformer

    run, generator = empty_run(path, vocabulary, options, **record), np.random.default_rng(seed)
    model = Transformer(run.options.model, vocabulary.size)
    weights = {
        name: generator.normal(name.endswith("norm_scale"), 0.3, variable.shape).astype(np.float32)
        for name, variable in model.named_weights().items()
    }
    Checkpoint.write(run.checkpoint_path(1), 1, vocabulary.sha256, {WEIGHTS: weights}, {})
    return run
