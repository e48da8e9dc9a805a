"""Which layer an option comes from, in a run that is set up again."""

import numpy as np
import pytest

from app.config.settings import Settings
from app.jobs import setup
from app.planning.machine import Machine
from app.planning.planner import Planner
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from data_gen.base.errors import UserError


@pytest.fixture
def text(corpus):
    return {"train": (f"{corpus}/train",), "limit": 200, "vocab_size": 400, "data_processes": 1}


def committed(path, flags, save=False):
    run = Run(path)
    made = setup.set_up(Settings(flags), run)
    setup.commit(made, run)
    if save:
        weights = {WEIGHTS: {"embedding/table": np.zeros((2, 2), np.float32)}}
        Checkpoint.write(run.checkpoint_path(1), 1, made.record.vocabulary_sha256, weights, made.state.as_dict())
    return run


def test_a_run_that_never_saved_keeps_its_options_unless_it_says_that_it_is_planned_afresh(text, tmp_path, caplog):
    run = committed(tmp_path, text | {"alpha": 1.0, "seed": 3})
    assert setup.set_up(Settings({}), run).record.options == run.options

    flags = Settings({"time_budget": "2m"})
    planner = Planner(flags, 120, Machine(1e11, bfloat16=False, gpu=False, replicas=1, memory=8 << 30))
    options = setup.set_up(flags, run, planner).record.options
    assert (options.search.alpha, options.seed) == (0.6, 3)
    assert "planned afresh" in caplog.text


@pytest.mark.parametrize(("budget", "steps"), [(None, None), ("2m", 50)])
def test_a_limit_replaces_the_stored_ones_but_for_the_length_of_a_plan(text, tmp_path, budget, steps):
    run = committed(tmp_path, text | {"train_steps": 50, "max_minutes": 2.0}, save=True)
    again = Settings({"train_steps": None, "max_epochs": 3, "time_budget": budget})
    limits = setup.set_up(again, run).record.options.limits
    assert (limits.train_steps, limits.max_epochs, limits.max_minutes) == (steps, 3, None)


def test_a_child_has_its_parents_way_back_only_if_it_is_trained_in_it(text, tmp_path):
    parent = committed(tmp_path / "parent", text | {"both_directions": True}, save=True)
    flags = text | {"warm_start_from": str(parent.path)}
    committed(tmp_path / "both", flags | {"both_directions": True}).require_tag("2en")
    with pytest.raises(UserError, match="does not know the tag"):
        committed(tmp_path / "one", flags).require_tag("2en")
