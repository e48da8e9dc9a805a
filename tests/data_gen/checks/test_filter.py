import random

import numpy as np
import pytest

from data_gen.build import survey
from data_gen.checks.filter.judge import VERDICTS
from tests.data_gen.planted_faults import real_pairs, surveyed, with_noise
from tests.data_gen.samples import build, contents, stored_pairs, write_corpus


def reasons(folder, pairs, **flags):
    return np.array(VERDICTS)[surveyed(folder, pairs, **flags).verdicts]


def among(pairs, others, share):
    rng = random.Random(0)
    is_other = np.array([rng.random() < share for _ in pairs])
    return [other if chosen else pair for pair, other, chosen in zip(pairs, others, is_other, strict=False)], is_other


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_most_bad_pairs_go_and_nearly_all_good_ones_stay(tmp_path, share):
    pairs, kinds = with_noise(real_pairs()[:5000], share)
    dropped = reasons(tmp_path, pairs) != ""
    assert dropped[kinds == "clean"].mean() < 0.03
    assert min(dropped[kinds == kind].mean() for kind in set(kinds) - {"clean"}) > 0.8


@pytest.mark.parametrize(
    "corpus", [("multi30k", "en", "de"), ("ntrex", "en", "zh"), ("americasnlp/cni", "es", "cni")], ids="-".join
)
def test_a_clean_corpus_loses_next_to_nothing(tmp_path, corpus):
    assert (reasons(tmp_path, real_pairs(*corpus)[:4000]) != "").mean() < 0.01


def test_a_script_without_spaces_is_filtered(tmp_path):
    pairs = [(source, target.replace(" ", "")) for source, target in real_pairs()[:4000]]
    pairs, kinds = with_noise(pairs, 0.2, ["same length"])
    dropped = reasons(tmp_path, pairs) != ""
    assert dropped[kinds == "clean"].mean() < 0.03 and dropped[kinds != "clean"].mean() > 0.8


@pytest.mark.parametrize(("share", "side"), [(0.05, 1), (0.3, 0), (0.6, 1)])
def test_true_translations_in_another_language_go_even_where_they_are_most(tmp_path, share, side):
    order, languages = (1, ("en", "de")) if side else (-1, ("de", "en"))
    german, french = ([pair[::order] for pair in real_pairs(target=code)[:2000]] for code in ("de", "fr"))
    pairs, is_french = among(german, french, share)
    found = reasons(tmp_path, pairs, source_lang=languages[0], target_lang=languages[1]) == "wrong_language"
    assert found[is_french].mean() > 0.97 and found[~is_french].mean() < 0.005


def test_another_language_goes_where_no_identifier_knows_either(tmp_path):
    bribri, shipibo = (real_pairs(f"americasnlp/{code}", "es", code)[:3000] for code in ("bzd", "shp"))
    pairs, is_shipibo = among(bribri, shipibo, 0.1)
    found = reasons(tmp_path, pairs) == "wrong_language"
    assert found[is_shipibo].mean() > 0.6 and found[~is_shipibo].mean() < 0.005


@pytest.mark.parametrize("how", ["tags", "dev set"])
def test_a_mixture_of_languages_that_is_meant_stays(tmp_path, how):
    def mixed(split):
        tag = "<2{}> " if how == "tags" else ""
        texts = {code: real_pairs(target=code, split=split)[:600] for code in ("de", "fr")}
        return among(*([(tag.format(code) + s, t) for s, t in pairs] for code, pairs in texts.items()), 0.3)[0]

    sets = {} if how == "tags" else {"dev": write_corpus(tmp_path / "dev", mixed("val"))}
    dataset = build(tmp_path / "data", train=write_corpus(tmp_path / "c", mixed("train")), **sets, vocab_size=500)
    assert len(dataset.corpora[0]) > 590


def test_most_of_a_side_never_goes_for_being_in_another_script(tmp_path):
    latin = str.maketrans("абвгдезиіклмнопрстуфхцчшжйяюєь", "abvhdezyiklmnoprstufxcčšžjâûê'")
    pairs = real_pairs("ntrex", "en", "uk")[:600]
    pairs, _ = among(pairs, [(source, target.lower().translate(latin)) for source, target in pairs], 0.8)
    assert "wrong_language" not in reasons(tmp_path, pairs, source_lang="en", target_lang="uk")


def test_a_word_list_stays_although_half_of_its_words_have_no_likeness(tmp_path):
    words = [pair for pair in real_pairs("libreoffice", split="ui.train") if " " not in "".join(pair)]
    assert set(reasons(tmp_path, words)) <= {"", "untranslated"}


def test_another_spelling_of_the_language_stays(tmp_path):
    assert "wrong_language" not in reasons(tmp_path, real_pairs("americasnlp/nah", "es", "nah")[:1500])


def test_a_copy_goes_only_if_the_corpus_translates_its_words(tmp_path):
    copies = ["Kinyarwanda", "SHA-256", "A man is walking his dog.", "Zwei Männer spielen"]
    found = reasons(tmp_path, real_pairs()[:1000] + [(text, text) for text in copies])
    assert found[-4:].tolist() == ["", "", "untranslated", "untranslated"]


def test_a_small_corpus_is_kept_and_the_summary_says_why(tmp_path):
    pairs, _ = with_noise(real_pairs()[:300], 0.1, ["same length"])
    dataset = build(tmp_path / "data", train=write_corpus(tmp_path / "c", pairs), vocab_size=500)
    assert stored_pairs(dataset) == pairs
    assert any("too little evidence" in line for line in dataset.summary())


def test_only_training_pairs_are_filtered_and_alike_on_any_number_of_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_POOL_BYTES", 0)
    pairs, kinds = with_noise(real_pairs()[:1500], 0.3, ["random"])
    bad = {pair for pair, kind in zip(pairs, kinds, strict=True) if kind != "clean"}
    test, _ = with_noise(real_pairs(split="val")[:50], 0.5)
    flags = {
        "train": write_corpus(tmp_path / "c", pairs),
        "test": write_corpus(tmp_path / "t", test),
        "vocab_size": 500,
    }
    one, two = (build(tmp_path / f"{count}", **flags, hold_out=100, data_processes=count) for count in (1, 2))
    assert contents(one.path) == contents(two.path)
    assert one.sets["test"][0].pairs() == test
    assert len(bad.intersection(one.sets["dev"][0].pairs())) < 10
    assert len(bad.intersection(stored_pairs(one))) < 0.2 * len(bad)
    assert len(bad.intersection(stored_pairs(build(tmp_path / "all", **flags, filter=False)))) > 0.97 * len(bad)


def test_corpora_that_are_learnt_side_by_side_each_get_their_own_verdicts(tmp_path):
    parts = [with_noise(real_pairs()[start : start + 1200], 0.3, ["random"], seed=start)[0] for start in (0, 1200)]
    train = [write_corpus(tmp_path / f"c{number}", pairs) for number, pairs in enumerate(parts)]
    one, two = (build(tmp_path / f"{count}", train=train, vocab_size=500, data_processes=count) for count in (1, 2))
    assert contents(one.path) == contents(two.path)
    assert all(750 < len(corpus) < 950 for corpus in two.corpora)
