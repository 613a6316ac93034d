"""Piecewise-linear functions of each column, in two steps, so that a change of their values needs only the second."""

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.types import Array, Matrix, ReadOnly, RealMatrix


def locate(X: Matrix, knots: Matrix) -> Matrix:
    """Each value's position among its column's knots: 2.25 is a quarter of the way from knot 2 to knot 3."""
    positions = np.empty(X.shape)
    _locate(X, knots, positions)
    return positions


def interpolate(positions: Array, values: Matrix) -> Array:
    """The piecewise-linear functions with these values at their knots, at some positions and in their precision."""
    out = np.empty_like(positions)
    _interpolate(positions, values, out)
    return out


@jit
def _locate(X: ReadOnly[Matrix], knots: ReadOnly[Matrix], positions: Matrix) -> None:
    last = knots.shape[1] - 1
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            x = min(max(X[i, j], knots[j, 0]), knots[j, last])
            segment = 0
            while knots[j, segment + 1] < x:
                segment += 1
            length = knots[j, segment + 1] - knots[j, segment]
            positions[i, j] = segment + (x - knots[j, segment]) / length if 0 < length < np.inf else segment


@jit
def _interpolate(positions: ReadOnly[RealMatrix], values: ReadOnly[Matrix], out: RealMatrix) -> None:
    last_segment = values.shape[1] - 2
    for i in range(positions.shape[0]):
        for j in range(positions.shape[1]):
            segment = min(int(positions[i, j]), last_segment)
            start = values[j, segment]
            out[i, j] = start + (positions[i, j] - segment) * (values[j, segment + 1] - start)
