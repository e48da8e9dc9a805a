"""Reads what a run has stored."""

import numpy as np
import pytest

from app.runs.directory import Run
from app.runs.history import History

CLOCK_FIELDS = ("tokens_per_second", "minutes")


def events(run, kind=None):
    """The history, without the fields that depend on the clock."""
    found = [event for event in History(run).read() if kind in (None, event["event"])]
    return [{key: value for key, value in event.items() if key not in CLOCK_FIELDS} for event in found]


def logged_step(run):
    return max((event["step"] for event in events(run, "train")), default=0)


def weights(run, checkpoint="last"):
    return Run(run).checkpoint(str(checkpoint)).read("weights")


def weights_hash(run, checkpoint="last"):
    return Run(run).checkpoint(str(checkpoint)).weights_sha256


def assert_same_training(run, other):
    """The same weights and history, up to the order in which floats were summed."""
    theirs = weights(other)
    for name, array in weights(run).items():
        np.testing.assert_allclose(array, theirs[name], rtol=0, atol=2e-4, err_msg=name)
    for kind in ("train", "eval"):  # Apart, since scores come late where an evaluator is expected.
        assert_same_events(events(run, kind), events(other, kind))


def assert_same_events(ours, theirs):
    def loosely(value):
        return pytest.approx(value, rel=1e-4) if isinstance(value, float) else value

    assert ours == [{key: loosely(value) for key, value in event.items()} for event in theirs]
