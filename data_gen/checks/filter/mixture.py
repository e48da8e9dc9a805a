"""How much of a corpus is bad in each way, and which pairs are.

Bad pairs of each kind are made from the corpus's own. A logistic regression for each kind tells those from the good
ones, and the corpus is explained as a mixture of them all. Each of the two steps improves the other, as in any EM.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# The first rounds assume that most pairs are bad. A start from few would take common dirt for the corpus's style.
_WARY_ROUNDS, _WARY_SHARE = 6, 0.8
_ROUNDS = 13
_RIDGE = 1.0
_SUREST = 30.0
_LEAST_BEND = 1e-3  # Most examples are so sure that they add less than this to the curvature, and only take time.
# However dirty a corpus is, a pair goes only if it looks so many times likelier to be bad than good.
_LEAST_RATIO = 10
_MOST_LOSS = 0.015  # Of the good pairs.


class Mixture(NamedTuple):
    weights: np.ndarray  # [features, kinds]
    shares: np.ndarray  # Of the corpus, for each kind.
    threshold: float = 1.0  # The odds above which a pair goes.

    @classmethod
    def fit(cls, real: np.ndarray, made: Sequence[tuple[np.ndarray, np.ndarray]], telling: np.ndarray) -> "Mixture":
        """`made` has, for each kind, the features of its pairs and the number of the real pair behind each.

        The shares are those among the `telling` real pairs.
        """
        weights, shares = np.zeros((real.shape[1], len(made))), np.full(len(made), _WARY_SHARE / len(made))
        good, inputs = np.ones(len(real)), [np.concatenate([real, features], dtype=float) for features, _ in made]
        for number in range(_ROUNDS):
            for kind, (_, origins) in enumerate(made):
                bad = good[origins] * good.sum() / (good[origins].sum() + 1e-9)
                weights[:, kind] = _newton_step(inputs[kind], good, bad, weights[:, kind])
            ratios = cls(weights, shares).ratios(real)
            told = ratios[telling]
            for _ in range(10 if number >= _WARY_ROUNDS else 0):
                shares *= 0.9999 * (1 / (told @ shares + 1 - shares.sum())) @ told / len(told)
            # Stricter than the chance of being good, so that what is learnt of good pairs comes from sure ones.
            good = 1 / (1 + (2 * ratios @ shares / (1 - shares.sum())) ** 2)
        # Rounded, because the last digits depend on the machine's linear algebra.
        fitted = cls(weights.round(4), shares.round(5))
        return fitted._replace(threshold=fitted._threshold(real, [features for features, _ in made]))

    def _threshold(self, real: np.ndarray, made: Sequence[np.ndarray]) -> float:
        """Where the real pairs in doubt outnumber the bad ones that are expected there, the rest are good."""
        bad = self.shares.sum()
        steps = max(1, _LEAST_RATIO * bad / (1 - bad)) * 2 ** np.arange(0, 10, 0.5)
        real_above, *made_above = (
            (self.odds(features).sum(axis=1, keepdims=True) > steps).sum(axis=0) / max(len(features), 1)
            for features in (real, *made)
        )
        good_above = real_above - self.shares @ np.array(made_above)
        enough = steps[np.argmax(good_above - good_above[-1] <= _MOST_LOSS * (1 - bad))]
        return float(min(enough, steps[0] / (1 - bad) ** 3))  # The more is bad, the less sure are the good examples.

    def odds(self, features: np.ndarray) -> np.ndarray:
        """[pairs, kinds]: the odds of each kind against a good pair."""
        return self.ratios(features) * (self.shares / (1 - self.shares.sum()))

    def ratios(self, features: np.ndarray) -> np.ndarray:
        """[pairs, kinds]: how much likelier the features are of a bad pair than of a good one."""
        return np.exp(np.einsum("pf,kf->pk", features.astype(float), self.weights.T.copy()).clip(-_SUREST, _SUREST))


def _newton_step(inputs: np.ndarray, good: np.ndarray, bad: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The inputs are good examples and then bad ones. `good` and `bad` say how much each counts."""
    importance, is_bad = np.concatenate([good, bad]), np.arange(len(inputs)) >= len(good)
    logits = inputs @ weights
    chances = 1 / (1 + np.exp(-logits.clip(-_SUREST, _SUREST)))
    bends = importance * chances * (1 - chances)
    in_doubt = np.flatnonzero(bends > _LEAST_BEND)
    scaled = inputs[in_doubt] * np.sqrt(bends[in_doubt, None])
    curvature = scaled.T @ scaled + _RIDGE * np.eye(len(weights))
    step = np.linalg.solve(curvature, (importance * (chances - is_bad)) @ inputs + _RIDGE * weights)
    change = inputs @ step

    def loss(size: float) -> float:
        wrong, left = (logits - size * change) * np.where(is_bad, -1, 1), weights - size * step
        return importance @ (wrong.clip(min=0) + np.log1p(np.exp(-np.abs(wrong)))) + _RIDGE / 2 * left @ left

    # Where the examples' weights have changed much, a whole step overshoots.
    before = loss(0)
    return weights - step * next((size for size in 0.5 ** np.arange(8) if loss(size) < before), 0)
