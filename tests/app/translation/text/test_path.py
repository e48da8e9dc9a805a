import re

import pytest

from app.translation.results import Repair
from app.translation.translator import UNREADABLE
from data_gen.text.segment import Declared, Segment
from tests.fake_models import WordByWord, n_best, text_path, translated


def replacing(old, new):
    return WordByWord(lambda text: text.replace(old, new))


def backwards():
    return WordByWord(lambda text: " ".join(text.split()[::-1]))


@pytest.mark.parametrize(
    ("language", "line", "sentences"),
    [
        ("en", "Dr. Smith runs, e.g. now. Two men cook!", ["Dr. Smith runs, e.g. now.", "Two men cook!"]),
        ("en", '"It runs. It sees."', ["It runs.", "It sees."]),
        ("en", '"Stop!" he said. See file.txt now.', ['"Stop!" he said.', "See John now."]),
        ("en", "<b>It runs.</b> It sees.<p>Title</p>- Item 🙂", ["It runs.", "It sees.", "Title", "Item"]),
        ("en", "It runs<br>fast<br>It sees\n\nMore\nof it", ["It runs fast", "It sees", "More of it"]),
        ("de-AT", "Er ist der 2. Sieger. Gut.", ["Er ist der 2. Sieger.", "Gut."]),
        ("zh", "狗在跑。两个人在做饭！", ["狗在跑。", "两个人在做饭！"]),
        ("hi", "कुत्ता दौड़ता है। दो आदमी।", ["कुत्ता दौड़ता है।", "दो आदमी।"]),
    ],
)
def test_the_model_reads_one_sentence_at_a_time(language, line, sentences):
    best = translated(line, model := WordByWord(words={}), source_lang=language, target_lang=language)
    assert (model.read, best.sentences) == (sentences, len(sentences))
    assert best.text == line.replace("More\n", "More ")


def test_sentences_are_joined_by_their_own_white_space():
    assert translated(" A dog runs.  Men cook.\tA cat.\r").text == "Ein Hund rennt.  Männer kochen.\tEin Katze."


def test_a_space_follows_a_sentence_only_in_a_script_that_has_spaces():
    model = WordByWord(words={"狗": "Dog", "猫": "Cat", "。": ".", "dog": "狗", "cat": "猫", ".": "。"})
    assert translated("狗。猫。", model, source_lang="zh", target_lang="en").text == "Dog. Cat."
    assert translated("Dog. Cat.", model, target_lang="zh").text == "狗。猫。"


@pytest.mark.parametrize(
    ("options", "read"),
    [
        ({"split_sentences": False}, ["A dog. A cat."]),
        ({"protect": False}, ["A <b>dog</b>.", "A c\xadat."]),
        ({"protect": False, "split_sentences": False}, ["A <b>dog</b>. A c\xadat."]),
    ],
)
def test_each_half_of_the_path_can_be_turned_off(options, read):
    translated("A <b>dog</b>. A c\xadat.", model := WordByWord(), **options)
    assert model.read == read


@pytest.mark.parametrize(
    "line", ["42", "---", "%s: %d", "https://example.com/a", "a@b.org", "🇩🇪 👍🏽", "<hr/>", "`ls -l`"]
)
def test_a_line_without_words_never_reaches_the_model(line):
    assert (translated(line, model := WordByWord()).text, model.read) == (line, [])


@pytest.mark.parametrize("line", ["\xa0", "\u200b", "\ufeff \u2060\u3000", "\u200d\u200e"])
def test_an_invisible_line_is_blank(line):
    assert translated(line).text == ""


@pytest.mark.parametrize("line", ["a d\xadog café", "a\xa0dog cafe\u0301", "\u200ea d\u200bo\u200dg caf&eacute;"])
def test_a_line_with_invisible_differences_is_translated_as_the_clean_one(line):
    assert translated(line).text == "ein Hund Lokal"


