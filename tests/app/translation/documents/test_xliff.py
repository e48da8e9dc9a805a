import re

import pytest
from translate.storage import xliff, xliff2

from data_gen.base.errors import UserError
from tests.documents import XLIFF_1, XLIFF_2, changed, document, segments_of, translated

MARKED = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def first_version(unit):
    return (
        f'<xliff version="1.2"><file target-language="de"><body><trans-unit>{unit}</trans-unit></body></file></xliff>'
    )


def test_version_1_gets_targets_to_review_and_nothing_else_changes():
    assert segments_of(XLIFF_1, "xliff") == ["The ‹1›dog‹/1› sees ‹#2› & a café."]
    target = """THE <g id="1" ctype='bold'>DOG</g> SEES <ph id="2">{name}</ph> &amp; A CAFÉ."""
    output = translated(XLIFF_1, "xliff")
    assert output == changed(
        XLIFF_1,
        ('"html">', '"html" target-language="de">'),
        ("<note>", f"<target {MARKED}>{target}</target>\n\t\t\t<note>"),
    )
    assert [unit.isfuzzy() for unit in xliff.xlifffile.parsestring(output.encode()).units[:1]] == [True]
    assert translated(output, "xliff") == output


def test_version_2_gets_targets_and_nothing_else_changes():
    target = 'THE <pc id="1">DOG</pc> SEES <mrk id="m" translate="no">Rex</mrk> IN A CAFÉ<ph id="2"/>.'
    output = translated(XLIFF_2, "xliff")
    assert output == changed(
        XLIFF_2,
        ('srcLang="en"', 'srcLang="en" trgLang="de"'),
        ("<segment>\n", '<segment state="translated" subState="lockstep:mt">\n'),
        (".</source>\n", f".</source>\n    <target>{target}</target>\n"),
    )
    assert xliff2.Xliff2File.parsestring(output.encode()).units[0].target.startswith("THE DOG")


@pytest.mark.parametrize(
    ("target", "is_filled"),
    [
        ("<target/>", True),
        ('<target state="new"></target>', True),
        ('<target state="needs-translation">a dog</target>', True),
        ('<target state="new">__a dog</target>', True),
        ("<target>__a dog</target>", True),
        ('<target state="needs-adaptation">ein Hund</target>', False),
        ("<target>a dog</target>", False),
        ('<target state="final"/>', False),
    ],
)
def test_a_target_is_filled_if_it_is_empty_or_a_copy_that_awaits_translation(target, is_filled):
    expected = f"<target {MARKED}>A DOG</target>" if is_filled else target
    output = translated(first_version(f"<source>a dog</source>{target}"), "xliff")
    assert output == first_version(f"<source>a dog</source>{expected}")


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ('A <bpt id="1">&lt;b></bpt>dog<ept id="1">&lt;/b></ept> runs', ["A ‹1›dog‹/1› runs"]),
        ('A <bx id="1" rid="r"/>dog<ex id="2" rid="r"/> <it pos="open"/>runs', ["A ‹1›dog‹/1› ‹2/›runs"]),
        ('A <x id="START_LINK_1"/>dog<x id="CLOSE_LINK"/> sees <x id="NAME"/>', ["A ‹1›dog‹/1› sees ‹#2›"]),
        ('A dog<x ctype="lb"/>runs', ['A dog‹<x ctype="lb"/>›runs']),
        ('See <mrk mtype="protected">Rex</mrk> and {1}', ["See ‹#1› and {1}"]),
        ('See <sm id="1" translate="no"/>Rex<em startRef="1"/> run', ["See ‹#1› run"]),
        ("<![CDATA[A <b>dog</b> & a cat]]>", ["A <b>dog</b> & a cat"]),
        ("\n    A dog\n    Runs\n  ", ["A dog Runs"]),
        ("A dog.\nA cat.", ["A dog.", "A cat."]),
        ('<g id="1"> A dog </g>', ["A dog"]),
    ],
)
def test_inline_codes_stay_in_their_sentence(source, lines):
    text = first_version(f"<source>{source}</source>")
    assert segments_of(text, "xliff") == lines
    assert len(xliff.xlifffile.parsestring(translated(text, "xliff").encode()).units) == 1


def test_a_segmented_source_gives_a_segmented_target():
    segments = '<mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk>'
    unit = f"<source>One. Two.</source><seg-source>{segments}</seg-source>"
    target = changed(segments, ("One", "ONE"), ("Two", "TWO"))
    assert translated(first_version(unit), "xliff") == first_version(f"{unit}<target {MARKED}>{target}</target>")


def test_a_target_takes_the_prefix_of_its_source():
    text = re.sub("(</?)", r"\1x:", first_version("<source>a</source>")).replace("version", 'xmlns:x="u" version')
    assert f"</x:source><x:target {MARKED}>A</x:target>" in translated(text, "xliff")


@pytest.mark.parametrize("translation", ["Hund ‹#2›", "‹/1›Hund‹1› ‹#2›", "‹1›Hund‹/1› ‹#2› ‹#2›"])
def test_a_translation_that_spoils_the_codes_is_left_out(translation, caplog):
    assert MARKED not in translated(XLIFF_1, "xliff", lambda _: translation)
    assert "1 units were left untranslated" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (changed(XLIFF_1, ("</g>", "")), r"line 6: not valid XML \(mismatched tag\)"),
        (XLIFF_1[:300], "line 6: not valid XML"),
        ("", "line 1: not valid XML"),
        ("\n<html/>", "line 2: the document is <html>"),
        (changed(XLIFF_1, ("en-US", "fr")), "line 4: the file is from fr to any language"),
        (changed(XLIFF_2, ('"en"', '"en" trgLang="fr"')), "line 1: the file is from en to fr"),
        (first_version("<target/>"), "line 1: <trans-unit> has no <source>"),
        (first_version("<g>" * 5000), "line 1: elements are nested"),
        ('<!DOCTYPE xliff [\n<!ENTITY a "b">]>' + first_version("<source>&a;</source>"), "line 2: the entity a "),
        ('<!DOCTYPE xliff [<!ENTITY a SYSTEM "a.txt">]>' + first_version("<source>&a;</source>"), "line 1: the entity"),
        ('<!DOCTYPE xliff SYSTEM "a.dtd">' + first_version("<source>&nbsp;</source>"), "line 1: the entity nbsp"),
    ],
    ids=lambda value: value[:25],
)
def test_a_broken_file_is_refused_with_its_line(text, message):
    with pytest.raises(UserError, match=f"file, {message}"):
        document(text, "xliff")
