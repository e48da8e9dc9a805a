import math
import types
from pathlib import Path

import numpy as np
import pytest

from data_gen.base.errors import UserError
from data_gen.build.eval_sets import read_eval_sets
from data_gen.corpora.in_memory import corpus_values as held_values
from data_gen.corpora.in_memory import kept_files
from data_gen.options import DataOptions

PAIRS = [("A dog runs.", "Ein Hund läuft."), ('She said "no",\tloudly.', "Sie sagte „nein“, laut."), ("42", "42")]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "lockstep" / "corpora"


def corpus_values(flag, corpus):
    with kept_files() as held:
        return held_values(flag, corpus, held)


def read(corpus, **options):
    with kept_files() as held:
        sets = read_eval_sets(held_values("dev", corpus, held), "dev", DataOptions(**options))
    return {each.name: [(source.split(), target) for source, target in each.pairs()] for each in sets}


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "shaped",
    [
        list,
        iter,
        np.array,
        lambda pairs: ({"id": n, "translation": {"de": de, "en": en}} for n, (en, de) in enumerate(pairs)),
        lambda pairs: [types.MappingProxyType({"de": de, "audio": np.zeros(3), "en": en}) for en, de in pairs],
    ],
)
def test_pairs_and_records_are_read_as_they_are(shaped, count):
    assert read(shaped(PAIRS[:count])) == {"dev": [(source.split(), target) for source, target in PAIRS[:count]]}


def test_columns_choose_the_keys_and_a_dict_names_corpora():
    records = [{"b": de, "a": en} for en, de in PAIRS]
    found = read({"news": records, "talks": PAIRS[:1]}, columns=("news:a,b",))
    assert found == {"news": read(PAIRS)["dev"], "talks": read(PAIRS[:1])["dev"]}


def test_paths_stay_paths():
    assert corpus_values("train", ["a", Path("b")]) == ["a", "b"]
    assert corpus_values("dev", {"news": Path("b")}) == ["news=b"]
    assert corpus_values("dev", None) == corpus_values("dev", []) == []


def test_the_same_text_has_the_same_name_and_other_text_another():
    assert corpus_values("train", PAIRS) == corpus_values("train", iter(PAIRS)) != corpus_values("train", PAIRS[1:])


def test_text_is_private_and_gone_when_no_call_needs_it(cache):
    cache.mkdir(parents=True)
    (cache / "train-of-a-killed-call.jsonl").write_text("{}")
    with kept_files() as held:
        path = Path(*held_values("train", PAIRS, held))
        assert (path.stat().st_mode & 0o777, cache.stat().st_mode & 0o777) == (0o600, 0o700)
        corpus_values("train", PAIRS)
        corpus_values("dev", PAIRS)
        assert list(cache.iterdir()) == [path] and len(path.read_text().splitlines()) == 3
    assert not list(cache.iterdir())


@pytest.mark.parametrize("missing", [None, math.nan])
def test_a_set_with_a_missing_side_is_not_scored_without_it(missing):
    with pytest.raises(UserError, match="line 4"):
        read([*PAIRS, ("Alone.", missing)])


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ([], "is empty"),
        (iter(()), "only once"),
        (7, "not int"),
        (set(PAIRS), "sorted"),
        ([*PAIRS, ("a", "b", "c")], r"train\[3\] is \('a', 'b', 'c'\)"),
        ([*PAIRS, "ab"], r"train\[3\] is 'ab'"),
        ([PAIRS[:2], PAIRS[:2]], r"train\[0\]"),
        (["path", PAIRS], "give a dict"),
        ({"train": PAIRS, "test": PAIRS}, "several splits"),
        ({"en": ["a", "b"], "de": ["c", "d"]}, "not columns"),
        ({"a b": PAIRS}, "cannot be the name"),
    ],
)
def test_what_is_no_corpus_is_refused_and_leaves_no_file(corpus, message, cache):
    with pytest.raises(UserError, match=message):
        corpus_values("train", corpus)
    assert not list(cache.glob("*"))
