"""The best tree of depth one, without the tolerances of greedy growth."""

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.types import Array, Matrix, Vector
from riskmin._solvers.trees.optimal.sorted_rows import Orders, SortedRows
from riskmin._solvers.trees.optimal.subtree import Subtree


def best_stump(data: SortedRows, penalty: float, atol: float) -> Subtree:
    """The best single split, or a leaf if no split is better by more than `atol`."""
    leaf = Subtree(data.leaf_loss() + penalty)
    losses = np.empty((2, len(data.y)))
    class_costs = np.empty(data.n_classes)
    best_loss = leaf.objective - 2 * penalty
    best_feature = best_position = -1
    for block in data.feature_blocks():
        best_loss, feature, position = _best_cut(
            data.order[block], data.values[block], data.y, data.cost, best_loss, atol, losses, class_costs
        )
        if feature >= 0:
            best_feature = block.start + feature
            best_position = position
    if best_feature < 0:
        return leaf

    order = data.order[best_feature]
    left = Subtree(data.leaf_loss(order[:best_position]) + penalty)
    right = Subtree(data.leaf_loss(order[best_position:]) + penalty)
    objective = left.objective + right.objective
    return Subtree.split_at(objective, best_feature, data.values[best_feature], best_position, left, right)


@jit
def _best_cut(
    order: Orders,
    values: Matrix,
    y: Vector,
    cost: Vector,
    best_loss: float,
    atol: float,
    losses: Matrix,
    class_costs: Vector,
) -> tuple[float, int, int]:
    """The loss, feature and position of the best cut. The feature is -1 if none beats `best_loss`."""
    best_feature = best_position = -1
    for feature in range(len(order)):
        for side, step in ((0, 1), (1, -1)):  # the prefixes, and then the suffixes
            _prefix_losses(order[feature, ::step], y, cost, class_costs, losses[side, ::step])
        for position in range(1, len(y)):
            loss = losses[0, position - 1] + losses[1, position]
            if loss < best_loss - atol and values[feature, position - 1] < values[feature, position]:
                best_loss = loss
                best_feature = feature
                best_position = position
    return best_loss, best_feature, best_position


@helper
def _prefix_losses(rows: Array, y: Vector, cost: Vector, class_costs: Vector, losses: Vector) -> None:
    """Write the loss of each prefix of the rows as a leaf. `class_costs` is scratch space, and empty for regression."""
    for label in range(len(class_costs)):
        class_costs[label] = 0.0
    total = majority = mean = squares = 0.0
    for i in range(len(rows)):
        value = y[rows[i]]
        row_cost = cost[rows[i]]
        if len(class_costs):
            class_costs[int(value)] += row_cost
            majority = max(majority, class_costs[int(value)])
            losses[i] = total + row_cost - majority
        else:  # Welford's update, about the first target
            deviation = (value - y[rows[0]]) - mean
            share = row_cost / (total + row_cost)
            mean += deviation * share
            squares += deviation * deviation * share * total
            losses[i] = squares
        total += row_cost
