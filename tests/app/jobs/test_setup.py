"""Which layer an option comes from, in a run that is set up again."""

import codecs
import shutil

import numpy as np
import pytest

from app.config.settings import Settings
from app.config.training import StartOptions
from app.jobs import setup
from app.planning import recipe
from app.planning.budget import Choice
from app.planning.machine import Machine
from app.planning.planner import Planner
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from app.runs.training_data import training_data
from data_gen.base.errors import UserError
from tests.data_gen.samples import stored_pairs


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


def planned(run, flags, commit=False):
    seconds = StartOptions(time_budget=flags["time_budget"]).budget_seconds()
    machine = Machine(1e11, bfloat16=False, gpu=False, replicas=1, memory=8 << 30)
    made = setup.set_up(Settings(flags), run, planner := Planner(Settings(flags), seconds, machine))
    if commit:
        setup.commit(made := setup.with_schedule(made, planner, 1, (0.1, 0.01)), run)
    return made


def test_a_run_that_never_saved_keeps_its_options(text, tmp_path):
    run = committed(tmp_path, text | {"alpha": 1.0, "seed": 3})
    assert setup.set_up(Settings({}), run).record.options == run.options
    options = planned(run, {"time_budget": "2m"}).record.options
    assert (options.search.alpha, options.seed, options.limits.train_steps) == (1.0, 3, None)


def test_a_fresh_plan_drops_only_what_the_earlier_plan_chose(text, tmp_path):
    run = Run(tmp_path)
    first = planned(run, text | {"time_budget": "1m", "dropout": 0.1, "encoder_layers": 1}, commit=True).record.options
    second = planned(run, {"time_budget": "1h"}, commit=True).record.options
    assert (second.regularization.dropout, second.model.encoder_layers) == (0.1, 1)
    assert second.limits.train_steps > 20 * first.limits.train_steps
    assert "--encoder_layers=1\n" in (tmp_path / "plan.flags").read_text()


def test_another_budget_builds_again_the_dataset_of_a_plan_that_was_refused(corpus, tmp_path, monkeypatch):
    flags, run = {"train": (f"{corpus}/train",), "limit": 300, "data_processes": 1}, Run(tmp_path)
    sizes = iter([320, 400])
    monkeypatch.setattr(recipe, "for_text", lambda *_: {"vocab_size": Choice(next(sizes), "")})
    found = [planned(run, flags | {"time_budget": each}).data.dataset.vocabulary.size for each in ("1m", "1m", "9m")]
    assert found == [320, 320, 400]


def test_sentences_that_were_trained_on_are_marked_also_in_a_later_run(text, corpus, tmp_path):
    for side in ("en", "de"):
        seen, new = ((corpus / f"{name}.{side}").read_text().splitlines(True) for name in ("train", "dev"))
        (tmp_path / f"mixed.{side}").write_text("".join([new[0], *seen[:3]]))
    parent = committed(tmp_path / "parent", text, save=True)
    (dev,) = committed(parent.path, {"dev": (f"{tmp_path}/mixed",)}).sets("dev")
    assert dev.trained_on == (1, 2, 3) and [each.sources for each in parent.main_sets()] == [dev.sources[:1]]
    flags = {"warm_start_from": str(parent.path), "train": (f"{corpus}/test",), "dev": (f"{tmp_path}/mixed",)}
    assert committed(tmp_path / "child", flags).sets("dev")[0].trained_on == (1, 2, 3)


def test_an_untagged_set_is_refused_where_every_corpus_has_a_tag(text, corpus, tmp_path):
    flags = text | {"corpus_tag": ("train:news",), "dev": (f"{corpus}/dev",)}
    with pytest.raises(UserError, match="Give --corpus_tag=dev:TAG with one of the tags: news"):
        committed(tmp_path, flags)


@pytest.mark.parametrize("flag", ["corpus_tag", "corpus_weight"])
def test_a_tag_or_a_weight_without_its_corpus_is_refused(text, tmp_path, flag):
    with pytest.raises(UserError, match=f"--{flag}.*news"):
        committed(tmp_path, text | {flag: ("news:2",)})


