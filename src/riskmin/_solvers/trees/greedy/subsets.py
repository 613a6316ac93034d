"""The best subset of one categorical feature's values at one node. Missing values are one more category."""

from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._runtime.types import Array, Indices, Mask, Matrix
from riskmin._solvers.trees.greedy.criteria import NodeSummary, Score, add_entries, is_better, score_split
from riskmin._solvers.trees.greedy.heap import HEAP_SLOT, Heap, pop, push, round_key
from riskmin._solvers.trees.target import ABSOLUTE, POISSON

_MAX_ENUMERATED_CATEGORIES = 12
# The columns of a category's totals. The last is followed by one for each further label.
_COST, _WEIGHT, _N_ROWS, _FIRST_ENTRY, _FIRST_LABEL = range(5)


class CategoryScratch(NamedTuple):
    """Scratch space, with a row for each category at a node. `totals` adds up the category's rows."""

    totals: Matrix
    heap: Heap
    order: Indices
    goes_left: Mask

    @classmethod
    def allocate(cls, n_categories: int, n_labels: int) -> "CategoryScratch":
        return cls(
            totals=np.empty((n_categories, _FIRST_LABEL + n_labels)),
            heap=np.empty(n_categories, HEAP_SLOT),
            order=np.empty(n_categories, np.intp),
            goes_left=np.empty(n_categories, np.bool_),
        )


@helper
def starts_category(column: Array, i: int) -> bool:
    """Whether entry i of a sorted column is the first of its category."""
    return i == 0 or not (column[i].value == column[i - 1].value or np.isnan(column[i - 1].value))


@helper
def best_subset(
    summary: NodeSummary,
    column: Array,
    rows: Array,
    sums: Array,
    scratch: CategoryScratch,
    cancelled: Array,
    best: Score,
) -> tuple[Score, bool]:
    """The best score so far, and whether a subset has beaten `best`. If so, `scratch.goes_left` marks its lighter side.

    With numbers or two classes, and no minimum leaf size, the best subset is a prefix of the categories in the order
    of their means. Otherwise every subset is tried if they are few, and if not, the prefixes of each class's order.

    For the absolute error, the order is by the share of a category that lies above the node's median.
    """
    is_absolute = summary.criterion == ABSOLUTE
    n_summed = summary.n_outputs if is_absolute else summary.n_labels
    totals = scratch.totals
    n_categories = 0
    for i in range(len(column)):
        if starts_category(column, i):
            for j in range(_FIRST_LABEL + n_summed):
                totals[n_categories, j] = 0.0
            totals[n_categories, _FIRST_ENTRY] = i
            n_categories += 1
        row = rows[column[i].position]
        totals[n_categories - 1, _COST] += row.cost
        totals[n_categories - 1, _WEIGHT] += row.weight
        totals[n_categories - 1, _N_ROWS] += 1
        for output in range(summary.n_outputs):
            term = rows[output * summary.stride + column[i].position]
            if is_absolute:
                totals[n_categories - 1, _FIRST_LABEL + output] += row.cost * np.sign(term.amount)
            else:
                totals[n_categories - 1, _FIRST_LABEL + term.label] += term.amount

    is_found = False
    has_one_order = summary.n_outputs == 1 and n_summed <= 2
    has_limits = summary.min_leaf_rows > 1 or summary.min_leaf_cost > 0 or summary.criterion == POISSON
    max_enumerated = _MAX_ENUMERATED_CATEGORIES // 2 if is_absolute else _MAX_ENUMERATED_CATEGORIES  # it moves rows
    if (not has_one_order or has_limits or is_absolute) and n_categories <= max_enumerated:
        best, is_found = _try_all_subsets(summary, column, rows, n_categories, sums, scratch, best)
    else:
        for label in range(1 if has_one_order else n_summed):
            if cancelled[0]:
                break
            best, has_improved = _try_prefixes(summary, column, rows, n_categories, label, sums, scratch, best)
            is_found |= has_improved

    if is_found:
        # Unseen categories go right, so that must be the heavier side. In a tie, the first category goes left.
        left_excess = 0.0
        for category in range(n_categories):
            weight = totals[category, _WEIGHT]
            left_excess += weight if scratch.goes_left[category] else -weight
        is_tie = abs(left_excess) <= 1e-12 * summary.weight
        must_swap = not scratch.goes_left[0] if is_tie else left_excess > 0
        if must_swap:
            for category in range(n_categories):
                scratch.goes_left[category] = not scratch.goes_left[category]
    return best, is_found


