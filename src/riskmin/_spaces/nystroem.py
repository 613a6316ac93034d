"""The Nyström approximation: an orthonormal basis of the landmarks' span, and the points' coordinates in it."""

import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.design import DenseDesign, Design, qr
from riskmin._spaces.design.design import row_blocks
from riskmin._spaces.gram import KernelEvaluator, product

#: A landmark adds nothing if its squared distance from the others' span is below this share of its squared length.
DEPENDENT = 1e-13
# The rows of a sketch for each landmark. It is also the most rows whose features are worked out rather than sketched.
_SKETCH_RATIO = 3
# The columns of the basis that are multiplied at a time.
_PANEL_COLUMNS = 192


class Whitening(NamedTuple):
    """An orthonormal basis of the span of some landmarks' kernel functions."""

    #: Column j holds the coefficients of basis function j, so that matrix' K matrix = I.
    matrix: Matrix
    #: The landmark that each basis function is matched with.
    pivots: Indices
    #: Whether directions of negative squared length had to be left out.
    is_partial: bool = False

    @classmethod
    def of(cls, gram: Matrix, *, definite: bool) -> "Whitening":
        """Whiten the landmarks' kernel matrix by pivoted Cholesky or, if it proves indefinite, by its eigenvectors."""
        if not np.isfinite(gram).all():
            raise ValueError("The kernel's values overflow. Scale the features, or lower gamma or the degree.")
        if not definite:
            values, vectors = np.linalg.eigh(gram)
            noise = 10 * DEPENDENT * np.abs(values).max()
            if values[0] < -noise:
                kept = np.flatnonzero(values > noise)[::-1]
                matrix = vectors[:, kept] / np.sqrt(values[kept])
                return cls(matrix, np.arange(len(kept)), is_partial=values[0] < -1e4 * noise)
        norms = np.sqrt(np.maximum(np.diagonal(gram), 0.0))
        scales = np.divide(1.0, norms, out=np.zeros(len(gram)), where=norms > 0)
        scales *= 1 - 1e-10 * np.arange(len(gram))  # Ties between pivots go to the first, and not by rounding.
        r_factor, order, rank, _ = dpstrf(gram * scales * scales[:, None], tol=DEPENDENT)
        pivots = (order[:rank] - 1).astype(np.intp)
        matrix = np.zeros((len(gram), rank))
        matrix[pivots] = qr.solve(np.triu(r_factor[:rank, :rank]), np.eye(rank)).T * scales[pivots, None]
        return cls(matrix, pivots)


