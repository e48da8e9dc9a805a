"""Which directions a child has, and the tags, prefixes, replay and corrections of each."""

import codecs
import dataclasses
import json

import numpy as np
import pytest

from app.config.pretrained import PrefixOptions
from app.config.settings import Settings
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.importing import read_model
from app.jobs import setup
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.corrections import read_corrections
from app.runs.directory import Run
from app.runs.record import Tuning
from app.runs.trained_model import TrainedModel
from app.runs.training_data import training_data
from data_gen.base.errors import UserError
from data_gen.text.directions import Task
from data_gen.text.languages import Direction
from tests.huggingface_models import PAIRS, Judge

ENGLISH, GERMAN = zip(*PAIRS, strict=True)
TEXTS = {"en": ENGLISH, "de": GERMAN, "deu": GERMAN, "fr": [" ".join(line.split()[::-1]) for line in GERMAN]} | {
    "es": [codecs.encode(line, "rot13") for line in GERMAN],
    "it": [line.replace("e", "i") for line in GERMAN],
}


def written(prefix, languages, lines=slice(300, 330)):
    for language in languages.split(","):
        prefix.with_suffix(f".{language}").write_text("\n".join(TEXTS[language][lines]), encoding="utf-8")
    return (str(prefix),)


def started(path, **flags):
    run = Run(path)
    setup.commit(setup.set_up(Settings({"data_processes": 1, "filter": False, **flags}), run), run)
    return run


def trained(folder, targets, **flags):
    text = {"train": written(folder / "train", f"en,{targets}", slice(150))}
    text["dev"] = written(folder / "dev", f"en,{targets}", slice(200, 220))
    run = started(folder / "run", source_lang="en", target_lang=targets, vocab_size=400, **text, **flags)
    table = np.random.default_rng(0).normal(size=(run.vocabulary.size, 4)).astype(np.float32)
    Checkpoint.write(run.checkpoint_path(1), 1, run.vocabulary.sha256, {WEIGHTS: {"embedding/table": table}}, {})
    return run


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    run = trained(tmp_path_factory.mktemp("parent"), "de,fr,es", tune_search=10)
    tuning = Tuning({}, "", {"en to de": {"alpha": 0.2}, "en to fr": {"alpha": 1.4}})
    run.write_record(dataclasses.replace(run.record, tuning=tuning), run.vocabulary)
    return Run(run.path)


def child_of(parent, folder, held, **flags):
    folder.mkdir(exist_ok=True)
    flags = {"train": written(folder / "new", held), **flags}
    return started(folder / "child", warm_start_from=str(parent.path), **flags)


def openings(run):
    """The first piece of each corpus's sources."""
    pieces = run.vocabulary.pieces()
    return {each.name: pieces[each.source[0][0]] for each in training_data(run).corpora}


def rows(run, step):
    table = TrainedModel.open(run.path, step).weights["embedding/table"]
    return dict(zip(run.vocabulary.pieces(), table, strict=True))


@pytest.mark.parametrize("flags", [{}, {"target_lang": "fr"}, {"target_lang": "fra"}, {"target_lang": "French"}])
def test_a_child_keeps_any_direction_with_its_tag_spelling_and_search(parent, tmp_path, flags):
    child = child_of(parent, tmp_path, "en,fr", **flags)
    assert (str(child.directions), child.record.final_search().alpha) == ("en to fr", 1.4)
    assert openings(child) == {"train": "▁<2fr>", "replay.train": "▁<2fr>"}
    assert [(each.name, each.references[0][0]) for each in child.sets("dev")] == [("parent.dev", TEXTS["fr"][200])]
    assert child_of(parent, tmp_path, "en,fr", **flags).record == child.record  # The same command resumes.


def test_without_flags_a_child_has_the_directions_that_its_corpora_hold(parent, tmp_path, caplog):
    caplog.set_level("INFO")
    child = child_of(parent, tmp_path, "en,de,fr")
    assert str(child.directions) == "en to de and en to fr" and "en to es will be forgotten" in caplog.text
    assert [child.record.final_search(each).alpha for each in child.directions] == [0.2, 1.4]
    again = started(child.path, alpha=0.9).record
    assert [again.final_search(each).alpha for each in child.directions] == [0.9, 0.9]


def test_a_new_language_gets_one_piece_and_listed_ones_are_kept_by_replay(parent, tmp_path):
    child = child_of(parent, tmp_path, "en,it", target_lang="it,de,fr")
    assert openings(child) == {"train.en-it": "▁<2it>", "replay.train.en-de": "▁<2de>", "replay.train.en-fr": "▁<2fr>"}
    assert [each.name for each in child.sets("dev")] == ["parent.dev.en-de", "parent.dev.en-fr"]
    assert {task.direction for task in child.record.tasks} == set(child.directions)
    old, new = rows(parent, "1"), rows(child, "0")
    assert np.allclose(new["▁<2it>"], np.mean([old[f"▁<2{each}>"] for each in ("de", "fr", "es")], axis=0))
    assert all(np.array_equal(row, new[piece]) for piece, row in old.items())
    assert child_of(parent, tmp_path, "en,it", target_lang="it,de,fr").record == child.record
    with pytest.raises(UserError, match="no corpus has text in de, fr"):
        child_of(parent, tmp_path / "alone", "en,it", target_lang="it,de,fr", replay=False)


