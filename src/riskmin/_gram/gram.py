"""Blocks and products of a kernel matrix, spread over threads."""

import math

import numpy as np
from numpy.typing import DTypeLike

from riskmin._gram.source import TILE, Source
from riskmin._runtime.jit import jit
from riskmin._runtime.simd import aligned, lanes
from riskmin._runtime.workers import Workers
from riskmin._typing import Array, Indices, Matrix, Vector

# Nanoseconds of work. The least repays waking a thread; the most keeps Ctrl-C prompt.
_LEAST_TASK = 2e5
_MOST_CALL = 8e7
_MOST_ROWS = 16 * TILE
# Nanoseconds a value above which a square block is computed on one side of its diagonal, in bands.
_WORTH_MIRRORING = 5.0
_BAND = 128


def _row_ranges(rows: int, cost: float, threads: int, most: int) -> list[slice]:
    """Few ranges, because each gathers the columns again. Being whole tiles, they do not affect rounding."""
    tiles = -(-rows // TILE)
    count = 1 if threads == 1 else min(int(cost / _LEAST_TASK), threads * (1 + int(cost / threads / 4e6)), 8 * threads)
    count = min(max(count, -(-rows // most), 1), tiles)
    return [slice(TILE * (tiles * i // count), TILE * (tiles * (i + 1) // count)) for i in range(count)]


def product(source: Source, rows: Indices, columns: Indices, coefficients: Array, workers: Workers) -> Matrix:
    """K[rows, columns] @ coefficients.T, from kernel values in the coefficients' precision."""
    out = np.zeros((len(rows), len(coefficients)))
    cost = source.product_cost(len(rows), len(columns))
    if not cost:
        source.multiply(rows, columns, coefficients, out)
        return out
    tiles = _MOST_CALL / source.cost / TILE**2
    most_rows, span = min(TILE * max(int(tiles), 1), _MOST_ROWS), TILE * max(int(tiles * TILE / _MOST_ROWS), 1)

    def run(part: slice) -> None:
        for j in range(0, len(columns), span):
            workers.checkpoint()
            source.multiply(rows[part], columns[j : j + span], coefficients[:, j : j + span], out[part])

    workers.share(run, _row_ranges(len(rows), cost, workers.available, most_rows))
    return out


class Gram:
    """The kernel matrix of some of a source's points, numbered from 0. It is never held whole."""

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

    def block(self, rows: Indices, dtype: DTypeLike) -> Array:
        """K[rows, rows], with further finite columns to make each row a whole number of double packs."""
        count, source = len(rows), self.source
        points = self.points[rows.take(np.arange(count + -count % lanes(dtype, 2)), mode="clip")]
        out = aligned((count, len(points)), dtype)
        if source.cost < _WORTH_MIRRORING:
            tasks = _row_ranges(count, source.cost * out.nbytes / 8, self.workers.available, _MOST_ROWS)
            self.workers.share(lambda part: source.fill(points[:count][part], points, out[part]), tasks)
            return out

        def band(left: int) -> None:
            right = min(left + _BAND, len(points))
            values = np.empty((min(right, count), right - left), dtype)
            source.fill(points[: len(values)], points[left:right], values)
            out[: len(values), left:right] = values
            out[left:right, :left] = values[:left, : count - left].T

        self.workers.share(band, range(0, len(points), _BAND)[::-1])
        return out

    def product(self, rows: Indices, columns: Indices, coefficients: Vector, dtype: DTypeLike) -> Vector:
        """K[rows, columns] @ coefficients, from kernel values of type `dtype`."""
        # Scaling keeps the coefficients in float32's range.
        scale = np.abs(coefficients).max(initial=1e-300) if dtype == np.float32 else 1.0
        scaled = (coefficients / scale).astype(dtype)[None, :]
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
        if len(columns := np.flatnonzero(change)):
            scores = scores + self.product(np.arange(len(self)), columns, change[columns], np.float64)
        self._known = (coefficients.copy(), scores)
        return scores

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
