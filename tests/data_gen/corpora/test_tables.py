import pytest

from data_gen.errors import UserError
from tests.data_gen.samples import build, read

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
        ("generic.csv", "source_id,source_lang,Target,Source text\n" + rows('1,en,"{1}","{0}"\n')),
        ("roles.csv", "source_de,target (English)\n" + rows('"{1}","{0}"\n')),
        ("semicolons.csv", rows('"{}";"{}"\n;\n')),
        ("declared.csv", "sep=|\n" + rows("{}|{}\n")),
        ("spaced.csv", "en , de\n" + rows('"{}" , "{}"\n')),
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


def test_dialogue_in_a_tsv_file_keeps_its_quotes(tmp_path):
    assert read(tmp_path / "c.tsv", '"Hi."\t"Hallo."\na\tx\n') == [('"Hi."', '"Hallo."'), ("a", "x")]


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
        ("a\tx\n", "1,3", "has columns 1 to 2"),
        ("One sentence, then\nanother\n", [], "only one column"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, content, columns, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "c.tsv", content, columns=columns)


def test_plain_text_with_a_stray_tab_is_not_taken_for_a_table(tmp_path):
    with pytest.raises(UserError, match="only one column"):
        read(tmp_path / "train.de", "Eins\nZwei\tHunde\nDrei\n")
