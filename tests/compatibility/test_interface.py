"""Users' scripts depend on the names in interface.toml. Adding to them is free; removing or renaming one fails."""

import dataclasses
import inspect
import tomllib
from pathlib import Path

import pytest

from app import api, commands
from app.config.metrics import METRIC_SIGNS
from app.config.settings import SHORT_NAMES
from tests.corpora import ROOT

PINNED = tomllib.loads(Path(__file__).with_name("interface.toml").read_text())


@pytest.mark.parametrize("name", PINNED["commands"])
def test_a_public_command_still_takes_its_flags(name):
    flags = set(PINNED["commands"][name].split())
    assert not flags - commands.flags_of(commands.all_commands()[name])
    assert not flags - set(commands.parser().flags)


def test_flags_keep_their_choices_and_their_short_names():
    sections = {section for command in commands.all_commands().values() for section in command.SECTIONS}
    choices = {field.name: field.metadata["spec"].choices for each in sections for field in dataclasses.fields(each)}
    for flag, pinned in PINNED["choices"].items():
        assert set(pinned.split()) <= set(choices[flag]), flag
    assert PINNED["short_names"].items() <= SHORT_NAMES.items()


def test_the_python_api_keeps_its_names():
    pinned = {key: names.split() for key, names in PINNED["python"].items()}
    assert set(pinned["names"]) <= {name for name in api.__all__ if hasattr(api, name)}
    assert list(inspect.signature(api.train).parameters) == pinned["train"]
    assert list(api.Trained._fields) == pinned["trained"]
    assert set(pinned["stop_metrics"]) <= set(METRIC_SIGNS)


def test_the_shipped_flagfiles_keep_their_names():
    assert set(PINNED["flagfiles"].split()) <= {path.stem for path in (ROOT / "configs").glob("*.flags")}
