import dataclasses

import numpy as np

from app.translation import confidence
from app.translation.results import Translation
from data_gen.text.segment import Segment

SOURCE = Segment("the source")


def made(probability):
    return Translation(Segment("die Übersetzung"), log_probability=5 * np.log(probability), tokens=5)


def test_the_fit_predicts_the_mean_score_of_unseen_translations():
    generator = np.random.default_rng(1)
    chances = generator.uniform(0.1, 0.95, 500)
    scores = np.clip(0.2 + 0.6 * chances + generator.normal(0, 0.1, 500), 0, 1)
    weights = confidence.fitted([confidence.features(SOURCE, made(each)) for each in chances], scores)
    found = [confidence.rated(weights, SOURCE, made(each)).confidence for each in (0.2, 0.5, 0.9)]
    np.testing.assert_allclose(found, [0.32, 0.5, 0.74], atol=0.025)
    assert confidence.rated(weights, SOURCE, dataclasses.replace(made(0.9), cut_off=True)).confidence == 0


def test_a_model_that_is_always_right_or_always_wrong_gets_a_finite_fit():
    rows = [confidence.features(SOURCE, made(0.5))] * 100
    for score in (0.0, 1.0):
        assert (
            abs(confidence.rated(confidence.fitted(rows, [score] * 100), SOURCE, made(0.5)).confidence - score) < 0.01
        )
