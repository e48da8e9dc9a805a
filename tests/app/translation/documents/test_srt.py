import pytest

from data_gen.base.errors import UserError
from tests.documents import SRT, changed, document, segments_of, translated

TIMES = "1\n00:00:01,000 --> 00:00:02,000\n"


def test_a_cue_is_translated_whole_and_keeps_its_number_times_lines_and_tags():
    assert segments_of(SRT, "srt") == ["The old man sees a ‹1›small‹/1› dog in the café.", "Who runs?", "The cat."]
    assert translated(SRT, "srt") == changed(
        SRT,
        ("The old man sees a\n<i>small</i> dog in the café.", "THE OLD MAN SEES A\n<i>SMALL</i> DOG IN THE CAFÉ."),
        ("Who runs?", "WHO RUNS?"),
        ("The cat.", "THE CAT."),
    )


@pytest.mark.parametrize(
    ("cue", "translation", "expected"),
    [
        ("<i>A dog\nruns</i>", "Ein Hund rennt weg", "<i>Ein Hund\nrennt weg</i>"),
        ("<i>A dog</i>\n<i>runs</i>", "Ein Hund rennt weg", "<i>Ein Hund</i>\n<i>rennt weg</i>"),
        ("<i>- Go\n- Run</i>", "Los", "<i>- Los\n- Los</i>"),
        ("It ran.\nIt sat.", "Ja.", "Ja.\nJa."),
        ('<font color="#ff0 ">A dog\nruns</font>', "Los", '<font color="#ff0 ">Los</font>'),
        ("♪ A dog runs ♪", "Los", "♪ Los ♪"),
        ("A dog\nruns", "一只狗在沙滩", "一只狗\n在沙滩"),
        ("A dog\nruns?", "Court-il ?", "Court-il ?"),
    ],
)
def test_line_breaks_move_to_suit_the_translation(cue, translation, expected):
    assert translated(f"{TIMES}{cue}\n", "srt", lambda _: translation) == f"{TIMES}{expected}\n"


@pytest.mark.parametrize(
    "text",
    [
        f"\n\n{TIMES}a dog\n{TIMES}a dog",
        f"{TIMES}\n{TIMES}a dog \n \n\n\na dog\n\n",
        f"{TIMES}1984\n\n{TIMES}a dog\n",
        "0:0:1.5-->0:0:2.5\na dog\n",
    ],
)
def test_what_players_accept_is_accepted(text):
    assert translated(text, "srt") == text.replace("a dog", "A DOG")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (changed(SRT, ("03,000 -->", "03,000 ->")), 7),
        (changed(SRT, ("00:00:05,000 --> 00:00:06,000\n", "")), 12),
        (changed(SRT, ("00:00:02,500", "soon")), 2),
        ("A dog runs.\n", 1),
    ],
)
def test_a_broken_file_is_refused_with_its_line(text, line):
    with pytest.raises(UserError, match=f"file, line {line}: a cue's times"):
        document(text, "srt")