def test_an_untagged_target_stays_untagged_wherever_it_is_listed(tmp_path):
    child = child_of(trained(tmp_path, "de"), tmp_path, "en,deu,fr", target_lang="fr,deu")
    assert (str(child.directions), child.directions.tagged) == ("en to fr and en to de", ("fr",))
    assert {name for name, piece in openings(child).items() if "<" in piece} == {"train.en-fr"}
    assert openings(child)["train.en-fr"] == "▁<2fr>"


def test_a_child_keeps_its_corrections_as_written_and_passes_them_on(parent, tmp_path):
    def corrected(start, name, text):
        (tmp_path / f"{name}.tsv").write_text(text, encoding="utf-8")
        flags = {"train": (f"{tmp_path}/{name}.tsv",), "target_lang": "fr", "strip_accelerators": True}
        return started(tmp_path / name, warm_start_from=str(start.path), **flags)

    first = corrected(parent, "first", "_Open\tOu_vrir\nClose it. Go on.\tFermez, et continuez.\nNo\t" + "oui " * 400)
    second = corrected(first, "second", "Open\tLancer\n")
    task = Task(Direction.of("en", "fr"))
    both = ("Close it. Go on.", "Fermez, et continuez.")
    assert [each[:2] for each in read_corrections(first, task)] == [("_Open", "Ou_vrir"), both]
    assert [each[:2] for each in read_corrections(second, task)] == [both, ("Open", "Lancer")]
    assert read_corrections(second, Task(task.direction, "news")) == []
    assert "Fermez" not in json.dumps(second.record.to_json() | {"data_summary": []})


def test_a_resume_on_changed_pairs_renews_the_corrections(parent, tmp_path):
    file, flags = tmp_path / "fixes.tsv", {"warm_start_from": str(parent.path), "target_lang": "fr"}
    file.write_text("Open it\tOuvrez\nClose it\tFermez\n")
    started(tmp_path / "child", train=(str(file),), **flags)
    file.write_text("Open it\tLancez\n")
    changed = {"data_dir": str(tmp_path / "changed"), "allow_changes": True}
    child = started(tmp_path / "child", train=(str(file),), **flags, **changed)
    assert [each[:2] for each in read_corrections(child)] == [("Close it", "Fermez"), ("Open it", "Lancez")]


PREFIXES = {
    "t5": lambda source, target: f"translate {source.english_name} to {target.english_name}: ",
    "madlad": lambda _, target: f"<2{target}> ",
    "marian": lambda _, target: f">>{target.three_letters}<< ",
}


@pytest.mark.parametrize("kind", ["t5", "madlad", "marian", "m2m_100", "nllb"])
def test_each_direction_of_a_pretrained_model_has_the_ids_of_transformers(published, tmp_path, kind):
    flags = {"target_lang": "de,fr", "both_directions": kind in ("t5", "m2m_100", "nllb"), "freeze": ("embedding",)}
    run = started(
        tmp_path / "run", warm_start_from=str(published(kind)), train=written(tmp_path / "new", "en,de,fr"), **flags
    )
    dataset, judge = training_data(run), Judge(published(kind))
    assert len(dataset.corpora) == len(run.directions) == (4 if flags["both_directions"] else 2)
    for corpus in dataset.corpora:
        direction = dataset.task_of(corpus.name).direction
        if kind in PREFIXES:
            judge.prefix = PREFIXES[kind](*direction)
        else:
            codes = [f"{each.three_letters}_Latn" if kind == "nllb" else str(each) for each in direction]
            judge.tokenizer.src_lang, judge.tokenizer.tgt_lang = codes
        theirs = list(zip(*judge.ids(*(TEXTS[each][300:330] for each in direction)), strict=True))
        ours = [(corpus.source[n].tolist(), corpus.target[n].tolist()) for n in range(len(corpus))]
        assert len(ours) > 20 and all(pair in theirs for pair in ours)


def test_a_pretrained_run_goes_on_in_some_directions_with_their_own_tokens(published, tmp_path):
    model = read_model(ModelFiles(str(published("nllb"))), {"target_lang": "de,fr"}, PrefixOptions())
    model.write_to(imported := Run(tmp_path / "imported"))
    both = child_of(imported, tmp_path / "both", "en,de,es", target_lang="de,es")
    assert [both.vocabulary.towards(each).prefixes[1] for each in both.directions] == ["deu_Latn", "spa_Latn"]
    one = child_of(both, tmp_path / "one", "en,es", train=written(tmp_path / "more", "en,es", slice(30)))
    assert one.vocabulary.prefixes == ("eng_Latn", "spa_Latn") and b'"prefixes"' not in one.vocabulary.content
    token = one.vocabulary.pieces().index("spa_Latn")
    assert [(each.target[0][0], each.target[0][1] == token) for each in training_data(one).corpora] == [
        (token, False)
    ] * 2


@pytest.mark.parametrize(
    ("kind", "prefix", "message"),
    [("marian_separate", None, "no token that tells de from fr"), ("t5", "In German:", "fit one direction")],
)
def test_directions_that_a_pretrained_model_could_not_tell_apart_are_refused(published, kind, prefix, message):
    with pytest.raises(UserError, match=message):
        read_model(ModelFiles(str(published(kind))), {"target_lang": "de,fr"}, PrefixOptions(prefix))
