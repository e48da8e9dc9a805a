import logging

import pytest

from app.config.run_options import RunOptions
from app.runs.state import Progress
from app.training import schedule

LINEAR = {"schedule": "linear", "warmup_steps": 40, "decay_steps": 1600}


@pytest.fixture
def announced(caplog, monkeypatch):
    """The statement and the warnings for some flags, where a step takes a quarter second and an epoch 40 steps."""
    monkeypatch.setattr(schedule, "log", logging.getLogger("announced"))
    caplog.set_level(logging.INFO, "announced")

    def announce(progress=None, **flags):
        options = RunOptions.of(flags).with_length()
        schedule.announce_end(options.limits, options.schedule, progress or Progress(), 0.25, 1 / 40)
        return caplog.messages[0], " ".join(caplog.messages[1:])

    return announce


@pytest.mark.parametrize(
    ("flags", "statement"),
    [
        ({**LINEAR, "train_steps": 1600}, "--train_steps=1600: 1,600 more steps, to epoch 40.0, in about 7 minutes"),
        ({**LINEAR, "max_epochs": 41}, "--max_epochs=41: 1,640 more steps"),
        ({**LINEAR, "train_steps": 1600, "max_minutes": 60.0}, "--train_steps=1600"),
        ({"max_minutes": 10.0, "patience": 3}, "--max_minutes=10 at the latest: 2,400 more steps"),
        ({"patience": 3}, "Only --patience=3 ends this run. 1,000 steps take about 4 minutes"),
    ],
)
def test_a_sensible_run_states_its_first_limit_and_its_time(announced, flags, statement):
    stated, warnings = announced(**flags)
    assert statement in stated and not warnings


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ({}, "--train_steps=100000 is 2,500 passes over this corpus"),
        ({**LINEAR, "decay_share": 0.5, "max_minutes": 2.0}, "near step 480, at 100% of the peak rate"),
        ({**LINEAR, "max_epochs": 20}, "give --decay_steps=800."),
        ({**LINEAR, "train_steps": 400}, "give --decay_steps=400."),
        ({**LINEAR, "max_epochs": 100}, "the steps from there to --max_epochs=100 will learn little"),
        ({**LINEAR, "max_minutes": 60.0}, "the rate has decayed by step 1600"),
        ({"train_steps": 300}, "before --warmup_steps=400 is over"),
    ],
)
def test_a_limit_that_does_not_fit_the_schedule_or_the_corpus_gets_a_warning(announced, flags, warning):
    assert warning in announced(**flags)[1]


def test_a_resumed_run_counts_what_is_left(announced):
    stated, warnings = announced(Progress(step=1600, epoch=40), **LINEAR, train_steps=1700)
    assert "100 more steps, to epoch 42.5, in about 25 seconds" in stated
    assert "give --decay_steps=1700 --allow_changes" in warnings
