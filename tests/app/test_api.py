import math
import pickle
import shutil

import pytest

from app.api import UserError, load
from app.runs.directory import Run
from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.untrained_runs import random_run

WORDS = TokenListVocabulary(["<pad>", "<EOS>", "UNK", *"abcdefgh"])


def test_a_loaded_run_translates_as_training_did(trained):
    (test,) = Run(trained).sets("test")
    (stored,) = (trained / "eval" / "test").iterdir()
    model = load(trained)
    assert model.translate(iter([*test.sources, "\n"])) == [*stored.read_text(encoding="utf-8").splitlines(), ""]
    assert (model.translate([]), model.source_lang, model.target_lang) == ([], "en", "de")


def test_a_translation_that_failed_says_so(trained, caplog):
    whole, short = (
        load(trained, max_length_ratio=0, extra_length=n).translate(["The dog sees a cat."]) for n in (50, 2)
    )
    assert (whole[0].failed, whole[0].repairs, short[0].failed) == (False, (), True)
    assert "translate: 1 " in caplog.text and pickle.loads(pickle.dumps(short))[0].failed


def test_samples_depend_on_the_seed_and_the_line_number_but_not_on_the_chunk(tmp_path):
    random_run(tmp_path, WORDS)
    model, lines = load(tmp_path, sampling=True, n_best=3, seed=5), ["a b c"] * 4
    whole = [[each.text for each in drawn] for drawn in model.n_best(lines)]
    assert [[each.text for each in drawn] for drawn in model.n_best(lines[2:], first_line=2)] == whole[2:]
    assert len({text for drawn in whole for text in drawn}) > 6
    others = load(tmp_path, sampling=True, seed=6).translate(lines)
    assert not all(text in drawn for text, drawn in zip(others, whole, strict=True))


def test_an_ensemble_gives_the_mean_of_its_runs_probabilities(tmp_path):
    one, other = (random_run(tmp_path / str(seed), WORDS, seed=seed).path for seed in (1, 2))
    models = load(one), load(other), load(one, ensemble=other)
    first, second, both = (math.exp(model.score(["a b"], [""])[0].log_probability) for model in models)
    assert first != pytest.approx(second) and both == pytest.approx((first + second) / 2, rel=1e-4)


def test_an_ensemble_with_another_vocabulary_of_the_same_size_is_refused(tmp_path):
    random_run(tmp_path / "one", WORDS)
    random_run(tmp_path / "other", TokenListVocabulary(["<pad>", "<EOS>", "UNK", *"hgfedcba"]))
    with pytest.raises(UserError, match="other has another vocabulary"):
        load(tmp_path / "one", ensemble=[tmp_path / "other"])


def test_damage_shows_when_a_run_is_loaded(trained, tmp_path):
    run = Run(shutil.copytree(trained, tmp_path / "run"))
    (run.checkpoint_path(200) / "weights.npz").write_bytes(b"PK")
    with pytest.raises(UserError, match="step-200 is damaged"):
        load(run.path, checkpoint=200)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: load(run, beam=2), "Did you mean beam_size"),
        (lambda run: load(run, beam_size=0), "at least 1"),
        (lambda run: load(run, beam_size=2.5), "beam_size=2.5 is not allowed: it must be a whole number"),
        (lambda run: load(run, alpha="high"), "must be a number"),
        (lambda run: load(run, device=-1), "give auto, cpu or GPU numbers"),
        (lambda run: load(run).translate("A dog."), "not one string"),
        (lambda run: load(run).translate(["A dog.", math.nan]), "item 1"),
        (lambda run: load(run).translate(["A dog."], source_tag="bt"), "without tags"),
        (lambda run: load(run).score(["a", "b"], ["c"]), "2 sources but 1 targets"),
    ],
)
def test_misuse_is_explained(trained, call, message):
    with pytest.raises(UserError, match=message):
        call(trained)