@pytest.fixture
def corrections(text, corpus, tmp_path):
    """The flags that fine-tune a run on other translations of its first three sources."""
    parent = committed(tmp_path / "parent", text | {"dev": (f"{corpus}/dev",), "dropout": 0.25}, save=True)
    sources = (corpus / "train.en").read_text().splitlines()[:3]
    (tmp_path / "new.tsv").write_text(
        "".join(f"{source}\tGanz anders ist Satz {n}.\n" for n, source in enumerate(sources))
    )
    return {"warm_start_from": str(parent.path), "train": (f"{tmp_path}/new.tsv",)}


def test_fine_tuning_replays_the_parents_pairs_but_for_those_that_are_corrected(corrections, tmp_path):
    parent, child = Run(tmp_path / "parent"), committed(tmp_path / "child", corrections)
    assert stored_pairs(training_data(child), 1) == stored_pairs(training_data(parent))[3:]
    assert [each.name for each in child.sets("dev")] == ["parent.dev"] and child.main_sets() == []
    assert child.options.batch.weights()["replay.train"] > 0.8 and child.options.regularization.dropout == 0.25
    assert child.options.optimizer.muon_learning_rate < parent.options.optimizer.muon_learning_rate

    shutil.rmtree(parent.path)
    assert len(setup.set_up(Settings({}), child).data.dataset.corpora) == 2


def test_the_same_command_resumes_with_the_parents_sets_and_the_share_of_its_pairs(corrections, corpus, tmp_path):
    flags = corrections | {"dev": (f"{corpus}/test",), "corpus_weight": ("train:30",)}
    child = committed(tmp_path / "child", flags)
    again = setup.set_up(Settings(flags), child)
    assert again.record.options.batch.weights() == child.options.batch.weights() == {"train": 30, "replay.train": 170}
    assert [each.name for each in again.data.dev] == ["dev", "parent.dev"]


def test_without_the_parents_data_fine_tuning_must_be_told_to_go_on(corrections, tmp_path):
    shutil.rmtree(tmp_path / "parent" / "data")
    with pytest.raises(UserError, match="--noreplay"):
        committed(tmp_path / "child", corrections)
    assert len(training_data(committed(tmp_path / "child", corrections | {"replay": False})).corpora) == 1


def test_fine_tuning_takes_the_languages_of_the_files_and_replays_no_others(corrections, corpus, tmp_path):
    (tmp_path / "dev.gsw").write_text(codecs.encode((corpus / "dev.de").read_text(encoding="utf-8"), "rot13"))
    files = f"{corpus}/dev.en,{tmp_path}/dev.gsw"
    child = committed(tmp_path / "child", corrections | {"train": (files,)})
    assert (str(child.directions), child.record.parent.replay, child.sets("dev")) == ("en to gsw", None, [])


@pytest.mark.parametrize(("budget", "steps"), [(None, None), ("2m", 50)])
def test_a_limit_replaces_the_stored_ones_but_for_the_length_of_a_plan(text, tmp_path, budget, steps):
    run = committed(tmp_path, text | {"train_steps": 50, "max_minutes": 2.0}, save=True)
    again = Settings({"train_steps": None, "max_epochs": 3, "time_budget": budget})
    limits = setup.set_up(again, run).record.options.limits
    assert (limits.train_steps, limits.max_epochs, limits.max_minutes) == (steps, 3, None)


def test_a_child_has_its_parents_way_back_only_if_it_is_trained_in_it(text, tmp_path):
    parent = committed(tmp_path / "parent", text | {"both_directions": True}, save=True)
    flags = text | {"warm_start_from": str(parent.path)}
    committed(tmp_path / "both", flags).require_tag("2en")
    with pytest.raises(UserError, match="does not know the tag"):
        committed(tmp_path / "one", flags | {"both_directions": False}).require_tag("2en")
