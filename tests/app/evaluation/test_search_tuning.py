import pytest

from app.config.decoding import SearchOptions
from app.evaluation.search_tuning import Trial, winner


@pytest.mark.parametrize(
    ("scores_and_lengths", "expected"),
    [
        ([(15, 60), (19, 95), (21, 120)], 1),  # The last gains by padding.
        ([(100, 90), (101.5, 94), (102, 97)], 1),  # The last gains too little for its length.
        ([(100, 90), (99.5, 85)], 0),  # Nothing worse than the default is taken.
        ([(20, 130), (22, 110), (25, 140)], 1),  # The default is too long itself.
        ([(0, 90), (0, 90)], 0),
    ],
)
def test_the_winner_is_the_shortest_of_the_best_that_do_not_pad(scores_and_lengths, expected):
    trials = [Trial(score, SearchOptions(), ["a" * length]) for score, length in scores_and_lengths]
    assert winner(trials, ["b" * 100]) is trials[expected]
