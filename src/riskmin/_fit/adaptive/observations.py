"""Rows merged into observations, and how many independent rows each of those stands for.

Identical rows may be a weight, a bootstrap's draws or oversampling. On both sides of a fold they would reward a model
for memorising, so they count as one. But where the features allow only a few different rows, identical ones occur by
chance. They must then be on both sides, or held-out rows would be unlike any future one.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from riskmin._fit.adaptive.points import DistinctPoints
from riskmin._runtime.types import Array, Indices, Vector

# A column or a numeric target is discrete if it has at most so many values.
_MAX_DISCRETE_VALUES = 32
# Rows recur by chance if a point has on average so many different targets.
_MIN_TARGETS_PER_POINT = 1.3
# They also do if all columns are discrete, and the points are this share of their likely combinations.
_MIN_COVERAGE = 0.5
# Among so many observations of a noisy target's value, the lightest is taken to be a single row.
_MIN_OBSERVATIONS_OF_VALUE = 50
_MAX_COPIES = 1e6


class Observations(NamedTuple):
    """Rows merged where they agree in their point, target and group. They are in order of target, and then of point."""

    points: Indices
    y: Array
    groups: Indices
    weights: Vector
    of_row: Indices

    @classmethod
    def of(cls, points: Indices, y: Array, groups: Indices, weights: Vector) -> Self:
        order = np.lexsort((groups, points, y))
        is_first = np.ones(len(order), np.bool_)
        is_first[1:] = np.any([np.diff(key[order]) != 0 for key in (groups, points, y)], axis=0)
        rows = order[is_first]
        of_row = np.empty(len(order), np.intp)
        of_row[order] = np.cumsum(is_first) - 1
        totals: Array = np.bincount(of_row, weights)
        return cls(points[rows], y[rows], groups[rows], totals, of_row)


def weight_of_one_row(weights: Vector) -> float:
    """A weight counts rows, unless the weights are so small that they must be shares."""
    return min(float(weights.mean()), 1.0)


def count_independent_rows(
    points: DistinctPoints, observed: Observations, one_row: float, *, are_classes: bool
) -> Indices | None:
    """For each observation, the independent rows that it stands for. It is None if each point stands for just one."""
    _, values, n_of_value = np.unique(observed.y, return_inverse=True, return_counts=True)
    is_noisy = len(observed.points) > len(points)
    if is_noisy and not are_classes and len(n_of_value) > _MAX_DISCRETE_VALUES:
        return np.ones(len(observed.points), np.intp)  # A noisy quantity does not recur exactly by chance.
    if len(observed.points) < _MIN_TARGETS_PER_POINT * len(points) and not _cover_their_combinations(points):
        return None

    units = np.full(len(n_of_value), one_row)
    if is_noisy:  # This undoes a factor that a whole class shares, as balanced weights do.
        lightest = np.minimum.reduceat(observed.weights, np.cumsum(n_of_value) - n_of_value)
        units = np.where(n_of_value >= _MIN_OBSERVATIONS_OF_VALUE, lightest.clip(min=one_row), one_row)
    return np.floor(observed.weights / units[values] + 1e-9).clip(1, _MAX_COPIES).astype(np.intp)


def _cover_their_combinations(points: DistinctPoints) -> bool:
    """The likely combinations of independent variables number about the exponential of their summed entropies."""
    if any(len(column.values) > _MAX_DISCRETE_VALUES for column in points.distributions):
        return False
    entropy = 0.0
    for variable in _discrete_variables(points):
        entropy += entr(np.unique(variable, return_counts=True)[1] / len(points)).sum()
        if entropy > math.log(len(points) / _MIN_COVERAGE) + 1e-9:
            return False
    return True


def _discrete_variables(points: DistinctPoints) -> Iterator[Array]:
    """Each column's values. A run of flags that exclude each other, as one-hot ones do, makes one variable."""
    by_column = points.sparse.tocsc()
    flagged = dict(
        zip(points.sparse_columns.tolist(), np.split(by_column.indices, by_column.indptr[1:-1]), strict=False)
    )
    for feature, column, distribution in zip(
        points.dense_columns.tolist(), points.dense.T, points.distributions, strict=True
    ):
        if len(distribution.values) > 2:
            yield column
        else:
            flagged[feature] = np.flatnonzero(column > distribution.values[0])
    level = np.full(len(points), -1)
    for feature in sorted(flagged):
        if (level[flagged[feature]] >= 0).any():
            yield level
            level = np.full(len(points), -1)
        level[flagged[feature]] = feature
    yield level
