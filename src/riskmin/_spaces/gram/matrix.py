"""Kernel values that are read from a matrix: a precomputed one, or one that a fit has stored."""

import copy

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import item, load, prefetch, put, store, width
from riskmin._runtime.types import Array, Indices, Matrix, ReadOnly, Rows, Vector
from riskmin._spaces.gram.evaluator import TILE, KernelEvaluator


class MatrixEvaluator(KernelEvaluator):
    """An evaluator of K[i, j] = matrix[rows[i], columns[j]]. It is quickest where those mostly ascend."""

    ns_per_value = 3.0
    positive_definite = False
    is_user_defined = True

    def __init__(self, matrix: Matrix, rows: Indices, columns: Indices) -> None:
        self._matrix = matrix
        self._rows = rows
        self._columns = columns
        self._is_square = rows is columns

    @classmethod
    def storing(cls, matrix: Matrix, evaluator: KernelEvaluator) -> "MatrixEvaluator":
        """A stand-in for an evaluator, given its values for all its points. Any further columns are ignored."""
        points = np.arange(len(matrix))
        stored = cls(matrix, points, points)
        stored.positive_definite = evaluator.positive_definite
        stored.stored_bytes = matrix.nbytes
        return stored

    def among(self, rows: Indices, columns: Indices) -> KernelEvaluator:
        """An evaluator of the same values for some of the points, numbered afresh."""
        evaluator = copy.copy(self)
        evaluator._rows = self._rows[rows]
        evaluator._columns = self._columns[columns]
        return evaluator

    def against(self, queries: Rows) -> KernelEvaluator:
        return MatrixEvaluator(queries, np.arange(len(queries)), self._columns)

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        _gather(self._matrix, self._rows[rows], self._columns[columns], out)

    def diagonal(self, points: Indices) -> Vector:
        return self._matrix[self._rows[points], self._columns[points]]

    @property
    def gains_from_symmetry(self) -> bool:
        return False

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        rows = self._rows[rows]
        columns = self._columns[columns]
        if self.symmetric and self._is_square and len(coefficients) == 1:
            self._multiply_transposed(rows, columns, np.ascontiguousarray(coefficients[0], np.float64), out)
            return
        height = max(TILE >> (len(columns) // TILE).bit_length(), 1)  # a divisor, so tasks do not move the tiles
        for top in range(0, len(rows), height):
            band = rows[top : top + height]
            tile = np.empty((len(band), len(columns)))
            _gather(self._matrix, band, columns, tile)
            out[top : top + height] += tile @ coefficients.T

    def _multiply_transposed(self, rows: Indices, columns: Indices, coefficients: Vector, out: Matrix) -> None:
        """Add coefficients @ matrix[columns, rows]. By symmetry that is the product, and it reads contiguous rows."""
        row_length = self._matrix.shape[1]
        if 3 * len(rows) < row_length:
            _add_rows(self._matrix, columns, rows, coefficients, out)
            return
        sums = np.zeros(row_length)
        sums[rows] = out[:, 0]  # so that both ways round alike
        _add_whole_rows(self._matrix, columns, coefficients, sums)
        out[:, 0] = sums[rows]

    def asymmetry(self) -> float:
        """An estimate of the largest norm of a row of K - K.T, from one pass that multiplies both by random signs."""
        matrix = self._matrix
        n_rows = len(matrix)
        signs = np.zeros(n_rows)
        signs[self._rows] = np.random.default_rng(0).choice([-1.0, 1.0], len(self._rows))
        difference = np.zeros(n_rows)
        height = max(TILE**2 // n_rows, 8)
        for top in range(0, n_rows, height):
            band = slice(top, top + height)
            difference[band] += matrix[band] @ signs
            difference -= signs[band] @ matrix[band]
        return float(np.abs(difference[self._rows]).max())


@helper
def _prefetch_row(matrix: Matrix, first: int, n_wanted: int) -> None:
    """Prefetch a row of which much is wanted. Memory gives it all, in order, sooner than a good part out of order."""
    if 8 * n_wanted > matrix.shape[1]:
        for j in range(0, matrix.shape[1], 8):
            prefetch(matrix, first + j)


@jit
def _gather(matrix: ReadOnly[Matrix], rows: Indices, columns: Indices, out: Matrix) -> None:
    """out = matrix[rows][:, columns]"""
    for i in range(len(rows)):
        first = rows[i] * matrix.shape[1]
        _prefetch_row(matrix, first, len(columns))
        for j in range(len(columns)):
            put(out, i * len(columns) + j, item(matrix, first + item(columns, j)))


@jit
def _add_rows(matrix: ReadOnly[Matrix], rows: Indices, columns: Indices, coefficients: Vector, out: Matrix) -> None:
    """out += coefficients @ matrix[rows][:, columns]"""
    for i in range(len(rows)):
        first = rows[i] * matrix.shape[1]
        coefficient = coefficients[i]
        for j in range(len(columns)):
            put(out, j, item(out, j) + coefficient * item(matrix, first + item(columns, j)))


@jit
def _add_whole_rows(matrix: ReadOnly[Matrix], rows: Indices, coefficients: Vector, sums: Vector) -> None:
    """sums += coefficients @ matrix[rows]"""
    step = width(sums, 2)
    tail = len(sums) - len(sums) % step
    for i in range(len(rows)):
        first = rows[i] * len(sums)
        coefficient = coefficients[i]
        for j in range(0, tail, step):
            store(sums, j, load(sums, j, 2) + load(matrix, first + j, 2) * coefficient)
        for j in range(tail, len(sums)):
            sums[j] += coefficient * item(matrix, first + j)
