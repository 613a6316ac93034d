"""Overlapping cells of nearby points, so that a kernel model's cost grows only in proportion to their number.

A tree of hyperplanes cuts the points across their principal direction. Each leaf then takes in as many points again
from just beyond its faces, so that a query near a face has neighbours on both sides.
"""

from typing import NamedTuple

import numpy as np

from riskmin._runtime.types import IndexMatrix, Indices, Mask, Matrix, Vector
from riskmin._runtime.workers import checkpoint

#: Up to so many points make a single cell.
MAX_WHOLE = 4000
# The most points inside a leaf, and the number that its cell holds.
_LEAF_POINTS = 600
_CELL_POINTS = 1200
# The points from which a principal direction is estimated, and the steps of the power method.
_DIRECTION_POINTS = 1000
_POWER_STEPS = 8


class CellTree(NamedTuple):
    """Node i sends a point z to `children[i, 1]` if  z . normals[i] > offsets[i],  and otherwise to `children[i, 0]`.

    A child is a later node or, if it is negative, the cell of number -1 - child. With no nodes there is one cell.
    """

    normals: Matrix
    offsets: Vector
    children: IndexMatrix

    def route(self, Z: Matrix) -> list[tuple[int, Indices]]:
        """Each cell that some rows reach, with those rows."""
        reached = []
        pending = [(0 if len(self.offsets) else -1, np.arange(len(Z)))]
        while pending:
            node, rows = pending.pop()
            if node < 0:
                reached.append((-1 - node, rows))
                continue
            is_beyond = Z[rows] @ self.normals[node] > self.offsets[node]
            sides = zip(self.children[node].tolist(), (rows[~is_beyond], rows[is_beyond]), strict=True)
            pending += [(child, own) for child, own in sides if len(own)]
        return reached


def make_cells(Z: Matrix) -> tuple[CellTree, list[Indices]]:
    """The tree, and the points of each cell. The points must be in a random order."""
    builder = _CellBuilder(Z)
    builder.divide(np.arange(len(Z)), len(Z), np.zeros(len(Z)))
    normals = np.reshape(builder.normals, (-1, Z.shape[1]))
    children = np.array(builder.children, np.intp).reshape(-1, 2)
    return CellTree(normals, np.array(builder.offsets), children), builder.cells


class _CellBuilder:
    def __init__(self, Z: Matrix) -> None:
        self._Z = Z
        self.normals: list[Vector] = []
        self.offsets: list[float] = []
        self.children: list[list[int]] = []
        self.cells: list[Indices] = []

    def divide(self, points: Indices, n_inside: int, squared_excess: Vector) -> int:
        """Make the subtree of the first `n_inside` points, and return it as a child.

        The other points lie outside its faces, by these distances.
        """
        checkpoint()
        Z = self._Z
        if n_inside <= _LEAF_POINTS or len(Z) <= MAX_WHOLE:
            self.cells.append(np.sort(points))
            return -len(self.cells)
        normal = _principal_direction(Z[points[: min(n_inside, _DIRECTION_POINTS)]])
        heights = Z[points] @ normal
        n_leaves = -(-n_inside // _LEAF_POINTS)
        offset, is_beyond = _cut(heights[:n_inside], n_inside * (n_leaves // 2) // n_leaves)
        node = len(self.offsets)
        self.normals.append(normal)
        self.offsets.append(offset)
        self.children.append([])
        for is_inside, sign in ((~is_beyond, 1), (is_beyond, -1)):
            inside = np.flatnonzero(is_inside)
            excess = squared_excess + np.square(np.maximum(sign * (heights - offset), 0))
            ranking = excess.copy()
            ranking[inside] = np.inf
            n_outside = min(max(len(inside), _CELL_POINTS - len(inside)), len(points) - len(inside))
            kept = np.append(inside, np.argpartition(ranking, n_outside - 1)[:n_outside])
            self.children[node].append(self.divide(points[kept], len(inside), excess[kept]))
        return node


def _principal_direction(Z: Matrix) -> Vector:
    centred = Z - Z.mean(axis=0)
    direction = centred[np.argmax(np.einsum("ij,ij->i", centred, centred))]
    for _ in range(_POWER_STEPS):
        direction = centred @ direction @ centred
        direction /= np.linalg.norm(direction) or 1.0
    return direction


def _cut(heights: Vector, n_below: int) -> tuple[float, Mask]:
    """A height with so many points below it, and which are above it. Points of equal height may go to either side."""
    order = np.argpartition(heights, [n_below - 1, n_below])
    is_beyond = np.ones(len(heights), np.bool_)
    is_beyond[order[:n_below]] = False
    return float(heights[order[n_below - 1 : n_below + 1]].mean()), is_beyond