class NystroemDesign(Design):
    """The Nyström features  A = K[rows, landmarks] @ basis,  after any intercept's column. They are never held whole.

    Products go through the kernel, and cost its values alone. A row of A costs the square of the landmarks, so
    only a few thousand are ever worked out at a time, and a sketch stands in for the rest in a Hessian.
    """

    is_streamed = True

    def __init__(
        self,
        evaluator: KernelEvaluator,
        rows: Indices,
        landmarks: Indices,
        basis: Matrix,
        workers: Workers,
        *,
        intercept: bool,
    ) -> None:
        # In this order a basis from a Cholesky factor is triangular, which saves nearly half of the work on a row.
        first_nonzeros = np.column_stack([basis != 0, np.ones(len(basis), np.bool_)]).argmax(axis=1)
        order = np.argsort(first_nonzeros, kind="stable")
        n_intercepts = 1 if intercept else 0
        columns = np.arange(n_intercepts + basis.shape[1])
        self.workers = workers
        self._evaluator = evaluator
        self._rows = rows
        self._landmarks = landmarks[order]
        self._basis = np.pad(basis[order], ((0, 0), (n_intercepts, 0)))
        # For each column of the basis, the rows past this many are 0.
        self._depths = np.searchsorted(first_nonzeros[order] + n_intercepts, columns, side="right")
        # 1 for the intercept's column, and 0 for the others.
        self._ones = (columns < n_intercepts).astype(np.float64)
        self.shape = (len(rows), len(self._ones))
        self.max_factor_order = len(self._ones)

    def block(self, rows: slice | Indices) -> Matrix:
        return self._coordinates(self._evaluator.block(self._rows[rows], self._landmarks), 1.0)

    def _coordinates(self, values: Matrix, totals: Matrix | float) -> Matrix:
        """Weighted sums of rows of A, from the same sums of their kernel values, and the totals of their weights."""
        result = np.empty((len(values), self.shape[1]))
        for left in range(0, self.shape[1], _PANEL_COLUMNS):
            panel = slice(left, left + _PANEL_COLUMNS)
            depth = self._depths[panel].max()
            np.matmul(values[:, :depth], self._basis[:depth, panel], out=result[:, panel])
        result[:, self._ones > 0] = totals
        return result

    def held(self) -> Design:
        """The same matrix, in memory."""
        matrix = np.empty(self.shape)

        def write(rows: slice) -> None:
            matrix[rows] = self.block(rows)

        self.workers.share(write, row_blocks(*self.shape, min_rows=256))
        return self._in_memory(matrix)

    def _in_memory(self, matrix: Matrix) -> Design:
        design = DenseDesign(matrix, self.workers)
        design.max_factor_order = self.max_factor_order
        return design

    def take(self, rows: Indices) -> Design:
        design = copy.copy(self)
        design._rows = self._rows[rows]
        design.shape = (len(rows), self.shape[1])
        return design if len(rows) > _SKETCH_RATIO * len(self._landmarks) else design.held()

    def select(self, columns: Indices) -> Design:
        design = copy.copy(self)
        design._basis = self._basis[:, columns]
        design._ones = self._ones[columns]
        design._depths = self._depths[columns]
        design.shape = (self.shape[0], len(columns))
        return design.held()

    def times(self, w: Array) -> Array:
        coefficients = np.atleast_2d(w @ self._basis.T)
        used = np.flatnonzero(coefficients.any(axis=0))
        scores = product(self._evaluator, self._rows, self._landmarks[used], coefficients[:, used], self.workers)
        intercepts = np.atleast_2d(w) @ self._ones
        return np.add(scores.T, intercepts[:, None], order="C").reshape(*w.shape[:-1], -1)

    def transposed_times(self, values: Array) -> Array:
        table = np.atleast_2d(values)
        used = np.flatnonzero(table.any(axis=0))
        sums = product(self._evaluator, self._landmarks, self._rows[used], table[:, used], self.workers)
        return (sums.T @ self._basis + table.sum(axis=1)[:, None] * self._ones).reshape(*values.shape[:-1], -1)

    def abs_transposed_times(self, values: Array) -> Array:
        """A bound on |A|' |values|, as no entry is above 1. The basis's rounding error is in proportion to it."""
        return np.abs(values).sum(axis=-1, keepdims=True) * np.ones(self.shape[1])

    def gram_diagonal(self, weights: Array) -> Array:
        """Each column's weighted sum of squares: exact for the intercept, and from a sample of rows for the others."""
        sample = np.arange(0, self.shape[0], -(-self.shape[0] // 256))
        return weights.sum(axis=-1, keepdims=True) * np.square(self.block(sample)).mean(axis=0)

    def sketch(self, weights: Vector) -> Design:
        """A CountSketch: each row sums every so many rows of A, times the roots of their weights and random signs.

        Two rows in one sum give only one direction, so rows that far outweigh the rest are kept apart.
        """
        height = min(_SKETCH_RATIO * len(self._landmarks), self.shape[0])
        heavy = np.flatnonzero(weights > 4 * np.partition(weights, -height)[-height])
        factors = np.sqrt(weights) * np.random.default_rng(0).choice([-1.0, 1.0], len(weights))
        matrix = np.empty((height + len(heavy), self.shape[1]))
        if len(heavy):
            matrix[height:] = self.take(heavy).block(slice(None)) * factors[heavy, None]
            factors[heavy] = 0.0

        # Rows of no weight fill the last layer.
        n_missing = -len(factors) % height
        layer_rows = np.pad(self._rows, (0, n_missing), mode="edge").reshape(-1, height)
        layer_factors = np.pad(factors, (0, n_missing)).reshape(-1, height)

        def write(band: slice) -> None:
            self.workers.checkpoint()
            sums = self._evaluator.summed_blocks(layer_rows[:, band], layer_factors[:, band], self._landmarks)
            matrix[band] = self._coordinates(sums, layer_factors[:, band].sum(axis=0)[:, None])

        self.workers.share(write, row_blocks(height, self.shape[1], min_rows=256))
        return self._in_memory(matrix)
