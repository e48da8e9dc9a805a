import pytest

from data_gen.base.errors import UserError
from tests.data_gen import formats
from tests.data_gen.formats import dev_set, outcome, saved
from tests.data_gen.samples import build, make_pairs, read

PAIRS = [("Yes, please.", "Ja, bitte."), ("A dog", "Ein Hund"), ("Big; old", "Groß; alt")]
SKIPPED = ("", "")


def rows(template):
    return "".join(template.format(*pair) for pair in PAIRS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.tsv", rows("{}\t{}\n")),
        ("unknown.txt", rows("{}\t{}\r\n\r\n")),
        ("tabs.csv", rows("{}\t{}\n")),
        ("swapped.tsv", "DE\tEn\n" + rows("{1}\t{0}\n")),
        ("regions.tsv", "id\tde_AT\ten-US\tnote\n" + rows("7\t{1}\t{0}\t\n")),
        ("names.CSV", "Deutsch,English (UK)\r\n" + rows('"{1}","{0}"\r\n')),
        ("spaced.csv", "en , de\n" + rows('"{}" , "{}"\n')),
        ("generic.csv", "source_id,source_lang,Target,Source text\n" + rows('1,en,"{1}","{0}"\n')),
        ("roles.csv", "source_de,target (English)\n" + rows('"{1}","{0}"\n')),
        ("semicolons.csv", rows('"{}";"{}"\n;\n')),
        ("declared.csv", "sep=|\n" + rows("{}|{}\n")),
        ("spaced.csv", "en , de\n" + rows('"{}", "{}"\n')),
        ("pandas.csv", "0,1\n" + rows('"{}","{}"\n')),
        ("commas.txt", rows('"{}","{}"\n')),
        ("margins.csv", rows(',"{}","{}",,\n')),
        ("quoted.tsv", rows('"{}"\t"{}"\n')),
        ("joined.tsv", rows("\ufeffen\tde\n{}\t{}\n")),
        ("excel.txt", ("en\tde\r\n" + rows("{}\t{}\r\n")).encode("utf-16")),
    ],
    ids=lambda value: value if "." in str(value)[-4:] else "",
)
def test_a_table_as_people_write_it_gives_the_same_pairs(tmp_path, name, content):
    assert read(tmp_path / name, content) == PAIRS


def test_commas_in_the_text_do_not_hide_semicolons(tmp_path):
    assert read(tmp_path / "c.csv", "Yes, sir;Jawohl\nHi, Tom;Hallo\n") == [
        ("Yes, sir", "Jawohl"),
        ("Hi, Tom", "Hallo"),
    ]


@pytest.mark.parametrize("top", ["My corpus\n", "My corpus\t\n\t\n", "My corpus\t\nen\tde\n", "Made\t2020\nen\tde\n"])
def test_a_title_is_skipped(tmp_path, top):
    assert read(tmp_path / "c.tsv", top + rows("{}\t{}\n")) == [SKIPPED, *PAIRS]


@pytest.mark.parametrize(("titles", "header"), [(1, "German,English"), (3, "de,en")])
def test_titles_that_look_like_pairs_do_not_hide_the_header(tmp_path, titles, header):
    content = "My corpus, version 2\n" * titles + f"{header}\n" + rows('"{1}","{0}"\n')
    assert read(tmp_path / "c.csv", content) == [SKIPPED] * titles + PAIRS


@pytest.mark.parametrize(("name", "mark"), [("c.tsv", "\t"), ("c.csv", ";")])
def test_a_list_in_a_sentence_is_not_a_header(tmp_path, name, mark):
    pairs = [("A dog", "Ein Hund"), ("Input, output, memory", "Eingabe, Ausgabe, Speicher"), ("A cat", "Eine Katze")]
    assert read(tmp_path / name, "".join(mark.join(pair) + "\n" for pair in pairs)) == pairs


def test_a_space_may_follow_each_semicolon(tmp_path):
    assert read(tmp_path / "c.csv", "Yes, sir; Jawohl\nA dog; Ein Hund\n") == [
        ("Yes, sir", "Jawohl"),
        ("A dog", "Ein Hund"),
    ]