def test_a_joiner_that_spells_a_persian_word_is_kept():
    assert translated("می\u200cدود", source_lang="fa").text == "می\u200cدود"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A WHITE DOG SEES %s AT http://a.org/b.", "EIN WEIẞER HUND SIEHT %s AT http://a.org/b."),
        ("A BLACK dog sees NATO.", "Ein BLACK Hund sieht NATO."),
        ("A Black Dog Runs", "Ein schwarzer Hund rennt"),
        ("A DOG RUNS. Men cook.", "EIN HUND RENNT. Männer kochen."),
    ],
)
def test_capitals_are_translated_as_ordinary_words(line, expected):
    assert translated(line).text == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%s sees a dog.", "%s sieht ein Hund."),
        ("%(who)s has %(n)d dogs, %.1f%% black", "%(who)s hat %(n)d Hunde, %.1f%% schwarzer"),
        ("the dog sees https://a.org/x?y=1, bob@a.org.", "der Hund sieht https://a.org/x?y=1, bob@a.org."),
        ('a <a href="/x">black <i>dog</i></a> runs', 'ein <a href="/x">schwarzer <i>Hund</i></a> rennt'),
        ("<b>A dog runs. Two men</b> cook.", "<b>Ein Hund rennt. Zwei Männer</b> kochen."),
        ("a dog 🐶 runs&nbsp;with a cat &amp; <x1/>", "ein Hund 🐶 rennt&nbsp;mit ein Katze &amp; <x1/>"),
        ("File: ${name}", "Datei: ${name}"),
        ("dogs run 20%off", "Hunde rennen 20%off"),
        ("the <code>black dog</code> runs", "der <code>black dog</code> rennt"),
        (
            "man has {n, plural, =0 {no dogs} one { # dog} other {{g, select, x {# <b>dogs</b>} other {}}}}.",
            "Mann hat {n, plural, =0 {keine Hunde} one { # Hund} other {{g, select, x {# <b>Hunde</b>} other {}}}}.",
        ),
    ],
)
def test_spans_come_out_where_they_belong(line, expected):
    best = translated(line)
    assert (best.text, best.repairs) == (expected, ())


def test_tags_and_named_placeholders_move_with_their_words():
    assert translated("{a} sees <b>black dogs</b> <i>run</i>", backwards()).text == (
        "<i>rennen</i> <b>Hunde schwarzer</b> sieht {a}"
    )


def test_placeholders_that_the_model_turns_round_are_never_forced_back():
    best = translated("%s sees %s", backwards())
    assert (best.text, best.failed) == ("%s sees %s", True)


@pytest.mark.parametrize(("model", "expected"), [(backwards, "%2$d sieht %1$s"), (WordByWord, "%s sieht %d")])
def test_placeholders_are_numbered_if_they_change_places_in_a_format_that_allows_it(model, expected):
    source = Segment("%s sees %d", declared=Declared(syntaxes=("c-format",), has_all_placeholders=True))
    ((best,),) = text_path().translate(model(), [source])
    assert (best.text.text, best.repairs) == (expected, ())


def test_a_number_may_take_the_separators_of_the_target_language():
    best = translated("a man has 1,234.5 dogs", model := replacing("1,234.5", "1.234,5"))
    assert (best.text, best.repairs, len(model.read)) == ("ein Mann hat 1.234,5 Hunde", (), 1)


@pytest.mark.parametrize("wrong", ["314", "31,7", "3170", "viele", ""])
def test_a_number_that_the_model_changes_is_put_right(wrong):
    assert translated("a man has 317 dogs", replacing("317", wrong)).text == "ein Mann hat 317 Hunde"


@pytest.mark.parametrize(
    ("written", "repair"), [("9", Repair("replaced", "317")), ("", Repair("inserted", "317"))], ids=["wrong", "lost"]
)
def test_a_model_that_copies_no_number_is_repaired(written, repair):
    model = WordByWord(lambda text: " ".join(written if word.isdecimal() else word for word in text.split()))
    best = translated("a man has 317 dogs", model)
    assert (best.text, best.repairs) == ("ein Mann hat 317 Hunde", (repair,))


