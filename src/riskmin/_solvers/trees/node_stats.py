"""The statistics of the training rows that reach each node."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import rel_entr

from riskmin._runtime.jit import jit
from riskmin._runtime.types import Array, ArrayOf, Indices, Matrix, ReadOnly, Vector
from riskmin._solvers.trees.splits import Nodes, Splits
from riskmin._solvers.trees.target import ENTROPY, SQUARED, TreeTarget

# A node's mean is `origin`, which is one of its targets, plus `offset`. So equal targets have an exact mean.
_MOMENTS = np.dtype([("cost", "f8"), ("origin", "f8"), ("offset", "f8"), ("squares", "f8")])


@dataclass(frozen=True)
class NodeStats:
    """For each node, in the target's units: its cost, its classes' shares or its mean, and its loss as a leaf."""

    cost: Vector
    value: Matrix
    loss: Vector


def node_stats(splits: Splits, leaves: Indices, target: TreeTarget, criterion: int) -> NodeStats:
    """The statistics of every node. `leaves` has the leaf of each row, and every leaf must have a row."""
    if not target.n_classes:
        moments = np.zeros(len(splits), _MOMENTS)
        _accumulate_moments(splits.nodes, leaves, target.y, target.cost, moments)
        means = moments["origin"] + moments["offset"]
        return NodeStats(moments["cost"], means[:, None], moments["squares"])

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
    return NodeStats(cost, shares, loss)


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
                sums[node, label] = sums[node + 1, label] + sums[nodes[node].right, label]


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