def test_a_comma_with_a_space_separates_only_below_a_header_or_where_the_file_says_so(tmp_path):
    content, pairs = "dog, Hund\ncat, Katze\n", [("dog", "Hund"), ("cat", "Katze")]
    with pytest.raises(UserError, match="such as sep=,"):
        read(tmp_path / "c.csv", content)
    assert read(tmp_path / "c.csv", f"sep=,\n{content}") == read(tmp_path / "c.csv", f"en, de\n{content}") == pairs


def test_a_comma_table_needs_no_suffix_for_its_columns_to_be_named(tmp_path):
    assert read(tmp_path / "c.txt", "left,right\n" + rows('"{1}","{0}"\n'), columns="right,left") == PAIRS


def test_language_names_further_down_are_a_pair(tmp_path):
    assert read(tmp_path / "c.tsv", "dog\tHund\nEnglish\tDeutsch\n") == [("dog", "Hund"), ("English", "Deutsch")]


def test_rows_of_the_wrong_width_are_counted_with_their_lines(tmp_path):
    (tmp_path / "c.tsv").write_text("en\tde\na\tx\nlone\nb\ty\ntoo\tmany\tcells\nc\tz\n")
    corpus = build(tmp_path / "data", train=tmp_path / "c.tsv").manifest["corpora"]["train"]
    assert (corpus["read"], corpus["kept"], corpus["dropped"]) == (5, 3, {"malformed_row": 2})
    assert [example["where"] for example in corpus["examples"]["malformed_row"]] == ["line 3", "line 5"]


@pytest.mark.parametrize(("name", "mark"), [("c.tsv", "\t"), ("c.csv", ",")])
@pytest.mark.parametrize(
    "pairs",
    [
        [('"', "x"), ("b", "y"), ("c", "z")],
        [("a", '"x'), ("b", "y"), ("c", 'z"')],
        [('"a', "x"), ("b", "y"), ('c"', "z")],
        [("a", '"x'), ('b"', "y"), ('"Hi" she said', "z")],
    ],
)
def test_a_stray_quote_swallows_no_rows(tmp_path, name, mark, pairs):
    assert read(tmp_path / name, "".join(mark.join(pair) + "\n" for pair in pairs)) == pairs


@pytest.mark.parametrize(("name", "mark"), [("c.tsv", "\t"), ("c.csv", ","), ("c.csv", ";")])
def test_a_quoted_line_break_stays_in_its_cell(tmp_path, name, mark):
    content = 'en|de\r\n"a\r\n\r\n""b"""|"x\ny"\r\nc|z\r\n'.replace("|", mark)
    assert read(tmp_path / name, content) == [('a "b"', "x y"), ("c", "z")]


@pytest.mark.parametrize("before", [1, 600])
def test_a_tsv_file_loses_the_quotes_that_excel_puts_round_a_comma_however_late_the_first_is(tmp_path, before):
    content = "dog\tHund\r\n" * before + '"Yes, sir"\tJawohl\r\n'
    assert read(tmp_path / "c.txt", content.encode("utf-16"))[-1] == ("Yes, sir", "Jawohl")


def test_dialogue_in_a_tsv_file_keeps_its_quotes(tmp_path):
    assert read(tmp_path / "c.tsv", '"Hi."\t"Hallo."\na\tx\n') == [('"Hi."', '"Hallo."'), ("a", "x")]
    for other in ('"Hi."', "No, sir"):
        assert read(tmp_path / "c.tsv", f'"Yes, sir"\tx\n{other}\ty\n') == [('"Yes, sir"', "x"), (other, "y")]


@pytest.mark.parametrize("columns", ["3,2", "Left,RIGHT", "train:left,right"])
def test_columns_are_chosen_by_name_or_number(tmp_path, columns):
    header = "" if columns == "3,2" else "n\tright\tleft\n"
    assert read(tmp_path / "c.tsv", header + rows("1\t{1}\t{0}\n"), columns=columns) == PAIRS


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("1\ta\tx\n2\tb\ty\n", [], "line 1: found no columns for en and de.*--columns"),
        ("en\tfr\na\tx\n", [], "there are: 'en', 'fr'"),
        ("source_en\ttarget_fr\na\tx\n", [], "there are: 'source_en', 'target_fr'"),
        ("en\tde\na\tx\nde\ten\ny\tb\n", [], "line 3: the header comes again in another order"),
        ("en-GB\ten-US\tde\na\tb\tx\n", [], "'en-GB' and 'en-US' could each be en"),
        ("a\tx\n", "1,3", "found no columns for 1 and 3; there are: 'a', 'x'"),
        ("One sentence, then\nanother\n", [], "only one column"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, content, columns, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "c.tsv", content, columns=columns)


