"""A design that stores only its non-zeros."""

import operator
from functools import cached_property
from typing import Any

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.lazy_scipy import CsrArray, sparse
from riskmin._runtime.simd import item, put
from riskmin._runtime.types import Array, Indices, Matrix, SparseIndices, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.design.design import Design, fold


class SparseDesign(Design):
    """A design that is a CSR array, whose rows have sorted indices."""

    def __init__(self, matrix: CsrArray, workers: Workers) -> None:
        self.matrix = matrix
        self.workers = workers
        self.shape = matrix.shape

    @property
    def size(self) -> int:
        return self.matrix.nnz

    @cached_property
    def _transposed(self) -> Any:
        return self.matrix.T

    @cached_property
    def by_column(self) -> Any:
        """A copy in CSC form."""
        return self.matrix.tocsc()

    def _with_values(self, values: Vector) -> CsrArray:
        return sparse.csr_array((values, self.matrix.indices, self.matrix.indptr), shape=self.shape)

    def block(self, rows: slice | Indices) -> Matrix:
        return self.matrix[rows].toarray()

    def take(self, rows: Indices) -> Design:
        return SparseDesign(self.matrix[rows], self.workers)

    def select(self, columns: Indices) -> Design:
        return SparseDesign(self.matrix[:, columns].sorted_indices(), self.workers)

    def append_rows(self, rows: Any) -> Design:
        return SparseDesign(sparse.vstack([self.matrix, sparse.csr_array(rows)], format="csr"), self.workers)

    def times(self, w: Array) -> Array:
        return np.ascontiguousarray((self.matrix @ w.T).T)

    def transposed_times(self, values: Array) -> Array:
        return np.ascontiguousarray((self._transposed @ values.T).T)

    def abs_times(self, w: Array) -> Array:
        return (self._with_values(np.abs(self.matrix.data)) @ np.abs(w).T).T

    def abs_transposed_times(self, values: Array) -> Array:
        return np.abs(values) @ self._with_values(np.abs(self.matrix.data))

    def gram_diagonal(self, weights: Array) -> Array:
        return weights @ self._with_values(np.square(self.matrix.data))

    def gram(self, weights: Vector) -> Matrix:
        A = self.matrix
        n_rows, n_columns = self.shape
        products_per_row = (A.nnz / max(n_rows, 1)) ** 2 / 2 + 1
        # Each block has a matrix of its own to clear and to add, so it must bring more work than that.
        block_rows = int(max(2e5, 4 * n_columns**2) / products_per_row) + 1
        weights = np.ascontiguousarray(weights)

        def term(start: int) -> Matrix:
            lower = np.zeros((n_columns, n_columns))
            _add_outer_products(A.indptr[start : start + block_rows + 1], A.indices, A.data, weights[start:], lower)
            return lower

        lower = fold(term, operator.iadd, list(range(0, max(n_rows, 1), block_rows)), self.workers)
        return lower + np.tril(lower, -1).T

    def row_gram(self, weights: Vector) -> Matrix:
        return (self._with_values(self.matrix.data * weights[self.matrix.indices]) @ self._transposed).toarray()


@jit
def _add_outer_products(
    indptr: SparseIndices, indices: SparseIndices, data: Vector, weights: Vector, lower: Matrix
) -> None:
    """Add each CSR row's weighted outer product with itself to the lower triangle of a matrix."""
    for i in range(len(indptr) - 1):
        start, stop = np.intp(indptr[i]), np.intp(indptr[i + 1])
        for a in range(start, stop):
            row_offset = item(indices, a) * lower.shape[1]
            factor = weights[i] * item(data, a)
            for b in range(start, a + 1):
                offset = row_offset + item(indices, b)
                put(lower, offset, item(lower, offset) + factor * item(data, b))
