import pytest
from translate.storage import pypo

from data_gen.base.errors import UserError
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
