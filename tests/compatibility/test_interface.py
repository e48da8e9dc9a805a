"""Users' scripts depend on the names in interface.toml. Adding to them is free; removing or renaming one fails."""

import dataclasses
import inspect
import re
import tomllib
from pathlib import Path

from app import api, commands
from app.config.metrics import METRIC_SIGNS
from app.config.settings import SHORT_NAMES
from tests.corpora import ROOT

PINNED = tomllib.loads(Path(__file__).with_name("interface.toml").read_text())


def test_the_commands_and_flags_keep_their_names():
    known = commands.all_commands()
    assert set(PINNED["commands"].split()) <= set(known)
    assert set(PINNED["flags"].split()) <= {flag for command in known.values() for flag in commands.flags_of(command)}


def test_only_names_that_the_user_docs_show_are_pinned():
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/**/*.md") if page.name != "architecture.md")]
    shown = set(re.findall(r"[\w+]+", " ".join(page.read_text(encoding="utf-8") for page in pages)))
    lists = [PINNED["commands"], PINNED["flags"], PINNED["flagfiles"]]
    lists += [names for table in ("python", "events", "choices") for names in PINNED[table].values()]
    assert not set(" ".join(lists).split()) - shown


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
    assert all(callable(getattr(api.Model, name)) for name in pinned["model"])
    assert set(pinned["stop_metrics"]) <= set(METRIC_SIGNS)


def test_the_shipped_flagfiles_keep_their_names():
    assert set(PINNED["flagfiles"].split()) <= {path.stem for path in (ROOT / "configs").glob("*.flags")}
