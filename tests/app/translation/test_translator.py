import pytest
import tensorflow as tf
import tensorflow_text

from app.config.decoding import SearchOptions
from app.engines.engine import Hypothesis
from app.engines.tensorflow_engine import TensorFlowEngine, load_model
from app.runs.directory import Run
from app.translation.translator import Translator


@pytest.fixture(scope="module")
def translator(trained):
    run = Run(trained)
    model = load_model(run, run.checkpoint("best").inference_weights(), tf.distribute.get_strategy())
    engine = TensorFlowEngine([model], run.vocabulary, ["CPU:0"], SearchOptions())
    return Translator(engine, run.vocabulary, run.record.longest_source)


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
        monkeypatch.setattr(translator.engine, "options", SearchOptions(decode_batch_size=size))
        assert texts(translator, lines) == whole


def test_a_very_long_line_is_translated_in_pieces_cut_at_sentence_ends(translator, lines):
    long_line, vocabulary = " ".join(lines * 20), translator.engine.vocabulary
    (ids,) = vocabulary.encode([long_line])
    pieces = list(translator.splitter(ids))
    assert len(ids) > 5000
    assert " ".join(vocabulary.decode(pieces)) == long_line
    assert max(map(len, pieces)) <= translator.splitter.longest
    assert all(text[-1] in ".?!" for text in vocabulary.decode(pieces))
    (found,), (short,) = translator.translate([long_line, lines[0]])
    assert (found.pieces, short.pieces) == (len(pieces), 1)
    assert len(found.text.split()) >= len(pieces)
    assert [short.text] == texts(translator, lines[:1])


def test_an_emitted_line_break_stays_inside_its_line(translator, monkeypatch):
    pieces = translator.engine.vocabulary.pieces()
    found = Hypothesis([pieces.index(f"<0x{byte:02X}>") for byte in b"a\nb\rc"], 0.0, 0.0, True)
    monkeypatch.setattr(translator.engine, "search", lambda *_: [[found]])
    assert texts(translator, ["a"]) == ["a b c"]


def test_the_graph_tokenises_as_the_dataset_does(translator):
    samples = ["ş ő 😀 𠮷", "你好，好吗？ m² ½", "a▁b", "", "The dog's\u00a0ball."]
    vocabulary = translator.engine.vocabulary
    tokenizer = tensorflow_text.SentencepieceTokenizer(model=vocabulary.content)
    ids = tokenizer.tokenize(samples)
    assert ids.to_list() == vocabulary.encode(samples)
    assert [text.decode() for text in tokenizer.detokenize(ids).numpy()] == vocabulary.decode(ids.to_list()) == samples


def test_the_search_reports_the_probability_that_teacher_forcing_gives(translator, lines):
    found = [best for best, *_ in translator.translate(lines)]
    forced = translator.score(lines, [best.text for best in found])
    # A search may spell a word in other pieces than the vocabulary would.
    same = [
        best.log_probability == pytest.approx(f.log_probabilities.sum(), abs=1e-3)
        for best, f in zip(found, forced, strict=True)
    ]
    assert sum(same) >= 25


def test_searches_that_tuning_can_choose_share_one_graph(translator, lines, monkeypatch):
    engine, sources = translator.engine, translator.engine.vocabulary.encode(lines)
    usual = engine.search(sources, range(len(lines)), lambda _: None)
    monkeypatch.setattr(tf, "function", None)
    other = engine.towards(engine.vocabulary, SearchOptions(alpha=3, beam_patience=8, penalty_ratio=1.3, no_repeat=2))
    assert other.search(sources, range(len(lines)), lambda _: None) != usual
    assert engine.search(sources, range(len(lines)), lambda _: None) == usual
