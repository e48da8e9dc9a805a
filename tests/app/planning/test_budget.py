"""The clock's choices, on a made-up machine whose time passes only as the test says."""

import dataclasses
import re
import types

import pytest

from app import commands
from app.config.run_options import RunOptions
from app.config.training import StartOptions
from app.planning import budget
from app.planning.budget import Clock, SetSize, as_flagfile, refuse_hopeless
from app.training.schedule import rate_factor, with_end
from data_gen.base.errors import UserError
from data_gen.dataset import EvalSet
from tests.corpora import EN_DE

SET = SetSize(1000, 14_000)


@dataclasses.dataclass
class Job:
    start: float
    step: float
    dev: float  # The seconds of scoring `SET`.
    fine_tuning: bool = False

    def clock(self, seconds, **given):
        given = {"tune_search": 0, "fit_confidence": 0} | given
        sets = [SET], [SET], [SET]
        return Clock(seconds, self.start, RunOptions.of(given), given, *sets, 0, self.step, 200, self.fine_tuning)

    def plan(self, seconds, **given):
        return {name: choice.value for name, choice in self.clock(seconds, **given).first_plan().items()}


LAPTOP, FINE_TUNING, CLUSTER = Job(20, 0.25, 7), Job(60, 2, 70, fine_tuning=True), Job(900, 6, 20)


@pytest.fixture
def train(monkeypatch):
    """Returns the share of the budget that a run takes, its last options, its rates and the steps that it scored."""
    world = types.SimpleNamespace(now=0.0, perf_counter=lambda: world.now)
    monkeypatch.setattr(budget, "time", world)

    def run(job, seconds, slowdown=1.0, since=0.0, **given):
        def work(quiet_seconds):
            world.now += quiet_seconds * (slowdown if rates and world.now >= since * seconds else 1)

        def evaluate(step, _sets):
            work(job.dev)
            scored.append(step)
            return []

        world.now, rates, scored, reviewed = job.start, [], [], 1
        clock, dev = job.clock(seconds, **given), [EvalSet("dev", ["a"], [["b"]], EN_DE)]
        options = RunOptions.of(given | {name: choice.value for name, choice in clock.first_plan().items()})
        if job.fine_tuning:
            clock.timed(evaluate, 0, dev)
        while len(rates) < options.limits.train_steps:
            rates.append(rate_factor(options.schedule, step := len(rates) + 1))
            work(job.step)
            if step % options.intervals.eval_every == 0 or step == options.limits.train_steps:
                clock.timed(evaluate, step, dev)
            if step == reviewed < options.limits.train_steps:
                changes, reviewed = clock.review(step, options)
                schedule = with_end(options.schedule, step, changes.get("decay_steps", options.schedule.decay_steps))
                options = dataclasses.replace(RunOptions.of(options.flags() | changes), schedule=schedule)
        work(job.dev)  # The test set.
        return world.now / seconds, options, rates, scored

    return run


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("20m", 1200), ("1.5H", 5400), ("1h30m", 5400), ("20 min", 1200), ("2 days", 172_800)],
)
def test_a_budget_is_read_as_people_write_it(text, seconds):
    assert StartOptions(time_budget=text).budget_seconds() == seconds


@pytest.mark.parametrize("text", ["20", "0m", "-5m", "1:30", "20ms", "soon", "1h30"])
def test_a_budget_without_a_clear_unit_is_refused(text):
    with pytest.raises(UserError, match="such as 90s"):
        StartOptions(time_budget=text)


@pytest.mark.parametrize(("seconds", "job"), [(180, LAPTOP), (900, LAPTOP), (1500, FINE_TUNING), (20_000, CLUSTER)])
@pytest.mark.parametrize(("slowdown", "since"), [(1, 0), (2, 0), (0.5, 0), (2, 0.3), (2, 0.7), (0.5, 0.7)])
@pytest.mark.parametrize("given", [{}, {"eval_every": 200}])
def test_the_work_fills_the_budget_and_the_last_options_repeat_it(train, seconds, job, slowdown, since, given):
    used, options, rates, scored = train(job, seconds, slowdown, since, **given)
    assert (0.93 < used < 1.03) if slowdown == 1 else (0.85 < used < 1.1), used
    steps, every = options.limits.train_steps, options.intervals.eval_every
    assert options.schedule.warmup_steps < options.schedule.decay_steps == steps and rates[-1] < 0.1
    assert rates == [rate_factor(options.schedule, step + 1) for step in range(steps)]
    assert scored[job.fine_tuning :] == [*range(every, steps, every), steps]


def test_a_change_of_speed_before_the_decay_needs_no_bend(train):
    assert train(LAPTOP, 3600, slowdown=2, since=0.2)[1].schedule.decay_bends == ()


def test_given_flags_win_and_the_rest_follows_them(train):
    plan = LAPTOP.plan(600, train_steps=50, warmup_steps=0)
    assert plan["decay_steps"] == 50 and not {"train_steps", "warmup_steps"} & {*plan}
    assert len(train(LAPTOP, 60, slowdown=2, train_steps=500)[2]) == 500
    assert train(LAPTOP, 3600, max_epochs=2)[1].schedule.decay_steps == 400
    assert train(LAPTOP, 600, slowdown=2, decay_steps=900)[1].schedule.decay_steps == 900


def test_a_budget_that_is_too_short_names_one_that_is_enough():
    with pytest.raises(UserError, match="too short") as refusal:
        FINE_TUNING.plan(60)
    least = int(re.search(r"--time_budget=(\d+)s", str(refusal.value))[1])
    assert FINE_TUNING.plan(least)["train_steps"] > 20


def test_a_budget_is_hopeless_sooner_on_a_busy_machine_or_with_much_text():
    refuse_hopeless(60)
    for cause in ({"load": 4}, {"work": 100}):
        with pytest.raises(UserError, match="too short to start"):
            refuse_hopeless(60, **cause)


def test_the_flagfile_gives_the_choices_and_the_users_text_back(tmp_path):
    others = {"train": ("a #1/t", 'say "x" #2', "it's "), "dev": (), "lowercase": True}
    (tmp_path / "plan.flags").write_text(as_flagfile(LAPTOP.clock(600).first_plan(), others))
    assert commands.parser().parse([f"--flagfile={tmp_path}/plan.flags"])[1].given == LAPTOP.plan(600) | others
