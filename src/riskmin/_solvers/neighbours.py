"""The distance to a measure: a row's mean squared distance to the nearest tenth of a weighted sample.

Unlike the distance to a few neighbours, it stays large for a tight cluster of outliers (Chazal, Cohen-Steiner and
Mérigot, Geometric inference for probability measures, 2011).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riskmin._runtime.rows import as_dense
from riskmin._runtime.types import IndexMatrix, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin.kernels._geometry import dots, squared_norms

_MASS = 0.1
# A query is one of the points if its squared distance is within this share of their squared norms.
_SAME = 1e-13
_BLOCK_ROWS = 128


class NeighbourSample(NamedTuple):
    """Distinct points and their weights. A query that is one of them is scored as if one copy had been left out."""

    points: Rows
    weights: Vector
    #: Each point's weight once a copy is left out.
    remaining: Vector

    def distances(self, Z: Rows, workers: Workers) -> Vector:
        def of_block(block: Rows) -> Matrix:
            _, squares, shares = self._neighbours(block)
            return (squares * shares).sum(axis=1, keepdims=True)

        return _in_blocks(of_block, Z, 1, workers)[:, 0]

    def parts(self, Z: Rows, grouping: Rows, workers: Workers) -> Matrix:
        """The terms of the `distances`, summed over each group of features. `grouping` has a 1 for each feature's."""
        of_points = as_dense((self.points * self.points) @ grouping)

        def of_block(block: Rows) -> Matrix:
            nearest, _, shares = self._neighbours(block)
            mixtures = np.zeros((len(nearest), len(self.weights)))
            np.put_along_axis(mixtures, nearest, shares, axis=1)
            cross = as_dense((block * (mixtures @ self.points)) @ grouping)
            return as_dense((block * block) @ grouping) - 2 * cross + mixtures @ of_points

        return _in_blocks(of_block, Z, grouping.shape[1], workers)

    def _neighbours(self, Z: Rows) -> tuple[IndexMatrix, Matrix, Matrix]:
        """Each row's nearest points in order, their squared distances, and their shares in its mean."""
        norms = squared_norms(Z)
        squares = dots(Z, self.points)
        squares *= -2
        squares += squared_norms(self.points)
        n_needed = min(
            int(np.cumsum(np.sort(self.weights)).searchsorted(_MASS * self.weights.sum())) + 2, len(self.weights)
        )
        nearest = np.argpartition(squares, n_needed - 1, axis=1)[:, :n_needed]
        squares = np.take_along_axis(squares, nearest, axis=1)
        order = np.argsort(squares, axis=1)
        nearest = np.take_along_axis(nearest, order, axis=1)
        squares = np.maximum(np.take_along_axis(squares, order, axis=1) + norms[:, None], 0.0)

        weights = self.weights[nearest]
        is_own = squares[:, 0] <= 2 * _SAME * norms
        squares[is_own, 0] = 0.0
        weights[is_own, 0] = self.remaining[nearest[is_own, 0]]
        mass = _MASS * (self.weights.sum() - self.weights[nearest[:, :1]] + weights[:, :1])
        shares = np.diff(np.minimum(np.cumsum(weights, axis=1) / mass, 1.0), prepend=0.0, axis=1)
        return nearest, squares, shares


def _in_blocks(function: Callable[[Rows], Matrix], Z: Rows, n_outputs: int, workers: Workers) -> Matrix:
    out = np.empty((Z.shape[0], n_outputs))

    def write(start: int) -> None:
        out[start : start + _BLOCK_ROWS] = function(Z[start : start + _BLOCK_ROWS])

    workers.share(write, range(0, len(out), _BLOCK_ROWS))
    return out
