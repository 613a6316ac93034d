"""Limits for values that lie so far out that they would decide a least-squares fit on their own."""

import numpy as np

from riskmin._fit.adaptive.observations import weight_of_one_row
from riskmin._fit.adaptive.points import ColumnDistribution
from riskmin._runtime.types import Vector

# No fold could check what is learnt from so few rows, among at least so many.
_MAX_OUTLIER_ROWS = 2
_MIN_ROWS = 50
# Outliers lie this many times as far from the median as any other target.
_MIN_GAP = 5.0
# The share of a column's weight, on each side, that does not count towards its spread.
_TAIL_SHARE = 0.01
_MIN_DISTINCT_VALUES = 10


def outlier_limit(distances: Vector, weights: Vector) -> float | None:
    """A limit on the targets' distances from their median, if a row or two beyond it have most of the variance."""
    order = np.argsort(-distances)
    n_rows_beyond = np.cumsum(weights[order]) / weight_of_one_row(weights)
    if n_rows_beyond[-1] < _MIN_ROWS or len(np.unique(distances)) < _MIN_DISTINCT_VALUES:
        return None
    sizes = distances[order] / distances.max()
    squares = weights[order] * np.square(sizes)
    for n_outliers in range(int(n_rows_beyond.searchsorted(_MAX_OUTLIER_ROWS + 1e-9)), 0, -1):
        is_apart = sizes[n_outliers - 1] >= _MIN_GAP * sizes[n_outliers]
        if is_apart and 2 * squares[:n_outliers].sum() > squares.sum():
            return float(distances[order[n_outliers]])
    return None


def column_limits(column: ColumnDistribution) -> tuple[float, float]:
    """Limits that lie as far outside the bulk of a column's values as that is wide. That never has a lone extreme."""
    values, shares = column
    low, high = values[[0, -1]]
    if len(values) >= _MIN_DISTINCT_VALUES:
        positions = np.cumsum(shares).searchsorted([_TAIL_SHARE + 1e-9, 1 - _TAIL_SHARE - 1e-9])
        lightest = shares.min() * (1 + 1e-9)
        first = max(positions[0], int(shares[0] <= lightest))
        last = min(positions[1], len(values) - 1 - int(shares[-1] <= lightest))
        if first < last:
            low, high = values[[first, last]]
    return float(low - (high - low)), float(high + (high - low))
