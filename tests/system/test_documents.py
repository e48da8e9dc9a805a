"""Documents through the command line and a real model."""

import re

import pytest

from tests.documents import HTML, PO, SRT, XLIFF_1
from tests.processes import lockstep, refusal
from tests.programs import msgfmt_faults


def test_a_catalogue_is_translated_in_place_and_gettext_accepts_it(trained, tmp_path):
    # The small model writes no word for a sentence that starts with a name, and such an entry stays untranslated.
    catalogue = PO.replace("%s sees %d dog", "The man %s sees the %d dog")
    (path := tmp_path / "de.po").write_text(catalogue, encoding="utf-8")
    done = lockstep("translate", f"--output_dir={trained}", f"--input={path}", f"--output={path}")
    output = path.read_text(encoding="utf-8")
    assert output.count("#, fuzzy") == 3
    assert re.search(r'msgstr\[1\] ".*%s.*%d.*"', output)
    assert not msgfmt_faults(output)
    assert "1 entries had a translation" in done.stderr


def test_a_page_from_stdin_keeps_its_markup(trained):
    done = lockstep("translate", f"--output_dir={trained}", "--input_format=html", stdin=HTML)
    assert "left untranslated" not in done.stderr
    assert "Hund" in done.stdout
    tags = [sorted(re.findall(r"</?\w+|<code>.*</code>|<script>.*</script>", text)) for text in (HTML, done.stdout)]
    assert tags[0] == tags[1]


@pytest.mark.parametrize(
    ("name", "text", "flag", "message"),
    [
        ("a.xlf", XLIFF_1[:300], "--beam_size=1", "a.xlf, line 6: not valid XML"),
        ("a.srt", SRT, "--n_best=2", "--n_best=2 cannot be used for a document (srt)"),
    ],
    ids=["broken", "n_best"],
)
def test_a_refusal_leaves_the_output_as_it_was(name, text, flag, message, trained, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8")
    (tmp_path / "old").write_text("old")
    assert message in refusal(
        "translate", f"--output_dir={trained}", f"--input={name}", "--output=old", flag, cwd=tmp_path
    )
    assert {path.name for path in tmp_path.iterdir()} == {name, "old"}
    assert (tmp_path / "old").read_text() == "old"
