import itertools

import pytest

from data_gen.checks.languages import language_warnings
from data_gen.download import demo
from tests.data_gen.planted_faults import LANGUAGES, real_lines


def sample(source, target, corpus="multi30k", start=0, size=500):
    sides = (real_lines(corpus, language)[start : start + size] for language in (source, target))
    return list(zip(*sides, strict=True))


def names(samples):
    return [warning.partition(":")[0] for warning in language_warnings(samples)]


@pytest.mark.parametrize("corpus", LANGUAGES)
@pytest.mark.parametrize("size", [10, 500])
def test_the_later_of_two_corpora_that_disagree_is_named(corpus, size):
    for source, target in itertools.combinations(LANGUAGES[corpus], 2):
        train = sample(source, target, corpus)
        assert names({"train": train, "dev": sample(source, target, corpus, 1000, size)}) == []
        assert names({"train": train, "dev": sample(target, source, corpus, 1000, size)}) == ["dev"]


def test_the_majority_outvotes_the_first_corpus():
    samples = {"web": sample("de", "en"), "news": sample("en", "de", start=500), "dev": demo.generate(200, 0)}
    (warning,) = language_warnings(samples)
    assert warning.startswith("web: its languages look swapped against those of news, dev.")


def test_other_language_pairs_are_not_swaps():
    samples = {"de": sample("en", "de"), "fr": sample("en", "fr"), "zh": sample("en", "zh", "ntrex")}
    assert names(samples | {"uk": sample("en", "uk", "ntrex")}) == []


def test_sides_that_are_the_same_text_are_named():
    (warning,) = language_warnings({"train": sample("en", "de"), "copy": sample("en", "en")})
    assert warning.startswith("copy: both sides are the same text")


def test_next_to_no_text_raises_nothing():
    assert names({"train": sample("en", "de"), "empty": [], "blank": [("", "")], "word": [("ein", "a")]}) == []
