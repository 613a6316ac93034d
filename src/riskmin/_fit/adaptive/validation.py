"""Dealing the training rows into folds.

Copies of a row stay in one fold, as they may be a weight, a bootstrap's draws or oversampling, and would otherwise
reward a model for remembering them. But where the features allow only a few different rows, copies are separate
observations of those rows. They then go to all the folds, as held-out rows would otherwise be unlike any future one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from riskmin._fit.adaptive.points import DistinctPoints
from riskmin._runtime.types import Array, Indices, Vector
from riskmin._solvers.sample import PointSample, SampleFold

N_FOLDS = 4
# Rows recur by chance if a point has on average so many different targets.
_MIN_TARGETS_PER_POINT = 1.15
# They also do if no column has more than so many values, and the points are this share of the likely combinations.
_MAX_FEW_VALUES = 32
_MIN_SHARE_OF_COMBINATIONS = 0.02
# The weights of points stay within these bounds, which float32 can square.
_MIN_WEIGHT = 1e-9
_MAX_COPIES = 1e6


class CrossValidation(NamedTuple):
    whole: PointSample
    #: There are none if all rows are one observation.
    folds: list[SampleFold]
    #: For each row, its place among the held-out points of all folds in turn.
    held_out_position: Indices

    @property
    def held_out(self) -> PointSample:
        """The held-out points of all folds in turn."""
        return PointSample._make(map(np.concatenate, zip(*(fold.test for fold in self.folds), strict=True)))


class _Observations(NamedTuple):
    """Rows merged where they agree in their point, target and group. They are in order of target, and then of point."""

    points: Indices
    y: Array
    groups: Indices
    weights: Vector
    of_row: Indices


def cross_validation(
    points: DistinctPoints, y: Array, weights: Vector, groups: Indices | None, n_classes: int
) -> CrossValidation:
    """Deal rows of positive weight into folds that each span the targets. y numbers the classes, if there are any."""
    observed = _merge(points.point_of_row, y, np.zeros(len(y), np.intp) if groups is None else groups, weights)
    if _recur_by_chance(points, observed):
        one_copy = min(weights.mean(), 1.0)
        copies = np.floor(observed.weights / one_copy + 1e-9).clip(1, _MAX_COPIES).astype(np.intp)
        n_observations = copies.sum()
        first_folds = np.cumsum(copies) - copies
    else:
        copies = np.ones(len(observed.points), np.intp)
        n_observations = len(points)
        _, first_appearances = np.unique(observed.points, return_index=True)
        first_folds = np.argsort(np.argsort(first_appearances))[observed.points]
    if groups is not None:
        copies = np.ones(len(observed.points), np.intp)
        heaviest_first = np.argsort(-np.bincount(observed.groups, observed.weights).round(9), kind="stable")
        first_folds = np.argsort(heaviest_first)[observed.groups]

    scaled = np.maximum(observed.weights / observed.weights.sum() * n_observations, _MIN_WEIGHT)
    whole = _sample(observed, scaled, len(points), n_classes)
    n_folds = min(N_FOLDS, int((first_folds + copies).max()))
    folds = []
    positions = np.zeros(len(copies), np.intp)
    n_held_out = 0
    for fold in range(n_folds if n_folds > 1 else 0):
        turns_to_wait = (fold - first_folds) % n_folds
        share = (copies - turns_to_wait + n_folds - 1) // n_folds / copies
        test = _sample(observed, scaled * share, len(points), n_classes)
        folds.append(SampleFold(_sample(observed, scaled * (1 - share), len(points), n_classes), test))
        positions[turns_to_wait == 0] = n_held_out + test.points.searchsorted(observed.points[turns_to_wait == 0])
        n_held_out += len(test.points)
    return CrossValidation(whole, folds, positions[observed.of_row])


def _merge(points: Indices, y: Array, groups: Indices, weights: Vector) -> _Observations:
    order = np.lexsort((groups, points, y))
    is_first = np.ones(len(order), np.bool_)
    is_first[1:] = np.any([np.diff(key[order]) != 0 for key in (groups, points, y)], axis=0)
    rows = order[is_first]
    of_row = np.empty(len(order), np.intp)
    of_row[order] = np.cumsum(is_first) - 1
    totals: Array = np.bincount(of_row, weights)
    return _Observations(points[rows], y[rows], groups[rows], totals, of_row)


def _recur_by_chance(points: DistinctPoints, observed: _Observations) -> bool:
    n_distinct_pairs = 1 + np.count_nonzero((np.diff(observed.points) != 0) | (np.diff(observed.y) != 0))
    if n_distinct_pairs >= _MIN_TARGETS_PER_POINT * len(points):
        return True
    if any(len(column.values) > _MAX_FEW_VALUES for column in points.distributions):
        return False
    # The likely combinations of independent columns number about the exponential of their entropies.
    filled = (points.sparse != 0).sum(axis=0) / len(points)
    entropy = entr(np.concatenate([filled, 1 - filled, *(column.shares for column in points.distributions)])).sum()
    return bool(entropy <= math.log(len(points) / _MIN_SHARE_OF_COMBINATIONS))


def _sample(observed: _Observations, weights: Vector, n_points: int, n_classes: int) -> PointSample:
    """The points that have some of these weights, and their mean targets."""
    totals: Array = np.bincount(observed.points, weights, n_points)
    points = np.flatnonzero(totals)
    sums: Array
    if n_classes > 2:
        sums = np.bincount(observed.points * n_classes + observed.y, weights, n_points * n_classes)
    else:
        sums = np.bincount(observed.points, weights * observed.y, n_points)
    return PointSample(points, totals[points], sums.reshape(n_points, -1)[points] / totals[points, None])
