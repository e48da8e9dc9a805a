import itertools

import pytest

from data_gen.base.errors import UserError
from data_gen.checks.languages import check_agreement, check_order, copy_warnings
from data_gen.download import demo
from data_gen.text.languages import Direction
from tests.data_gen.planted_faults import LANGUAGES, real_lines, real_pairs
from tests.data_gen.samples import build, write_corpus


def sample(source, target, corpus="multi30k", start=0, size=500):
    sides = (real_lines(corpus, language)[start : start + size] for language in (source, target))
    return list(zip(*sides, strict=True))


def names(samples):
    try:
        check_agreement(samples)
    except UserError as error:
        return [str(error).partition(" ")[0]]
    return []


@pytest.mark.parametrize("corpus", LANGUAGES)
@pytest.mark.parametrize("size", [10, 500])
def test_the_later_of_two_corpora_that_disagree_is_named(corpus, size):
    for source, target in itertools.combinations(LANGUAGES[corpus], 2):
        train = sample(source, target, corpus)
        assert names({"train": train, "dev": sample(source, target, corpus, 1000, size)}) == []
        assert names({"train": train, "dev": sample(target, source, corpus, 1000, size)}) == ["dev"]


def test_the_majority_outvotes_the_first_corpus():
    samples = {"web": sample("de", "en"), "news": sample("en", "de", start=500), "dev": demo.generate(200, 0)}
    with pytest.raises(UserError, match=r"^web is refused, .* swapped against those of news, dev\."):
        check_agreement(samples)


def test_other_language_pairs_are_not_swaps():
    samples = {"de": sample("en", "de"), "fr": sample("en", "fr"), "zh": sample("en", "zh", "ntrex")}
    assert names(samples | {"uk": sample("en", "uk", "ntrex")}) == []


def test_sides_that_are_the_same_text_are_named():
    (warning,) = copy_warnings("train", sample("en", "de")) + copy_warnings("copy", sample("en", "en"))
    assert warning.startswith("copy: both sides are the same text")


def test_next_to_no_text_raises_nothing():
    assert names({"train": sample("en", "de"), "empty": [], "blank": [("", "")], "word": [("ein", "a")]}) == []


@pytest.mark.parametrize(("corpus", "source", "target"), [("multi30k", "en", "de"), ("americasnlp/bzd", "es", "bzd")])
def test_a_lone_swapped_corpus_is_refused_if_one_of_its_languages_is_known(corpus, source, target):
    pairs, direction = real_pairs(corpus, source, target)[:2000], Direction.of(source, target)
    check_order("Corpus c", pairs, direction)
    with pytest.raises(UserError, match=f"Corpus c is refused, .* swapped: it is read as {source} to {target}, but"):
        check_order("Corpus c", [pair[::-1] for pair in pairs], direction)


def test_the_tagged_directions_of_a_three_way_corpus_are_no_swaps(tmp_path):
    flags = {"train": [], "dev": [], "corpus_tag": []}
    for source, target in itertools.permutations(LANGUAGES["multi30k"], 2):
        for role, start in (("train", 0), ("dev", 1000)):
            name = f"{role}_{source}{target}"
            flags[role].append(write_corpus(tmp_path / name, sample(source, target, start=start, size=40)))
            flags["corpus_tag"].append(f"{name}:2{target}")
    assert build(tmp_path / "data", **flags, vocab_size=500).manifest["warnings"] == []
