import pytest

from data_gen.base.errors import UserError
from data_gen.formats.headings import is_language
from data_gen.text.languages import Language
from tests.data_gen.formats import PAIRS, SWAPPED, saved
from tests.data_gen.samples import options, read_pairs, write_corpus


@pytest.mark.parametrize(
    ("code", "base"),
    [("zho_Hans", "zh"), ("CHI", "zh"), ("cmn", "zh"), ("jpn", "ja"), ("pt-BR", "pt"), ("my.own", "my.own")],
)
def test_a_code_is_reduced_to_its_language(code, base):
    assert Language(code).base == base


@pytest.mark.parametrize(
    ("label", "code"),
    [("ger", "de"), ("Deutsch", "de"), ("anglais", "en"), ("中文", "zh"), ("norsk", "no"), ("Swahili", "sw")],
)
def test_a_heading_may_be_a_longer_code_or_a_name(label, code):
    assert Language(code).closeness(label) == 2


def test_ordinary_words_are_not_taken_for_rare_languages():
    assert not any(map(is_language, ["dog", "yes", "src", "in", "Hund", "Germany"]))


@pytest.mark.parametrize(
    ("language", "same", "other"),
    [
        ("zh-Hans", ["zh-CN", "zho_Hans", "cmn_Hans", "Chinese (Simplified)", "Simplified Chinese"], ["zh-TW", "yue"]),
        ("zh_TW", ["zh-Hant", "Traditional Chinese", "zh"], ["zh-CN", "zho_Hans"]),
        ("gn", ["grn", "grn_Latn", "Guarani", "guaraní"], ["Guinea"]),
        ("bzd", ["Bribri", "BZD"], ["bz"]),
        ("sr-Latn", ["sr@latin", "Serbian (Latin)"], ["srp_Cyrl"]),
        ("pt-BR", ["Brazilian Portuguese", "Portuguese (Brazil)", "por"], ["pt-PT"]),
        ("English", ["en-GB", "eng_Latn", "英语"], ["English tea", "Englishman", "en el sur"]),
        ("no", ["nob_Latn", "nb-NO"], ["nn"]),
        ("hi", ["हिन्दी", "hin_Deva"], ["hit"]),
    ],
)
def test_any_language_matches_by_any_of_its_codes_and_names(language, same, other):
    assert [label for label in same + other if Language(language).closeness(label)] == same


@pytest.mark.parametrize(
    "spellings", [("eng", "deu"), ("eng_Latn", "deu_Latn.gz"), ("en", "GER"), ("English.txt", "de-DE")]
)
def test_a_prefix_finds_its_files_in_any_spelling(tmp_path, spellings):
    prefix = write_corpus(tmp_path / "mt", PAIRS, spellings)
    write_corpus(tmp_path / "mt.tok", SWAPPED, spellings)
    write_corpus(tmp_path / "mt", SWAPPED, ["fra", "en-de"])
    assert list(read_pairs(prefix, options())) == PAIRS


def test_the_very_spelling_wins_and_a_language_of_ones_own_may_have_a_dot(tmp_path):
    prefix = write_corpus(tmp_path / "c", PAIRS)
    write_corpus(tmp_path / "c", SWAPPED, ["eng", "deu"])
    write_corpus(tmp_path / "c", PAIRS[:1], ["tok.en", "tok.de"])
    assert list(read_pairs(prefix, options())) == PAIRS
    assert list(read_pairs(prefix, options(source_lang="tok.en", target_lang="tok.de"))) == PAIRS[:1]


def test_a_glob_takes_each_part_in_its_own_spelling(tmp_path):
    write_corpus(tmp_path / "p1", PAIRS)
    write_corpus(tmp_path / "p2", PAIRS, ["eng", "deu"])
    assert list(read_pairs(f"{tmp_path}/p*", options())) == PAIRS * 2


def test_a_glob_of_tables_may_have_one_language_in_their_names(tmp_path):
    saved(tmp_path / "web.de.tsv", "dog\tHund\n")
    assert list(read_pairs(f"{tmp_path}/*", options())) == [("dog", "Hund")]


def test_a_script_chooses_among_files_and_columns_and_a_bare_code_does_not(tmp_path):
    prefix = write_corpus(tmp_path / "c", [("dog", "隻", "只")], ["en", "zh-TW", "zh-CN"])
    for spec in (prefix, saved(tmp_path / "table.tsv", "en\tzh-TW\tzh-CN\ndog\t隻\t只\n")):
        assert list(read_pairs(spec, options(target_lang="zh-Hans"))) == [("dog", "只")]
        assert list(read_pairs(spec, options(target_lang="zho_Hant"))) == [("dog", "隻")]
        with pytest.raises(UserError, match="could each be zh"):
            list(read_pairs(spec, options(target_lang="zh")))


def test_two_files_named_in_the_other_order_are_refused(tmp_path):
    prefix = write_corpus(tmp_path / "c", PAIRS)
    with pytest.raises(UserError, match="by their names, the first file is de and the second en"):
        list(read_pairs(f"{prefix}.de,{prefix}.en", options()))
