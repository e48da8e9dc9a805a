"""PO, XLIFF and TBX."""

import pytest

from data_gen.base.errors import UserError
from data_gen.corpora.columns import Selection
from data_gen.corpora.parts import open_part
from data_gen.text.languages import Direction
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


@pytest.mark.parametrize(
    ("unit", "target", "after", "reason"),
    [
        ("", 'state="translated" state-qualifier="leveraged-mt"', "", "machine_translated"),
        ("", 'state-qualifier="mt-suggestion"', "", "machine_translated"),
        ("", 'state="final" state-qualifier="mt-suggestion"', "", None),
        ('approved="yes"', 'state="translated" state-qualifier="mt-suggestion"', "", None),
        ('mq:status="PreTranslated" mq:percent="68"', "", "", "fuzzy"),
        ('mq:status="Rejected"', "", "", "fuzzy"),
        ('mq:status="MachineTranslated"', "", "", "machine_translated"),
        ('mq:status="ManuallyConfirmed"', 'state="needs-review-translation"', "", None),
        ('m:confirmed="0" m:trans-origin="tm"', "", "", "fuzzy"),
        ('m:confirmed="1" m:trans-origin="mt"', "", "", None),
        ("", "", '<sdl:seg id="1" conf="RejectedTranslation"/>', "fuzzy"),
        ("", "", '<sdl:seg id="1" origin="tm" percent="71"/>', "fuzzy"),
        ("", "", '<sdl:seg id="1" conf="Draft" origin="nmt"/>', "machine_translated"),
        ("", "", '<sdl:seg id="1" conf="Translated" origin="mt"/>', None),
    ],
)
def test_only_what_a_person_confirmed_is_read(tmp_path, unit, target, after, reason):
    mark = '<mrk mtype="seg" mid="1">{}</mrk>'.format
    body = f"""<trans-unit {unit}><source>A dog</source><seg-source>{mark("A dog")}</seg-source>
      <target {target}>{mark("Ein Hund")}</target><sdl:seg-defs>{after}</sdl:seg-defs></trans-unit>"""
    assert [why for _, why in outcome(saved(tmp_path / "c.xlf", xliff_1(body)))[0]] == ([reason] if reason else [])


def test_deleted_text_is_left_out(tmp_path):
    body = """<trans-unit><source>It is open.</source><target>Es ist <mrk mtype="x-sdl-deleted">nicht </mrk><mrk
      mtype="x-mq-tc" mq:tctype="del">zu</mrk><mrk mtype="x-mq-tc" mq:tctype="ins">offen</mrk>.</target></trans-unit>"""
    assert read(tmp_path / "c.xlf", xliff_1(body)) == [("It is open.", "Es ist offen.")]


def test_a_key_or_credits_among_sentences_are_not_read(tmp_path):
    others = [("translator-credits", "Anna"), ("row.delete", "Zeile löschen"), ("example.txt", "Die example.txt")]
    assert read(tmp_path / "c.po", as_po([*PAIRS, *others])) == [*PAIRS, ("", ""), ("", ""), others[2]]


@pytest.mark.parametrize(("name", "write"), [("c.po", as_po), ("c.xlf", as_xliff)])
def test_keys_that_are_plain_words_are_told_from_a_glossary_by_their_texts(tmp_path, name, write):
    terms = [("save", "Speichern"), ("Cancel", "Abbrechen"), ("etc", "und so weiter"), ("undo", "Rückgängig machen")]
    assert read(tmp_path / name, write(terms)) == terms
    for texts in (
        ["Bis zum nächsten Mal!", "Sie haben {count} Briefe"],
        ["Bitte warten.", "Das hat leider gar nicht geklappt"],
    ):
        with pytest.raises(UserError, match="with keys such as 'save'"):
            read(tmp_path / name, write([*terms, *zip(["welcome", "404"], texts, strict=True)]))


def test_a_memory_gets_contexts_and_inline_codes(tmp_path):
    body = """<trans-unit resname="go"><source><g id="1">Go</g> <bpt>&lt;b></bpt>on<ept>&lt;/b></ept></source>
      <target>Los <ph>&lt;br/></ph></target></trans-unit>"""
    selection = Selection(Direction.of("en", "de"), with_codes=True)
    saved(path := tmp_path / "c.xlf", xliff_1(body))
    (batch,) = open_part([path], selection, None).batches
    assert (batch.columns, batch.keys) == ([['<g id="1">Go</g> <b>on</b>'], ["Los <br/>"]], ["go"])
