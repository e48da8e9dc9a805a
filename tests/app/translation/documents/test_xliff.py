import re
from xml.etree import ElementTree

import pytest
from translate.storage import xliff, xliff2

from app.translation.results import Match, Repair, Translation
from data_gen.base.errors import UserError
from data_gen.text.segment import Segment
from tests.data_gen.samples import read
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
        ('<g ctype="x-html-UL"><g ctype="x-html-LI">Dog</g><g ctype="x-html-LI">Cat</g></g>', ["Dog", "Cat"]),
        ('<bpt id="1">&lt;h2></bpt>Dog<ept id="1"/>Cat<ph>&lt;hr/></ph>Cow', ["Dog", "Cat", "Cow"]),
        ('<pc id="1" dispStart="&lt;td>">Dog</pc><pc id="2" dispStart="&lt;b>">A</pc> cat', ["Dog", "‹1›A‹/1› cat"]),
        ('<x id="START_BLOCK_IF"/>Dog<x id="CLOSE_BLOCK_IF"/>Cat', ["Dog", "Cat"]),
        ('<x id="START_TAG_MAT_ICON"/>delete<x id="CLOSE_TAG_MAT_ICON"/> Remove', ["‹#1› Remove"]),
        ('It is <mrk mtype="x-sdl-deleted">not </mrk>open', ["It is open"]),
        ('{n, plural,\n =1 {<x id="A"/> dog}\n other {Dogs}}', ["{n, plural,\n =1 {‹#1› dog}\n other {Dogs}}"]),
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


def several(*units, target="de"):
    body = "".join(f"<trans-unit>{each}</trans-unit>" for each in units)
    return f'<xliff version="1.2"><file target-language="{target}"><body>{body}</body></file></xliff>'


def targets(text):
    return ["".join(each.itertext()) for each in ElementTree.fromstring(text).iterfind(".//trans-unit/target")]


def test_filler_is_replaced_and_a_note_keeps_it():
    output = translated(first_version('<source>a dog</source><target state="new">[TODO]</target>'), "xliff")
    assert targets(output) == ["A DOG"] and "marked as new: [TODO]</note>" in output


def test_copies_are_filler_only_in_a_file_without_any_translation():
    copy = "<source>{0}</source><target>{0}</target>".format
    assert targets(translated(several(copy("a dog"), copy("a cat")), "xliff")) == ["A DOG", "A CAT"]
    partly = several(copy("a dog"), "<source>a cat</source><target>eine Katze</target>")
    assert translated(partly, "xliff") == partly


@pytest.mark.parametrize("has_target", [True, False])
def test_trados_files_go_by_segment_and_locked_ones_stay(has_target, tmp_path):
    mark = '<mrk mtype="seg" mid="{}">{}</mrk>'.format
    first = "Eins." if has_target else ""
    target = f'<target>{mark(1, first)} <mrk mtype="seg" mid="2"/> {mark(3, "")}</target>' if has_target else ""
    states = '<s:seg id="1" conf="Translated" locked="true"/><s:seg id="2"/><s:seg id="3" locked="true"/>'
    text = first_version(
        f"<source>One. Two. Three.</source><seg-source>{mark(1, 'One.')} {mark(2, 'Two.')} {mark(3, 'Three.')}"
        f'</seg-source>{target}<s:seg-defs xmlns:s="s">{states}</s:seg-defs>'
    )
    output = translated(text, "xliff")
    assert f"<target>{mark(1, first)} {mark(2, 'TWO.')} {mark(3, '')}</target>" in output
    assert changed(states, ('"2"', '"2" conf="Draft" origin="mt" origin-system="Lockstep"')) in output
    assert translated(output, "xliff") == output
    assert read(tmp_path / "a.sdlxliff", output) == [("One.", "Eins.") if has_target else ("", ""), ("", ""), ("", "")]


def test_memoq_gets_its_own_state_and_locked_rows_stay():
    row = '<trans-unit xmlns:mq="q" mq:status="NotStarted"{}><source>a dog</source><target/></trans-unit>'.format
    output = translated(
        first_version("").replace("<trans-unit></trans-unit>", row("") + row(' mq:locked="locked"')), "xliff"
    )
    assert targets(output) == ["A DOG", ""] and output.count('mq:status="MachineTranslated"') == 1


RESULT = Translation(
    Segment("Ein Hund"), repairs=(Repair("removed", "<"),), confidence=0.83, match=Match("A & B", "C", 0.6)
)


