import logging

import pytest

from app.translation.results import Repair
from data_gen.base.errors import UserError
from tests.fake_models import WordByWord, text_path, translated

TBX_2 = """<?xml version="1.0"?><!DOCTYPE martif SYSTEM "TBXcoreStructV02.dtd"><martif><text><body>
<termEntry><langSet xml:lang="fr"><tig><term>chien</term></tig></langSet>
<langSet xml:lang="de-DE">
<tig><term>Hund</term><termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
<ntig><termGrp><term>Köter</term></termGrp></ntig></langSet>
<langSet xml:lang="en-US"><tig><term>hound</term></tig><tig><term>dog</term></tig></langSet></termEntry>
<termEntry><langSet xml:lang="en"><tig><term>cat</term></tig></langSet></termEntry></body></text></martif>"""
TBX_3 = """<tbx xmlns="urn:iso:std:iso:30042:ed-2"><text><body><conceptEntry id="1">
<langSec xml:lang="en"><termSec><term>dog</term></termSec></langSec>
<langSec xml:lang="de"><termSec><term>Wauwau</term></termSec>
<termSec><term>Köter</term><termNote type="administrativeStatus">preferredTerm-admn-sts</termNote></termSec></langSec>
</conceptEntry></body></text></tbx>"""


@pytest.fixture
def glossary(tmp_path):
    def write(content, name="terms.tsv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("terms.tsv", "dog\tKöter\n", "utf-8"),
        ("terms.txt", "dog \tKo\u0308ter\r\n\r\nfish\tFisch\r\n", "utf-16"),
        ("terms.csv", 'German;Note;English\nKöter;"rude; rare";dog\n', "utf-8-sig"),
        ("terms.tsv", "\x1b[32mdog\x1b[0m\tKöter\n", "utf-8"),
        ("terms.csv", "Term,Translation\ndog,Köter\n", "utf-8"),
        ("terms.csv", "Comment,Translation,Term\nrude,Köter,dog\n", "utf-8"),
        ("terms.txt", TBX_3, "utf-8"),
        ("terms.csv", "source,target\ndog,Köter", "utf-8"),
        ("terms.tbx", TBX_2, "utf-8-sig"),
        ("terms.tbx", TBX_3, "utf-16"),
    ],
)
def test_every_format_gives_the_same_term(glossary, name, content, encoding):
    assert (
        translated("a dog sees a cat", glossary=glossary(content, name, encoding)).text == "ein Köter sieht ein Katze"
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a black dog sees a <b>Dog</b>", "ein Rappe sieht ein <b>Köter</b>"),
        ("the dogs run", "der Hunde rennen"),
        ("A DOG RUNS", "EIN KÖTER RENNT"),
        ("Apple sees a apple", "Apple Inc. sieht ein apple"),
        ("Save", "Sichern"),
        ("a man has 2FA", "ein Mann hat Zweitfaktor"),
    ],
)
def test_the_longest_whole_term_is_used_in_the_case_of_its_sentence(glossary, line, expected):
    file = glossary("dog\tKöter\nblack dog\tRappe\nApple\tApple Inc.\nsave\tsichern\n2FA\tZweitfaktor\n")
    assert translated(line, glossary=file).text == expected


def test_columns_that_may_be_swapped_are_refused_and_the_first_term_is_shown(glossary, caplog):
    caplog.set_level(logging.INFO)
    with pytest.raises(UserError, match="--columns=glossary:2,1"):
        text_path(glossary=glossary("Köter\tdog\n", "terms.de-en.tsv"))
    text_path(glossary=glossary("Köter\tdog\n"))
    assert "1 terms from en to de, the first Köter -> dog" in caplog.text


def test_a_term_that_the_model_inflects_is_left_as_it_is(glossary):
    best = translated("a black dog", model := WordByWord(), glossary=glossary("black\tschwarz\n"))
    assert (best.text, best.repairs, model.read) == ("ein schwarzer Hund", (), ["a black dog"])


def test_a_term_that_the_model_will_not_write_replaces_its_own_word(glossary):
    model = WordByWord(lambda text: text.replace("Köter", "Hund"))
    best = translated("a dog runs", model, glossary=glossary("dog\tKöter\n"))
    assert (best.text, best.repairs) == ("ein Köter rennt", (Repair("replaced", "Köter"),))


def test_a_term_is_found_in_a_script_without_spaces(glossary):
    assert translated("小狗在跑", source_lang="zh", glossary=glossary("小狗\tWelpe\n")).text == "Welpe在跑"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("terms.tsv", "dog\tHund\ncat\t\nman\tMann\n", "line 2"),
        ("terms.tsv", "dog\tHund\nman\tMann\n%s cats\tKatzen\n", "line 3: .* placeholder"),
        ("terms.tsv", "", "no terms from en to de"),
        ("terms.tsv", "dog\ncat\n", "one column"),
        ("terms.tbx", TBX_3[:-9], "line 5: not valid XML"),
        ("terms.tbx", TBX_3.replace('"de"', '"fr"'), "no terms from en to de"),
    ],
)
def test_a_bad_glossary_is_explained(glossary, name, content, message):
    with pytest.raises(UserError, match=message):
        text_path(glossary=glossary(content, name))
