from app.runs.directory import Run
from tests.processes import TEST_FLAGS, lockstep
from tests.runs_on_disk import events, weights_hash


def test_a_plan_is_kept_on_a_resume_and_its_flagfile_repeats_the_run(dataset, tmp_path):
    # The epoch ends the run long before the budget does, on any machine.
    flags = [TEST_FLAGS, f"--data_dir={dataset}", "--dev=", "--batch_tokens=4096", "--max_epochs=1", "--time_budget=1h"]
    flags.append("--train_steps=")
    first, second = tmp_path / "first", tmp_path / "second"
    assert "--decay_steps=" in lockstep(*flags, f"--output_dir={first}").stderr
    plan, options = (first / "plan.flags").read_text(), Run(first).record.options
    assert f"--train_steps={options['decay_steps']}  # a step takes" in plan
    assert "already finished" in lockstep(*flags, f"--output_dir={first}").stderr
    assert ((first / "plan.flags").read_text(), Run(first).record.options) == (plan, options)
    lockstep(f"--flagfile={first}/plan.flags", f"--output_dir={second}")
    assert (weights_hash(second), events(second)) == (weights_hash(first), events(first))
