"""Sparse rows as plain arrays.

SciPy takes longer to check its own matrix than one row takes to score, and longer to import than a file takes to read.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.lazy_scipy import CsrArray, sparse
from riskmin._runtime.types import Array, Indices, Matrix, Vector


class CsrRows(NamedTuple):
    """The arrays of a CSR matrix, whose indices rise along each row."""

    indptr: Indices
    indices: Array
    data: Vector
    shape: tuple[int, int]

    @classmethod
    def of(cls, X: CsrArray) -> Self:
        return cls(X.indptr, X.indices, X.data, X.shape)

    @classmethod
    def empty(cls, n_rows: int) -> Self:
        return cls(np.zeros(n_rows + 1, np.intp), np.empty(0, np.intp), np.empty(0), (n_rows, 1))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        lengths = np.concatenate([np.diff(part.indptr) for part in parts])
        indices = np.concatenate([part.indices for part in parts])
        data = np.concatenate([part.data for part in parts])
        return cls(indptr_of(lengths), indices, data, (len(lengths), parts[0].shape[1]))

    @property
    def nnz(self) -> int:
        return len(self.data)

    def entry_rows(self) -> Indices:
        """The row of each stored value."""
        return np.arange(self.shape[0]).repeat(np.diff(self.indptr))

    def used_columns(self) -> Indices:
        if self.indices.max(initial=0) > self.nnz:  # Counting would take memory in proportion to the width.
            return np.unique(self.indices).astype(np.intp)
        return np.flatnonzero(np.bincount(self.indices))

    def positions_among(self, columns: Indices) -> Indices:
        """Where each stored value's column is, or would go, among these rising columns."""
        largest = self.indices.max(initial=0)
        if largest > self.nnz:
            return columns.searchsorted(self.indices)
        return columns.searchsorted(np.arange(largest + 1))[self.indices]

    def _locate(self, columns: Indices) -> tuple[Array, Indices]:
        """Whether each stored value is in one of these rising columns, and its `positions_among` them."""
        positions = self.positions_among(columns)
        return np.append(columns, -1)[positions] == self.indices, positions

    def with_rest_as_norm(self, columns: Indices) -> "CsrRows":
        """Only these columns, and a last one with the norm of each row's other values.

        That keeps a row's dot products with rows that use only those columns, and its distances from them.
        """
        n_rows = self.shape[0]
        is_kept, positions = self._locate(columns)
        with np.errstate(over="ignore"):
            norms = np.sqrt(np.bincount(self.entry_rows()[~is_kept], self.data[~is_kept] ** 2, n_rows))
        kept = self._replace(indices=positions).filter(is_kept)
        indices = np.insert(kept.indices, kept.indptr[1:], len(columns))
        data = np.insert(kept.data, kept.indptr[1:], norms)
        return CsrRows(kept.indptr + np.arange(n_rows + 1), indices, data, (n_rows, len(columns) + 1))

    def only_columns(self, columns: Indices) -> "CsrRows":
        """The non-zeros in some rising columns. SciPy's indexing would take memory in proportion to the width."""
        is_kept, positions = self._locate(columns)
        return self._replace(indices=positions, shape=(self.shape[0], len(columns))).filter(is_kept & (self.data != 0))

    def without_zeros(self) -> "CsrRows":
        return self.filter(self.data != 0)

    def take(self, rows: Indices) -> "CsrRows":
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = indptr_of(lengths)
        entries = np.arange(indptr[-1]) + (self.indptr[rows] - indptr[:-1]).repeat(lengths)
        return CsrRows(indptr, self.indices[entries], self.data[entries], (len(rows), self.shape[1]))

    def filter(self, is_kept: Array) -> "CsrRows":
        """The same rows with only some of their stored values."""
        return CsrRows(indptr_of(is_kept)[self.indptr], self.indices[is_kept], self.data[is_kept], self.shape)

    def to_dense(self) -> Matrix:
        X = np.zeros(self.shape)
        X.reshape(-1)[self.entry_rows() * self.shape[1] + self.indices] = self.data
        return X

    def to_scipy(self) -> CsrArray:
        return sparse.csr_array((self.data, self.indices, self.indptr), shape=self.shape)


def indptr_of(lengths: Array) -> Indices:
    indptr = np.zeros(len(lengths) + 1, np.intp)
    lengths.cumsum(out=indptr[1:])
    return indptr