@pytest.mark.parametrize(
    ("languages", "line", "written", "is_right"),
    [
        (("en", "zh"), "3.5 million", "350万", True),
        (("en", "zh"), "3.5 million", "35万", False),
        (("zh", "de"), "3万", "30.000", True),
        (("zh", "en"), "1.2亿", "120 million", True),
        (("zh", "en"), "1.2亿", "12 million", False),
        (("en", "tr"), "50% off", "%50 indirim", True),
        (("en", "de"), "a 5% share", "ein 5 %-Anteil", True),
        (("fr", "en"), "1 234,5 euros", "1,234.5 euros", True),
        (("en", "ar"), "317 dogs", "٣١٧ كلب", True),
    ],
)
def test_each_language_may_write_the_same_amount_in_its_own_way(languages, line, written, is_right):
    best = translated(line, WordByWord(lambda _: written), source_lang=languages[0], target_lang=languages[1])
    assert (best.text == written, not best.repairs) == (is_right, is_right)


def test_a_number_that_translates_a_word_stays():
    assert translated("two men see 317", WordByWord(words={"two": "2"})).text == "2 men see 317"


@pytest.mark.parametrize("junk", ["%", "%d", "{", "<i>", "🙂", "www.spam.com"])
def test_what_would_read_as_a_new_span_is_removed(junk):
    best = translated("%s sees dogs", replacing("Hunde", f"{junk} Hunde"))
    assert (best.text, best.repairs) == ("%s sieht Hunde", (Repair("removed", junk),))


def test_a_per_cent_sign_is_removed_from_every_sentence_of_a_format_string():
    assert translated("Some percent run. %s", WordByWord(words={"percent": "%"})).text == "Some run. %s"


def test_an_apostrophe_does_not_escape_a_brace_of_an_icu_message():
    model = WordByWord(lambda text: text.replace("der ", "l'"))
    assert translated("the {n, plural, other {the #}}", model).text == "l’{n, plural, other {l’#}}"


def test_a_very_long_sentence_is_cut_and_keeps_every_word():
    best = translated(" ".join(f"DOG{letter} RUNS{letter}" for letter in "ABCDE" * 90), model := WordByWord())
    assert len(best.text.split()) == 900 and best.pieces == len(model.read) == 5


def test_a_per_cent_sign_stays_where_there_is_no_format():
    assert translated("50 percent run", WordByWord(words={"percent": "%"})).text == "50 % run"


@pytest.mark.parametrize(
    ("loop", "once"), [("im Park " * 9 + "Hund", "im Park Hund"), ("Hundundundundund", "Hund"), ("狗狗狗狗狗狗", "狗")]
)
def test_a_loop_is_shortened_and_reported(loop, once):
    best = translated("a dog", replacing("Hund", loop))
    assert (best.text, [repair.kind for repair in best.repairs]) == (f"ein {once}", ["loop"])


def test_a_source_that_repeats_itself_may_be_translated_so():
    assert translated("Run, run, run, run!").text == "Rennen, rennen, rennen, rennen!"


def test_progress_adds_up_to_the_number_of_lines():
    done = []
    n_best(["A dog. A cat.", "", "%s runs"], advance=done.append)
    assert sum(done) == pytest.approx(3)


