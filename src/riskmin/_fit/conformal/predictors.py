"""Prediction intervals and prediction sets, from a model's outputs for held-out rows."""

from typing import NamedTuple, Self

import numpy as np

from riskmin._fit.conformal.scores import NonconformityScores
from riskmin._fit.conformal.spread import Spread, fit_spread
from riskmin._fit.folds import HeldOut
from riskmin._fit.statistics import quantiles
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers

# From so many rows on, each side of an interval has a length of its own, which is that tail's quantile.
_MIN_ROWS_FOR_SKEW = 200
_TAIL = 0.05
# The shorter side is at least this share of the longer.
_MIN_SIDE = 0.1


class IntervalPredictor(NamedTuple):
    """The interval from prediction - below s q to prediction + above s q, where s is the row's spread.

    q is a quantile of the scores. A held-out row's score is the least q whose interval has its target.
    """

    scores: NonconformityScores
    spread: Spread | None
    below: float
    above: float

    @classmethod
    def fit(cls, held_out: HeldOut, X: Rows | None, y: Vector, new_weight: float, workers: Workers) -> Self:
        """X, which may be None, and y are those of all the rows."""
        rows, predictions, weights, clusters = held_out
        errors = y[rows] - predictions
        spread = None
        if fitted := fit_spread(None if X is None else X[rows], predictions, errors, weights, clusters, workers):
            spread, sizes = fitted
            errors = errors / sizes
        below, above = _side_lengths(errors, weights)
        scores = NonconformityScores.of(np.maximum(errors / above, -errors / below), weights, new_weight)
        return cls(scores, spread, below, above)

    def intervals(self, X: Rows | None, predictions: Vector, level: float, new_weights: Vector | None) -> Matrix:
        lengths = self.scores.limits(level, new_weights, "The intervals are infinite")
        if self.spread is not None:
            lengths = lengths * self.spread.of_rows(X, predictions)
        return np.column_stack([predictions - self.below * lengths, predictions + self.above * lengths])


def _side_lengths(errors: Vector, weights: Vector) -> tuple[float, float]:
    """The relative lengths of an interval below and above its prediction."""
    if len(errors) < _MIN_ROWS_FOR_SKEW:
        return 1.0, 1.0
    low, high = quantiles(errors, weights, [_TAIL, 1 - _TAIL]).tolist()
    longer = max(-low, high)
    if not longer > 0:
        return 1.0, 1.0
    return max(-low / longer, _MIN_SIDE), max(high / longer, _MIN_SIDE)


class SetPredictor(NamedTuple):
    """The classes whose scores, such as probabilities, reach a limit. Those are the smallest sets that cover as often.

    A held-out row's nonconformity is minus the score of its true class.
    """

    scores: NonconformityScores

    @classmethod
    def fit(cls, held_out: HeldOut, labels: Indices, new_weight: float) -> Self:
        """The `labels` number the classes of all the rows."""
        of_true_class = held_out.outputs[np.arange(len(held_out.rows)), labels[held_out.rows]]
        return cls(NonconformityScores.of(-of_true_class, held_out.weights, new_weight))

    def sets(self, class_scores: Matrix, level: float, new_weights: Vector | None) -> Array:
        return -class_scores <= self.scores.limits(level, new_weights, "The sets hold every class")[:, None]
