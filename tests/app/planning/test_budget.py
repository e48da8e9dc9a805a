import re

import pytest

from app import commands
from app.config.training import StartOptions
from app.planning.budget import Costs, as_flagfile, choose, step_seconds
from data_gen.base.errors import UserError

LAPTOP = Costs(spent=20, step=0.25, dev=4, test=4)
FINE_TUNING = Costs(spent=60, step=2, dev=70, test=70)
CLUSTER = Costs(spent=900, step=0.3, dev=20, test=20)


def values(budget, costs, fine_tuning=False, **given):
    return {name: choice.value for name, choice in choose(budget, costs, given, 200, fine_tuning).items()}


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


@pytest.mark.parametrize(("budget", "costs"), [(180, LAPTOP), (3600, LAPTOP), (900, FINE_TUNING), (86_400, CLUSTER)])
@pytest.mark.parametrize("given", [{}, {"eval_every": 100}])
def test_the_planned_work_fills_the_budget_and_the_rate_decays_to_its_end(budget, costs, given):
    plan = values(budget, costs, costs is FINE_TUNING, **given) | given
    evaluations = -(-plan["train_steps"] // plan["eval_every"]) + (costs is FINE_TUNING)
    seconds = costs.spent + plan["train_steps"] * costs.step + evaluations * costs.dev + costs.test
    assert 0.8 * budget < seconds < budget
    assert plan["warmup_steps"] < plan["decay_steps"] == plan["train_steps"]


def test_given_flags_win_and_the_rest_follows_them():
    plan = values(600, LAPTOP, train_steps=50, warmup_steps=0)
    assert plan["decay_steps"] == 50 and not {"train_steps", "warmup_steps"} & {*plan}
    assert values(3600, LAPTOP, max_epochs=2)["decay_steps"] == 400


def test_a_budget_that_is_too_short_names_one_that_is_enough():
    with pytest.raises(UserError, match="too short") as refusal:
        values(60, FINE_TUNING, True)
    least = int(re.search(r"--time_budget=(\d+)s", str(refusal.value))[1])
    assert values(least, FINE_TUNING, True)["train_steps"] >= 20


def test_a_step_is_planned_with_its_slow_trials_and_without_compiling():
    assert step_seconds([15, 0.5, 0.1, 0.1, 0.1, 0.5]) == pytest.approx(0.2)
    assert step_seconds([15, 3]) == step_seconds([15, 4, 3]) == 3


def test_the_flagfile_gives_the_choices_and_the_users_text_back(tmp_path):
    others = {"train": ("a #1/t", 'say "x" #2', "it's "), "dev": (), "lowercase": True}
    (tmp_path / "plan.flags").write_text(as_flagfile(choose(600, LAPTOP, {}, 200, False), others))
    assert commands.parser().parse([f"--flagfile={tmp_path}/plan.flags"])[1].given == values(600, LAPTOP) | others
