"""An engine for tests that needs no model."""

import numpy as np

from app.engines.engine import Hypothesis, TokenScores


class DogsToCats:
    """Copies its source, but for one word."""

    lanes = 1

    def __init__(self, vocabulary):
        self.vocabulary = vocabulary

    def towards(self, vocabulary, options):
        return self

    def search(self, sources, seeds, advance):
        if sources:
            advance(len(sources))
        texts = [text.replace("dog", "cat") for text in self.vocabulary.decode(sources)]
        return [[Hypothesis(ids, -1.0, -1.0, True)] for ids in self.vocabulary.encode(texts)]

    def score(self, sources, targets, advance):
        """A token is likely if the source has it."""
        rows = [np.array([*target, self.vocabulary.eos_id]) for target in targets]
        return [TokenScores(np.isin(row, source) * 5.0 - 6, row) for source, row in zip(sources, rows, strict=True)]
