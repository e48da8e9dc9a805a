import shutil

import pytest

from tests.processes import TEST_FLAGS, lockstep


def _train_with_own_data(flags, dataset, path):
    """The dataset goes inside the run, so that a copy of the run shares nothing with it."""
    lockstep(*flags, f"--data_dir={shutil.copytree(dataset, path / 'data')}", f"--output_dir={path}")


@pytest.fixture
def short_flags(dataset, corpus):
    """A run of 12 steps, with dropout and clipping, scored on fewer sentences than there are replicas.

    Its activation is smooth. A ReLU whose input rounds to the other side of zero would part two runs that are right.
    """
    sets = [f"--dev={name}={corpus}/{name}" for name in ("three", "one")]
    steps = ["--train_steps=12", "--log_every=2", "--eval_every=4", "--checkpoint_every=4"]
    return [TEST_FLAGS, f"--data_dir={dataset}", *sets, "--test=", *steps, "--clip_norm=0.5", "--activation=swiglu"]


@pytest.fixture
def short_run(made_once, short_flags, dataset):
    """What one process with one device makes of `short_flags`."""
    return made_once("short_run", lambda path: _train_with_own_data(short_flags, dataset, path))


@pytest.fixture
def long_flags(dataset, corpus):
    """A run that is long enough to be interrupted, passes an epoch's end, and has every kind of state."""
    steps = ["--train_steps=200", "--log_every=7", "--eval_every=50", "--checkpoint_every=20", "--test="]
    return [
        TEST_FLAGS,
        f"--data_dir={dataset}",
        f"--dev=three={corpus}/three",
        *steps,
        "--optimizer=muon",
        "--ema_decay=0.9",
    ]


@pytest.fixture
def long_run(made_once, long_flags, dataset):
    return made_once("long_run", lambda path: _train_with_own_data(long_flags, dataset, path))
