"""What the manual names must exist, and what is generated must be current."""

import re

import pytest

from app import commands
from app.config.settings import names_of
from app.importing.t2t.programs.command_line import DEFAULTS
from app.main import run
from docs import flag_reference
from tests.corpora import ROOT
from tests.manual.pages import PAGES, anchors, inline_code, links

# Flags of other programs, and stand-ins for any flag.
FOREIGN_FLAGS = {"logdir", "list", "target", "name", "qos"}


def _resolved(page, link):
    path, _, anchor = link.partition("#")
    return str(((ROOT / page).parent / path).resolve().relative_to(ROOT)) if path else page, anchor


def test_the_flag_reference_is_current():
    assert flag_reference.PAGE.read_text(encoding="utf-8") == flag_reference.render(), "Run `make flags`."


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for link in links(page):
        target, anchor = _resolved(page, link)
        assert (ROOT / target).exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {_resolved("README.md", link)[0] for link in links("README.md")}


@pytest.mark.parametrize("page", [page for page in PAGES if page.startswith("docs/guides/")])
def test_a_guide_shows_an_example_within_its_first_lines(page):
    assert "```" in "".join((ROOT / page).read_text(encoding="utf-8").splitlines()[:8])


@pytest.mark.parametrize("page", PAGES)
def test_the_flags_and_files_in_the_text_exist(page):
    known = {*commands.parser().flags, "flagfile", *DEFAULTS, *FOREIGN_FLAGS}
    for code in inline_code(page):
        assert set(re.findall(r"(?<![\w-])--(\w+)\b(?![*-])", code)) <= known | {f"no{name}" for name in known}, code
        if re.fullmatch(r"(app|data_gen|configs|docs|launch|tests|\.ci)/[a-z0-9_./-]*", code):
            assert (ROOT / code).exists(), code


@pytest.mark.parametrize("command", ["", *commands.all_commands()])
def test_help_fits_a_terminal_of_80_columns(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert run([*command.split(), "--help"]) == run([*command.split(), "--helpfull"]) == 0
    assert 60 < max(map(len, capsys.readouterr().out.splitlines())) <= 80


@pytest.mark.parametrize("command", commands.all_commands())
def test_help_is_short_and_says_where_the_other_flags_are(command, capsys, monkeypatch):
    def shown(flag):
        assert run([command, flag]) == 0
        text = capsys.readouterr().out
        return text, set(re.findall(r"^  --(\w+)", text, re.MULTILINE))

    monkeypatch.setenv("COLUMNS", "100")
    (short, main_flags), (_, all_flags) = shown("--help"), shown("--helpfull")
    assert all_flags >= set(names_of(*commands.all_commands()[command].SECTIONS))
    assert short.count("\n") <= 60
    assert main_flags == all_flags or f"--helpfull` lists all {len(all_flags)} flags" in short
    assert command != "train" or {"time_budget", "warm_start_from"} < main_flags


@pytest.mark.parametrize("command", ["", "translate"])
def test_help_may_be_asked_for_as_a_command(command, capsys):
    assert run(["help", *command.split()]) == 0
    assert capsys.readouterr().out.startswith(f"Usage: lockstep {command or '[COMMAND]'} ")
