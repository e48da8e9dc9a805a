import dataclasses

import pytest
import tensorflow as tf

from app.config.decoding import SearchOptions
from app.engines.forced import PairScorer
from app.runs.directory import Run
from app.translation.splitting import Splitter
from app.translation.translator import Translator, load_model


@pytest.fixture(scope="module")
def translator(trained):
    run = Run(trained)
    model = load_model(run, run.checkpoint("best").inference_weights(), tf.distribute.get_strategy())
    return Translator([run], [model], ["CPU:0"], SearchOptions())


@pytest.fixture(scope="module")
def lines(corpus):
    return (corpus / "dev.en").read_text().splitlines()


def texts(translator, lines):
    return [best.text for best, *_ in translator.translate(lines)]


def test_lines_come_back_in_order_and_blank_for_blank(translator, lines):
    alone = [texts(translator, [line])[0] for line in lines[:3]]
    assert len(set(alone)) == 3
    assert texts(translator, ["", lines[0], " \t", lines[1], lines[2], "\ufeff"]) == ["", alone[0], "", *alone[1:], ""]
    assert texts(translator, []) == []


def test_batch_size_does_not_change_the_text(translator, lines, monkeypatch):
    whole = texts(translator, lines)
    for size in (1, 3):
        search = SearchOptions(decode_batch_size=size)
        monkeypatch.setattr(translator, "decoder", dataclasses.replace(translator.decoder, search=search))
        assert texts(translator, lines) == whole


def test_a_very_long_line_is_translated_in_pieces_cut_at_sentence_ends(translator, lines):
    long_line, vocabulary = " ".join(lines * 20), translator.decoder.vocabulary
    (ids,) = vocabulary.encode([long_line])
    pieces = list(Splitter(vocabulary, translator.piece_length)(ids))
    assert len(ids) > 5000
    assert " ".join(vocabulary.decode(pieces)) == long_line
    assert all(len(piece) <= translator.piece_length and vocabulary.decode([piece])[0][-1] in ".?!" for piece in pieces)
    (found,), (short,) = translator.translate([long_line, lines[0]])
    assert (found.pieces, short.pieces) == (len(pieces), 1)
    assert len(found.text.split()) >= len(pieces)
    assert [short.text] == texts(translator, lines[:1])


def test_an_emitted_line_break_stays_inside_its_line(translator):
    pieces = translator.decoder.vocabulary.pieces()
    assert translator.tokenizer.decode([[pieces.index(f"<0x{byte:02X}>") for byte in b"a\nb\rc"]]) == ["a b c"]


def test_the_graph_tokenises_as_the_dataset_does(translator):
    samples = ["ş ő 😀 𠮷", "你好，好吗？ m² ½", "a▁b", "", "The dog's\u00a0ball."]
    ids = translator.tokenizer.encode(samples)
    assert ids == translator.decoder.vocabulary.encode(samples)
    assert translator.tokenizer.decode(ids) == samples


def test_the_search_reports_the_probability_that_teacher_forcing_gives(translator, lines):
    found, vocabulary = [best for best, *_ in translator.translate(lines)], translator.decoder.vocabulary
    scorer = PairScorer(translator.decoder.models, vocabulary, ["CPU:0"])
    forced = scorer.score(vocabulary.encode(lines), vocabulary.encode([best.text for best in found]))
    # A search may spell a word in other pieces than the vocabulary would.
    same = [
        best.log_probability == pytest.approx(f.log_probabilities.sum(), abs=1e-3)
        for best, f in zip(found, forced, strict=True)
    ]
    assert sum(same) >= 25
