import gettext
import subprocess

import pytest
from translate.storage import pypo

from app.translation.results import Match, Repair, Translation
from data_gen.base.errors import UserError
from data_gen.text.segment import Declared, Segment
from tests.data_gen.samples import read
from tests.documents import PO, changed, document, segments_of, translated
from tests.programs import msgfmt_faults

TEMPLATE = r"""#, fuzzy
msgid ""
msgstr ""
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#, c-format
msgid "%d dog"
msgid_plural "%d dogs"
msgstr[0] ""
msgstr[1] ""

#, c-format
msgid "one café"
msgid_plural "%d cafés"
msgstr[0] ""
msgstr[1] ""
"""


def units(text):
    return pypo.pofile.parsestring(text.encode()).units


def test_empty_entries_are_filled_and_marked_fuzzy_and_nothing_else_changes():
    output = translated(PO, "po")
    assert output == changed(
        PO,
        ("msgctxt", "#, fuzzy\nmsgctxt"),
        ('café."\nmsgstr ""', 'café."\nmsgstr "THE DOG SEES A CAFÉ."'),
        ("#, c-format", "#, fuzzy, c-format"),
        ('[0] ""', '[0] "%s SEES %d DOG."'),
        ('[1] ""', '[1] "%s SEES %d DOGS."'),
        ("#| msgid", "#, fuzzy\n#| msgid"),
        (
            'runs.\\n"\nmsgstr ""',
            'runs.\\n"\nmsgstr ""\n"\\n"\n"THE MAN SEES A <b>DOG</b>.\\n"\n"\\tTHE \\"CAT\\" RUNS.\\n"',
        ),
    )
    assert not msgfmt_faults(output)
    assert translated(output, "po") == output


@pytest.mark.parametrize(
    ("language", "dogs", "cafes"),
    [
        ("de", ["%d DOG", "%d DOGS"], ["ONE CAFÉ", "%d CAFÉS"]),
        ("ja", ["%d DOGS"], ["%d CAFÉS"]),
        ("pt-BR", ["%d DOG", "%d DOGS"], ["%d CAFÉS"] * 2),  # The first form is for 0 too.
        ("ru", ["%d DOG", "%d DOGS", "%d DOGS"], ["%d CAFÉS"] * 3),  # The first form is for 21 too.
        ("ar", ["%d DOGS", "%d DOG", *["%d DOGS"] * 4], ["%d CAFÉS", "ONE CAFÉ", *["%d CAFÉS"] * 4]),
    ],
)
def test_a_template_gets_the_plural_forms_of_the_target_language(language, dogs, cafes):
    output = translated(TEMPLATE, "po", target=language)
    header, *entries = units(output)
    assert [entry.target.strings for entry in entries] == [dogs, cafes]
    assert f"Language: {language.replace('-', '_')}\n" in header.target
    assert f"charset=UTF-8\nPlural-Forms: nplurals={len(dogs)};" in header.target
    assert not msgfmt_faults(output)


def test_the_plural_forms_of_a_template_in_the_source_language_are_replaced():
    english = changed(TEMPLATE, ("Language: ", "Language: en"), ("INTEGER", "2"), ("EXPRESSION", "n != 1"))
    assert len(units(translated(english, "po", target="pl"))[1].target.strings) == 3


def test_a_file_without_a_header_gets_one():
    output = translated('msgid "café"\nmsgstr ""', "po")
    assert [unit.target for unit in units(output)] == [
        "Language: de\nContent-Type: text/plain; charset=UTF-8\n",
        "CAFÉ",
    ]
    assert not msgfmt_faults(output)


def test_a_sentence_that_is_wrapped_over_lines_is_translated_whole_and_wrapped_again():
    text = 'msgid "The old man sees a small black\\ndog.\\n  -a    show all\\n"\nmsgstr ""\n'
    assert segments_of(text, "po") == ["The old man sees a small black dog.", "-a", "show all"]
    assert units(translated(text, "po"))[1].target == "THE OLD MAN SEES A\nSMALL BLACK DOG.\n  -A    SHOW ALL\n"


