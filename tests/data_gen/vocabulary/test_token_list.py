import pytest

from data_gen.base.errors import UserError
from data_gen.build.stages import ensure_dataset
from data_gen.options import DataOptions
from data_gen.vocabulary import load_vocabulary

TOKENS = ["<pad>", "<EOS>", "the", "ho@@", "use", "das", "Ha@@", "us", "'", '"', "UNK"]


def vocabulary_of(folder, tokens, end="\n"):
    (folder / "vocab.bpe").write_bytes("".join(token + end for token in tokens).encode())
    return load_vocabulary(folder / "vocab.bpe")


def test_split_text_gets_line_numbers_and_comes_back_split(tmp_path):
    vocabulary = vocabulary_of(tmp_path, TOKENS)
    assert vocabulary.encode(["the ho@@ use ' \"", ""]) == [[2, 3, 4, 8, 9], []]
    assert vocabulary.decode([[5, 6, 7]]) == ["das Ha@@ us"]
    assert vocabulary_of(tmp_path, TOKENS, end=" \r\n").sha256 == vocabulary.sha256


def test_other_tokens_and_the_reserved_ones_are_unknown(tmp_path):
    assert vocabulary_of(tmp_path, TOKENS).encode(["house <EOS> <pad>"]) == [[10, 10, 10]]
    with pytest.raises(UserError, match="neither 'house' nor a line UNK"):
        vocabulary_of(tmp_path, TOKENS[:-1]).encode(["the house"])


def test_an_odd_line_keeps_its_id_and_the_later_of_two_equal_lines_wins(tmp_path):
    assert vocabulary_of(tmp_path, ["<pad>", "<EOS>", "a", "", "1\xa0cm", "a", "b"]).encode(["a b"]) == [[5, 6]]


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        (TOKENS[2:], "line 1: .* after the lines <pad> and <EOS>"),
        (["<pad>", "the"], "line 2: .* has <EOS> here"),
        (["<pad>", "<EOS>", "the 1200"], "line 3: 'the 1200' is not one token"),
    ],
)
def test_an_unreadable_file_is_an_error_with_its_line(tmp_path, tokens, message):
    with pytest.raises(UserError, match=f"vocab.bpe, {message}"):
        vocabulary_of(tmp_path, tokens)


def test_a_dataset_takes_a_tag_only_if_it_is_a_token(tmp_path):
    (tmp_path / "c.en").write_text("the ho@@ use\n")
    (tmp_path / "c.de").write_text("das Ha@@ us\n")
    flags = {"train": (str(tmp_path / "c"),), "vocab_file": str(tmp_path / "vocab.bpe"), "corpus_tag": ("train:bt",)}
    vocabulary_of(tmp_path, TOKENS)
    with pytest.raises(UserError, match="cannot spell the tag <bt>"):
        ensure_dataset(DataOptions(**flags), flags, tmp_path / "data")
    vocabulary_of(tmp_path, [*TOKENS, "<bt>"])
    (corpus,) = ensure_dataset(DataOptions(**flags), flags, tmp_path / "data").corpora
    assert (corpus.source[0].tolist(), corpus.target[0].tolist()) == ([11, 2, 3, 4, 1], [5, 6, 7, 1])
