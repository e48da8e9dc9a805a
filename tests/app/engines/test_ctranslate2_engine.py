"""CTranslate2's engine, with TensorFlow's as the judge."""

import numpy as np
import pytest

from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions
from app.engines.loading import load_engine
from app.runs.directory import Run
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import UserError

CPU = DeviceOptions(device="cpu")


def no_progress(_count):
    pass


@pytest.fixture(scope="module")
def models(trained, exported):
    return TrainedModel.open(trained, "200"), TrainedModel.open(exported, "best")


@pytest.fixture(scope="module")
def pairs(trained):
    """The last sources have a near match behind an EOS."""
    run = Run(trained)
    (dev,) = run.sets("dev")
    sources, targets = (run.vocabulary.encode(lines) for lines in (dev.sources, dev.references[0]))
    matched = [[*source[:2], run.vocabulary.eos_id, *target] for source, target in zip(sources, targets, strict=True)]
    return sources + matched[:10], targets + targets[:10]


@pytest.mark.parametrize(
    ("search", "n_best"),
    [
        ({"beam_size": 1, "max_length_ratio": 0.9, "extra_length": 1}, 1),
        ({"beam_patience": 1, "alpha": 1.0, "max_length_ratio": 1.0, "extra_length": 2}, 1),
        ({"beam_patience": 4, "alpha": 2.2, "no_repeat": 2}, 3),
        ({"beam_patience": 8, "alpha": 3.0, "penalty_ratio": 1.0, "repetition_penalty": 1.3}, 3),
        ({}, 1),
    ],
)
def test_both_engines_find_the_same(models, pairs, search, n_best):
    engines = [load_engine([each], CPU, SearchOptions(**search), n_best=n_best) for each in models]
    expected, found = (engine.search(pairs[0], range(40), no_progress) for engine in engines)
    same = [(a, b) for a, b in zip(expected, found, strict=True) if [x.ids for x in a] == [x.ids for x in b]]
    assert len(same) >= 39
    for ours, theirs in same:
        np.testing.assert_allclose([each[1:] for each in ours], [each[1:] for each in theirs], atol=0.01)
    if "extra_length" in search:
        assert {best.ended for (best,) in found} == {True, False}


def test_both_engines_score_blank_matched_and_very_long_pairs_alike(models, pairs):
    sources, targets = pairs
    sources, targets = [*sources, [], sources[0], sources[0] * 200], [*targets, targets[0], [], targets[0] * 200]
    expected, found = (
        load_engine([each], CPU, SearchOptions()).score(sources, targets, no_progress) for each in models
    )
    for ours, theirs in zip(expected, found, strict=True):
        assert list(ours.targets) == list(theirs.targets)
        np.testing.assert_allclose(ours.log_probabilities, theirs.log_probabilities, atol=5e-3)


def test_a_sample_depends_on_its_seed_and_on_no_other_source(models, pairs):
    engine = load_engine(models[1:], CPU, SearchOptions(decode_batch_size=4), SamplingOptions(True, 1.5))

    def sample(sources, seeds):
        return [best.ids for (best,) in engine.search(sources, seeds, no_progress)]

    together = sample(pairs[0], range(40))
    assert together[5:9] == sample(pairs[0][5:9], range(5, 9))
    assert sum(a != b for a, b in zip(together, sample(pairs[0], range(40, 80)), strict=True)) > 30


def test_progress_counts_every_sentence_and_may_end_the_search(models, pairs):
    engine, counts = load_engine(models[1:], CPU, SearchOptions(decode_batch_size=8)), []
    engine.search(pairs[0], range(40), counts.append)
    assert counts == [8] * 5
    with pytest.raises(ZeroDivisionError):
        engine.search(pairs[0], range(40), lambda count: count / 0)


def test_an_export_joins_no_ensemble(models):
    with pytest.raises(UserError, match="translates only alone"):
        load_engine(models, CPU, SearchOptions())
