import pytest

from data_gen.corpora.languages import base_language, closeness, is_language


@pytest.mark.parametrize(
    ("code", "base"),
    [("zho_Hans", "zh"), ("CHI", "zh"), ("cmn", "zh"), ("jpn", "ja"), ("pt-BR", "pt"), ("my.own", "my.own")],
)
def test_a_code_is_reduced_to_its_language(code, base):
    assert base_language(code) == base


@pytest.mark.parametrize(
    ("label", "code"),
    [("ger", "de"), ("Deutsch", "de"), ("anglais", "en"), ("中文", "zh"), ("norsk", "no"), ("Swahili", "sw")],
)
def test_a_heading_may_be_a_longer_code_or_a_name(label, code):
    assert closeness(label, code) == 2


def test_ordinary_words_are_not_taken_for_rare_languages():
    assert not any(map(is_language, ["dog", "yes", "src", "in", "Hund", "Germany"]))
