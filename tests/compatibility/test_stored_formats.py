"""Today's code on runs and datasets that earlier code wrote. If one of these fails, so do users' runs."""

import json
import shutil

import pytest

from app.config.decoding import SearchOptions
from app.config.settings import Settings
from app.runs.directory import Run
from data_gen.dataset import Dataset
from data_gen.text.directions import Task
from tests.compatibility.sample import CURRENT, LATER_STEP, SAMPLES, STORED_STEP, resume
from tests.corpora import EN_DE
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


def contents(run):
    files = (path for path in run.rglob("[!.]*") if path.is_file() and path.parent.name != "evaluator")
    return {path: path.read_bytes() for path in files}


def test_the_formats_written_today_have_a_sample():
    assert CURRENT.is_dir(), "Store one with `python -m tests.compatibility.sample`."


def test_a_stored_run_and_its_dataset_open(run, expected):
    (found,) = lockstep("inspect", f"--output_dir={run}").json
    assert (found["step"], found["weights_sha256"]) == (STORED_STEP, expected["weights_sha256"])
    pairs = lockstep("inspect", f"--data_dir={run / 'data'}", "--split=first", "--limit=3").stdout
    assert pairs == expected["first_pairs"]


def test_a_stored_run_translates_and_scores_as_it_did(run):
    stored = Run(run)
    best = stored.checkpoint("best").step
    untuned = Settings(vars(stored.options.search)).arguments()  # Dev scores keep the search of training.
    for role, search in (("dev", untuned), ("test", [])):
        for each in stored.sets(role):
            flags = f"--output_dir={run}", f"--source_lang={each.direction.source}", *search
            now = lockstep("translate", *flags, stdin="\n".join(each.sources)).stdout.splitlines()
            then = stored.hypotheses_path(each.name, best).read_text(encoding="utf-8").splitlines()
            # Another CPU may break a near tie the other way.
            assert sum(ours != theirs for ours, theirs in zip(now, then, strict=True)) <= 1

    stored_losses = {event["set"]: event["loss"] for event in events(run, "eval") if event["step"] == best}
    losses = {event["set"]: event["loss"] for event in lockstep("evaluate", f"--output_dir={run}").json}
    assert losses == pytest.approx(stored_losses, rel=1e-4)


def test_a_stored_run_is_still_finished_keeps_its_scores_and_is_not_changed_by_reading(run):
    before = contents(run)
    (status,) = lockstep("status", run, "--json").json
    assert (status["state"], status["step"]) == ("finished", STORED_STEP) and status["best_score"] > 0
    assert len(Run(run).scores("dev") + Run(run).scores("test")) == len(events(run, "eval"))
    assert contents(run) == before


def test_an_option_that_a_run_does_not_store_keeps_its_old_value_when_the_default_changes(monkeypatch):
    defaults = vars(SearchOptions()) | {"no_repeat": 3}
    monkeypatch.setattr(SearchOptions.__init__, "__defaults__", tuple(defaults.values()))
    assert SearchOptions().no_repeat == 3
    assert Run(SAMPLES / "run-1-dataset-1" / "run").options.search.no_repeat == 0


def test_the_reverse_tag_of_an_old_run_becomes_its_second_direction():
    run = Run(SAMPLES / "run-1-dataset-1-both-directions" / "run")
    dataset, back = Dataset.open(run.path / "data"), EN_DE.reversed
    assert run.directions == dataset.directions == (EN_DE, back)
    assert {*run.record.tasks} == {*dataset.tasks} == {Task(EN_DE), Task(EN_DE, "tag"), Task(back)}
    assert run.sets("dev") == dataset.sets["dev"]
    assert [(each.name, each.task) for each in run.sets("dev")] == [("dev", Task(EN_DE)), ("dev.reversed", Task(back))]
    assert dataset.summary()[1:] == run.record.data_summary[1:]
    assert run.record.tuning and "tuned" not in run.record.flags()


def test_an_old_run_needs_a_tag_if_it_and_its_parent_saw_only_tagged_text(tmp_path):
    def stored(name, tagged, parent=None):
        record = json.loads((SAMPLES / "run-1-dataset-1" / "run" / "run.json").read_bytes())
        record["options"]["warm_start_from"] = parent and str(tmp_path / parent)
        if tagged:
            record["data_summary"] = [line for line in record["data_summary"] if "Corpus first" not in line]
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.json").write_text(json.dumps(record))
        return {task.tag for task in Run(tmp_path / name).record.tasks}

    assert stored("mixed", False) == stored("child_of_mixed", True, "mixed") == {None, "tag"}
    assert stored("tagged", True) == stored("child_of_tagged", True, "tagged") == {"tag"}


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
    run = shutil.copytree(CURRENT / "run", tmp_path / "run")
    newer = json.loads((run / file).read_bytes())["format"] + 1
    # Nothing but the number can be counted on in a format that does not exist yet.
    (run / file).write_text(json.dumps({"format": newer, "unheard_of": True}))
    before = contents(run)
    message = refusal(*arguments, f"--output_dir={run}")
    assert f"format {newer}" in message and "Upgrade" in message
    assert contents(run) == before
