"""Kernels that are given as a matrix, or that only Python can evaluate."""

import contextlib
import copy
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._gram.source import TILE, Source
from riskmin._runtime.jit import jit, read_only
from riskmin._runtime.simd import item, put
from riskmin._typing import Array, Indices, Matrix, Rows, Vector
from riskmin.kernels import Kernel


def take(X: Rows, rows: Indices | slice) -> Rows:
    """Some rows of an array, a sparse matrix, a data frame or a list, in the same kind of container."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if hasattr(X, "shape"):
        return X[rows]
    return [X[row] for row in (range(len(X))[rows] if isinstance(rows, slice) else rows)]


def count_rows(X: Rows) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


class MatrixSource(Source):
    """K[i, j] = matrix[rows[i], columns[j]]. It is quickest where those mostly ascend."""

    cost = 3.0
    positive_definite = False

    def __init__(self, matrix: Matrix, rows: Indices, columns: Indices) -> None:
        self._matrix, self._rows, self._columns = read_only(matrix), rows, columns

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        _gather(self._matrix, self._rows[rows], self._columns[columns], out)

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        if self.symmetric and self._rows is self._columns and len(coefficients) == 1:
            # By symmetry, a few columns of the training matrix are a few of its rows, which are contiguous.
            _add_rows(self._matrix, self._columns[columns], self._rows[rows], coefficients[0], out)
            return
        places = self._columns[columns]
        step = max(TILE >> (len(places) // TILE).bit_length(), 1)  # a divisor, so tasks do not move the tiles
        for top in range(0, len(rows), step):
            lines = self._rows[rows[top : top + step]]
            tile = np.empty((len(lines), len(places)))
            _gather(self._matrix, lines, places, tile)
            out[top : top + step] += tile @ coefficients.T

    def diagonal(self, points: Indices) -> Vector:
        return self._matrix[self._rows[points], self._columns[points]]

    def against(self, queries: Rows) -> Source:
        return MatrixSource(queries, np.arange(len(queries)), self._columns)

    def asymmetry(self) -> float:
        """About the largest norm of a row of K - K.T, from one pass that multiplies both by random signs."""
        matrix, count = self._matrix, len(self._matrix)
        signs, difference = np.zeros((2, count))
        signs[self._rows] = np.random.default_rng(0).choice([-1.0, 1.0], len(self._rows))
        step = max(TILE**2 // count, 8)
        for top in range(0, count, step):
            band = slice(top, top + step)
            difference[band] += matrix[band] @ signs
            difference -= signs[band] @ matrix[band]
        return float(np.abs(difference[self._rows]).max())


@jit
def _gather(matrix: Matrix, rows: Indices, columns: Indices, out: Matrix) -> None:
    for i in range(len(rows)):
        first = rows[i] * matrix.shape[1]
        for j in range(len(columns)):
            put(out, i * len(columns) + j, item(matrix, first + item(columns, j)))


@jit
def _add_rows(matrix: Matrix, rows: Indices, columns: Indices, coefficients: Vector, out: Matrix) -> None:
    for i in range(len(rows)):
        first, factor = rows[i] * matrix.shape[1], coefficients[i]
        for j in range(len(columns)):
            put(out, j, item(out, j) + factor * item(matrix, first + item(columns, j)))


class FunctionSource(Source):
    """K = function(X[rows], X[columns]), a tile at a time."""

    def __init__(self, function: Callable[[Rows, Rows], Any], X: Rows, order: Indices) -> None:
        self._function = function
        self.positive_definite = isinstance(function, Kernel) and function.positive_definite
        self._rows = self._columns = (X, order)
        self.cost = 10.0 + (X.shape[1] / 20 if isinstance(X, np.ndarray) and X.ndim == 2 else 20.0)
        # A kernel object is a pure value. A plain function may keep state, so it gets one call at a time.
        self._turn = contextlib.nullcontext() if isinstance(function, Kernel) else threading.Lock()

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        (X, row_order), (Z, column_order) = self._rows, self._columns
        with self._turn:
            values = self._function(take(X, row_order[rows]), take(Z, column_order[columns]))
        values = values.toarray() if sparse.issparse(values) else np.asarray(values, dtype=np.float64)
        if values.shape != out.shape:
            raise ValueError(
                f"The kernel function returned shape {values.shape} for {len(rows)} and {len(columns)} rows. "
                f"It must return one value for each pair of rows, in shape {out.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        out[:] = values

    def diagonal(self, points: Indices) -> Vector:
        X, order = self._columns
        if isinstance(self._function, Kernel):
            parts = (order[points[start : start + 1024]] for start in range(0, len(points), 1024))
            return np.concatenate([np.empty(0), *(self._function.diag(take(X, part)) for part in parts)])
        result = np.empty(len(points))
        for start in range(0, len(points), 32):
            part = points[start : start + 32]
            tile = np.empty((len(part), len(part)))
            self.fill(part, part, tile)
            result[start : start + 32] = np.diagonal(tile)
        return result

    def against(self, queries: Rows) -> Source:
        source = copy.copy(self)
        source._rows = (queries, np.arange(count_rows(queries)))
        return source
