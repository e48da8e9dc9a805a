import shutil

from app.api import load
from app.runs.directory import Run
from tests.clusters import finish, start_cluster
from tests.processes import TEST_FLAGS, lockstep, refusal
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
    assert all(log.count(line) == 1 for line in chosen)
    assert {line[2:].partition("=")[0] for line in chosen} >= {"vocab_size", "hold_out", "filter_size", "copy_spans"}
    assert f"--train_steps={options['decay_steps']}  # a step takes" in plan
    assert options["hidden_size"] == 36 and "--hidden_size=36" in plan.splitlines()
    assert 15 < len(Run(first).sets("dev")[0].sources) <= 20

    assert "already finished" in lockstep(*flags, f"--output_dir={first}").stderr
    shutil.rmtree(first / "data")
    assert "already finished" in lockstep(*flags, f"--output_dir={first}").stderr
    assert ((first / "plan.flags").read_text(), Run(first).record) == (plan, record)
    finish(start_cluster(f"--flagfile={first}/plan.flags", f"--output_dir={second}", worker=2))
    assert (weights_hash(second), events(second)) == (weights_hash(first), events(first))
    assert record.tuning and Run(second).record.tuning == record.tuning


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
