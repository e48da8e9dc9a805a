import pysubs2
import pytest

from data_gen.base.errors import UserError
from tests.data_gen.formats import outcome, saved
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
        f"{TIMES}a dog\n\n250\n\n2\n00:00:03,000 --> 00:00:04,000\na dog\n\n7\n- a dog\n",
        f"{TIMES}a dog\n\n2\n- a dog\n\n2\n00:00:03,000 --> 00:00:04,000\na dog\n",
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


VTT = """WEBVTT - a talk
Language: en

STYLE
::cue { color: red }

NOTE by the editor
on two lines

first scene
00:01.000 --> 00:03.500 align:start
<v Anna>A dog &amp; a cat
<v.loud Tom>run <c.red>fast</c>.

00:00:04.000 --> 00:00:06.000
\x20
Two men are cooking
in a kitchen.
"""


def test_webvtt_keeps_all_but_its_speech_and_its_language():
    assert segments_of(VTT, "vtt") == ["A dog ‹&amp;› a cat", "run ‹1›fast‹/1›.", "Two men are cooking in a kitchen."]
    assert (output := translated(VTT, "vtt")) == changed(
        VTT,
        ("Language: en", "Language: de"),
        ("A dog &amp; a cat", "A DOG &amp; A CAT"),
        ("run <c.red>fast", "RUN <c.red>FAST"),
        ("Two men are cooking\nin a kitchen.", "TWO MEN ARE COOKING\nIN A KITCHEN."),
    )
    assert [(cue.start, cue.end) for cue in pysubs2.SSAFile.from_string(output)] == [(1000, 3500), (4000, 6000)]


@pytest.mark.parametrize(
    ("cue", "translation", "expected"),
    [
        ("A dog", "a --> <b> & c", "a --&gt; &lt;b&gt; &amp; c"),
        ("a <00:01.500>b <00:01.700>c", "A ‹2/›C ‹1/›B", "A <00:01.500>C <00:01.700>B"),
    ],
)
def test_a_translation_is_valid_webvtt(cue, translation, expected):
    start = "WEBVTT\n\n00:01.000 --> 00:02.000\n"
    assert translated(start + cue, "vtt", lambda _: translation) == start + expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("00:03.500", "soon", "line 11: a cue's times"),
        ("04.000 -->", "04.000 ->", "line 15: a cue's times"),
        ("cooking\n", "cooking\n\n", "line 19: a cue's times"),
        ("Language: en", "Language: fr", "line 2: the file says that it is in fr"),
    ],
)
def test_webvtt_that_a_player_would_not_show_whole_is_refused(old, new, message):
    with pytest.raises(UserError, match=message):
        document(changed(VTT, (old, new)), "vtt")


def test_a_damaged_cue_of_a_corpus_is_counted(tmp_path):
    cues = "".join(f"{n}\n00:0{n}:00,000 --> 00:0{n}:05,000\nA dog\n\n" for n in range(1, 10))
    path = saved(tmp_path / "a.srt", changed(cues, ("3:00,000 -->", "3:00,000 ->")))
    assert outcome(f"{path},{path}")[0] == [("line 10", "malformed_row")] * 2
