import json
import shutil

import numpy as np
import pytest

from app.config.settings import Settings
from app.jobs.replay import with_stored_weights
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from app.runs.history import History
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import UserError
from data_gen.dataset import EvalSet
from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.compatibility.sample import SAMPLES
from tests.corpora import EN_DE
from tests.untrained_runs import empty_run


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(SAMPLES / "run-1-dataset-1" / "run", tmp_path / "run")


def edit(file, change):
    stored = json.loads(file.read_bytes())
    change(stored)
    file.write_text(json.dumps(stored))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("beam_size", "4"),
        ("beam_size", 0),
        ("hidden_size", 32.5),
        ("lowercase", "no"),
        ("source_lang", None),
        ("data_dir", 3),
        ("corpus_weight", "a:1"),
        ("seed", []),
    ],
)
def test_a_stored_option_of_the_wrong_kind_is_named(released, name, value):
    edit(released / "run.json", lambda stored: stored["options"].update({name: value}))
    with pytest.raises(UserError, match=f"run.json is damaged.*{name}"):
        _ = Run(released).record


def test_stored_names_cannot_point_outside_the_run(released):
    edit(released / "sets.json", lambda stored: stored["dev"][0].update(name="../../x"))
    with pytest.raises(UserError, match=r"sets.json is damaged"):
        Run(released).sets("dev")
    edit(released / "run.json", lambda stored: stored.update(vocabulary_file="../vocab.model"))
    with pytest.raises(UserError, match=r"run.json is damaged.*vocabulary_file"):
        _ = Run(released).record


def test_a_stored_path_that_is_not_utf8_still_opens(released):
    edit(released / "run.json", lambda stored: stored["options"].update(data_dir="/data/caf\udce9"))
    assert Run(released).record.data_dir == "/data/caf\udce9"


def test_events_of_the_wrong_shape_are_passed_over(released):
    history, before = History(released), History(released).read()
    for event in ([], {"event": []}, {**before[0], "step": "1"}, {**before[-1], "bleu": "9"}, {**before[-1], "set": 1}):
        history.append(event)
    assert history.read() == before and len(before) == 5


def test_the_basis_that_a_released_run_stored_is_still_its_basis(released):
    run = Run(released)
    assert run.latest_progress()["basis"] == f"{run.record.scoring_id(run.sets('dev'))}/bleu"


def test_scores_with_a_tokenizer_that_could_not_split_the_set_count_until_it_is_scored_anew(released):
    run, thai = Run(released), EvalSet("thai", ["a"], [["เด็กสามคนวิ่งเล่นที่ชายหาด"]], EN_DE)
    run.write_sets([thai], [])
    score = {"event": "eval", "set": "thai"}
    History(released).append(score | {"step": 1, "signature": "tok:13a"})
    assert list(run.dev_scores()) == [1]
    History(released).append(score | {"step": 2, "signature": "tok:char", "basis": run.record.scoring_id([thai])})
    assert list(run.dev_scores()) == [2]


def test_scores_without_a_basis_count_until_their_set_is_replaced(released):
    run = Run(released)
    assert [[event["set"] for event in run.scores(role)] for role in ("dev", "test")] == [["dev"], ["test"]]
    (dev,) = run.sets("dev")
    run.write_sets(
        [EvalSet("dev", dev.sources, [[f"{line} x" for line in dev.references[0]]], EN_DE)], run.sets("test")
    )
    assert run.dev_scores() == {} and len(run.scores("test")) == 1


@pytest.mark.parametrize("choice", ["last", "best"])
def test_a_checkpoint_that_is_pruned_while_it_is_read_is_chosen_again(tmp_path, monkeypatch, choice):
    run, read = empty_run(tmp_path, TokenListVocabulary(["<pad>", "<EOS>", "a"])), Checkpoint.read

    def save(step):
        weights = {WEIGHTS: {"w": np.float32([step])}}
        Checkpoint.write(run.checkpoint_path(step), step, run.record.vocabulary_sha256, weights, {"best_step": step})
        run.prune(1, spare=())

    def read_after_the_next_save(checkpoint, part):
        if checkpoint.step == 1:
            save(2)
        return read(checkpoint, part)

    save(1)
    monkeypatch.setattr(Checkpoint, "read", read_after_the_next_save)
    assert TrainedModel.open(tmp_path, choice).weights["w"] == 2


def test_a_released_run_of_both_directions_resumes_with_the_weights_of_its_first_command(tmp_path):
    path = shutil.copytree(SAMPLES / "run-1-dataset-1-both-directions" / "run", tmp_path / "run")
    edit(path / "run.json", lambda stored: stored["options"].update(corpus_weight=["first:2"]))
    stored = Run(path).options.batch.corpus_weight
    assert stored[:2] == ("first:2", "first.reversed:1")
    assert with_stored_weights(Settings({"corpus_weight": ("first:2",)}), stored).given["corpus_weight"] == stored
