import json

import numpy as np
import pytest

from app.runs.directory import Run
from data_gen.base.errors import UserError
from tests.runs_on_disk import weights, weights_hash
from tests.t2t_files import VOCABULARY, copy_of, expected, import_t2t, original, original_variables, write_checkpoint

LANGUAGES = {"source_lang": "en", "target_lang": "de"}

SPACES = "transformer/body/target_space_embedding/kernel"


@pytest.fixture
def train(tmp_path):
    return copy_of("train", tmp_path)


def import_model(train, name="run", **flags):
    run = train.parent / name
    import_t2t(**{"t2t_train_dir": train, "output_dir": run, "vocab_file": original(f"data/{VOCABULARY}"), **flags})
    return run


def change_hparams(train, **changes):
    file = train / "hparams.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_model_alone_finds_its_vocabulary_and_every_parameter_has_a_place(tmp_path):
    import_t2t(t2t_train_dir=original("train"), output_dir=tmp_path)
    unused_spaces = 31 * 64
    assert Run(tmp_path).describe("last")["parameters"] == expected()["parameters"] - unused_spaces
    assert Run(tmp_path).vocabulary.content == original(f"data/{VOCABULARY}").read_bytes()
    assert not (tmp_path / "data").exists()


def test_a_model_joins_data_that_was_imported_before_unless_the_direction_differs(train, tmp_path):
    import_t2t(t2t_data_dir=original("data"), data_dir=tmp_path / "dataset")
    flags = {"t2t_train_dir": train, "data_dir": tmp_path / "dataset", "output_dir": tmp_path / "run"}
    with pytest.raises(UserError, match="another direction"):
        import_t2t(**flags, t2t_problem="translate_m30k_rev")
    import_t2t(**flags)
    assert [len(each.sources) for each in Run(tmp_path / "run").sets("dev")] == [200]


def test_languages_and_a_direction_that_nothing_gives_are_asked_for(train, tmp_path):
    (other := tmp_path / VOCABULARY).write_bytes(original(f"data/{VOCABULARY}").read_bytes())  # Without the shards.
    with pytest.raises(UserError, match=r"Give --source_lang and --target_lang\."):
        import_model(train, vocab_file=other)
    assert Run(import_model(train, target_lang="bzd")).directions == (("en", "bzd"),)
    for file in train.glob("flags*.txt"):
        file.unlink()
    with pytest.raises(UserError, match="Give --t2t_problem=translate_m30k, or translate_m30k_rev"):
        import_model(train, "unnamed", t2t_data_dir=original("data"))


def test_all_checkpoints_are_imported_or_the_latest_or_one(train):
    write_checkpoint(train / "model.ckpt-900", original_variables())
    assert Run(import_model(train, "all")).steps() == [900, 1500]
    assert Run(import_model(train, "latest", t2t_checkpoints=1)).steps() == [1500]
    assert Run(import_model(train, "one", t2t_train_dir=train / "model.ckpt-900.index")).steps() == [900]


def test_without_hparams_json_the_stored_flags_give_the_same_run(train):
    run = import_model(train)
    (train / "hparams.json").unlink()
    assert Run(import_model(train, "again")).record == Run(run).record


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("pos", "emb"),
        ("norm_epsilon", 1e-5),
        ("layer_postprocess_sequence", "dan"),
        ("self_attention_type", "dot_product_relative"),
        ("shared_embedding_and_softmax_weights", False),
        ("proximity_bias", True),
        ("attention_key_channels", 32),
        ("bottom", {"inputs": "own"}),
        ("my_own_gate", 1),
        ("num_heads", "four"),
        ("attention_dropout", None),
    ],
)
def test_an_hparam_that_we_lack_is_refused_by_name(train, name, value):
    change_hparams(train, **{name: value})
    with pytest.raises(UserError, match=f"hparams.json: .*{name}"):
        import_model(train)
    assert not (train.parent / "run").exists()


def test_an_hparam_of_training_alone_is_named_in_a_warning(train, caplog):
    change_hparams(train, optimizer="Adafactor", my_own_note="x", attention_key_channels=64.0)
    assert Run(import_model(train, t2t_unused_hparams="my_own_note")).steps() == [1500]
    assert "training on will differ: optimizer=Adafactor" in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"t2t_hparams": "num_decoder_layers=1"}, "no place for its variable body/decoder/layer_1"),
        ({"t2t_hparams": "num_hidden_layers=3"}, "lacks the variable body/encoder/layer_2"),
        ({"t2t_hparams": "filter_size=256"}, r"conv1/kernel has the shape \(64, 128\)"),
    ],
)
def test_a_checkpoint_that_does_not_fit_its_hparams_is_refused(train, flags, message):
    with pytest.raises(UserError, match=message):
        import_model(train, **flags)


def test_another_vocabulary_is_refused(train):
    with pytest.raises(UserError, match="has 1,030 embeddings"):
        import_model(train, vocab_file=original("vocab.translate_ende_wmt8k.8192.subwords"), **LANGUAGES)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.ckpt-1500.data-00001-of-00002", lambda content: content[:100_000], "cannot be read"),
        ("model.ckpt-1500.index", lambda content: content[:5000], "cannot be read"),
        ("hparams.json", lambda content: content[:100], "hparams.json, line 5: not valid JSON"),
        ("flags_t2t.txt", lambda content: content.replace(b"=transformer\n", b"=lstm\n"), "--model=lstm is not"),
    ],
)
def test_a_damaged_or_foreign_folder_is_refused(train, name, damage, message):
    (train / name).write_bytes(damage((train / name).read_bytes()))
    with pytest.raises(UserError, match=message):
        import_model(train)


def test_the_target_space_is_the_row_that_adam_has_updated(train):
    variables = original_variables()
    moments = next(name for name in variables if name.endswith(f"{SPACES}/Adam_1"))
    assert np.flatnonzero(variables[moments].any(axis=1)).tolist() == [expected()["target_space_id"]]
    write_checkpoint(train / "model.ckpt-1600", variables | {moments: np.roll(variables[moments], 8, axis=0)})
    found, named = import_model(train), import_model(train, "named", t2t_target_space=3)
    np.testing.assert_array_equal(weights(found)["embedding/source_bias"], variables[SPACES][8])
    np.testing.assert_array_equal(weights(named)["embedding/source_bias"], variables[SPACES][3])


def test_the_same_import_again_is_accepted_and_another_leaves_the_run_alone(train):
    before = weights_hash(import_model(train))
    import_model(train)
    with pytest.raises(UserError, match="already holds another run"):
        import_model(train, t2t_target_space=3)
    assert weights_hash(train.parent / "run") == before


def test_another_vocabulary_of_the_same_size_overwrites_nothing(train, tmp_path):
    pieces = original(f"data/{VOCABULARY}").read_bytes().split(b"\n")
    pieces[5], pieces[6] = pieces[6], pieces[5]
    (other := tmp_path / "vocab.subwords").write_bytes(b"\n".join(pieces))
    run = import_model(train)
    with pytest.raises(UserError, match="with another vocabulary"):
        import_model(train, vocab_file=other, **LANGUAGES)
    assert Run(run).checkpoint("last").step == 1500
    with pytest.raises(UserError, match=r"has vocab\.subwords but no run\.json"):
        import_model(train, output_dir=tmp_path)
    assert other.read_bytes() == b"\n".join(pieces)


def test_a_model_alone_does_not_fill_a_data_dir(train, tmp_path):
    with pytest.raises(UserError, match="leave --data_dir out"):
        import_model(train, data_dir=tmp_path / "dataset")
