"""How the size of a model's errors varies from row to row, as boosted trees on the features and the prediction."""

from typing import NamedTuple

import numpy as np

from riskmin._fit.adaptive.points import DistinctPoints, split_columns
from riskmin._fit.adaptive.validation import cross_validation
from riskmin._fit.statistics import quantiles
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.trees.boosted.boosting import boost
from riskmin._solvers.trees.boosted.forest import ObliviousForest
from riskmin.kernels._learned import dense_columns
from riskmin.losses import Pinball

# With fewer rows, a pattern in their errors would be chance.
_MIN_ROWS = 50
_MAX_COLUMNS = 250
_N_BINS = 32
# The trees fit log(|error| + this), in units of the median error. It keeps errors near 0 from dominating.
_OFFSET = 0.5
# That offset and early stopping both flatten the sizes. The power that best fits their upper tail undoes that.
_POWERS = np.linspace(0.6, 1.8, 13)
_TAIL_LEVEL = 0.9


class Spread(NamedTuple):
    """The relative size of a row's error. The forest's inputs are the prediction, and then some `columns`."""

    columns: Indices
    forest: ObliviousForest
    power: float

    def of_rows(self, X: Rows | None, predictions: Vector) -> Vector:
        return _sizes(self.forest.scores(_inputs(X, self.columns, predictions), Workers())) ** self.power


def fit_spread(
    X: Rows | None, predictions: Vector, errors: Vector, weights: Vector, clusters: Indices | None, workers: Workers
) -> tuple[Spread, Vector] | None:
    """The spread, and each row's own from trees that saw neither it nor its cluster. None is a constant spread."""
    if len(errors) < _MIN_ROWS or not errors.any():
        return None
    sizes = np.abs(errors)
    with np.errstate(over="ignore"):
        sizes = (sizes / quantiles(sizes[sizes > 0], weights[sizes > 0], [0.5])).clip(max=1e6)
    targets = np.log(sizes + _OFFSET)
    weights = weights / weights.mean()
    columns = np.empty(0, np.intp) if X is None else _fullest_columns(X, weights)

    random = np.random.default_rng(0)
    points = DistinctPoints.of(_inputs(X, columns, predictions), weights, random, workers)
    validation = cross_validation(points, targets, weights, clusters, 0)
    if not (len(points.dense_columns) and validation.folds):
        return None
    thresholds = [column.thresholds(_N_BINS) for column in points.distributions]
    trees = boost(points.dense, thresholds, validation.folds, random, workers, Monitor(), are_classes=False)
    if not len(trees.forest.features):
        return None
    forest = trees.forest._replace(features=points.dense_columns[trees.forest.features])
    held_out = _sizes(np.concatenate(trees.held_out)[validation.held_out_position])
    power = min(_POWERS.tolist(), key=lambda power: _tail_loss(sizes, held_out**power, weights))
    return Spread(columns, forest, power), held_out**power


def _tail_loss(sizes: Vector, spreads: Vector, weights: Vector) -> float:
    """The pinball loss of the multiple of the spreads that bounds most of the errors' sizes."""
    bounds = spreads * quantiles(sizes / spreads, weights, [_TAIL_LEVEL])
    return float(weights @ Pinball(_TAIL_LEVEL).value(sizes, bounds))


def _fullest_columns(X: Rows, weights: Vector) -> Indices:
    """They are chosen without the errors, or the held-out rows' spreads would have seen their own."""
    columns, _ = split_columns(X, weights)
    return columns[np.unique(np.linspace(0, len(columns) - 1, _MAX_COLUMNS).round().astype(np.intp))]


def _inputs(X: Rows | None, columns: Indices, predictions: Vector) -> Matrix:
    return predictions[:, None] if X is None else np.column_stack([predictions, dense_columns(X, columns)])


def _sizes(scores: Matrix) -> Vector:
    return np.maximum(np.exp(scores[:, 0]) - _OFFSET / 2, _OFFSET / 4)