def test_plain_text_with_a_stray_tab_is_not_taken_for_a_table(tmp_path):
    with pytest.raises(UserError, match="only one column"):
        read(tmp_path / "train.de", "Eins\nZwei\tHunde\nDrei\n")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tatoeba.txt", formats.rows("deu\teng\t{1}\t{0}\n")),
        ("beside.tsv", formats.rows("{n}\teng_Latn\t{0}\t7{n}\tdeu_Latn\t{1}\n")),
        ("names.tsv", formats.rows("{1}\t{0}\tGerman\tEnglish\n")),
        ("pair.tsv", formats.rows("de-en\t{1}\t{0}\n")),
        ("camel.csv", "sourceLang,targetLang,sourceString,targetString\n" + formats.rows('de,en,"{1}","{0}"\n')),
        ("words.csv", "Source language;Target language;Source;Target\n" + formats.rows("de-AT;en-GB;{1};{0}\n")),
        ("one.tsv", "src\ttgt\ttgt_lang\n" + formats.rows("{1}\t{0}\ten\n")),
        ("locale.tsv", "locale\tsource\ttarget\n" + formats.rows("de-de\t{0}\t{1}\n")),
        ("headings.tsv", "Source language\tTarget language\n" + formats.rows("{0}\t{1}\n")),
        ("scores.tsv", formats.rows("1.0{n}\t{0}\t{1}\n")),
        ("crawl.tsv", formats.rows("https://a.example/{n}\thttps://b.example/{n}\t{0}\t{1}\t0.{n}e-1\n")),
        ("anki.txt", formats.rows("{0}\t{1}\tCC-BY 2.0 (France) Attribution: tatoeba.org #{n} (Ann) & #9 (Bo)\n")),
        ("export.tsv", formats.rows("12{n}\t{0}\t7{n}\t{1}\n")),
        ("note.tsv", formats.rows("{0}\t{1}\tmy own work\n")),
        ("corpus.en-de", formats.rows("{0} ||| {1}\n")),
        ("tight.txt", formats.rows("{0}|||{1} ||| 0.{n}\r\n")),
        (
            "excel.txt",
            formats.rows("{0}\t{1}\n").replace("Yes, please.\tJa, bitte.", '"Yes, please."\t"Ja, bitte."') * 3,
        ),
    ],
    ids=lambda value: value if len(value) < 15 else "",
)
def test_languages_scores_and_credits_in_cells_are_not_taken_for_text(tmp_path, name, content):
    expected = formats.PAIRS * (3 if name == "excel.txt" else 1)
    assert read(tmp_path / name, content) == expected
    assert dev_set(tmp_path / name).pairs() == expected


def test_each_row_goes_in_the_direction_that_its_own_cells_give(tmp_path):
    content = "eng\tdeu\tA dog\tEin Hund\ndeu\teng\tEine Tür\tA door\nfra\teng\tUn chat\tA cat\n"
    assert read(tmp_path / "c.txt", content) == [("A dog", "Ein Hund"), ("A door", "Eine Tür"), SKIPPED]
    with pytest.raises(UserError, match="line 3: other languages"):
        dev_set(tmp_path / "c.txt")


@pytest.mark.parametrize(
    ("content", "flag"),
    [
        (formats.rows("{n}\t{0}\t{1}\t{0} again\n"), "train:2,3"),
        ("nr\tleft\tright\n" + formats.rows("{n}\t{0}\t{1}\n"), "train:left,right"),
        ("en-GB\ten-US\tde\n" + formats.rows("{0}\t{0}!\t{1}\n"), "train:en-GB,de"),
    ],
    ids=range(3),
)
def test_the_flag_that_a_refusal_shows_reads_the_file(tmp_path, content, flag):
    with pytest.raises(UserError, match=f"--columns={flag}"):
        read(tmp_path / "c.tsv", content)
    assert read(tmp_path / "c.tsv", content, columns=flag) == formats.PAIRS


