import functools
import re
import sys
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from data_gen.base.errors import UserError
from data_gen.build.stages import ensure_dataset
from data_gen.options import DataOptions
from data_gen.vocabulary import load_vocabulary
from tests.t2t_files import DEV_SHARD, VOCABULARY, lines, original, read_shard

WMT = "vocab.translate_ende_wmt8k.8192.subwords"
M30K = f"data/{VOCABULARY}"


@functools.cache
def real(name):
    return load_vocabulary(original(name))


def test_the_ids_are_those_in_tensor2tensors_dev_shard():
    sides = [real(M30K).encode(lines(original(name))) for name in ("dev.en", "dev.de")]
    ours = [[[*source, 1], [*target, 1]] for source, target in zip(*sides, strict=True)]
    assert sorted(ours) == sorted(read_shard(original(f"data/{DEV_SHARD}")))


def test_punctuation_escapes_and_unknown_characters_get_tensor2tensors_ids():
    assert real(WMT).encode(["Hello, world!", "a_b\\c", "Grüße 😀", ""]) == [
        [4928, 4071, 3, 220, 253],
        [14, 1792, 579, 5134, 5134, 2, 217],
        [1000, 960, 7406, 155, 5134, 4569, 522, 452, 4569, 3384],
        [],
    ]


@pytest.mark.parametrize("name", [WMT, M30K])
@settings(derandomize=True, deadline=None, max_examples=200)
@given(text=st.text() | st.text(" _\\u;19aß\n"))
@example(text=" <EOS> <pad>_ \\65; \\u ş 𠮷 你好，好吗？ m² ½ e\u0301 \x00 ")
def test_any_text_comes_back_exactly(name, text):
    (ids,) = real(name).encode([text])
    assert real(name).decode([ids]) == [text]
    assert min(ids, default=2) > real(name).eos_id


def test_pythons_alphanumerics_are_unicodes_letters_and_numbers():
    characters = "".join(map(chr, range(sys.maxunicode + 1)))
    letters_and_numbers = [each for each in characters if unicodedata.category(each)[0] in "LN"]
    assert re.findall(r"[^\W_]", characters) == list(filter(str.isalnum, characters)) == letters_and_numbers


@pytest.mark.parametrize("number", ["55296", "1114112", "9" * 30, "9" * 5000], ids=len)
def test_an_escape_that_is_no_character_still_decodes(number):
    pieces = real(WMT).pieces()
    assert real(WMT).decode([[pieces.index(each) for each in f"\\{number};_"]]) == ["〓"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.rstrip().encode("utf-16"),
        lambda text: (text + "\n\n").encode(),
    ],
)
def test_a_copy_saved_another_way_is_the_same_vocabulary(tmp_path, resave):
    (tmp_path / "copy").write_bytes(resave(original(M30K).read_text(encoding="utf-8")))
    assert load_vocabulary(tmp_path / "copy").content == original(M30K).read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda rows: rows[1:], "line 1: a tensor2tensor vocabulary has <pad> here"),
        (lambda rows: [*rows[:6], b"'cut", *rows[7:]], "line 7: .* is not a subword in quotes"),
        (lambda rows: [*rows[:6], b"", *rows[6:]], "line 7: '' is not a subword in quotes"),
        (lambda rows: [*rows[:8], b"'caf\xe9'", *rows[9:]], "line 9: the text is not valid UTF-8"),
        (lambda rows: rows[:500], "line 500: .* cut short"),
    ],
)
def test_an_unreadable_file_is_an_error_with_its_line(tmp_path, damage, message):
    (tmp_path / "bad").write_bytes(b"\n".join(damage(original(M30K).read_bytes().split(b"\n"))))
    with pytest.raises(UserError, match=f"{tmp_path}/bad, {message}"):
        load_vocabulary(tmp_path / "bad")


def test_worker_processes_build_a_tagged_dataset_with_it(tmp_path):
    flags = {"vocab_file": str(original(WMT)), "corpus_tag": ("train:bt",), "data_processes": 2}
    dataset = ensure_dataset(DataOptions(train=(str(original("dev")),), **flags), flags, tmp_path)
    (corpus,) = dataset.corpora
    stored = dataset.vocabulary.decode([corpus.source[index][:-1] for index in range(len(corpus))])
    assert stored == [f"<bt> {line}" for line in lines(original("dev.en"))]
    assert dataset.vocabulary.content == original(WMT).read_bytes()
