"""Strings as programs have them, through a model that spoils every word that it is shown."""

import re

import pytest

from app.config.decoding import TextOptions
from app.translation.results import Match, Repair
from app.translation.translator import UNREADABLE
from data_gen.base.errors import UserError
from data_gen.text.accelerators import Accelerator, put, without_accelerators
from data_gen.text.segment import Declared, Segment
from tests.fake_models import WordByWord, n_best, text_path, translated


def spoiling():
    return WordByWord(lambda text: re.sub(r"\b[a-z]+\b|\b[A-Z]{2,}\b", "wort", text), words={}, taught=True)


def declared(line, model=None, **declarations):
    ((best,),) = text_path().translate(model or WordByWord(), [Segment(line, declared=Declared(**declarations))])
    return best.text.text


@pytest.mark.parametrize(
    "span",
    [
        *("%PRODUCTNAME", "$name$", "#lib#", ":min", "$t(menu.open)", "$(ARG1)", "$1", "''{0}''", "@name", "!count"),
        *("%name%", "%#@files@", "%<PRIu64>", "%<%s%>", "%'d", "[X7X]", "[[name]]", "__name__", "#{user}", "~A"),
        *("--force", "-o", "--output=file", "/etc/sample/a.conf", "~/x", "config.yaml", "*.png", "snake_case", "R&D"),
        *("open()", "sha256", "UTF-8", "DELETE", "NOT NULL", "camelCase", ":ref:`a-table`", "``page``", ":thumbsup:"),
        *(
            "שלום",
            "東京",
            "Иванов",
            "\u2068%s\u2069",
            '[gallery size="large"]',
            "'%s'",
            "refs/heads/main",
            "[[Main page]]",
            "<%= name %>",
            "<=",
            "$2:$3",
            "bisect--helper",
            "ALTER TABLE ... DROP",
            "semget(%1$d, %2$d)",
            "%,d",
            "%,.2f",
            "<%s>",
            "#123",
            "'{'",
            "[name ...]",
        ),
    ],
)
def test_what_is_not_a_word_comes_out_once_and_unchanged(span):
    best = translated(f"see {span} now.", spoiling())
    assert (best.text, best.failed) == (f"wort {span} wort.", False)


@pytest.mark.parametrize("taught", [False, True])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "the [black dog](../a_dog.md) sees ![a cat](cat.png)",
            "der [schwarzer Hund](../a_dog.md) sieht ![ein Katze](cat.png)",
        ),
        ("## the **black dog** sees *no* cat", "## der **schwarzer Hund** sieht *keine* Katze"),
        ("the `black dog <https://a.org/dog>`_ runs::", "der `schwarzer Hund <https://a.org/dog>`_ rennt::"),
        ("the [X4X]dog[X9X] runs", "der [X4X]Hund[X9X] rennt"),
        ("{0} No dogs|{1} A dog|[2,*] :count dogs", "{0} Keine Hunde|{1} Ein Hund|[2,*] :count Hunde"),
        ("{0,choice,0#no dogs|1#a dog|1<{0} dogs}", "{0,choice,0#keine Hunde|1#ein Hund|1<{0} Hunde}"),
        ("{n, plural,\n  one {a dog}\n  other {# dogs}\n}", "{n, plural,\n  one {ein Hund}\n  other {# Hunde}\n}"),
        ("{ $n ->\n  [one] a dog\n *[other] { $n } dogs\n}", "{ $n ->\n  [one] ein Hund\n *[other] { $n } Hunde\n}"),
        ("{a, select, x {" * 9 + "a dog" + "}}" * 9, "{a, select, x {" * 9 + "ein Hund" + "}}" * 9),
        ("the [b]black[/b] [color=red]dog[/color] runs", "der [b]schwarzer[/b] [color=red]Hund[/color] rennt"),
        ("the \x1b[1mblack\x1b[0m dog", "der \x1b[1mschwarzer\x1b[0m Hund"),
        ("a {size}-dog runs", "ein {size}-Hund rennt"),
        (r"the dog\'s cat sees %s", r"der Hund\'s Katze sieht %s"),
        ("the dog and/or cat, e.g. a dog-cat", "der Hund und/or Katze, e.g. ein Hund-Katze"),
    ],
)
def test_markup_and_branches_stay_around_translated_words(line, expected, taught):
    best = translated(line, WordByWord(taught=taught))
    assert (best.text, best.repairs) == (expected, ())


def test_a_taught_model_reads_tags_and_placeholders_and_is_asked_once():
    best = translated('{who} sees <em>a dog</em> and <a href="x">a cat</a>.', model := WordByWord(taught=True))
    assert model.read == ["%1 sees <span>a dog</span> and <a>a cat</a>."]
    assert best.text == '{who} sieht <em>ein Hund</em> und <a href="x">ein Katze</a>.'


def test_a_match_is_shown_with_the_same_stand_ins_and_its_line_stays_whole():
    match, model = Match("{a} sees {b}. A cat.", "{b} sieht {a}. Eine Katze.", 0.8), WordByWord(taught=True)
    ((best,),) = n_best(["{a} sees {b}. A dog."], model, matches=[match])
    assert (model.read, model.matches, best.match) == (["%1 sees %2. A dog."], ["%2 sieht %1. Eine Katze."], match)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *(("_Dog", "_Hund"), ("Do&g...", "&Hund..."), ("~Cat", "~Katze"), ("Ca_t:", "_Katze:")),
        *(("A bl_ack dog", "_Ein schwarzer Hund"), ("A _man runs", "Ein _Mann rennt"), ("%s Do_g", "%s _Hund")),
        *(("Dog && cat", "Hund && Katze"), ("Dog & cat", "Hund & Katze"), ("The dog_cat", "Der dog_cat")),
    ],
)
def test_an_accelerator_is_taken_out_and_put_back_once(line, expected):
    assert translated(line).text == expected


