import random

import pytest

from data_gen.base.errors import UserError
from tests.documents import document, written

SHARED = ["dog", "A café", " ", " ", "\n", "\n\n", "<b>", "</b>", "<", ">", "&amp;", "&", "{{ a }}", "{% a %}", "\0"]
HTML = ["<p>", "<td>", "<a href=a>", "</a>", "<span>", "</span>", "<br>", "<select>", "<img alt='a b'>", "<!--", "-->"]
MARKDOWN = [
    *"*_`[]()\\#|$!~:",
    "**",
    "- ",
    "> ",
    "    ",
    "```",
    "[a]",
    "[]",
    "[^a]",
    "\n[a]: b\n",
    "|-|",
    "](a)",
    "{a}",
]
CUES = ["1", "\n00:00:01.000 --> 00:00:02.000\n", "-->", "- ", "♪", "<v A>", "<00:01.500>", "NOTE ", "{\\an8}"]
START = "00:00:01.000 --> 00:00:02.000\n"


@pytest.mark.parametrize(
    ("kind", "start", "atoms"),
    [
        ("html", "", [*HTML, "<svg>", "<title>", "</title>", "<table>", "<frameset>", "</template>", "<input>"]),
        ("markdown", "", MARKDOWN * 2 + HTML),
        ("srt", START, CUES),
        ("vtt", f"WEBVTT\n\n{START}", CUES),
    ],
    ids=lambda value: value if value in ("html", "markdown", "srt", "vtt") else "",
)
def test_any_file_is_refused_or_keeps_its_bytes_where_its_text_stays(kind, start, atoms):
    generator, accepted = random.Random(1), 0
    for _ in range(400):
        text = start + "".join(generator.choices(SHARED + atoms, k=generator.randrange(25)))
        try:
            opened = document(text, kind)
        except UserError as error:
            assert "file, line " in str(error)
            continue
        assert written(opened, str) == text
        assert written(opened).lower().count("dog") == text.count("dog"), text
        accepted += 1
    assert accepted > 100
