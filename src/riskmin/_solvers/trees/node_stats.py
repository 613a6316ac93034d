"""The statistics of the training rows that reach each node."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import kl_div, rel_entr

from riskmin._runtime.jit import jit
from riskmin._runtime.types import Array, ArrayOf, IndexMatrix, Indices, Matrix, ReadOnly, Vector
from riskmin._solvers.trees.splits import Nodes, Splits
from riskmin._solvers.trees.target import ABSOLUTE, ENTROPY, POISSON, SQUARED, TreeTarget

#: A share of the cost that is this close to a half is one, but for rounding.
HALF_RTOL = 1e-13

# A node's mean is `origin`, which is one of its targets, plus `offset`. So equal targets have an exact mean.
_MOMENTS = np.dtype([("cost", "f8"), ("origin", "f8"), ("offset", "f8"), ("squares", "f8")])


@dataclass(frozen=True)
class NodeStats:
    """For each node, in the target's units: its cost, its value, and its loss as a leaf.

    The value has a row for each output, with the classes' shares or with one number.
    """

    cost: Vector
    value: Array
    loss: Vector


def node_stats(splits: Splits, leaves: Indices, target: TreeTarget, criterion: int) -> NodeStats:
    """The statistics of every node. `leaves` has the leaf of each row, and every leaf must have a row."""
    measure = _of_classes if target.n_classes else _of_medians if criterion == ABSOLUTE else _of_means
    each = [measure(splits, leaves, replace(target, y=y), criterion) for y in target.outputs]
    if len(each) == 1:
        return each[0]
    values = np.concatenate([stats.value for stats in each], axis=1)
    return NodeStats(each[0].cost, values, np.mean([stats.loss for stats in each], axis=0))


def _of_means(splits: Splits, leaves: Indices, target: TreeTarget, criterion: int) -> NodeStats:
    moments = np.zeros(len(splits), _MOMENTS)
    _accumulate_moments(splits.nodes, leaves, target.y, target.cost, moments)
    cost = moments["cost"]
    means = moments["origin"] + moments["offset"]
    if criterion != POISSON:
        return NodeStats(cost, means[:, None, None], moments["squares"])

    # A parent's deviance is its children's, plus that of their means about its own. No term is negative.
    loss: Array = np.bincount(leaves, target.cost * kl_div(target.y, means[leaves]), len(splits))
    parents = splits.internal_nodes
    for children in (parents + 1, splits.nodes["right"][parents]):
        loss[parents] += cost[children] * kl_div(means[children], means[parents])
    _add_upwards(splits.nodes, loss[:, None])
    return NodeStats(cost, means[:, None, None], np.maximum(loss, 0.0))


def _of_medians(splits: Splits, leaves: Indices, target: TreeTarget, criterion: int) -> NodeStats:
    order = np.argsort(target.y, kind="stable")
    ranges = np.zeros((len(splits), 2), np.intp)
    ranges[0, 1] = len(order)
    out = np.empty((3, len(splits)))
    _find_medians(splits.nodes, leaves, target.y, target.cost, order, np.empty_like(order), ranges, out)
    cost, medians, loss = out
    return NodeStats(cost, medians[:, None, None], loss)


def _of_classes(splits: Splits, leaves: Indices, target: TreeTarget, criterion: int) -> NodeStats:
    sums = node_totals(splits, leaves, target.cost, target.y.astype(np.intp), target.n_classes)
    cost = sums.sum(axis=1)
    shares = sums / cost[:, None]
    if criterion == SQUARED:
        loss = (sums * (1 - shares)).sum(axis=1)
    elif criterion == ENTROPY:
        loss = 0.0 - rel_entr(sums, cost[:, None]).sum(axis=1) / np.log(2)
    else:  # subtracting the majority class from the cost would lose a light one
        np.put_along_axis(sums, sums.argmax(axis=1)[:, None], 0.0, axis=1)
        loss = sums.sum(axis=1)
    largest = shares.max(axis=1, keepdims=True)
    shares = np.where(shares > largest - 1e-14, largest, shares)  # rounding must not break a tie
    return NodeStats(cost, shares[:, None, :], loss)


def node_totals(
    splits: Splits, leaves: Indices, amounts: Vector, labels: Indices | int = 0, n_classes: int = 1
) -> Matrix:
    """The sum of the rows' amounts, for each node and class."""
    sums: Array = np.bincount(leaves * n_classes + labels, amounts, len(splits) * n_classes).reshape(-1, n_classes)
    _add_upwards(splits.nodes, sums)
    return sums


