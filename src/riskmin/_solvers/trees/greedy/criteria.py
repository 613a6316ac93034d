"""The split criteria: how much a split of one node lowers the loss.

For each output, a row adds an `amount` to the sum of its `label`. For a class, the amount is the row's cost. In
regression an output has one label, and the amount is the cost times the row's deviation from the node's mean, or for
the Poisson deviance times its target. `medians.py` says what the labels of the absolute error are.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from riskmin._runtime.jit import helper, inlined
from riskmin._runtime.types import Array, ArrayOf, Vector
from riskmin._solvers.trees.greedy.medians import add_at_rank, quantile_and_loss
from riskmin._solvers.trees.node_stats import HALF_RTOL
from riskmin._solvers.trees.target import ABSOLUTE, ENTROPY, POISSON, ZERO_ONE

# The `label` and `amount` of further outputs follow those of the first, in blocks of the same length.
ROW = np.dtype([("cost", "f8"), ("weight", "f8"), ("amount", "f8"), ("label", "i8")])
RowTerms: TypeAlias = Annotated[Array, ArrayOf(ROW)]

# For each label at a node: its total, its share of the node's cost, and its sum on the left of a trial split.
LABEL_SUMS = np.dtype([("total", "f8"), ("share", "f8"), ("left", "f8")])
LabelSums: TypeAlias = Annotated[Array, ArrayOf(LABEL_SUMS)]

#: The score of a split: its gain, and a second number that breaks ties.
Score: TypeAlias = tuple[float, float]


class NodeSummary(NamedTuple):
    """What the splits of one node are judged against. Only the classes that occur there are labels."""

    criterion: int
    n_labels: int  # 0 if the node is pure
    n_outputs: int
    #: The length of each output's block of `ROW` records.
    stride: int
    n_rows: int
    cost: float
    weight: float
    min_leaf_cost: float
    min_leaf_rows: int
    loss: float
    atol: float  # gains that differ by no more than this tie
    #: The value from which the first output's amounts are measured, and the bounds on the children's values.
    origin: float
    low: float
    high: float


@helper
def prepare_regression(
    y: Vector, order: Array, rows: Array, terms: Array, sums: Array, label: int, cost: float
) -> tuple[float, float]:
    """Fill in one output's `terms`, and the sums of its `label`. Return the origin of its amounts, and its loss."""
    origin = y[order[0]]
    offset = 0.0
    for i in range(len(rows)):
        terms[i].amount = y[np.uintp(order[i])] - origin
        offset += rows[i].cost * terms[i].amount
    offset /= cost

    total = 0.0
    loss = 0.0
    for i in range(len(rows)):
        deviation = terms[i].amount - offset
        terms[i].amount = rows[i].cost * deviation
        terms[i].label = label
        total += terms[i].amount
        loss += terms[i].amount * deviation
    sums[label].total = total
    sums[label].share = total / cost
    return origin + offset, loss


@helper
def prepare_counts(y: Vector, order: Array, rows: Array, terms: Array, sums: Array, label: int, cost: float) -> float:
    """The counterpart of `prepare_regression` for the Poisson deviance. Return the loss."""
    total = 0.0
    for i in range(len(rows)):
        terms[i].amount = rows[i].cost * y[np.uintp(order[i])]
        terms[i].label = label
        total += terms[i].amount
    mean = total / cost
    sums[label].total = total
    sums[label].share = mean
    loss = 0.0
    for i in range(len(rows)):
        count = y[np.uintp(order[i])]
        loss += rows[i].cost * ((count * np.log(count / mean) if count > 0 else 0.0) + (mean - count))
    return loss


@helper
def prepare_classification(
    y: Vector,
    order: Array,
    rows: Array,
    terms: Array,
    sums: Array,
    first: int,
    cost: float,
    label_of: Array,
    criterion: int,
) -> tuple[int, float]:
    """The counterpart for classes, whose labels begin at `first`. Return where they end, and the loss.

    `label_of` is scratch space with an entry for each class.
    """
    for k in range(len(label_of)):
        label_of[k] = 0
    for i in range(len(rows)):
        terms[i].label = y[np.uintp(order[i])]
        label_of[np.uintp(terms[i].label)] = 1
    stop = first
    for k in range(len(label_of)):  # in the classes' order, so that no tie depends on the rows'
        if label_of[k]:
            label_of[k] = stop
            sums[stop].total = 0.0
            stop += 1
    for i in range(len(rows)):
        term = terms[i]
        term.label = label_of[np.uintp(term.label)]
        term.amount = rows[i].cost
        sums[np.uintp(term.label)].total += term.amount

    loss = 0.0 if criterion == ENTROPY else cost
    for label in range(first, stop):
        own = sums[label]
        own.share = own.total / cost
        if criterion == ENTROPY:
            loss -= own.total * np.log2(own.share)
        elif criterion == ZERO_ONE:
            loss = min(loss, cost - own.total)
        else:
            loss -= own.total * own.share
    return stop, loss


@helper
def has_one_term(summary: NodeSummary) -> bool:
    """Whether a row changes only the sum of its own label."""
    return summary.n_outputs == 1 and summary.criterion != ABSOLUTE


