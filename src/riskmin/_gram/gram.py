"""The kernel matrix of one problem."""

import math

import numpy as np

from riskmin._gram.general import MatrixSource
from riskmin._gram.source import TILE, Source
from riskmin._gram.tiling import product, square_block, symmetric_product
from riskmin._runtime.jit import jit
from riskmin._runtime.simd import lanes
from riskmin._runtime.workers import Workers
from riskmin._typing import Array, Indices, Matrix, Vector


class Gram:
    """The kernel matrix of some of a source's points, numbered from 0. It serves blocks and products."""

    def __init__(self, source: Source, points: Indices, workers: Workers) -> None:
        self.source, self.points, self.workers = source, points, workers
        self.diagonal = source.diagonal(points)
        if not np.isfinite(self.diagonal).all():
            raise ValueError("The kernel's values overflow. Scale the features, or lower gamma or the degree.")
        self._known = (np.zeros(len(points)), np.zeros(len(points)))

    def __len__(self) -> int:
        return len(self.points)

    def subset(self, rows: Indices) -> "Gram":
        return Gram(self.source, self.points[rows], self.workers)

    def stored(self) -> "Gram":
        """The same matrix, held whole after all."""
        points = np.arange(len(self))
        return Gram(MatrixSource.storing(self.block(points, np.float64), self.source), points, self.workers)

    def block(self, rows: Indices, dtype: type) -> Array:
        """K[rows, rows], with further finite columns to make each row a whole number of double packs."""
        padded = rows.take(np.arange(len(rows) + -len(rows) % lanes(dtype, 2)), mode="clip")
        return square_block(self.source, self.points[padded], len(rows), dtype, self.workers)

    def product(self, rows: Indices, columns: Indices, coefficients: Vector, dtype: type) -> Vector:
        """K[rows, columns] @ coefficients, from kernel values of type `dtype`."""
        # Scaling keeps the coefficients in float32's range.
        scale = np.abs(coefficients).max(initial=1e-300) if dtype == np.float32 else 1.0
        scaled: Array = (coefficients / scale).astype(dtype)[None, :]
        return scale * product(self.source, self.points[rows], self.points[columns], scaled, self.workers)[:, 0]

    def scores(self, coefficients: Vector) -> Vector:
        """K @ coefficients in float64. When few have changed since the last call, only those cost time."""
        base, scores = self._known
        change = coefficients - base
        if not change.any():
            return scores
        # A large change would leave more rounding error behind than a fresh start does.
        large = np.abs(change).sum() > np.abs(coefficients).sum()
        if large or np.count_nonzero(change) > 0.8 * np.count_nonzero(coefficients):
            change, scores = coefficients, np.zeros(len(self))
        columns, extra = np.flatnonzero(change), np.zeros(len(self))
        rows = np.arange(len(self))
        if len(columns) > 2 * TILE and self.source.mirrors:
            extra[columns] = symmetric_product(self.source, self.points[columns], change[columns], self.workers)
            rows = np.flatnonzero(change == 0)
        extra[rows] = self.product(rows, columns, change[columns], np.float64)
        scores = scores + extra
        self._known = (coefficients.copy(), scores)
        return scores

    def rescale(self, factor: float, old: Vector, new: Vector) -> None:
        """Say that the `new` coefficients are a multiple of the `old`, to within rounding, and so are their scores."""
        self._known = (new.copy(), factor * self.scores(old))

    def times(self, coefficients: Matrix, rows: Indices | None = None) -> Matrix:
        """K[rows] @ each row of the coefficients, in float64, and afresh."""
        if rows is None and len(coefficients) == 1:
            self._known = (np.zeros(len(self)), np.zeros(len(self)))
            return self.scores(coefficients[0])[None, :]
        columns = np.flatnonzero(coefficients.any(axis=0))
        points = self.points if rows is None else self.points[rows]
        return product(self.source, points, self.points[columns], coefficients[:, columns], self.workers).T.copy()

    def reach(self, columns: Indices | slice, coefficients: Vector) -> float:
        """What relative errors of 1 in the kernel values would do to a product: they add like a random walk."""
        return _reach(self.diagonal[columns], coefficients)

    def rounding(self, coefficients: Vector, scores: Vector, intercept: float) -> float:
        """A generous estimate of float64's rounding error in `scores + intercept`."""
        return 2.0**-50 * (self.reach(slice(None), coefficients) + float(np.abs(scores).max()) + abs(intercept))


@jit
def _reach(diagonal: Vector, coefficients: Vector) -> float:
    scale, largest, squares = 1e-300, 0.0, 0.0
    for i in range(len(diagonal)):
        if coefficients[i] != 0:
            scale, largest = max(scale, abs(coefficients[i])), max(largest, abs(diagonal[i]))
    for i in range(len(diagonal)):
        squares += (coefficients[i] / scale) * (coefficients[i] / scale) * abs(diagonal[i])
    return scale * math.sqrt(largest) * math.sqrt(squares)