def split_gains(splits: Splits, loss: Vector) -> Vector:
    """The decrease in the loss at each of `splits.internal_nodes`. Rounding error counts as none."""
    parents = splits.internal_nodes
    gain = loss[parents] - loss[parents + 1] - loss[splits.nodes["right"][parents]]
    return np.where(gain > 1e-13 * loss[parents], gain, 0.0)


@jit
def _add_upwards(nodes: ReadOnly[Nodes], sums: Matrix) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node].right >= 0:
            for label in range(sums.shape[1]):
                sums[node, label] += sums[node + 1, label] + sums[nodes[node].right, label]


@jit
def _accumulate_moments(
    nodes: ReadOnly[Nodes], leaves: Indices, y: Vector, cost: Vector, moments: Annotated[Array, ArrayOf(_MOMENTS)]
) -> None:
    """Fill in the leaves' moments by Welford's update, and then their ancestors' by Chan's merge."""
    for row in range(len(leaves)):
        leaf = moments[leaves[row]]
        if leaf.cost == 0:
            leaf.origin = y[row]
        deviation = (y[row] - leaf.origin) - leaf.offset
        share = cost[row] / (leaf.cost + cost[row])
        leaf.squares += deviation * deviation * share * leaf.cost
        leaf.offset += deviation * share
        leaf.cost += cost[row]
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node].right >= 0:
            parent = moments[node]
            left, right = moments[node + 1], moments[nodes[node].right]
            parent.cost = left.cost + right.cost
            parent.origin = left.origin
            difference = (right.origin - left.origin) + (right.offset - left.offset)
            share = right.cost / parent.cost
            parent.offset = left.offset + difference * share
            parent.squares = left.squares + right.squares + difference * difference * share * left.cost


@jit
def _find_medians(
    nodes: ReadOnly[Nodes],
    leaves: Indices,
    y: Vector,
    cost: Vector,
    order: Indices,
    spare: Indices,
    ranges: IndexMatrix,
    out: Matrix,
) -> None:
    """Write each node's cost, median and absolute error. Its rows are a range of `order`, which is sorted by y."""
    for node in range(len(nodes)):
        start = ranges[node, 0]
        rows = order[start : ranges[node, 1]]
        total = 0.0
        for row in rows:
            total += cost[row]
        # Where half of the cost lies on each side of a gap, the median is its middle.
        low = high = np.nan
        below = 0.0
        for row in rows:
            below += cost[row]
            if np.isnan(low) and below >= total * (0.5 - HALF_RTOL):
                low = y[row]
            if np.isnan(high) and below >= total * (0.5 + HALF_RTOL):
                high = y[row]
        median = (low + high) / 2
        loss = 0.0
        for row in rows:
            loss += cost[row] * abs(y[row] - median)
        out[0, node], out[1, node], out[2, node] = total, median, loss

        right = nodes[node].right
        if right >= 0:
            n_left = n_right = 0
            for row in rows:
                if leaves[row] < right:
                    rows[n_left] = row
                    n_left += 1
                else:
                    spare[n_right] = row
                    n_right += 1
            for k in range(n_right):
                rows[n_left + k] = spare[k]
            ranges[node + 1, 0], ranges[node + 1, 1] = start, start + n_left
            ranges[right, 0], ranges[right, 1] = start + n_left, start + len(rows)