@pytest.mark.parametrize(
    ("flag", "source", "translation", "is_used"),
    [
        ("c-format", "%s has %d dogs", "%d Hunde hat %s", False),
        ("c-format", "%1$s has %2$d dogs", "%2$d Hunde hat %1$s", True),
        ("c-format", "%s has %d dogs", "%2$d Hunde hat %1$s", True),
        ("c-format", "%s has %d dogs", "%1$d Hunde hat %2$s", False),
        ("java-format", "{0,choice,0#no dog|1#a dog}", "{0,choice,0#kein Hund|1#ein Hund}", True),
        ("c-format", "%s has 5%% more", "5%% mehr hat %s", True),
        ("c-format", "%<PRIu64> dogs", "%<PRI> Hunde", False),
        ("python-format", "%(a)s sees %(b)s", "%(b)s sieht %(a)s", True),
        ("python-format", "%(a)d per cent", "%(a)d %", False),
        ("python-brace-format", "{a} sees {b}", "{b} sieht {a}", True),
        ("python-brace-format", "{a} sees it", "{a} sieht {", False),
        ("qt-format", "%1 sees %2.", "%2 sieht %1 an.", True),
        ("no-c-format", "ten per cent", "10 %", True),
    ],
)
def test_a_translation_that_would_break_a_format_string_is_left_out(flag, source, translation, is_used, caplog):
    output = translated(f'#, {flag}\nmsgid "{source}"\nmsgstr ""\n', "po", lambda _: translation)
    assert units(output)[1].target == (translation if is_used else "")
    assert ("1 units were left untranslated" in caplog.text) != is_used
    assert not msgfmt_faults(output)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (changed(PO, ('schläft."', "schläft.")), "line 23: this is not valid PO"),
        (changed(PO, ("Die Katze", 'Die "Katze"')), "line 23: this is not valid PO"),
        (changed(PO, ("msgctxt", "<<<<<<< HEAD\nmsgctxt")), "line 11: this is not valid PO"),
        (changed(PO, ("msgstr[1]", "msgstr[x]")), "line 20: this is not valid PO"),
        (PO[: PO.index('msgstr "Die')], "line 22: the entry has no msgstr"),
        (PO[: PO.index("msgstr[0]")], "line 15: the entry has no msgstr"),
        (changed(PO, ("Language: de", "Language: fr")), "line 1: the header says Language: fr"),
        ("A dog runs.\n", "line 1: this is not valid PO"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(text, message):
    with pytest.raises(UserError, match=f"file, {message}"):
        document(text, "po")


def test_unknown_plural_forms_are_asked_for_and_then_used():
    with pytest.raises(UserError, match="plural forms of shp are not known"):
        document(TEMPLATE, "po", "shp")
    filled = changed(TEMPLATE, ("Language: ", "Language: shp"), ("INTEGER", "1"), ("EXPRESSION", "0"))
    assert units(translated(filled, "po", target="shp"))[1].target.strings == ["%d DOGS"]


ODD_LAYOUT = r"""domain "kennel"
msgid "" msgstr "Language: de\nContent-Type: text/plain; charset=UTF-8\n"
msgid
"\aThe \x41" "pe in the caf\303\251"
msgstr ""
msgid "One \
dog" msgid_plural "Dogs" msgstr [0] "" msgstr [ 1 ] ""
"""


def test_whatever_msgfmt_accepts_is_read_as_it_reads_it(tmp_path):
    assert segments_of(ODD_LAYOUT, "po") == ["The Ape in the café", "One dog", "Dogs"]
    output = translated(ODD_LAYOUT, "po")
    assert not msgfmt_faults(output)
    subprocess.run(
        ["msgfmt", "-f", "-o", tmp_path / "a.mo", "-"], input=output.encode(), check=True, capture_output=True
    )
    with (tmp_path / "a.mo").open("rb") as file:
        compiled = gettext.GNUTranslations(file)
    assert compiled.gettext("\aThe Ape in the café") == "\aTHE APE IN THE CAFÉ"
    assert compiled.ngettext("One dog", "Dogs", 2) == "DOGS"


@pytest.mark.parametrize(
    ("target", "header", "forms"),
    [
        ("German", "de", 2),
        ("deu_Latn", "de", 2),
        ("zh-Hans", "zh_CN", 1),
        ("zho_Hant", "zh_TW", 1),
        ("sr-Latn", "sr@latin", 3),
    ],
)
def test_the_header_has_the_language_as_gettext_writes_it(target, header, forms):
    output = translated(TEMPLATE, "po", target=target)
    assert f'"Language: {header}\\n"' in output and f"nplurals={forms};" in output
    assert translated(output, "po", target=target) == output


def test_what_an_entry_declares_goes_with_its_segment_and_tells_it_from_its_twin():
    header = 'msgid ""\nmsgstr "X-Accelerator-Marker: ~\\n"\n'
    entries = '#, qt-format, fuzzy\nmsgctxt "verb"\nmsgid "Open"\nmsgstr ""\nmsgid "Open"\nmsgstr ""\n'
    assert [each.declared for each in document(header + entries, "po").segments] == [
        Declared("verb", "~", ("qt-format",)),
        Declared("", "~"),
    ]


def test_only_a_string_in_one_piece_may_have_its_placeholders_numbered():
    text = '#, c-format\nmsgid "%s and %s.\\nGo."\nmsgstr ""\n#, c-format\nmsgid "%s or %s.\\nSee %s."\nmsgstr ""\n'
    assert [each.declared.has_all_placeholders for each in document(text, "po").segments] == [True, False, False, False]


def test_comments_tell_a_reviewer_what_became_of_each_entry_and_none_of_it_is_trained_on(tmp_path):
    text = '# Mine.\n#: a.c:1\nmsgid "One"\nmsgstr ""\n\nmsgid "Two"\nmsgstr ""\n\nmsgid "Three"\nmsgstr ""\n\n'
    text += '#, max-length:3\nmsgid "Four"\nmsgstr ""\n'
    results = [
        Translation(
            Segment("Eins"), repairs=(Repair("inserted", "5"),), confidence=0.834, match=Match("a", "b", 0.926)
        ),
        Translation(Segment("Two"), repairs=(Repair("untranslated", "Two"),)),
        Translation(Segment("Drei"), confidence=0.2),
        Translation(Segment("Vier"), confidence=0.4, match=Match("Four", "Vier", 1.0)),
    ]
    output = document(text, "po").translated(results, min_confidence=0.5)
    assert output.endswith(
        "# Mine.\n# Lockstep: confidence 0.83, match 92%\n# Lockstep: repaired: inserted 5\n#: a.c:1\n#, fuzzy\n"
        'msgid "One"\nmsgstr "Eins"\n\n'
        '# Lockstep: not translated: no translation kept all that must stay\nmsgid "Two"\nmsgstr ""\n\n'
        '# Lockstep: not translated: its confidence of 0.20 is below 0.5\nmsgid "Three"\nmsgstr ""\n\n'
        "# Lockstep: confidence 0.40, match 100%\n# Lockstep: too long: 4 characters for a limit of 3\n"
        '#, fuzzy, max-length:3\nmsgid "Four"\nmsgstr "Vier"\n'
    )
    assert not msgfmt_faults(output)
    assert set(read(tmp_path / "de.po", output)) == {("", "")}
    assert "not translated" not in translated(output, "po")


def test_finished_entries_are_offered_to_the_memory_and_one_of_several_lines_is_recalled_whole():
    text = 'msgctxt "a"\nmsgid "Go.\\nNow.\\n"\nmsgstr "Geh jetzt\\nlos, bitte. Ja.\\nDanke.\\n"\n'
    text += '\nmsgid "Go.\\nNow.\\n"\nmsgstr ""\n'
    text += '\nmsgid "Dog"\nmsgstr "Hund"\n\n#, fuzzy\nmsgid "Cat"\nmsgstr "Maus"\n'
    opened = document(text, "po")
    memory = {source.text: target for source, target in opened.finished}
    assert memory["Dog"].text == "Hund" and "Cat" not in memory and opened.finished[0][0].declared.context == "a"
    opened.recall(lambda whole: Translation(memory[whole.text]) if whole.text in memory else None)
    assert not opened.segments and len(opened.recalled) == 1
    first, second = units(opened.translated([]))[1:3]
    assert second.target == first.target


def test_an_exact_match_keeps_the_layout_that_its_translator_chose():
    found = Translation(Segment("Ein Hund da"), match=Match("A dog\n", "Ein   Hund\nda\n", 1.0))
    output = document('msgid " A dog\\n"\nmsgstr ""\n', "po").translated([found])
    assert units(output)[1].target == " Ein   Hund\nda\n"


def test_credits_and_a_key_among_sentences_are_left_alone():
    text = "".join(
        f'msgid "{each}"\nmsgstr ""\n\n' for each in ["translator-credits", "table.row.delete", "A dog", "A cat"]
    )
    output = translated(text, "po")
    assert [unit.target for unit in units(output)[1:]] == ["", "", "A DOG", "A CAT"]
    assert output.count("# Lockstep: not translated: this is a key") == 1


@pytest.mark.parametrize(
    "keys",
    [
        ("menu.open", "menu.quit"),
        ("MENU_OPEN", "MENU_QUIT"),
        ("openFile", "quit"),
        ("MenuOpen", "Menu_Quit"),
        ("qT7+xB", "a9xk2P"),
    ],
)
def test_a_catalogue_of_keys_is_translated_from_that_of_the_source_language(keys):
    entries = 'msgid "{}"\nmsgstr "{}"\n\nmsgid "{}"\nmsgstr "{}"\n'
    with pytest.raises(UserError, match=r"line 1: the sources are keys.*Give the catalogue that has the en text"):
        document(entries.format(keys[0], "", keys[1], ""), "po")
    english = 'msgid ""\nmsgstr "Language: en\\n"\n\n' + entries.format(keys[0], "Open it", keys[1], "Quit")
    header, *others = units(translated(english, "po"))
    assert "Language: de" in header.target
    assert [(each.source, each.target, each.isfuzzy()) for each in others] == [
        (keys[0], "OPEN IT", True),
        (keys[1], "QUIT", True),
    ]


@pytest.mark.parametrize(
    ("source", "segments"),
    [
        (
            r"{n, plural,\n  one {A dog}\n  other {Dogs}\n}\nGo.",
            ["{n, plural,\n  one {A dog}\n  other {Dogs}\n}", "Go."],
        ),
        (r"{ $n ->\n  [one] A dog\n *[other] Dogs\n}", ["{ $n ->\n  [one] A dog\n *[other] Dogs\n}"]),
        (r"<style>\na { b: c }\n</style><p>A <a\n href=x>dog</a> runs</p><p>Go</p>", ["A ‹1›dog‹/1› runs", "Go"]),
        ("Give <address> and <option>", ["Give <address> and <option>"]),
        (r"A \033[1mdog\033[0m runs\rGo", ["A ‹1/›dog‹2/› runs", "Go"]),
    ],
)
def test_a_string_is_cut_at_its_structure_and_never_within_a_message(source, segments):
    assert segments_of(f'msgid "{source}"\nmsgstr ""\n', "po") == segments