def test_a_declaration_or_the_flag_decides_what_an_accelerator_is():
    assert declared("dog&s run with a cat.", accelerator="&") == "&Hunde rennen mit ein Katze."
    names = "LC_ALL, user_id, a_b.xml, g_spawn(), --log_level, x86_64, jo_do@a.org"
    assert declared(f"the {names} and _Dog", accelerator="_") == f"_der {names} und Hund"
    assert declared("AT&T runs", accelerator="&") == "AT&T rennt"
    assert declared("_Dog", accelerator="") == translated("_Dog", accelerator="none").text == "_Dog"
    assert translated("a d^og", accelerator="^").text == "^ein Hund"


def test_a_script_without_keys_gets_the_accelerator_in_brackets():
    assert put("打开...", Accelerator("_", "o")) == "打开(_O)..."


def test_training_pairs_lose_their_accelerators_and_keep_their_identifiers():
    assert without_accelerators("Fit h_eight", "Höh_e anpassen") == ("Fit height", "Höhe anpassen")
    assert without_accelerators("Open", "打开(_O)") == ("Open", "打开")
    assert without_accelerators("Set user_id", "user_id setzen") == ("Set user_id", "user_id setzen")


def test_a_user_or_a_catalogue_may_add_a_kind_of_placeholder():
    assert translated("a §black dog§ runs", placeholder=("§[^§]*§",)).text == "ein §black dog§ rennt"
    assert declared("a ~10:@a runs", spoiling(), syntaxes=("lisp-format",)) == "wort ~10:@a wort"


@pytest.mark.parametrize("flags", [{"placeholder": ("(",)}, {"placeholder": ("a*",)}, {"accelerator": "ab"}])
def test_a_bad_pattern_or_mark_is_refused(flags):
    with pytest.raises(UserError, match=f"--{next(iter(flags))}="):
        TextOptions(**flags).check()


@pytest.mark.parametrize(
    ("line", "lost", "expected"),
    [
        ('"A dog runs."', '"', '"Ein Hund rennt."'),
        ('a "black" dog runs', '"', 'ein "schwarzer" Hund rennt'),
        ("A dog (a cat runs. Two men) cook.", "[()]", "Ein Hund (ein Katze rennt. Zwei Männer) kochen."),
    ],
)
def test_quotes_and_brackets_pair_on_the_whole_line(line, lost, expected):
    assert translated(line, WordByWord(lambda text: re.sub(lost, "", text))).text == expected


@pytest.mark.parametrize(
    ("languages", "line", "written", "expected"),
    [
        (("en", "es-MX"), "has 1,500 dogs", "1.500", "1,500"),
        (("es", "bzd"), "has 1.500 dogs", "1.500", r"1\.500"),
        (("en", "es"), "has 1,500 dogs", "1,500", "1.500"),
        (("en", "de-CH"), "has 1,500 dogs", "1,500", "1['’]500"),
        (("en", "de"), "version 2.100 runs", "2,100", r"2\.100"),
        (("en", "de"), "CPython 3.7, 3.8 runs", "3.7, 3,8", r"3\.7, 3\.8"),
        (("en-GB", "en-US"), "runs 03/04/2020 now", "03/04/2020", "04/03/2020"),
        (("en", "de"), "has -5 dogs", "5", "-5"),
        (("en", "de"), "has 5 dogs", "-5", "5"),
        (("en", "zh"), "has 3 million dogs", "30亿", "3,000,000"),
        (("en-GB", "de"), "runs 03/04/2020 now", "4.3.2020", "03/04/2020"),
        (("en-GB", "de"), "runs 03/04/2020 now", "3.4.2020", r"3\.4\.2020"),
    ],
)
def test_a_number_keeps_its_value_in_the_target_locale(languages, line, written, expected):
    model = WordByWord(lambda text: text.replace(" ".join(line.split()[1:-1]), written), words={})
    best = translated(line, model, source_lang=languages[0], target_lang=languages[1])
    assert re.fullmatch(rf"\w+ {expected} \w+", best.text), best


def test_a_term_drops_no_word_and_is_spelt_as_part_of_its_compound(tmp_path):
    (file := tmp_path / "terms.tsv").write_text("style\tVorlage\n")
    model = WordByWord(lambda text: text.replace("frame style", "Rahmenstil").replace("frame V", "RahmenV"))
    assert translated("a frame style", model, glossary=str(file)).text == "ein Rahmenvorlage"


def test_a_capital_that_the_vocabulary_lacks_is_put_back_and_reported():
    model = WordByWord(lambda _: "\ufffdl ist teuer")
    model.tokens = lambda text: UNREADABLE if "Ö" in text else 1
    best = translated("Oil costs much", model)
    assert (best.text, best.repairs) == ("Öl ist teuer", (Repair("inserted", "Ö"),))


def test_a_translation_that_has_only_its_placeholder_left_fails():
    assert translated("Hello %s, the table is empty.", WordByWord(lambda _: ".")).failed


def test_an_entity_that_the_model_writes_is_the_symbol_that_it_read():
    assert translated("dog &amp; cat", WordByWord(lambda text: text.replace("&", "&amp;"))).text == "Hund &amp; Katze"


def test_a_word_that_lost_a_letter_fails_its_line():
    best = translated("a dog runs", WordByWord(lambda text: text.replace("H", "\ufffd")))
    assert (best.text, best.failed) == ("a dog runs", True)