@helper
def add_row(summary: NodeSummary, rows: Array, position: int, sums: Array, sign: float) -> None:
    """Add a row to the left side, or with a sign of -1 take it away."""
    for output in range(summary.n_outputs):
        term = rows[output * summary.stride + position]
        if summary.criterion == ABSOLUTE:
            length = summary.n_labels // summary.n_outputs
            add_at_rank(
                sums[output * length : (output + 1) * length],
                term.label,
                sign * rows[position].cost,
                sign * term.amount,
            )
        else:
            sums[term.label].left += sign * term.amount


@inlined
def add_entries(
    summary: NodeSummary, column: Array, start: int, stop: int, rows: Array, sums: Array, sign: float
) -> tuple[float, int]:
    """`add_row` for some entries of a column. Return their cost and their number."""
    is_simple = has_one_term(summary)
    cost = 0.0
    for i in range(start, stop):
        position = column[np.uintp(i)].position
        row = rows[np.uintp(position)]
        if is_simple:
            sums[np.uintp(row.label)].left += sign * row.amount
        else:
            add_row(summary, rows, position, sums, sign)
        cost += row.cost
    return cost, stop - start


@helper
def side_values(summary: NodeSummary, sums: Array, left_cost: float) -> tuple[float, float]:
    """What each side would predict for one output. For two classes, that is the share of the second."""
    if summary.criterion == ABSOLUTE:
        slots = sums[: summary.n_labels]
        left = right = 0.0
        for share in (0.5 - HALF_RTOL, 0.5 + HALF_RTOL):
            left += quantile_and_loss(slots, True, share)[0] / 2
            right += quantile_and_loss(slots, False, share)[0] / 2
    else:
        last = sums[summary.n_labels - 1]
        left = last.left / max(left_cost, 1e-300)
        right = (last.total - last.left) / max(summary.cost - left_cost, 1e-300)
    return summary.origin + left, summary.origin + right


@helper
def is_monotonic(summary: NodeSummary, sums: Array, left_cost: float, direction: int) -> bool:
    """Whether a split's values are within the node's bounds, and go in this direction or stay level."""
    left, right = side_values(summary, sums, left_cost)
    slack = 1e-13 * max(abs(left), abs(right))
    is_inside = summary.low - slack <= min(left, right) and max(left, right) <= summary.high + slack
    return is_inside and direction * (right - left) >= -slack


@inlined
def score_split(summary: NodeSummary, sums: Array, left_cost: float, n_left: int, is_usual: bool) -> Score:
    """The score of the split that has this cost, this many rows and `sums.left` on its left.

    The gain is -inf if a side is too small. Most splits leave the 0/1 loss as it is, so its ties go by Gini impurity.
    `is_usual` promises that the criterion is neither the absolute error nor the Poisson deviance.
    """
    right_cost = summary.cost - left_cost
    n_right = summary.n_rows - n_left
    if min(n_left, n_right) < summary.min_leaf_rows or min(left_cost, right_cost) < summary.min_leaf_cost:
        return -np.inf, 0.0
    if not (right_cost > 1e-14 * summary.cost and left_cost * right_cost > 0):  # a side is lost in rounding
        return 0.0, 0.0
    if summary.criterion == ENTROPY:
        return _information_gain(summary.n_labels, sums, left_cost, right_cost) / np.log(2.0), 0.0
    if not is_usual and summary.criterion == ABSOLUTE:
        return _absolute_gain(summary, sums), 0.0
    if not is_usual and summary.criterion == POISSON:
        return _poisson_gain(summary, sums, left_cost), 0.0

    squared_gain = 0.0
    for label in range(summary.n_labels):
        excess = sums[label].left - left_cost * sums[label].share
        squared_gain += excess * excess
    squared_gain *= summary.cost / (left_cost * right_cost)
    if summary.criterion != ZERO_ONE:
        return squared_gain, 0.0

    left_majority = right_majority = majority = 0.0
    for label in range(summary.n_labels):
        own = sums[label]
        left_majority = max(left_majority, own.left)
        right_majority = max(right_majority, own.total - own.left)
        majority = max(majority, own.total)
    return left_majority + right_majority - majority, squared_gain


@helper
def is_better(score: Score, best: Score, atol: float) -> bool:
    gain, tie_break = score
    best_gain, best_tie_break = best
    return gain > best_gain + atol or (tie_break > best_tie_break + atol and gain >= best_gain - atol)


@helper
def _information_gain(n_labels: int, sums: Array, left_cost: float, right_cost: float) -> Any:
    """The decrease in the entropy, in nats, times the node's cost."""
    nats = 0.0
    for label in range(n_labels):
        own = sums[label]
        for amount, side_cost in ((own.left, left_cost), (own.total - own.left, right_cost)):
            if amount > 0 and side_cost * own.share > 0:
                nats += amount * np.log(amount / (side_cost * own.share))
    return nats


@helper
def _poisson_gain(summary: NodeSummary, sums: Array, left_cost: float) -> Any:
    """It has the form of the information gain. A side whose targets are all 0 is barred, as a mean of 0 would be."""
    for label in range(summary.n_labels):
        own = sums[label]
        if not min(own.left, own.total - own.left) > 1e-13 * own.total:
            return -np.inf
    return _information_gain(summary.n_labels, sums, left_cost, summary.cost - left_cost)


@helper
def _absolute_gain(summary: NodeSummary, sums: Array) -> float:
    gain = summary.loss
    length = summary.n_labels // summary.n_outputs
    for start in range(0, summary.n_labels, length):
        slots = sums[start : start + length]
        gain -= quantile_and_loss(slots, True, 0.5)[1] + quantile_and_loss(slots, False, 0.5)[1]
    return gain
