"""Making a tree's predictions monotonic in some features.

A split on such a feature puts a bound between its children, midway between their values. Every node below is clipped to
the bounds of its ancestors, so no leaf on one side can pass a leaf on the other.
"""

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.types import Indices, Matrix, ReadOnly, Vector
from riskmin._solvers.trees.splits import Nodes, Splits


def clipped(splits: Splits, values: Vector, directions: Indices) -> Vector:
    """The nodes' values, within their bounds. Each feature's direction is +1 for rising, -1 for falling, or 0."""
    bounds = np.tile([-np.inf, np.inf], (len(splits), 1))
    _pass_bounds_down(splits.nodes, np.ascontiguousarray(values), directions, bounds)
    return values.clip(bounds[:, 0], bounds[:, 1])


@helper
def children_bounds(
    low: float, high: float, direction: int, left_value: float, right_value: float
) -> tuple[float, float, float, float]:
    """The least and the greatest value of the left child, and then of the right, for a parent between these bounds."""
    middle = min(max(left_value / 2 + right_value / 2, low), high)
    if direction > 0:
        return low, middle, middle, high
    return (middle, high, low, middle) if direction < 0 else (low, high, low, high)


@jit
def _pass_bounds_down(nodes: ReadOnly[Nodes], values: Vector, directions: Indices, bounds: Matrix) -> None:
    for node in range(len(nodes)):
        left = node + 1
        right = nodes[node].right
        if right >= 0:
            direction = directions[nodes[node].feature]
            below = children_bounds(bounds[node, 0], bounds[node, 1], direction, values[left], values[right])
            bounds[left, 0], bounds[left, 1], bounds[right, 0], bounds[right, 1] = below
