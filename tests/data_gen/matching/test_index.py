import random

import pytest

from data_gen.matching.index import Index, Texts


def best(sentences, query):
    (found,) = Index.of(Texts.of(sentences)).nearest([query])
    return (found[0][0], sentences[found[0][1]]) if found else None


@pytest.mark.parametrize(
    ("query", "nearest", "other"),
    [
        ("Delete the selected rows.", "Delete the selected columns.", "Insert a new row."),
        ("删除选定的行。", "删除选定的列。", "插入新的行。"),
        ("選択した行を削除します", "選択した列を削除します", "新しい行の挿入"),
        ("ลบแถวที่เลือกออกจากตาราง", "ลบคอลัมน์ที่เลือกออกจากตาราง", "แทรกรูปภาพใหม่"),
        ("चयनित पंक्तियाँ अभी हटाएँ", "चयनित स्तंभ अभी हटाएँ", "नई पंक्ति जोड़ें"),
    ],
)
def test_the_nearest_sentence_is_found_in_any_script(query, nearest, other):
    percent, found = best([nearest, other], query)
    assert found == nearest
    assert 50 <= percent < 100
    assert best([other], query) is None


def test_case_tags_numbers_and_variables_cost_less_than_a_word():
    query = "Open the file %s in 5 windows"
    small = [
        "open the File %s in 5 windows:",
        "<b>Open</b> the file %s in 5 windows",
        "Open the file {name} in 12 windows",
    ]
    other_word = best(["Open the folder %s in 5 windows"], query)[0]
    assert all(other_word < best([each], query)[0] < 100 for each in small)


def test_a_tie_goes_to_the_later_sentence_however_many_there_are():
    index = Index.of(Texts.of(["Save the file"] * 5000))
    assert index.nearest(["Save the file now"])[0][0][1] == 4999


def test_text_without_words_and_an_empty_index_give_no_match():
    assert Index.of(Texts.of([])).nearest(["a", ""]) == [[], []]
    assert Index.of(Texts.of(["...", "", "a " * 3000])).nearest(["->", "", "a " * 3001]) == [[], [], []]


def test_a_changed_word_is_found_among_many_sentences_whatever_the_other_queries():
    generator = random.Random(1)
    words = ["".join(generator.choices("abcdefgh", k=5)) for _ in range(300)]
    sentences = [" ".join(generator.choices(words, k=8)) for _ in range(5000)]
    queries = ["new " + each.partition(" ")[2] for each in sentences[::10]]
    index = Index.of(Texts.of(sentences))
    found = index.nearest(queries)
    assert [each[0][1] for each in found] == list(range(0, 5000, 10))
    assert index.nearest(queries[300:301]) == found[300:301]
