"""tensor2tensor's command lines, hparams and shards. No command is run."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app import commands
from app.importing.t2t.folders import DataFolder, ImportOptions, Problem, TrainFolder
from app.importing.t2t.hparam_tables import DEFAULTS
from app.importing.t2t.hparam_tables import TRANSLATED as HPARAMS
from app.importing.t2t.models import read_hparams
from app.importing.t2t.programs import dispatch as programs
from app.importing.t2t.programs.command_line import TRANSLATED
from app.importing.t2t.shards import Shards
from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.data_gen.samples import seeded
from tests.fuzz.inputs import NUMBERS, altered_json, damaged, jumble, may_refuse
from tests.t2t_files import write_shard

PARSER = commands.parser()
VALUES = st.sampled_from(NUMBERS) | jumble(["1", "True", "None", "a", "legacy", "constant", "_rev", *"*[],= "], 3)
PAIRS = st.builds("{}={}".format, st.sampled_from([*HPARAMS, "pos", "top", "beam_size", "alpha"]), VALUES)
FLAGS = st.one_of(
    st.builds("--{}={}".format, st.sampled_from(sorted(TRANSLATED)), VALUES),
    st.builds("--{}={}".format, st.sampled_from(["hparams", "hparams", "decode_hparams"]), PAIRS),
    st.sampled_from([f"--{no}{name}" for name in TRANSLATED for no in ("", "no")]),
)
PROGRAMS = [
    ["train", "--hparams_set=transformer_base", "--output_dir=run", "--eval_early_stopping_steps=9"],
    ["translate", "--output_dir=run", "--decode_from_file=text"],
    ["datagen"],
]
STORED_FLAGS = ["--hparams_set=transformer_tiny\n", "--hparams=", "--data_dir=", "--model=", "~none", *"\n=,'a\0"]
VOCABULARY = TokenListVocabulary(["<pad>", "<EOS>", "a", "b"])


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_logging_untouched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(programs, "prepare_process", lambda verbose: None)


@seeded(200)
@given(st.sampled_from(PROGRAMS), st.lists(FLAGS, min_size=1, max_size=2))
def test_any_command_line_becomes_one_of_locksteps(program, flags):
    def check(arguments):
        (name,), settings = PARSER.parse(arguments)
        assert name == program[0] or name == "evaluate"
        for kind in commands.all_commands()[name].SECTIONS:
            settings.section(kind)

    with may_refuse():
        programs.run_program([*program, "--problem=demo", "--data_dir=data", *flags], PARSER, check)


SIZES = st.fixed_dictionaries(
    {
        "hidden_size": st.sampled_from([16, 64, 512]),
        "num_heads": st.sampled_from([1, 2, 8]),
        "filter_size": st.integers(1, 4096),
    }
)


@seeded(30)
@given(st.sampled_from(PROGRAMS), SIZES, st.integers(1, 16))
def test_a_valid_command_line_runs_its_command_with_its_values(program, sizes, beam):
    hparams = ",".join(f"{name}={value}" for name, value in sizes.items())
    flags, ran = ["--problem=demo", "--data_dir=data", f"--hparams={hparams}", f"--decode_hparams=beam_size={beam}"], []
    programs.run_program([*program, *flags], PARSER, lambda arguments: ran.append(PARSER.parse(arguments)))
    ((words, settings),) = ran
    expected = {"train": sizes, "translate": {"beam_size": beam}, "datagen": {"download": "demo"}}[program[0]]
    assert words == program[:1] and expected.items() <= settings.given.items()


@seeded(30)
@given(SIZES, st.booleans())
def test_valid_stored_hparams_give_their_sizes(tmp_path, sizes, as_json):
    folder, pairs = TrainFolder(tmp_path, {}), ",".join(f"{name}={value}" for name, value in sizes.items())
    folder.hparams_file.unlink(missing_ok=True)
    if as_json:
        folder.hparams_file.write_text(json.dumps(DEFAULTS | sizes | {"learning_rate_minimum": float("inf")}))
    (tmp_path / "flags.txt").write_text("" if as_json else f"--hparams_set=transformer_tiny\n--hparams={pairs}\n")
    assert sizes.items() <= read_hparams(folder, ImportOptions()).model_options().items()


@seeded(150)
@given(st.none() | altered_json(HPARAMS) | altered_json(DEFAULTS), jumble(STORED_FLAGS, 6))
def test_any_stored_hparams_and_flags_give_a_model_of_whole_sizes(tmp_path, hparams, flags):
    folder = TrainFolder(tmp_path, {})
    folder.hparams_file.unlink(missing_ok=True)
    if hparams:
        folder.hparams_file.write_text(hparams)
    (tmp_path / "flags.txt").write_text(flags)
    with may_refuse():
        assert not any(each.vocabulary_file(None) for each in folder.data_folders())
        options = read_hparams(folder, ImportOptions()).model_options()
        assert all(type(options[name]) is int and options[name] > 0 for name in ("hidden_size", "num_heads"))


def dev_rows(folder):
    (dev,) = Shards(DataFolder(folder), Problem("p"), VOCABULARY).dev_sets()
    return list(zip(dev.sources, dev.references[0], strict=True))


@seeded(100)
@given(st.data())
def test_a_damaged_shard_gives_no_pair_that_it_did_not_hold(tmp_path, data):
    write_shard(shard := tmp_path / "p-dev-00000-of-00001", [([2] * count + [1], [3, 1]) for count in (1, 2, 3)])
    whole, rows = shard.read_bytes(), dev_rows(tmp_path)
    assert rows == [("a", "b"), ("a a", "b"), ("a a a", "b")]
    shard.write_bytes(content := data.draw(damaged(whole)))
    with may_refuse():
        found = dev_rows(tmp_path)
        # Nothing in the format shows a cut between two records.
        assert found == (rows[: len(found)] if whole.startswith(content) else rows)


IDS = st.lists(st.sampled_from([1, 1, 2, 2, 2, 3, 3, 0, 4, -1, 2**40]), max_size=3).map(lambda ids: [*ids, 1])


@seeded(60)
@given(st.lists(st.tuples(IDS, IDS | st.sampled_from([[], [2]])), max_size=2))
def test_any_ids_give_a_pair_for_each_end_of_sentence(tmp_path, records):
    write_shard(tmp_path / "p-dev-00000-of-00001", records)
    with may_refuse():
        assert len(dev_rows(tmp_path)) == sum(source.count(1) for source, _ in records)
        assert all(0 <= token < VOCABULARY.size for record in records for ids in record for token in ids)


SENTENCES = st.lists(st.sampled_from("ab"), min_size=1, max_size=3)


@seeded(30)
@given(st.lists(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=3), min_size=1, max_size=3))
def test_valid_records_give_every_pair_that_is_packed_in_them(tmp_path, records):
    def ids(sentences):
        return [VOCABULARY.pieces().index(word) for words in sentences for word in (*words, "<EOS>")]

    write_shard(tmp_path / "p-dev-00000-of-00001", [tuple(map(ids, zip(*pairs, strict=True))) for pairs in records])
    assert dev_rows(tmp_path) == [tuple(map(" ".join, pair)) for pairs in records for pair in pairs]
