import dataclasses
import gzip
import random

import pytest

from app.translation import documents as module
from app.translation.documents import Document, format_of
from app.translation.results import Repair, Translation
from data_gen.base.errors import UserError
from data_gen.formats import subtitles
from data_gen.formats.file import File
from data_gen.text.languages import Direction
from data_gen.text.segment import Segment
from tests.documents import SAMPLES, document, segments_of, translated, written


def through_a_file(path, data, encoding=None):
    path.write_bytes(data)
    opened = Document.read(path, format_of(path.name), encoding, Direction.of("en", "de"))
    return written(opened)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.POT", "po"),
        ("a.de.xlf.gz", "xliff"),
        ("a.htm", "html"),
        ("a.srt.txt", "text"),
        ("po", "text"),
        (None, "text"),
    ],
)
def test_the_suffix_gives_the_format(name, kind):
    assert format_of(name) == kind


@pytest.mark.parametrize("name", ["a.tmx", "a.csv", "a.tsv.gz", "a.jsonl", "a.xlsx", "a.ass", "a.yml", "a.docx"])
def test_a_format_that_cannot_be_written_back_is_refused_by_name(name):
    with pytest.raises(UserError, match=f"{name} is a .*not translated as a document.*--input_format=text"):
        format_of(name)


def test_the_content_gives_the_format_where_the_suffix_does_not(tmp_path):
    for name, sample, kind in [("a.txt", "a.po", "po"), ("a.xml", "a.xlf", "xliff"), ("a", "b.xliff", "xliff")]:
        (tmp_path / name).write_bytes(gzip.compress(SAMPLES[sample].encode("utf-16")))
        assert module.format_of_file(str(tmp_path / name)) == kind
    with pytest.raises(UserError, match=r"a corpus \(TMX\)"):
        format_of("a.txt", b'<?xml version="1.0"?><tmx>')
    assert format_of("a.txt", b'domain "a" was not found\n{"a": 1}\tb\n') == "text"


def test_plain_text_goes_by_line_but_a_message_of_several_lines_stays_whole():
    message = "{n, plural,\n  one {A dog}\n  other {Dogs}\n}"
    assert segments_of(f"A {{cat\nruns}}\n{message}", "text") == ["A {cat", "runs}", message]


def test_a_failed_passage_stays_and_is_named_by_its_line():
    opened = document("One\n\nTwo\nThree\nOne", "text")
    output = opened.translated(
        [
            Translation(Segment("Eins"), repairs=(Repair("inserted", "%s"),)),
            Translation(Segment("Zw"), cut_off=True),
            Translation(Segment("Drei"), confidence=0.3),
        ],
        min_confidence=0.5,
    )
    assert (output, opened.repeats) == ("Eins\n\nTwo\nThree\nEins", [2, 1, 1])
    assert opened.warnings == [
        "line 1: repaired: inserted %s",
        "line 3: not translated: the translation reached the length limit",
        "line 4: not translated: its confidence of 0.30 is below 0.5",
        "line 5: repaired: inserted %s",
    ]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_as_it_is_really_saved_gives_the_same_translation(name, tmp_path):
    text, path = SAMPLES[name], tmp_path / name
    clean, mark = translated(text, format_of(name)), "" if name.endswith((".po", ".properties")) else "\ufeff"
    for end in ("\r\n", "\r"):
        assert through_a_file(path, text.replace("\n", end).encode()) == clean.replace("\n", end)
    for encoding in ("utf-8-sig", "utf-16"):
        assert through_a_file(path, text.encode(encoding)) == mark + clean
    assert through_a_file(path, gzip.compress(text.encode())) == clean


def test_the_flag_names_the_encoding_of_a_document_that_declares_none(tmp_path):
    text, path = SAMPLES["a.srt"], tmp_path / "a.srt"
    assert through_a_file(path, text.encode("cp1252"), "cp1252") == translated(text, "srt")
    with pytest.raises(UserError, match=r"line \d+: the text is not valid utf-8.*--encoding"):
        through_a_file(path, text.encode("cp1252"))


@pytest.mark.parametrize("name", ["a.po", "a.xlf", "a.html"])
def test_a_declared_encoding_is_read_and_the_output_declares_utf8(name, tmp_path):
    data = SAMPLES[name].replace("UTF-8", "ISO-8859-1").replace("utf-8", "ISO-8859-1").encode("latin-1")
    for flag in (None, "cp1251"):
        assert through_a_file(tmp_path / name, data, flag) == translated(SAMPLES[name], format_of(name))


@pytest.mark.parametrize(
    "text",
    [
        "1\n00:00:01,000 --> 00:00:02,000\nA dog\n\nruns\n2\n0:0:3 --> 0:0:4 X1:1\n{i}10:30 -> 11{/i}\n",
        "WEBVTT\n\n00:01.000 --> 00:02.000\nA dog\nruns\n\nNOTE a\n\nname\n00:03.000 --> 00:04.000\n10:30 -> 11",
    ],
    ids=["srt", "vtt"],
)
def test_a_cue_holds_all_its_speech_and_nothing_else(text):
    cues = subtitles.FORMAT.read(File("a", "", iter([text.encode()]), None, False))
    assert [(cue.start, *cue.texts) for cue in cues] == [(1, "A dog runs"), (3, "10:30 -> 11")]


def test_a_document_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(module.FORMATS, "html", dataclasses.replace(module.FORMATS["html"], most_bytes=1 << 20))
    with pytest.raises(UserError, match="more than 1 MiB"):
        through_a_file(tmp_path / "a.html", gzip.compress(b"a" * (2 << 20)))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_document_is_refused_or_gives_one_that_can_be_read_again(name):
    generator, text, kind, refused = random.Random(1), SAMPLES[name], format_of(name), 0
    for _ in range(300):
        start, other = generator.randrange(len(text)), generator.randrange(len(text))
        damaged = text[:start] + text[other : other + generator.choice([0, 3, 30])]
        damaged += text[start + generator.choice([0, 1, 10, 1000]) :]
        try:
            output = translated(damaged, kind)
        except UserError as error:
            assert "file, line " in str(error) or "twice" in str(error)
            refused += 1
        else:
            translated(output.replace('lang="de"', 'lang="en"') if kind == "html" else output, kind)
    assert refused < 300 and (refused or kind == "properties")
