import random

import numpy as np
import pytest
import sacrebleu

from app.config.stop_metric import parse_stop_metric
from app.engines.engine import TokenScores
from app.evaluation.token_metrics import add, divide, sentence_sums


def scores(pairs, parts=1):
    sums = []
    for predictions, targets in map(np.array, pairs):
        zeros = np.zeros(len(targets))
        sums.append(sentence_sums(TokenScores(zeros, targets, zeros, zeros, predictions)))
    found = divide(add(add(sums[part::parts]) for part in range(parts)), label_smoothing=0)
    return {name: found[name] for name in ("approx_bleu_score", "rouge_2_fscore", "rouge_L_fscore")}


def random_pairs(count):
    rng = random.Random(0)
    lengths = [rng.randint(1, 80) for _ in range(count)]
    return [(rng.choices(range(5), k=length), rng.choices(range(5), k=length)) for length in lengths]


def test_a_worked_example():
    assert scores([([5, 6, 5, 6, 9, 1], [5, 6, 7, 5, 6, 1])]) == pytest.approx(
        {
            "approx_bleu_score": (5 / 6 * 2 / 5 * 1 / (2 * 4) * 1 / (4 * 3)) ** 0.25,
            "rouge_2_fscore": 2 * 1 / (4 + 4),
            "rouge_L_fscore": 5 / 6,
        }
    )


def test_approximate_bleu_is_corpus_bleu_on_ids():
    pairs = random_pairs(30)
    predicted, targets = ([" ".join(map(str, ids)) for ids in side] for side in zip(*pairs, strict=True))
    bleu = sacrebleu.corpus_bleu(predicted, [targets], tokenize="none")
    assert scores(pairs)["approx_bleu_score"] == pytest.approx(bleu.score / 100)


def test_rouge_l_agrees_with_the_textbook_table():
    for predicted, target in random_pairs(40):
        row = [0] * (len(target) + 1)
        for token in predicted:
            above, row = row, [0]
            for place, other in enumerate(target):
                row.append(above[place] + 1 if token == other else max(row[-1], above[place + 1]))
        assert scores([(predicted, target)])["rouge_L_fscore"] == row[-1] / len(target)


def test_no_score_depends_on_how_sentences_are_shared_out():
    pairs = random_pairs(7)
    assert scores(pairs, parts=3) == pytest.approx(scores(pairs), rel=1e-12)
    assert scores(pairs, parts=9) == scores(pairs)


def test_scores_run_from_zero_to_one_on_lines_of_any_length():
    line = random.Random(0).choices(range(2, 900), k=5000)
    assert list(scores([(line, line)]).values()) == pytest.approx([1, 1, 1])
    assert list(scores([([7], [1])]).values()) == [0, 0, 0]


def test_each_can_be_the_stop_metric():
    names = list(scores(random_pairs(1)))
    assert [(term.metric, term.weight) for term in parse_stop_metric(",".join(names))] == [(n, 1) for n in names]
