import io
import logging
import re

import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from data_gen.base.errors import UserError
from data_gen.build import encoding
from data_gen.vocabulary import add_tag
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary, learn
from tests.data_gen.samples import SENTENCES, build, make_pairs, seeded, stored_pairs, write_corpus

PAIRS = make_pairs(50)
TEXT = [side for pair in PAIRS for side in pair]


@pytest.fixture(scope="module")
def vocabulary():
    return learn([source for source, _ in PAIRS], 330, ["<bt>"], threads=1)


def foreign_model(**settings):
    model = io.BytesIO()
    settings = {"vocab_size": 60, "hard_vocab_limit": False, "minloglevel": 2, **settings}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(TEXT), model_writer=model, **settings)
    return model.getvalue()


def test_text_of_other_scripts_comes_back_exactly_after_learning_from_ascii(vocabulary):
    texts = ["ş ő 😀 𠮷", "你好，好吗？ m² ½", "▁a▁ ▁ b", "<unk> </s> <0x41>", ""]
    assert vocabulary.decode(vocabulary.encode(texts)) == texts


@seeded(200)
@given(SENTENCES)
def test_any_normalised_text_survives_the_vocabulary(vocabulary, text):
    [ids] = vocabulary.encode([text])
    assert vocabulary.decode([ids]) == [text]
    assert vocabulary.eos_id not in ids


@seeded(100)
@given(st.lists(SENTENCES | st.sampled_from([*TEXT, "<bt> the dog<bt> <bt>s"]), max_size=4))
def test_encoding_word_by_word_gives_the_same_ids(vocabulary, monkeypatch, texts):
    monkeypatch.setattr(encoding, "_CACHE_BYTES", 2000)
    encoder = encoding.BulkEncoder(vocabulary)
    for batch in (texts, texts + TEXT[:9], texts):
        ids, lengths = encoder.encode(batch)
        rows = [[*row, 1] for row in vocabulary.encode(batch)]
        assert ids.tolist() == [token for row in rows for token in row]
        assert lengths.tolist() == list(map(len, rows))


def test_only_a_model_learnt_here_is_encoded_word_by_word(vocabulary):
    assert vocabulary.encodes_words_apart()
    assert not SentencePieceVocabulary(foreign_model(split_by_whitespace=False)).encodes_words_apart()


def test_padding_and_eos_come_first_and_a_tag_is_one_piece(vocabulary):
    assert (vocabulary.pieces()[:2], vocabulary.eos_id) == (["<pad>", "</s>"], 1)
    tagged, plain = vocabulary.encode([add_tag("bt", "the dog"), "the dog"])
    assert (vocabulary.pieces()[tagged[0]], tagged[1:]) == ("▁<bt>", plain)
    assert [add_tag("<bt>", "a"), add_tag("bt", ""), add_tag(None, "a")] == ["<bt> a", "", "a"]


def test_the_model_does_not_depend_on_the_thread_count():
    assert learn(TEXT, 400, [], threads=1).content == learn(TEXT, 400, [], threads=3).content


def test_a_size_beyond_the_text_is_a_ceiling_and_the_real_one_is_logged(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    dataset = build(tmp_path / "data", train=write_corpus(tmp_path / "c", PAIRS), vocab_size=32_000)
    assert dataset.vocabulary.size < 1000
    assert f"supports {dataset.vocabulary.size} pieces" in caplog.text


@pytest.mark.parametrize("size", [1, 270])
def test_a_size_too_small_names_the_minimum(size):
    with pytest.raises(UserError, match=f"--vocab_size={size} is too small") as error:
        learn(TEXT, size, ["<bt>"], threads=1)
    minimum = int(re.findall(r"\d+", str(error.value))[-1])
    assert learn(TEXT, minimum, ["<bt>"], threads=1).size == minimum


def test_an_own_model_is_used_with_its_own_ids_and_its_losses_are_reported(tmp_path):
    (tmp_path / "own.model").write_bytes(content := foreign_model())
    train = write_corpus(tmp_path / "c", [*PAIRS, ("the m²", "der ½")])
    dataset = build(tmp_path / "data", train=train, vocab_file=str(tmp_path / "own.model"))
    assert dataset.vocabulary.content == content
    assert dataset.corpora[0].target[0][-1] == dataset.vocabulary.eos_id == 2
    assert stored_pairs(dataset)[:50] == PAIRS
    assert "--vocab_file changes 2 of 102 sentences" in dataset.manifest["warnings"][0]
    (tmp_path / "own.model").unlink()
    assert build(tmp_path / "data", replace=True, train=train).vocabulary.content == content


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "not a SentencePiece"), (b"<unk>\t0\n", "not .vocab"), (None, "no end-of-sentence")],
)
def test_an_unusable_own_model_is_refused(tmp_path, content, message):
    (tmp_path / "own.model").write_bytes(foreign_model(eos_id=-1) if content is None else content)
    with pytest.raises(UserError, match=message):
        build(tmp_path / "data", train=write_corpus(tmp_path / "c", PAIRS), vocab_file=str(tmp_path / "own.model"))


def test_a_tag_that_an_own_model_cannot_spell_is_refused(tmp_path):
    (tmp_path / "own.model").write_bytes(foreign_model())
    train = write_corpus(tmp_path / "c", PAIRS)
    with pytest.raises(UserError, match="cannot spell the tag <bt>"):
        build(tmp_path / "data", train=train, corpus_tag="train:bt", vocab_file=str(tmp_path / "own.model"))
