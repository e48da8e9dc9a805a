import json
import re

import javaproperties
import openstep_plist
import pytest
from translate.storage.aresource import AndroidResourceFile

from app.translation.results import Translation
from data_gen.base.errors import UserError
from data_gen.text.segment import Declared
from tests.documents import ANDROID, JSON, PROPERTIES, STRINGS, changed, document, segments_of, translated

AWKWARD = "@Ä 'b' \"c\" \\ <d> & e=f: 😀 ]]> #"


def test_json_gets_its_values_translated_and_nothing_else_changes():
    assert translated(JSON, "json") == changed(
        JSON,
        ("Open the café", "OPEN THE CAFÉ"),
        (r"Say \"hi\"\nThen go", r"SAY \"HI\"\nTHEN GO"),
        ("A {{dog}} runs", "A {{dog}} RUNS"),
        ("One dog", "ONE DOG"),
        ("Many dogs", "MANY DOGS"),
    )
    assert document(JSON, "json").segments[3].declared == Declared("tips.1.text", None, ("i18next-interpolation",))


def test_arb_keeps_its_descriptions_and_gets_the_locale():
    text = json.dumps({"@@locale": "en", "go": "Go {n}", "@go": {"description": "A button", "placeholders": {"n": {}}}})
    assert translated(text, "arb", target="pt-BR") == changed(text, ('"en"', '"pt_BR"'), ("Go", "GO"))
    assert document(text, "arb").segments[0].declared == Declared("go", "", ("icu-message-format",))
    with pytest.raises(UserError, match="line 1: the catalogue is in fr"):
        document(changed(text, ('"en"', '"fr"')), "arb")


def test_a_description_is_text_unless_every_message_is_wrapped():
    wrapped = {"go": {"message": "Go", "description": "A button"}}
    assert segments_of(json.dumps(wrapped), "json") == ["Go"]
    assert segments_of(json.dumps(wrapped | {"title": "Home"}), "json") == ["Go", "A button", "Home"]


def test_android_keeps_references_markup_and_spaces():
    assert translated(ANDROID, "android") == changed(
        ANDROID,
        ("The <b>dog\\'s</b> café\n      sees", "THE <b>DOG\\'S</b> CAFÉ SEES"),
        ("runs", "RUNS"),
        ('Read <a href="x">this', r"READ <a href=\"x\">THIS"),
        ('"Dog: "', r"DOG:\u0020"),
        ("Dog</item><item>Cat", "DOG</item><item>CAT"),
        ("%d dog<", "%d DOG<"),
        ("%d dogs", "%d DOGS"),
    )


def test_plurals_get_the_forms_of_the_target_language():
    forms = re.findall(r'quantity="(\w+)">([^<]*)', translated(ANDROID, "android", target="ru"))
    assert forms == [("one", "%d DOG"), ("few", "%d DOGS"), ("many", "%d DOGS"), ("other", "%d DOGS")]
    assert list(json.loads(translated(JSON, "json", target="pl")))[2:] == [
        "dog_one",
        "dog_few",
        "dog_many",
        "dog_other",
    ]


def test_strings_keep_their_comments_and_layout():
    assert translated(STRINGS, "strings") == changed(
        STRINGS,
        (r"Open the \"caf\U00e9\"", r"OPEN THE \"CAFÉ\""),
        (r"Bark\nLoudly", r"BARK\nLOUDLY"),
        ('"Sit"', '"Sit" = "SIT"'),
    )


def test_properties_stay_in_ascii_if_they_were():
    assert translated(PROPERTIES, "properties") == changed(
        PROPERTIES,
        ("Open the \\\n    caf\\u00e9: now", r"OPEN THE CAF\u00c9: NOW"),
        ("Sit down", "SIT DOWN"),
        ("sees it", "SEES IT"),
    )
    assert translated("a=café", "properties") == "a=CAFÉ"
    assert document(PROPERTIES, "properties").segments[-1].declared.syntaxes == ("java-format",)


@pytest.mark.parametrize(
    ("kind", "text", "judge"),
    [
        ("json", '{"a": "b"}', lambda text: json.loads(text)["a"]),
        ("strings", '"a" = "b";', lambda text: openstep_plist.loads(text)["a"]),
        ("properties", "a b", lambda text: javaproperties.loads(text)["a"]),
        (
            "android",
            '<resources><string name="a">b</string></resources>',
            lambda text: AndroidResourceFile.parsestring(text.encode()).units[0].target,
        ),
    ],
    ids=["json", "strings", "properties", "android"],
)
@pytest.mark.parametrize("translation", [AWKWARD, "= a", "?"])
def test_any_translation_is_read_back_by_the_formats_library(kind, text, judge, translation):
    assert judge(translated(text, kind, lambda _: translation)) == translation


@pytest.mark.parametrize(
    ("kind", "text", "place"),
    [
        ("json", JSON, "2: menu.open"),
        ("android", ANDROID, "6: sees"),
        ("strings", STRINGS, "2: door.open"),
        ("properties", PROPERTIES, "2: door.open"),
    ],
    ids=["json", "android", "strings", "properties"],
)
def test_a_failed_message_stays_and_is_named_by_its_line_and_key(kind, text, place):
    opened = document(text, kind)
    assert opened.translated([Translation(each, cut_off=True) for each in opened.segments]) == text
    assert opened.warnings[0].startswith(f"line {place}: not translated")


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("json", '{\n"a": "b",\n}', "line [23]: this is not valid JSON"),
        ("json", '["a"]', "a catalogue is one object"),
        ("json", '{"a": "b", "a": "c"}', "the key 'a' twice"),
        ("json", '{"a": "b\\ud800"}', "line 1: an escape gives half of a character"),
        ("strings", '"a" = "b"\n"c" = "d";', "line 2: this is not a valid .strings file"),
        ("strings", "a = b;\nc = ((d));", "line 2: this is not a valid .strings file"),
        ("properties", "\na=C:\\users", r"line 2: \\u needs four"),
        pytest.param("properties", "a=" + "b\\\n" * 600, "line 501: a value has more than 500 lines", id="long"),
        ("android", "<project/>", "the document is <project>"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(kind, text, message):
    with pytest.raises(UserError, match=message):
        document(text, kind)