@helper
def _try_prefixes(
    summary: NodeSummary,
    column: Array,
    rows: Array,
    n_categories: int,
    label: int,
    sums: Array,
    scratch: CategoryScratch,
    best: Score,
) -> tuple[Score, bool]:
    """Sort the categories by their mean amount of one label, and try each prefix of that order."""
    totals = scratch.totals
    heap = scratch.heap
    # The offset keeps a mean that is 0 but for rounding from being ordered by that rounding.
    offset = np.sqrt(summary.loss / summary.cost) * np.pi
    for category in range(n_categories):
        mean = totals[category, _FIRST_LABEL + label] / totals[category, _COST]
        push(heap, category, round_key(mean + offset), category)
    for k in range(summary.n_labels):
        sums[k].left = 0.0

    left_cost = 0.0
    n_left = 0
    best_length = 0
    for i in range(n_categories):
        category = heap[0].item
        pop(heap, n_categories - i)
        scratch.order[i] = category
        left_cost, n_left = _move(summary, column, rows, totals[category], 1.0, sums, left_cost, n_left)
        score = score_split(summary, sums, left_cost, n_left, False)
        if i + 1 < n_categories and is_better(score, best, summary.atol):
            best = score
            best_length = i + 1
    if best_length:
        for i in range(n_categories):
            scratch.goes_left[scratch.order[i]] = i < best_length
    return best, best_length > 0


@helper
def _try_all_subsets(
    summary: NodeSummary,
    column: Array,
    rows: Array,
    n_categories: int,
    sums: Array,
    scratch: CategoryScratch,
    best: Score,
) -> tuple[Score, bool]:
    """Try the subsets in the order of a Gray code, which moves one category at a time. The last stays on the right."""
    for k in range(summary.n_labels):
        sums[k].left = 0.0
    left_cost = 0.0
    n_left = 0
    subset = 0  # a bit for each category on the left
    winner = 0
    for step in range(1, 1 << (n_categories - 1)):
        category = 0
        while not (step >> category) & 1:
            category += 1
        subset ^= 1 << category
        sign = 1.0 if (subset >> category) & 1 else -1.0
        left_cost, n_left = _move(summary, column, rows, scratch.totals[category], sign, sums, left_cost, n_left)
        score = score_split(summary, sums, left_cost, n_left, False)
        if is_better(score, best, summary.atol):
            best = score
            winner = subset
    if winner:
        for category in range(n_categories):
            scratch.goes_left[category] = (winner >> category) & 1
    return best, winner > 0


@helper
def _move(
    summary: NodeSummary,
    column: Array,
    rows: Array,
    totals: Array,
    sign: float,
    sums: Array,
    left_cost: float,
    n_left: int,
) -> tuple[float, int]:
    """Move a category to the left, or back with a sign of -1. Return the left side's new cost and number of rows."""
    if summary.criterion == ABSOLUTE:
        start = int(totals[_FIRST_ENTRY])
        add_entries(summary, column, start, start + int(totals[_N_ROWS]), rows, sums, sign)
    else:
        for label in range(summary.n_labels):
            sums[label].left += sign * totals[_FIRST_LABEL + label]
    return left_cost + sign * totals[_COST], n_left + int(sign * totals[_N_ROWS])
