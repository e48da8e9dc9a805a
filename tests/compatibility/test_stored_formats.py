"""Today's code on runs and datasets that earlier code wrote. If one of these fails, so do users' runs."""

import json
import shutil

import pytest

from app.runs.directory import Run
from tests.compatibility.sample import CURRENT, LATER_STEP, SAMPLES, STORED_STEP, resume
from tests.processes import lockstep, refusal
from tests.runs_on_disk import events


@pytest.fixture(params=sorted(path.name for path in SAMPLES.iterdir() if path.is_dir()))
def sample(request):
    return SAMPLES / request.param


@pytest.fixture
def run(sample, tmp_path):
    return shutil.copytree(sample / "run", tmp_path / "run")


@pytest.fixture
def expected(sample):
    return json.loads((sample / "expected.json").read_bytes())


def test_the_formats_written_today_have_a_sample():
    assert CURRENT.is_dir(), "Store one with `python -m tests.compatibility.sample`."


def test_a_stored_run_and_its_dataset_open(run, expected):
    (found,) = lockstep("inspect", f"--output_dir={run}").json
    assert (found["step"], found["weights_sha256"]) == (STORED_STEP, expected["weights_sha256"])
    pairs = lockstep("inspect", f"--data_dir={run / 'data'}", "--split=first", "--limit=3").stdout
    assert pairs == expected["first_pairs"]


def test_a_stored_run_translates_and_scores_as_it_did(run):
    (dev,) = Run(run).sets("dev")
    now = lockstep("translate", f"--output_dir={run}", stdin="\n".join(dev.sources)).stdout.splitlines()
    then = Run(run).hypotheses_path("dev", STORED_STEP).read_text(encoding="utf-8").splitlines()
    # Another CPU may break a near tie the other way.
    assert sum(ours != theirs for ours, theirs in zip(now, then, strict=True)) <= 1

    losses = {event["set"]: event["loss"] for event in lockstep("evaluate", f"--output_dir={run}").json}
    assert losses == pytest.approx({event["set"]: event["loss"] for event in events(run, "eval")}, rel=1e-4)


def test_a_stored_run_resumes_with_the_same_batches_rates_and_losses(run, expected):
    history = events(run, "train")
    later = resume(run)
    assert events(run, "train") == history + later
    for event, recorded in zip(later, expected["later_steps"], strict=True):
        assert (event["step"], event["tokens"]) == (recorded["step"], recorded["tokens"])
        assert (event["epoch"], event["learning_rate"]) == pytest.approx((recorded["epoch"], recorded["learning_rate"]))
        assert event["loss"] == pytest.approx(recorded["loss"], rel=1e-3)  # CPUs round differently.
    assert Run(run).checkpoint("last").step == LATER_STEP


@pytest.mark.parametrize(
    ("file", "arguments"),
    [
        ("run.json", ["train", "--train_steps=700"]),
        ("run.json", ["translate"]),
        ("run.json", ["report"]),
        ("data/manifest.json", ["train", "--train_steps=700"]),
        ("data/manifest.json", ["datagen"]),
        ("data/manifest.json", ["inspect", "--split=train"]),
    ],
)
def test_a_newer_format_is_refused_and_left_as_it_is(file, arguments, tmp_path):
    def contents():
        files = (path for path in run.rglob("[!.]*") if path.is_file() and path.parent.name != "evaluator")
        return {path: path.read_bytes() for path in files}

    run = shutil.copytree(CURRENT / "run", tmp_path / "run")
    newer = json.loads((run / file).read_bytes())["format"] + 1
    # Nothing but the number can be counted on in a format that does not exist yet.
    (run / file).write_text(json.dumps({"format": newer, "unheard_of": True}))
    before = contents()
    message = refusal(*arguments, f"--output_dir={run}")
    assert f"format {newer}" in message and "Upgrade" in message
    assert contents() == before
