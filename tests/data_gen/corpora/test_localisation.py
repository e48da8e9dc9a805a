"""PO, XLIFF and TBX."""

import pytest

from data_gen.base.errors import UserError
from tests.data_gen.formats import PAIRS, SWAPPED, as_po, as_xliff, dev_set, outcome, saved, xliff_1, xliff_2
from tests.data_gen.samples import make_pairs, read

CATALOGUE = r"""# A comment
msgid ""
msgstr ""
"Language: de_DE\n"
"Content-Type: text/plain; charset=ISO-8859-1\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

msgctxt "menu"
msgid "Open"
msgstr "Öffnen"

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d Datei"
msgstr[1] "%d Dateien"

msgid ""
"Say \"hi\"\n"
"twice"
msgstr "Sag \"hallo\"\nzwei"
"mal"

#, fuzzy
#| msgid "Closed"
msgid "Close"
msgstr "Geschlossen"

msgid "Save"
msgstr ""

#~ msgid "Quit"
#~ msgstr "Beenden"
"""
ENTRIES = [("Open", "Öffnen"), ("%d file", "%d Datei"), ("%d files", "%d Dateien")]


@pytest.mark.parametrize(
    ("encoding", "end"), [("latin-1", "\n"), ("latin-1", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\n")]
)
def test_a_catalogue_gives_its_finished_entries_and_counts_the_others(tmp_path, caplog, encoding, end):
    path = saved(tmp_path / "de.po", CATALOGUE.replace("\n", end).encode(encoding))
    assert dev_set(path).pairs() == [*ENTRIES, ('Say "hi" twice', 'Sag "hallo" zweimal')]
    assert outcome(path)[0] == [("line 24", "fuzzy"), ("line 29", "not_translated"), ("line 32", "obsolete")]
    assert "left out 1 as fuzzy, the first at line 24" in caplog.text


@pytest.mark.parametrize(
    ("rule", "forms", "expected"),
    [("0", ["all"], ["all", "all"]), ("n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : 3", ["0", "one", "2", "few"], ["one", "few"])],
)
def test_plurals_are_paired_by_the_catalogues_own_rule(tmp_path, rule, forms, expected):
    entry = 'msgid "file"\nmsgid_plural "files"\n' + "".join(f'msgstr[{n}] "{text}"\n' for n, text in enumerate(forms))
    content = as_po([], f"Plural-Forms: nplurals={len(forms)}; plural={rule};\\n") + "\n" + entry
    assert read(tmp_path / "c.po", content) == list(zip(["file", "files"], expected, strict=True))


def test_a_fault_far_into_a_catalogue_is_named_by_its_line(tmp_path):
    content = as_po(pairs := make_pairs(1500))
    assert read(tmp_path / "c.po", content) == pairs
    with pytest.raises(UserError, match=f"line {content.count(chr(10)) + 2}: this is not valid PO"):
        read(tmp_path / "c.po", content + "\nmsgfoo\n")


def test_a_catalogue_that_is_cut_short_does_not_lose_an_entry_in_silence(tmp_path):
    with pytest.raises(UserError, match="line 29: the entry has no msgstr"):
        read(tmp_path / "c.po", CATALOGUE[: CATALOGUE.index('msgstr ""\n\n#~')].encode("latin-1"))


@pytest.mark.parametrize(("name", "write"), [("c.po", as_po), ("c.xlf", as_xliff)])
def test_the_files_own_languages_give_the_direction(tmp_path, name, write):
    assert read(tmp_path / name, write(PAIRS), source_lang="de", target_lang="en") == SWAPPED
    with pytest.raises(UserError, match=r"the text is .*de, and no .* is en to fr.*--columns=train:source,target"):
        read(tmp_path / name, write(PAIRS), target_lang="fr")
    assert read(tmp_path / name, write(PAIRS), target_lang="fr", columns="source,target") == PAIRS


def test_xliff_1_gives_text_without_formatting_and_leaves_out_what_is_unfinished(tmp_path):
    body = """<group><trans-unit id="1"><source>A <g id="1">big</g> <bpt id="2">&lt;b></bpt>dog<ept id="2"/></source>
      <target state="final">Ein <mrk mtype="term">Hund</mrk></target><note>no</note></trans-unit></group>
    <trans-unit id="2"><source>Hi <x id="0" equiv-text="{{name}}"/>, <ph id="1">%d</ph></source>
      <target>Hallo <x id="NAME"/></target></trans-unit>
    <trans-unit id="3"><source>One. Two.</source>
      <seg-source><mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk></seg-source>
      <target><mrk mtype="seg" mid="1">Eins.</mrk> <mrk mtype="seg" mid="2">Zwei.</mrk></target></trans-unit>
    <trans-unit id="4"><source>a</source><alt-trans><target>suggested</target></alt-trans></trans-unit>
    <trans-unit id="5"><source>b</source><target state="needs-review-translation">x</target></trans-unit>
    <trans-unit id="6"><source>c</source><target state="new">c</target></trans-unit>
    <trans-unit id="7" translate="no"><source>d</source><target>d</target></trans-unit>"""
    path = saved(tmp_path / "c.sdlxliff", xliff_1(body))
    expected = [("A big dog", "Ein Hund"), ("Hi {{name}}, %d", "Hallo {NAME}"), ("One.", "Eins."), ("Two.", "Zwei.")]
    assert dev_set(path).pairs() == expected
    assert [reason for _, reason in outcome(path)[0]] == ["not_translated", "fuzzy", "not_translated", "not_translated"]


def test_xliff_2_gives_each_segment_with_its_placeholders(tmp_path):
    body = """<unit id="1"><originalData><data id="d">%s</data></originalData>
      <segment state="reviewed"><source>Hi <ph id="1" dataRef="d"/>.</source>
        <target><pc id="2">Hallo</pc> <ph id="1" dataRef="d"/>.</target></segment>
      <ignorable><source> </source></ignorable>
      <segment><source><sc id="3"/>Bye<ec startRef="3"/></source><target>Tschüss</target></segment>
      <segment state="initial"><source>a</source><target>x</target></segment>
      <segment state="translated" subState="lockstep:mt"><source>b</source><target>y</target></segment></unit>"""
    assert dev_set(saved(tmp_path / "c.xml", xliff_2(body))).pairs() == [("Hi %s.", "Hallo %s."), ("Bye", "Tschüss")]


@pytest.mark.parametrize(
    ("root", "entry", "language", "group"),
    [("martif", "termEntry", "langSet", "tig"), ("tbx", "conceptEntry", "langSec", "termSec")],
)
def test_a_term_base_gives_the_preferred_term_of_each_language(tmp_path, root, entry, language, group):
    def side(code, **terms):
        note = '<termNote type="administrativeStatus">{}Term-admn-sts</termNote>'
        groups = "".join(f"<{group}><term>{term}</term>{note.format(s)}</{group}>" for s, term in terms.items())
        return f'<{language} xml:lang="{code}"><descrip>A definition</descrip>{groups}</{language}>'

    entries = [
        side("de-DE", deprecated="Köter", admitted="Hund") + side("en", admitted="hound", preferred="dog"),
        side("en", preferred="cat") + side("fr", preferred="chat"),
    ]
    content = "".join(f"<{entry}>{each}</{entry}>\n" for each in entries)
    assert read(tmp_path / "c.tbx", f"<{root}><text><body>{content}</body></text></{root}>") == [
        ("dog", "Hund"),
        ("", ""),
    ]


@pytest.mark.parametrize("root", ["xliff", "martif"])
def test_no_entity_is_expanded(tmp_path, root):
    with pytest.raises(UserError, match=r"the entity word .* is never expanded"):
        read(tmp_path / "c.xml", f'<!DOCTYPE {root} [<!ENTITY word "inside">]><{root}>&word;</{root}>')
