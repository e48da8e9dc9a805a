import pytest

from app.config.decoding import SearchOptions
from app.evaluation.search_tuning import Trial, winner


@pytest.mark.parametrize(
    ("scores_and_lengths", "expected"),
    [
        ([(15, 0.6), (19, 0.96), (21, 1.2)], 1),  # The last gains by padding.
        ([(100, 0.99), (101.5, 1.02), (102, 1.04)], 1),  # The last gains too little for its length.
        ([(117.6, 1.0), (118.4, 0.97)], 1),  # BLEU has already charged for the shortness.
        ([(106.2, 0.97), (106.1, 0.955)], 1),  # Other text would gain nothing from the first.
        ([(26, 0.96), (26.2, 0.99)], 1),
        ([(30, 0.92), (29, 0.97)], 1),  # The first leaves too much out.
        ([(20, 1.3), (22, 1.1), (25, 1.4)], 1),  # None is like the references, and this is nearest.
        ([(21, 0.5), (20, 0.7)], 1),
        ([(0, 0.9), (0, 0.9)], 0),
    ],
)
def test_the_winner_is_that_of_the_best_that_pads_least(scores_and_lengths, expected):
    trials = [Trial(score, SearchOptions(), length) for score, length in scores_and_lengths]
    assert winner(trials) is trials[expected]


def test_more_patience_must_earn_its_time():
    quick = Trial(100, SearchOptions(beam_patience=1), 0.98)
    assert winner([Trial(100.5, SearchOptions(beam_patience=4), 0.99), quick]) is quick
    assert winner([Trial(103, SearchOptions(beam_patience=4), 0.99), quick]) is not quick
