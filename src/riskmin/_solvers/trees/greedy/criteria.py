"""The split criteria: how much a split of one node lowers the loss.

A row adds an `amount` to the sum of its `label`. For a class, the amount is the row's cost. For regression there is
one label, and the amount is the cost times the row's deviation from the node's mean.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from riskmin._runtime.jit import helper, inlined
from riskmin._runtime.types import Array, ArrayOf, Vector
from riskmin._solvers.trees.target import ENTROPY, ZERO_ONE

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
    n_rows: int
    cost: float
    weight: float
    min_leaf_cost: float
    min_leaf_rows: int
    loss: float
    atol: float  # gains that differ by no more than this tie


@helper
def prepare_regression(y: Vector, order: Array, rows: Array, sums: Array, cost: float) -> tuple[int, float]:
    """Fill in the rows' amounts and labels, and the label's sums. Return `n_labels` and the node's loss."""
    origin = y[order[0]]
    offset = 0.0
    varies = False
    for i in range(len(rows)):
        rows[i].amount = y[np.uintp(order[i])] - origin
        offset += rows[i].cost * rows[i].amount
        varies |= rows[i].amount != 0
    offset /= cost

    total = 0.0
    loss = 0.0
    for i in range(len(rows)):
        deviation = rows[i].amount - offset
        rows[i].amount = rows[i].cost * deviation
        rows[i].label = 0
        total += rows[i].amount
        loss += rows[i].amount * deviation
    sums[0].total = total
    sums[0].share = total / cost
    return (1 if varies else 0), loss


@helper
def prepare_classification(
    y: Vector, order: Array, rows: Array, sums: Array, cost: float, label_of: Array, criterion: int
) -> tuple[int, float]:
    """The counterpart of `prepare_regression`. `label_of` is scratch space with an entry for each class."""
    for k in range(len(label_of)):
        label_of[k] = 0
    for i in range(len(rows)):
        rows[i].label = y[np.uintp(order[i])]
        label_of[np.uintp(rows[i].label)] = 1
    n_labels = 0
    for k in range(len(label_of)):  # in the classes' order, so that no tie depends on the rows'
        if label_of[k]:
            label_of[k] = n_labels
            sums[n_labels].total = 0.0
            n_labels += 1
    for i in range(len(rows)):
        row = rows[i]
        row.label = label_of[np.uintp(row.label)]
        row.amount = row.cost
        sums[np.uintp(row.label)].total += row.cost

    loss = 0.0 if criterion == ENTROPY else cost
    for label in range(n_labels):
        own = sums[label]
        own.share = own.total / cost
        if criterion == ENTROPY:
            loss -= own.total * np.log2(own.share)
        elif criterion == ZERO_ONE:
            loss = min(loss, cost - own.total)
        else:
            loss -= own.total * own.share
    return (n_labels if n_labels > 1 else 0), loss


@inlined
def score_split(summary: NodeSummary, sums: Array, left_cost: float, n_left: int) -> Score:
    """The score of the split that has this cost, this many rows and `sums.left` on its left.

    The gain is -inf if a side is too small. Most splits leave the 0/1 loss as it is, so its ties go by Gini impurity.
    """
    right_cost = summary.cost - left_cost
    n_right = summary.n_rows - n_left
    if min(n_left, n_right) < summary.min_leaf_rows or min(left_cost, right_cost) < summary.min_leaf_cost:
        return -np.inf, 0.0
    if not (right_cost > 1e-14 * summary.cost and left_cost * right_cost > 0):  # a side is lost in rounding
        return 0.0, 0.0
    if summary.criterion == ENTROPY:
        return _information_gain(summary.n_labels, sums, left_cost, right_cost), 0.0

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
    """The decrease in the entropy, in bits, times the node's cost."""
    nats = 0.0
    for label in range(n_labels):
        own = sums[label]
        for amount, side_cost in ((own.left, left_cost), (own.total - own.left, right_cost)):
            if amount > 0 and side_cost * own.share > 0:
                nats += amount * np.log(amount / (side_cost * own.share))
    return nats / np.log(2.0)
