from sacrebleu.metrics import BLEU, CHRF

from app.report.view import review
from data_gen.dataset import EvalSet
from tests.corpora import EN_DE

METRICS = {"bleu": BLEU(), "chrf": CHRF()}


def test_every_sentence_is_in_one_group_and_a_fault_of_long_ones_shows():
    sources = [" ".join(["word"] * length) for length in range(4, 24)]
    hypotheses = [line if len(line.split()) < 20 else "wrong" for line in sources]
    found = review(EvalSet("dev", sources, [sources], EN_DE), 1, hypotheses, METRICS)
    assert [(*bucket[:3], round(bucket.bleu)) for bucket in found.buckets] == [
        *((shortest, shortest + 3, 4, 100) for shortest in (4, 8, 12, 16)),
        (20, 23, 4, 0),
    ]
    assert found.best[0].line == 16 and {example.line for example in found.worst[:4]} == {17, 18, 19, 20}


def test_text_without_spaces_is_measured_in_characters_and_a_blank_is_no_example():
    sources = ["今天天气很好，我们去公园散步吧，好不好？", ""]
    found = review(EvalSet("dev", sources, [["A walk?", ""]], EN_DE), 1, ["A walk?", ""], METRICS)
    assert (found.unit, [example.line for example in found.best], found.worst) == ("characters", [1], [])
