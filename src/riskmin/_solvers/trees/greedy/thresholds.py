"""The best threshold on one numeric feature at one node."""

from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, inlined
from riskmin._runtime.types import Array
from riskmin._solvers.trees.greedy.criteria import (
    NodeSummary,
    Score,
    add_entries,
    add_row,
    has_one_term,
    is_better,
    is_monotonic,
    score_split,
)
from riskmin._solvers.trees.greedy.draws import MISSING_SIDE, THRESHOLD, uniform
from riskmin._solvers.trees.target import POISSON


class ThresholdRule(NamedTuple):
    """Which of a feature's thresholds may be chosen."""

    #: +1 if the prediction may only rise with the feature, -1 if it may only fall, and otherwise 0.
    direction: int
    #: The one threshold to try, or NaN for all. With it goes the side for missing values.
    only: float
    missing_left: bool


@helper
def random_rule(column: Array, mode: float, n_rows: int, direction: int, key: int) -> ThresholdRule:
    """A threshold that is drawn evenly from the range of a feature's values at a node, which has this key."""
    least, greatest = (mode, mode) if len(column) < n_rows else (np.inf, -np.inf)
    n_present = _count_present(column)
    if n_present:
        least = min(least, column[0].value)
        greatest = max(greatest, column[n_present - 1].value)
    feature = column[0].feature
    share = uniform(key, feature, THRESHOLD)
    threshold = least * (1 - share) + greatest * share
    missing_left = least < greatest and uniform(key, feature, MISSING_SIDE) < 0.5
    return ThresholdRule(direction, threshold if least <= threshold < greatest else least, missing_left)


@inlined
def _count_present(column: Array) -> int:
    n_present = len(column)
    while n_present and np.isnan(column[n_present - 1].value):
        n_present -= 1
    return n_present


@inlined
def best_threshold(
    summary: NodeSummary, column: Array, mode: float, rule: ThresholdRule, rows: Array, sums: Array, best: Score
) -> tuple[Score, float, float, bool]:
    """Sweep a feature's sorted entries for a split that beats `best`. The rows with no entry have the `mode`.

    Return its score, the values on either side of it, and whether missing values go left. The lower value is NaN if
    none was found, and the higher is inf if only missing values go right.
    """
    # Each call is inlined, so the usual case gets a loop that has none of the others' branches.
    if has_one_term(summary) and summary.criterion != POISSON and not rule.direction and np.isnan(rule.only):
        return _sweep(summary, column, mode, rule, rows, sums, best, True)
    return _sweep(summary, column, mode, rule, rows, sums, best, False)


@inlined
def _sweep(
    summary: NodeSummary,
    column: Array,
    mode: float,
    rule: ThresholdRule,
    rows: Array,
    sums: Array,
    best: Score,
    is_usual: bool,
) -> tuple[Score, float, float, bool]:
    n_present = _count_present(column)
    is_simple = is_usual or has_one_term(summary)
    tries_all = is_usual or np.isnan(rule.only)
    has_missing = n_present < len(column)
    low, high = np.nan, np.nan
    best_missing_left = False
    for sweep in range(2 if has_missing else 1):
        missing_left = sweep == 1
        if has_missing and not tries_all and missing_left != rule.missing_left:
            continue
        for label in range(summary.n_labels):
            sums[label].left = 0.0
        stop = len(column) if missing_left else n_present
        left_cost, n_left = add_entries(summary, column, n_present, stop, rows, sums, 1.0)
        mode_is_ahead = len(column) < summary.n_rows
        i = 0
        while i < n_present or mode_is_ahead:
            if mode_is_ahead and (i == n_present or column[i].value > mode):
                # With the mode's rows, the left side is everything but the entries that are still to come.
                for label in range(summary.n_labels):
                    sums[label].left = sums[label].total
                stop = n_present if missing_left else len(column)
                right_cost, n_right = add_entries(summary, column, i, stop, rows, sums, -1.0)
                left_cost = summary.cost - right_cost
                n_left = summary.n_rows - n_right
                value = mode
                mode_is_ahead = False
            else:
                value = column[np.uintp(i)].value
                while True:
                    row = rows[np.uintp(column[np.uintp(i)].position)]
                    if not is_simple:
                        add_row(summary, rows, column[i].position, sums, 1.0)
                    elif summary.n_labels == 1:  # so that the sum's address need not wait for the row
                        sums[0].left += row.amount
                    else:
                        sums[np.uintp(row.label)].left += row.amount
                    left_cost += row.cost
                    n_left += 1
                    i += 1
                    if i == n_present or column[np.uintp(i)].value != value:
                        break
            if i == n_present and not mode_is_ahead and (missing_left or not has_missing):
                break  # no row is left on the right
            if not (tries_all or value <= rule.only < _next_value(column, i, n_present, mode, mode_is_ahead)):
                continue
            score = score_split(summary, sums, left_cost, n_left, is_usual)
            if is_better(score, best, summary.atol):
                if not is_usual and rule.direction and not is_monotonic(summary, sums, left_cost, rule.direction):
                    continue
                best = score
                best_missing_left = missing_left
                low = value
                high = _next_value(column, i, n_present, mode, mode_is_ahead)
    return best, low, high, best_missing_left


@inlined
def _next_value(column: Array, i: int, n_present: int, mode: float, mode_is_ahead: bool) -> float:
    return min(column[i].value if i < n_present else np.inf, mode if mode_is_ahead else np.inf)