@pytest.mark.parametrize(
    ("line", "old", "new", "kept"),
    [
        ("a dog runs at 5 pm", "5 pm", "17 Uhr", True),
        ("a dog runs at 3:30 p.m. now", "3:30 p.m.", "15:30 Uhr", True),
        ("a dog runs on 03/04/2020", "03/04/2020", "4.3.2020", True),
        ("a man has 2 billion", "2 billion", "2.000 Millionen", True),
        ("a man has 2 billion", "2 billion", "2 Milliarden", True),
        ("a man has 2 billion", "2 billion", "2 Billionen", False),
        ("a dog runs at 5 pm", "5 pm", "18 Uhr", False),
        ("a dog runs at 5 am", "5 am", "17 Uhr", False),
    ],
)
def test_other_digits_stay_only_for_the_same_value_and_any_change_is_listed(line, old, new, kept):
    best = translated(line, replacing(old, new))
    assert (new in best.text, not best.repairs) == (kept, kept)


def test_a_number_that_the_target_language_would_misread_takes_its_separators():
    assert translated("a man has 1,500 dogs", WordByWord()).text == "ein Mann hat 1.500 Hunde"
    assert translated("a man has 3.5 dogs", WordByWord()).text == "ein Mann hat 3.5 Hunde"


def test_three_short_words_in_a_row_are_no_loop():
    assert translated("a man", replacing("ein", "die, die die")).text == "die, die die Mann"
    assert translated("a man", replacing("ein", "die die die die")).text == "die Mann"


def test_prose_between_backticks_or_braces_is_translated():
    assert "Katze" in translated("the dog`s ball and the cat`s toy", WordByWord()).text
    assert (
        translated("a dog runs {the cat sees a man}", WordByWord()).text == "ein Hund rennt {der Katze sieht ein Mann}"
    )


@pytest.mark.parametrize("lost", ["(", ")", "()"])
def test_a_pair_of_brackets_that_the_model_breaks_is_put_back(lost):
    model = WordByWord(lambda text: text.translate(dict.fromkeys(map(ord, lost))))
    best = translated("the dog has %(a)s (a cat has %(b)s).", model)
    assert (best.text, best.repairs[-1]) == ("der Hund hat %(a)s (ein Katze hat %(b)s).", Repair("inserted", "()"))


@pytest.mark.parametrize(
    ("line", "old", "new", "expected"),
    [
        ("a dog [a cat] runs (two men)", "]", "", "ein Hund [ein Katze] rennt (zwei Männer)"),
        ("a dog runs", "rennt", "(rennt", "ein Hund rennt"),
        ("a dog (a cat) runs", " (ein Katze)", ", ein Katze,", "ein Hund, ein Katze, rennt"),
        ("%d file(s) run", "(s)", "en", "%d Dateien rennen"),
        ("a) a dog runs :)", "Hund", "Hund", "ein) ein Hund rennt :)"),
    ],
)
def test_brackets_are_mended_only_where_a_pair_is_broken(line, old, new, expected):
    assert translated(line, replacing(old, new)).text == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("the dog runs with a<b and x c>d", "der Hund rennt mit a<b und x c>d"),
        ("dog<cat and a man>dogs", "Hund<Katze und ein Mann>Hunde"),
        ("f(x)<cat, dog>0", "f(x)<Katze, Hund>0"),
        ('a dog<span class="dog" hidden> runs</span>', 'ein Hund <span class="dog" hidden>rennt</span>'),
        ("a dog<video controls>", "ein Hund<video controls>"),
    ],
)
def test_a_comparison_is_no_tag(line, expected):
    assert translated(line).text == expected


@pytest.mark.parametrize("copies_small_numbers", [False, True])
def test_a_repaired_number_keeps_the_ending_that_the_model_gave_it(copies_small_numbers):
    def edit(text):
        return re.sub(r"\d{4}" if copies_small_numbers else r"\d+", "1980", re.sub(r"(?<=\d)s", "er", text))

    assert translated("a dog runs the 1990s", WordByWord(edit)).text == "ein Hund rennt der 1990er"


def test_a_stand_in_is_a_word_that_the_model_can_read():
    model = WordByWord()
    model.tokens = lambda text: UNREADABLE if "o" in text or text.isdecimal() else 1
    assert translated("%s sees a cat", model).text == "%s sieht ein Katze"
    assert "o" not in model.read[0]
