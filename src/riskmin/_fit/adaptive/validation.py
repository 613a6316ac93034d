"""Dealing the training rows into folds that each span the targets."""

from typing import NamedTuple

import numpy as np

from riskmin._fit.adaptive.observations import Observations, count_independent_rows, weight_of_one_row
from riskmin._fit.adaptive.points import DistinctPoints
from riskmin._runtime.types import Array, Indices, Vector
from riskmin._solvers.sample import PointSample, SampleFold

N_FOLDS = 4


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


class _Deal(NamedTuple):
    """Each observation is cut into so many equal parts, which go to the folds in turn, from its first turn on."""

    first_turns: Indices
    n_parts: Indices


def cross_validation(
    points: DistinctPoints, y: Array, weights: Vector, groups: Indices | None, n_classes: int
) -> CrossValidation:
    """Deal rows of positive weight into folds. y numbers the classes, if there are any."""
    observed = Observations.of(points.point_of_row, y, np.zeros(len(y), np.intp) if groups is None else groups, weights)
    counts = count_independent_rows(points, observed, weight_of_one_row(weights), are_classes=n_classes > 0)
    if groups is not None:
        first_turns, n_parts = _deal_groups(observed)
    elif counts is None:
        first_turns, n_parts = _deal_points(observed)
    else:
        first_turns, n_parts = _Deal(np.cumsum(counts) - counts, counts)

    scaled = observed.weights / observed.weights.sum() * (len(points) if counts is None else counts.sum())
    n_folds = min(N_FOLDS, int((first_turns + n_parts).max()))
    folds = []
    positions = np.zeros(len(scaled), np.intp)
    n_held_out = 0
    for fold in range(n_folds if n_folds > 1 else 0):
        turns_to_wait = (fold - first_turns) % n_folds
        share = (n_parts - turns_to_wait + n_folds - 1) // n_folds / n_parts
        test = _sample(observed, scaled * share, len(points), n_classes)
        folds.append(SampleFold(_sample(observed, scaled * (1 - share), len(points), n_classes), test))
        positions[turns_to_wait == 0] = n_held_out + test.points.searchsorted(observed.points[turns_to_wait == 0])
        n_held_out += len(test.points)
    return CrossValidation(_sample(observed, scaled, len(points), n_classes), folds, positions[observed.of_row])


def _deal_points(observed: Observations) -> _Deal:
    """Whole points, in order of their least target."""
    _, first_appearances = np.unique(observed.points, return_index=True)
    return _Deal(np.argsort(np.argsort(first_appearances))[observed.points], np.ones_like(observed.points))


def _deal_groups(observed: Observations) -> _Deal:
    """Whole groups, in order of their mean target and then of their weight."""
    totals = np.bincount(observed.groups, observed.weights)
    means = np.bincount(observed.groups, observed.weights * observed.y) / totals
    order = np.lexsort((-(totals / totals.max()).round(9), means.round(9)))
    return _Deal(np.argsort(order)[observed.groups], np.ones_like(observed.points))


def _sample(observed: Observations, weights: Vector, n_points: int, n_classes: int) -> PointSample:
    """The points that have some of these weights, and their mean targets."""
    totals: Array = np.bincount(observed.points, weights, n_points)
    points = np.flatnonzero(totals)
    sums: Array
    if n_classes > 2:
        sums = np.bincount(observed.points * n_classes + observed.y, weights, n_points * n_classes)
    else:
        sums = np.bincount(observed.points, weights * observed.y, n_points)
    return PointSample(points, totals[points], sums.reshape(n_points, -1)[points] / totals[points, None])
