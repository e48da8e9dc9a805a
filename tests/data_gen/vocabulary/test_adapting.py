"""Extending and trimming, on real text: vocabularies of English and German meet Spanish and Bribri."""

import gzip
import io

import pytest
import sentencepiece

from data_gen.checks.vocabulary_fit import fit_warnings
from data_gen.vocabulary import adapting, pieces
from data_gen.vocabulary.pretrained import Definition, PretrainedVocabulary, Table, filler
from data_gen.vocabulary.sentence_piece import learn
from tests.corpora import shared_data

KINDS = ("own", "unigram", "bpe", "two models")


def lines(folder, name, count=1500):
    return [
        " ".join(line.split())
        for line in gzip.decompress((shared_data(folder) / name).read_bytes()).decode().split("\n")[:count]
    ]


@pytest.fixture(scope="module")
def old_text():
    return lines("multi30k", "train.en.gz"), lines("multi30k", "train.de.gz")


@pytest.fixture(scope="module")
def new_text():
    return lines("americasnlp", "bzd/train.es.gz"), lines("americasnlp", "bzd/train.bzd.gz")


def published(texts, kind):
    model = io.BytesIO()
    settings = {"vocab_size": 1500, "hard_vocab_limit": False, "character_coverage": 1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=model, model_type=kind, num_threads=1, **settings
    )
    return model.getvalue()


@pytest.fixture(scope="module", params=KINDS)
def old(request, old_text):
    both = old_text[0] + old_text[1]
    if request.param == "own":
        return learn(both, 2000, ["<de>"], threads=1)
    two = request.param == "two models"
    models = [published(side, "unigram") for side in old_text] if two else [published(both, request.param)]
    special = ["<pad>", "</s>", "<unk>", "<s>", "__de__", filler(0)]
    text = sorted({piece for model in models for piece in pieces.names(model)} - {*special})
    tables = [Table(model, [*special[:4], *text, *special[4:]], special) for model in models]
    return PretrainedVocabulary(Definition("m2m_100", "</s>", "<unk>", "<pad>", "</s>", *tables))


def split(side, texts):
    names = side.pieces()
    return [[names[token] for token in ids] for ids in side.encode(texts)]


def tokens(side, texts):
    return sum(map(len, side.encode(texts)))


def test_new_pieces_shorten_the_new_language_and_leave_the_old_one_nearly_alone(old, old_text, new_text):
    new = adapting.extended(old, *new_text, 1000)
    assert old.size + 800 < new.size <= old.size + 1000 and set(new.pieces()) > set(old.pieces())
    assert tokens(new.target, new_text[1]) < 0.55 * tokens(old.target, new_text[1])
    assert 0.95 < tokens(new.target, old_text[1]) / tokens(old.target, old_text[1]) <= 1
    assert "<unk>" not in {piece for row in split(new.target, new_text[1]) for piece in row}
    assert new.target.decode(new.target.encode(new_text[1][:100])) == new_text[1][:100]
    assert adapting.extended(old, *new_text, 1000).sha256 == new.sha256


def test_special_pieces_at_the_end_stay_there(old, new_text):
    new = adapting.extended(old, *new_text, 50)
    if isinstance(old, PretrainedVocabulary):
        assert new.source.pieces() == new.target.pieces() and new.pieces()[-2:] == ["__de__", filler(0)]
    assert new.pieces()[: old.size - 2] == old.pieces()[:-2]


def test_trimming_splits_the_corpus_as_before_and_still_spells_other_text(old, old_text):
    sources, targets = (side[:60] for side in old_text)
    new = adapting.trimmed(old, sources, targets, keep=["▁Hund"])
    assert new.size < 0.8 * old.size and "▁Hund" in new.pieces() and filler(0) not in new.pieces()
    assert split(new.source, sources) == split(old.source, sources)
    assert split(new.target, targets) == split(old.target, targets)
    assert new.target.decode(new.target.encode(old_text[1])) == old.target.decode(old.target.encode(old_text[1]))
    assert new.pieces()[new.eos_id] == old.pieces()[old.eos_id]
    assert {"__de__", "▁<de>"} & {*new.pieces()}


def test_a_new_piece_is_spelt_by_old_ones_and_an_unknown_letter_by_its_base(old_text):
    model = published(old_text[1], "bpe")
    assert pieces.spellings(model, ["▁Hund▁Mann", "ë", "ж"]) == [["▁Hund", "▁Mann"], ["e"], ["ж"]]


def test_a_language_that_fits_badly_is_reported_until_the_vocabulary_is_extended(old, old_text, new_text):
    def warnings(vocabulary, text, *languages):
        return fit_warnings(vocabulary, {"mine": list(zip(*text, strict=True))}, languages)

    assert warnings(old, old_text, "en", "de") == []
    bribri = warnings(old, new_text, "es", "bzd")[-1]
    assert bribri.startswith("mine: the vocabulary fits the bzd text badly: ") and "--extend_vocabulary" in bribri
    assert "in a vocabulary of their own" in bribri
    assert ("characters that it lacks, such as" in bribri) == isinstance(old, PretrainedVocabulary)
    assert warnings(adapting.extended(old, *new_text, 2000), new_text, "es", "bzd") == []
