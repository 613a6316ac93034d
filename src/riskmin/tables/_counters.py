"""Telling a column that only numbers the rows from a quantity, such as a dose of 1 to 100, that looks the same."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from riskmin._runtime.types import Array, Vector

# With fewer rows, an ordinary column's values may well be consecutive.
_MIN_ROWS = 50
_N_BINS = 10
# A column is kept if chance would give so much dependence less often than this.
_SIGNIFICANCE = 0.01


class TargetSample(NamedTuple):
    """The target of each row. The rows may be a random sample, which is this `share` of all the rows."""

    y: Array
    are_classes: bool
    share: float = 1.0


def are_consecutive(values: Vector, share: float) -> bool:
    """Whether a column of integers fills over half of its range, given a sample with this share of its rows."""
    return bool(np.ptp(values) < 2 * len(values) / share)


def may_be_counter(values: Vector, share: float) -> bool:
    """Whether integers are all different and nearly consecutive, and either rise with the rows or start high."""
    if len(values) < _MIN_ROWS or not are_consecutive(values, share):
        return False
    if is_increasing(values):
        return True
    starts_high = values.min() > 10 * len(values) / share
    return bool(starts_high and len(np.unique(values)) == len(values))


def is_increasing(values: Vector) -> bool:
    return bool((np.diff(values) > 0).all())


def is_sorted(target: TargetSample) -> bool:
    """Whether the rows have been sorted by the target. A constant one has no order."""
    if (target.y == target.y[0]).all():
        return False
    if target.are_classes:
        n_changes = np.count_nonzero(target.y[1:] != target.y[:-1])
        return bool(n_changes < len(np.unique(target.y)))
    steps = np.diff(target.y)
    is_monotonic = (steps >= 0).all() or (steps <= 0).all()
    # Sorted values rise in uneven steps, unlike a smooth function of the row's number.
    return bool(is_monotonic and np.abs(np.diff(steps)).sum() > 0.8 * np.abs(steps).sum())


def target_depends_on(values: Vector, target: TargetSample) -> bool:
    """Whether the target differs between ranges of the values, by a chi-squared or a Kruskal-Wallis test."""
    distinct, codes = np.unique(target.y, return_inverse=True)
    if len(distinct) < 2:
        return False
    order = np.argsort(values)
    for n_bins in (2, _N_BINS):
        bins = np.array_split(codes[order], n_bins)
        if target.are_classes:
            test = stats.chi2_contingency([np.bincount(each, minlength=len(distinct)) for each in bins])
        else:
            test = stats.kruskal(*bins)
        if test.pvalue < _SIGNIFICANCE:
            return True
    return False
