import subprocess
import sys

import pytest

from app import commands
from app.config.settings import Layer, Settings
from app.config.training import LimitOptions
from data_gen.base.errors import UserError
from tests.corpora import ROOT
from tests.processes import lockstep


def given(*arguments):
    return commands.parser().parse([str(argument) for argument in arguments])[1].given


def test_a_later_value_wins_and_the_command_line_replaces_a_flagfiles_list(tmp_path):
    (tmp_path / "a.flags").write_text("--seed=2\n--dev=one\n--dev=two\n--train=x\n--train=y\n")
    found = given("--seed=1", "--dev=three", f"--flagfile={tmp_path}/a.flags", "--dev", "four", "-j", "2")
    assert found == {"seed": 2, "dev": ("three", "four"), "train": ("x", "y"), "num_workers": 2}


@pytest.mark.parametrize("order", [1, -1])
def test_the_log_names_what_a_list_has_replaced(tmp_path, corpus, order):
    (tmp_path / "a.flags").write_text("--train=a=x\n--train=b=y\n--corpus_tag=a:news\n")
    flags = [f"--flagfile={tmp_path}/a.flags", f"--train={corpus}/dev"][::order]
    log = lockstep("datagen", *flags, f"--data_dir={tmp_path}/data", code=2).stderr
    assert "line 1: --train=a=x is not used" in log and "line 2: --train=b=y is not used" in log
    assert "--corpus_tag names a, but" in log


def test_includes_resolve_beside_their_flagfile(tmp_path):
    (tmp_path / "inner.flags").write_text("--seed=3\n--dev=inner\n--beam_size=2\n")
    (tmp_path / "outer.flags").write_text("--flagfile=inner.flags\n--beam_size=5\n--dev=outer\n")
    assert given("--flagfile", tmp_path / "outer.flags") == {"seed": 3, "dev": ("outer",), "beam_size": 5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flagfiles_are_read_as_people_write_them(tmp_path, encoding):
    lines = [
        "# note",
        "",
        "  --seed=4  # why",
        '--train="my #1 corpus"',
        "--beam_size 3 \\",
        "--dev=a#b",
        "--noter",
        "--xla # on",
    ]
    (tmp_path / "a.flags").write_text("\r\n".join(lines), encoding=encoding)
    expected = {"seed": 4, "train": ("my #1 corpus",), "beam_size": 3, "dev": ("a#b",), "ter": False, "xla": True}
    assert given(f"--flagfile={tmp_path}/a.flags") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("--seed=1\n--train_step=5", r"a.flags, line 2: unknown flag --train_step\. Did you mean --train_steps\?"),
        ("--seed=many", "line 1: --seed=many is not allowed: it must be a whole number"),
        ("seed=1", "line 1: 'seed=1' is not a flag"),
        ("--seed", "--seed needs a value"),
        ("--flagfile=a.flags", "includes itself"),
        ("--flagfile=absent.flags", "no such file"),
    ],
)
def test_a_bad_flagfile_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "a.flags").write_text(content)
    with pytest.raises(UserError, match=message):
        given(f"--flagfile={tmp_path}/a.flags")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[("ouput_dir", "output_dir"), ("Time-Budget", "time_budget"), ("src_lang", "source_lang"), ("gpu", "gpus")],
        *[("beam", "beam_size"), ("epochs", "max_epochs"), ("max_len", "max_length"), ("flagfiles", "flagfile")],
        *[(far, None) for far in ("batch_size", "lr", "steps", "resume", "fp16", "wandb", "max_steps", "num_layers")],
    ],
)
def test_a_flag_is_suggested_only_when_it_is_near(typed, meant):
    with pytest.raises(UserError, match=rf"Did you mean --{meant}\?" if meant else "--helpfull lists"):
        given(f"--{typed}=1")


def test_settings_survive_being_written_out_as_arguments():
    found = commands.parser().parse(["--dev=a b", "--dev=-c", "--test=", "--patience=", "--ter", "--alpha=1e-3"])[1]
    assert given(*found.arguments()) == found.given
    assert found.with_layer(Layer.STORED, {"patience": 3, "train_steps": 7}).section(LimitOptions) == LimitOptions(
        train_steps=7
    )


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "configs").glob("*.flags")))
def test_each_shipped_flagfile_serves_every_command_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = commands.parser().parse([f"--flagfile=configs/{name}"])[1]
    sections = [settings.section(kind) for kind in commands.all_commands()["train"].SECTIONS]
    assert settings.given.keys() <= {name for section in sections for name in vars(section)}


def test_a_folder_of_the_users_named_configs_does_not_hide_the_shipped_flagfiles(tmp_path):
    (tmp_path / "configs").mkdir()
    command = [sys.executable, "-m", "app.main", "datagen", "--flagfile=configs/test.flags", "--data_dir=data"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "--train" in done.stderr


def test_a_value_comes_from_the_highest_layer_that_has_it_and_knows_which():
    settings = Settings({"patience": None}).with_layer(Layer.STORED, {"patience": 3, "max_epochs": 2})
    settings = settings.with_layer(Layer.PARENT, {"train_steps": 1}).with_layer(Layer.PLAN, {"max_epochs": 9})
    assert settings.section(LimitOptions) == LimitOptions(train_steps=1, max_epochs=2)
    layers = [settings.layer_of(name) for name in ("max_minutes", "train_steps", "max_epochs", "patience")]
    assert layers == [Layer.DEFAULT, Layer.PARENT, Layer.STORED, Layer.GIVEN]
    assert settings.without("patience").section(LimitOptions).patience == 3
