from unittest import mock

import pytest
from sacrebleu.metrics import BLEU

from app.config.bleu_tokenizer import substitute
from app.config.decoding import SearchOptions
from app.config.scoring import ScoringOptions
from app.evaluation.significance import paired_bootstrap
from app.evaluation.text_scores import TextScorer
from app.runs.history import scoring_id
from data_gen.dataset import EvalSet
from data_gen.text.directions import Directions
from data_gen.text.languages import Direction

THAI, CHINESE, JAPANESE = "เด็กสามคนวิ่งเล่นที่ชายหาด", "三个孩子在海滩上跑。", "三人の子どもがビーチを走っています。"


@pytest.mark.parametrize(
    ("language", "reference", "tokenizer"),
    [
        ("th", THAI, "char"),
        ("de", f"{THAI} iPhone 15 {THAI}", "char"),
        ("zh", THAI, "char"),
        ("lo", "ເດັກນ້ອຍສາມຄົນແລ່ນຢູ່ຫາດຊາຍ", "char"),
        ("km", "ក្មេងបីនាក់\u200bរត់លើ\u200bឆ្នេរ", "char"),
        ("my", "ကလေးသုံးယောက် ကမ်းခြေမှာ ပြေးနေကြတယ်။", "char"),
        ("bo", "ཕྲུ་གུ་གསུམ་མཚོ་འགྲམ་དུ་རྒྱུག", "char"),
        ("tgt", CHINESE, "zh"),
        ("tgt", JAPANESE, "char"),
        ("zh", JAPANESE, "char"),
    ],
)
def test_references_without_spaces_get_a_tokenizer_that_splits_them(language, reference, tokenizer, caplog):
    caplog.set_level("INFO")
    scorer, worse = TextScorer(ScoringOptions(), language), reference[2:]
    scorer.check_references("dev", [[reference]])
    assert f"computed with --tokenize={tokenizer}" in caplog.text
    assert scorer.score([reference], [[reference]])["bleu"] == pytest.approx(100)
    found = scorer.score([worse], [[reference]])
    assert found["bleu"] == BLEU(tokenize=tokenizer).corpus_score([worse], [[reference]]).score > 50
    assert f"tok:{tokenizer}|" in found["signature"]


@pytest.mark.parametrize(
    ("language", "reference", "tokenizer"),
    [
        ("de", "Drei Kinder laufen in 北京 am Strand.", "13a"),
        ("th", "เด็ก สาม คน วิ่ง เล่น ที่ ชายหาด", "13a"),
        ("tgt", "三 个 孩子 在 海滩 上 跑。", "13a"),
        ("hi", "तीन बच्चे समुद्र तट पर दौड़ रहे हैं।", "13a"),
        ("zh-TW", CHINESE, "zh"),
    ],
)
def test_references_that_can_be_split_keep_their_tokenizer_and_their_basis(language, reference, tokenizer, caplog):
    scorer = TextScorer(ScoringOptions(), language)
    scorer.check_references("dev", [[reference]])
    assert f"tok:{tokenizer}|" in scorer.score([reference], [[reference]])["signature"] and not caplog.text
    assert id_of(reference, language) == id_of(reference, language, hashes_tokenizer=False)


def id_of(reference, language, hashes_tokenizer=True):
    sets = [EvalSet("dev", ["a"], [[reference]], direction := Direction.of("en", language))]
    with mock.patch("app.runs.history.substitute", substitute if hashes_tokenizer else lambda *_: None):
        return scoring_id(SearchOptions(), ScoringOptions(), sets, Directions([direction]))


def test_scores_with_a_substituted_tokenizer_have_another_basis():
    assert id_of(THAI, "th") != id_of(THAI, "th", hashes_tokenizer=False)


def test_a_given_tokenizer_wins_with_a_warning(caplog):
    scorer = TextScorer(ScoringOptions(tokenize="13a"), "th")
    scorer.check_references("dev", [[THAI]])
    assert "--tokenize=13a does not split" in caplog.text and "Give --tokenize=char" in caplog.text
    assert "tok:13a|" in scorer.score([THAI], [[THAI]])["signature"]


def test_the_bootstrap_uses_the_same_tokenizer():
    systems = [("perfect", [THAI] * 3), ("worse", [THAI[2:]] * 3)]
    perfect, _ = paired_bootstrap(TextScorer(ScoringOptions(), "th"), systems, [[THAI] * 3], 100)
    assert perfect["bleu"]["score"] == pytest.approx(100) and "tok:char|" in perfect["bleu"]["signature"]


def test_blank_references_are_counted(caplog):
    TextScorer(ScoringOptions(), "de").check_references("test", [["a", "", "b", "c"], ["a", "b", "c", " "]])
    assert "a blank reference in 2 of its 4 sentences (number 2, 4)" in caplog.text