def test_version_1_has_remarks_in_notes_and_figures_in_suggestions(tmp_path):
    text = first_version("<source>A dog</source>").replace("<trans-unit", '<trans-unit maxwidth="5" size-unit="char"')
    output = document(text, "xliff").translated([RESULT])
    assert output == changed(
        text,
        (
            "</source>",
            f'</source><target {MARKED}>Ein Hund</target><note from="lockstep">repaired: removed &lt;</note>'
            '<note from="lockstep">too long: 8 characters for a limit of 5</note>'
            '<alt-trans match-quality="83%" origin="lockstep:mt"><target>Ein Hund</target></alt-trans>'
            '<alt-trans match-quality="60%" origin="lockstep:tm">'
            "<source>A &amp; B</source><target>C</target></alt-trans>",
        ),
    )
    assert read(tmp_path / "a.xlf", output) == [("", "")] and not document(output, "xliff").finished
    reviewed = output.replace("needs-review-translation", "translated")
    assert read(tmp_path / "a.xlf", reviewed) == [("A dog", "Ein Hund")]


def test_version_2_has_them_in_notes_and_matches_before_its_segments(tmp_path):
    text = (
        '<xliff version="2.0" srcLang="en"><file><unit><segment><source>A dog</source></segment></unit></file></xliff>'
    )
    failed = document(text, "xliff").translated([Translation(Segment("Ein"), cut_off=True)])
    assert "<target" not in failed and 'category="lockstep">not translated: the translation reached' in failed
    assert "<note" not in translated(failed, "xliff")
    output = document(failed, "xliff").translated([RESULT])
    matches, notes, segment = ElementTree.fromstring(output).find(".//unit")
    reference = "#" + segment.get("id")
    assert [each.attrib for each in matches] == [
        {"ref": reference, "type": "mt", "matchQuality": "83", "origin": "lockstep"},
        {"ref": reference, "type": "tm", "similarity": "60", "origin": "lockstep"},
    ]
    assert [each.text for each in notes] == ["repaired: removed <"]
    assert read(tmp_path / "a.xlf", output) == [("", "")]
    assert read(tmp_path / "a.xlf", output.replace('"translated"', '"reviewed"')) == [("A dog", "Ein Hund")]


def test_finished_units_and_a_memorys_suggestions_are_offered_with_their_contexts():
    suggestions = (
        '<alt-trans match-quality="80"><source>A cat</source><target>Eine Katze</target></alt-trans>'
        '<alt-trans match-quality="100%"><target>Ein Hund</target></alt-trans>'
        '<alt-trans match-quality="70"><target>Of an unknown source</target></alt-trans>'
        '<alt-trans origin="MT"><source>A dog</source><target>By a machine</target></alt-trans>'
        '<alt-trans alttranstype="rejected"><source>A dog</source><target>Turned down</target></alt-trans>'
        '<alt-trans><source>A dog</source><target xml:lang="fr">Un chien</target></alt-trans>'
    )
    text = several(
        '<source>Go <x id="1"/></source><target><x id="1"/> los</target>', f"<source>A dog</source>{suggestions}"
    )
    finished = document(text.replace("<trans-unit", '<trans-unit resname="go"', 1), "xliff").finished
    assert [(str(source), source.declared.context, str(target)) for source, target in finished] == [
        ("A cat", "", "Eine Katze"),
        ("A dog", "", "Ein Hund"),
        ('Go <x id="1"/>', "go", '<x id="1"/> los'),
    ]


def test_keys_are_translated_from_the_catalogue_of_the_source_language():
    with pytest.raises(UserError, match=r"the sources are keys, such as 'row\.delete'"):
        document(several("<source>row.delete</source><target/>"), "xliff")
    output = translated(several("<source>row.delete</source><target>Delete it</target>", target="en"), "xliff")
    assert targets(output) == ["DELETE IT"] and 'target-language="de"' in output


def test_targets_in_the_source_language_are_never_relabelled_as_translations():
    unit = "<source>{}</source><target>{}</target>".format
    english = several(unit("A dog", "A dog"), unit("A cat", "A cat"), unit("A cow", "One cow"), target="en")
    assert targets(translated(english, "xliff")) == ["A DOG", "A CAT", "ONE COW"]
    with pytest.raises(UserError, match="says that its targets are in en, but they differ"):
        document(several(unit("A dog", "Ein Hund"), target="en"), "xliff")


@pytest.mark.parametrize(("target", "tag"), [("German", "de"), ("zho_Hant", "zh-Hant"), ("pt_BR", "pt-BR")])
def test_the_target_language_is_a_tag(target, tag):
    assert f'trgLang="{tag}"' in translated(XLIFF_2, "xliff", target=target)
