"""All that translating needs of a model and of the library that runs it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from app.config.decoding import SearchOptions
from data_gen.vocabulary import Vocabulary

Ids = Sequence[int]  # A sentence, without EOS and without the vocabulary's prefix. An engine adds both.


def length_penalty(tokens: Any, alpha: Any, beam_patience: int) -> Any:
    """What a log-probability is divided by, for numbers or tensors. `tokens` include EOS."""
    return (tokens if beam_patience else (5 + tokens) / 6) ** alpha


class Hypothesis(NamedTuple):
    ids: Ids
    score: float  # The log-probability over the length penalty.
    log_probability: float
    ended: bool  # False where the length limit cut it off.


class TokenScores(NamedTuple):
    """One value for each token of a target, EOS included. Only loss and accuracy need the last three."""

    log_probabilities: np.ndarray
    targets: np.ndarray
    mean_log_probabilities: np.ndarray = np.empty(0)  # Over the vocabulary: what label smoothing adds to the loss.
    in_top5: np.ndarray = np.empty(0)
    predictions: np.ndarray = np.empty(0)


class Engine(Protocol):
    """It makes its own batches. `advance` is told how many sentences each one finished, and may raise to give up."""

    lanes: int  # How many calls at once keep its devices busy.

    def towards(self, vocabulary: Vocabulary, options: SearchOptions) -> Self:
        """With another direction's prefixes and search, on the same weights and whatever was compiled for them."""

    def search(
        self, sources: Sequence[Ids], seeds: Sequence[int], advance: Callable[[int], None]
    ) -> list[list[Hypothesis]]:
        """The n best of each source, best first. A sample depends on its source's seed, and not on other sources.

        A source may hold an EOS. The length limit and the penalty then follow the part before it.
        """

    def score(
        self, sources: Sequence[Ids], targets: Sequence[Ids], advance: Callable[[int], None]
    ) -> list[TokenScores]:
        """Teacher forcing: what the model makes of each target as the translation of its source."""