@pytest.mark.parametrize("pair", [("English", "Deutsch"), ("German", "Englisch")])
@pytest.mark.parametrize("places", [(1,), (3, 12), (10,)])
@pytest.mark.parametrize("columns", [[], "1,2"])
def test_a_set_keeps_pairs_that_look_like_a_header(tmp_path, caplog, pair, places, columns):
    pairs = [pair if index in places else each for index, each in enumerate(make_pairs(13))]
    assert dev_set(saved(tmp_path / "c.tsv", formats.rows("{}\t{}\n", pairs)), columns=columns).pairs() == pairs
    assert bool(columns) or f"line {places[0] + 1} could be a header" in caplog.text


def test_a_set_keeps_a_pair_that_repeats_a_header_of_names_but_not_one_of_codes(tmp_path):
    for header, again in (("English\tDeutsch\n", [("English", "Deutsch")]), ("en\tde\n", [])):
        path = saved(tmp_path / "c.tsv", (header + rows("{}\t{}\n")) * 2)
        assert dev_set(path).pairs() == PAIRS + again + PAIRS


def test_a_pair_above_the_header_of_a_set_is_an_error(tmp_path):
    with pytest.raises(UserError, match="line 1: pair above header"):
        dev_set(saved(tmp_path / "c.tsv", "A cat\tEine Katze\nen\tde\n" + rows("{}\t{}\n")))


@pytest.mark.parametrize("first", [("No", "No"), ("English", "Englisch"), ("Text", "Text")])
@pytest.mark.parametrize("columns", [[], "1,2"])
def test_a_first_pair_that_means_one_thing_is_no_header(tmp_path, first, columns):
    path = saved(tmp_path / "c.tsv", formats.rows("{}\t{}\n", [first, *PAIRS]))
    assert dev_set(path, columns=columns).pairs() == [first, *PAIRS]


def test_a_column_of_ids_is_not_indonesian(tmp_path):
    content = "id\tEnglish\tIndonesian\n" + formats.rows("{n}\t{0}\t{1}\n")
    assert read(tmp_path / "c.tsv", content, target_lang="id") == formats.PAIRS


@pytest.mark.parametrize(
    "name", ["news.de-en.tsv", "deu_eng.txt", "news-deen.tsv.gz", "deu_Latn-eng_Latn.tsv", "de2en"]
)
def test_a_name_with_the_other_direction_is_refused_with_the_flags(tmp_path, name):
    path = saved(tmp_path / name, rows("{1}\t{0}\n"))
    with pytest.raises(UserError, match=r"has de before en.*--columns=train:2,1.*--columns=train:1,2"):
        outcome(path)
    assert not outcome(path, columns="2,1")[1].warnings
    assert not outcome(path, source_lang="de", target_lang="en")[1].warnings
    assert not outcome(saved(tmp_path / name, "de\ten\n" + rows("{1}\t{0}\n")))[1].warnings


def test_language_cells_are_no_header_below_a_title_or_among_dirty_cells(tmp_path):
    content = formats.rows("deu\teng\t{1}\t{0}\n")
    assert read(tmp_path / "c.tsv", "Export\t\t\t\n\n" + content) == [SKIPPED, *formats.PAIRS]
    with pytest.raises(UserError, match="found no columns for en and de"):
        read(tmp_path / "c.tsv", content + formats.rows("not known {n}\teng\t{1}\t{0}\n"))


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ('A dog\r\n"Yes, please."\r\n', ["A dog", "Yes, please."]),
        ('A dog\n"A ""big"" one"\n\n"Two\nlines"\n"Yes, sir"\n', ["A dog", 'A "big" one', "", "Two lines", "Yes, sir"]),
        ('Ja, gut\r\n"Groß; alt"\r\n', ["Ja, gut", "Groß; alt"]),
        ('"a, b"\n"c, d"\n"e, f"\ng\n', ["a, b", "c, d", "e, f", "g"]),
        ('A dog\n"Yes, please."\n', None),
        ('A dog, a cat\r\n"Yes, please."\r\n', None),
        ('"Go."\r\n"Yes, please."\r\nA dog\r\n', None),
        ('"Yes," he said.\r\n"No, sir."\r\nA dog\r\n', None),
    ],
    ids=range(8),
)
def test_plain_text_loses_the_quotes_that_a_spreadsheet_added_and_keeps_those_of_dialogue(tmp_path, content, lines):
    path = formats.saved(tmp_path / "c.txt", content.encode("utf-16"))
    assert dev_set(f"{path},{path}").sources == (lines or content.splitlines())
