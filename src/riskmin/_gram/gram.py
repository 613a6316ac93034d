"""Blocks and products of a kernel matrix, spread over threads."""

import math

import numpy as np
from numpy.typing import DTypeLike

from riskmin._gram.source import Source
from riskmin._runtime.simd import aligned, lanes
from riskmin._runtime.workers import Workers
from riskmin._typing import Array, Indices, Matrix, Vector

# Nanoseconds of work in a task. The least repays waking a thread; the most keeps Ctrl-C prompt.
_LEAST_TASK = 3e5
_MOST_TASK = 4e7
# Rows in a task: enough to repay gathering its columns.
_LEAST_ROWS = 192
# Nanoseconds a value above which a square block is computed on one side of its diagonal, in bands.
_WORTH_MIRRORING = 5.0
_BAND = 128


def _tasks(rows: int, cost: float) -> list[slice]:
    """Ranges of rows. They do not depend on the number of threads, so neither does any rounding."""
    count = int(min(cost / _LEAST_TASK, max(np.sqrt(cost / _LEAST_TASK) * 2, cost / _MOST_TASK), rows / _LEAST_ROWS))
    count = max(count - count % 2, 1)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def product(source: Source, rows: Indices, columns: Indices, coefficients: Array, workers: Workers) -> Matrix:
    """K[rows, columns] @ coefficients.T, from kernel values in the coefficients' precision."""
    out = np.zeros((len(rows), len(coefficients)))
    cost = source.product_cost(len(rows), len(columns))
    # Even the least number of rows is a long task when there are very many columns.
    span = max(int(_MOST_TASK / source.cost / _LEAST_ROWS) // 256, 1) * 256 if cost else max(len(columns), 1)

    def run(part: slice) -> None:
        for j in range(0, len(columns), span):
            workers.checkpoint()
            source.multiply(rows[part], columns[j : j + span], coefficients[:, j : j + span], out[part])

    workers.share(run, _tasks(len(rows), cost))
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
            tasks = _tasks(count, source.cost * out.nbytes / 8)
            self.workers.share(lambda part: source.fill(points[part], points, out[part]), tasks)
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
        diagonal, scale = np.abs(self.diagonal[columns]), float(np.abs(coefficients).max(initial=1e-300))
        largest = diagonal.max(where=coefficients != 0, initial=0.0)
        return scale * math.sqrt(largest) * math.sqrt((coefficients / scale) ** 2 @ diagonal)

    def rounding(self, coefficients: Vector, scores: Vector, intercept: float) -> float:
        """A generous estimate of float64's rounding error in `scores + intercept`."""
        return 2.0**-50 * (self.reach(slice(None), coefficients) + float(np.abs(scores).max()) + abs(intercept))
