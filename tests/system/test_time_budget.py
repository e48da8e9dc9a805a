import shutil
import signal
import types

import pytest

from app.api import load
from app.planning import budget
from app.runs.directory import Run
from tests.clusters import addresses, finish, start_cluster, start_task
from tests.processes import TEST_FLAGS, Running, lockstep, refusal
from tests.runs_on_disk import events, weights_hash


def test_a_plan_is_kept_on_a_resume_and_its_flagfile_repeats_the_run(corpus, tmp_path):
    # The epoch ends the run long before the budget does, on any machine.
    flags = [f"--train={corpus}/train", "--limit=500", f"--test={corpus}/three", "--time_budget=8m", "--max_epochs=1"]
    flags.append("--eval_every=0")
    flags += ["--hidden_size=36", "--noxla", "--both_directions"]
    first, second = tmp_path / "first", tmp_path / "second"
    log = finish(start_cluster(*flags, f"--output_dir={first}", worker=2))[0].stderr
    plan, record = (first / "plan.flags").read_text(), Run(first).record
    options = record.flags()
    chosen = [line for line in plan.splitlines() if "  # " in line]
    assert all(log.count(line) == 1 for line in chosen if line[2:].partition("=")[0] not in budget.REVISED)
    assert {line[2:].partition("=")[0] for line in chosen} >= {"vocab_size", "hold_out", "filter_size", "copy_spans"}
    assert f"--train_steps={options['decay_steps']}  # by the clock" in plan
    assert options["hidden_size"] == 36 and "--hidden_size=36" in plan.splitlines()
    assert 15 < len(Run(first).sets("dev")[0].sources) <= 20

    assert "already finished" in lockstep(*flags, f"--output_dir={first}").stderr
    shutil.rmtree(first / "data")
    assert "already finished" in lockstep(*flags, f"--output_dir={first}").stderr
    assert ((first / "plan.flags").read_text(), Run(first).record) == (plan, record)
    finish(start_cluster(f"--flagfile={first}/plan.flags", f"--output_dir={second}", worker=2))
    assert (weights_hash(second), events(second)) == (weights_hash(first), events(first))
    assert record.tuning and Run(second).record.tuning == record.tuning


def slowing_down():
    """Gives the budget a clock by which a step takes 20 s at first, 30 s from step 10 and 60 s from step 85."""
    from app.training.trainer import Trainer

    world = budget.time = types.SimpleNamespace(now=0.0, perf_counter=lambda: world.now)
    rehearse, step, evaluate = Trainer.rehearse, Trainer.step, Trainer.evaluate

    def timed_step(trainer, *arguments):
        world.now += 20 if trainer._step < 10 else 30 if trainer._step < 85 else 60
        return step(trainer, *arguments)

    def timed_evaluation(*arguments, **named):
        world.now += 20
        return evaluate(*arguments, **named)

    Trainer.rehearse = lambda trainer: (20.0, rehearse(trainer)[1])
    Trainer.step, Trainer.evaluate = timed_step, timed_evaluation


def slowing_down_and_killed():
    """The kill comes when run.json has the first bend of the decay, and plan.flags does not."""
    from app.jobs import replanning

    slowing_down()
    update = replanning.update_plan
    replanning.update_plan = lambda run: (
        signal.raise_signal(signal.SIGKILL) if run.options.schedule.decay_bends else update(run)
    )


@pytest.fixture
def clocked_flags(dataset, corpus):
    sets = [f"--data_dir={dataset}", f"--dev=three={corpus}/three", "--test="]
    return [TEST_FLAGS, *sets, "--time_budget=1h", "--schedule=linear", "--noxla"]


def test_workers_follow_the_chiefs_clock_and_the_flagfile_repeats_the_run(clocked_flags, tmp_path):
    first, second, cluster = tmp_path / "first", tmp_path / "second", addresses(worker=2)
    flags = [*clocked_flags, f"--output_dir={first}"]
    chief = start_task(cluster, "worker", 0, *flags, before=slowing_down)
    logs = [each.stderr for each in finish([chief, start_task(cluster, "worker", 1, *flags)])]
    options = Run(first).options
    assert options.schedule.decay_bends and "now leaves time for" in logs[0]
    assert 85 < options.limits.train_steps == options.schedule.decay_steps == Run(first).steps()[-1] < 110
    assert "differ" not in logs[0]
    finish(start_cluster(f"--flagfile={first}/plan.flags", f"--output_dir={second}", worker=2))
    assert Run(second).options == options
    assert (weights_hash(second), events(second)) == (weights_hash(first), events(first))


def test_a_kill_while_the_clock_stores_its_choice_gives_the_weights_of_the_flagfile(clocked_flags, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    Running(*clocked_flags, f"--output_dir={first}", before=slowing_down_and_killed).wait(-signal.SIGKILL)
    stored = Run(first).options
    assert "Resuming from step" in lockstep(*clocked_flags, f"--output_dir={first}").stderr
    lockstep(f"--flagfile={first}/plan.flags", f"--output_dir={second}")
    assert Run(first).options == Run(second).options == stored and stored.schedule.decay_bends
    assert (weights_hash(second), events(second)) == (weights_hash(first), events(first))


def test_a_budget_too_short_for_any_model_names_the_least_and_leaves_no_run(dataset, tmp_path):
    message = refusal(TEST_FLAGS, f"--data_dir={dataset}", "--time_budget=1s", f"--output_dir={tmp_path}/run")
    assert "Give at least --time_budget=" in message and not (tmp_path / "run").exists()


def test_the_tuned_length_penalty_serves_the_test_and_translating_until_one_is_given(trained, tmp_path):
    path = shutil.copytree(trained, tmp_path / "run")
    curve, output = Run(path).dev_scores(), f"--output_dir={path}"
    tuned = lockstep(output, "--tune_search=20")
    run = Run(path)
    alpha = run.record.tuning.search["alpha"]
    assert f"use --alpha={alpha}" in tuned.stderr and run.dev_scores() == curve

    # Any winner but the default shows which penalty is in use.
    run.record.tuning.search.update(alpha=2.6, penalty_ratio=1.1, no_repeat=4)
    run.write_record(run.record, run.vocabulary)
    assert load(path).search.alpha == 2.6
    (tested,) = lockstep(output).json
    assert [tested] == Run(path).scores("test") and tested in lockstep("evaluate", output, "--dev=").json
    assert tested["basis"] != Run(trained).scores("test")[-1]["basis"]
    lockstep(output, "--alpha=0.6")
    assert load(path).search.alpha == 0.6
