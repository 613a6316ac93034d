"""Operations on the columns of raw rows: their ranges, their selection, and shifts and scales that do not round."""

from typing import NamedTuple

import numpy as np

from riskmin._runtime.csr import CsrRows
from riskmin._runtime.jit import jit
from riskmin._runtime.lazy_scipy import CsrArray
from riskmin._runtime.rows import as_dense
from riskmin._runtime.types import Array, Indices, Matrix, ReadOnly, Rows, Vector


class Ranges(NamedTuple):
    """The extremes of the columns `features`, and the number of non-zeros. Any other column is all zero."""

    features: Indices
    low: Vector
    high: Vector
    nnz: int

    @classmethod
    def of_dense(cls, X: Matrix) -> "Ranges":
        low, high = X[0].copy(), X[0].copy()
        nnz = _extend_ranges(X, low, high)
        return cls(np.arange(X.shape[1]), low, high, nnz)

    @classmethod
    def of_columns(cls, X: Matrix, blocks: list[slice]) -> "Ranges":
        """The ranges of a Fortran-ordered array, which is read in these blocks of columns."""
        low = np.empty(X.shape[1])
        high = np.empty(X.shape[1])
        nnz = 0
        for columns in blocks:
            block = X[:, columns]
            low[columns] = block.min(axis=0)
            high[columns] = block.max(axis=0)
            nnz += int(np.count_nonzero(block != 0))
        return cls(np.arange(X.shape[1]), low, high, nnz)

    @classmethod
    def of_sparse(cls, X: CsrArray, features: Indices, positions: Indices) -> "Ranges":
        """The ranges of sparse rows, given their `feature_positions`."""
        has_zeros = np.bincount(positions, minlength=len(features)) < X.shape[0]
        low, high = np.where(has_zeros, 0.0, np.inf), np.where(has_zeros, 0.0, -np.inf)
        values = X.data.view(np.float64)  # with an unpickled dtype, `at` is thirty times slower
        np.minimum.at(low, positions, values)
        np.maximum.at(high, positions, values)
        return cls(features, low, high, X.nnz)

    def merged(self, other: "Ranges") -> "Ranges":
        """The ranges of two sets of rows over the same features."""
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Ranges(self.features, low, high, self.nnz + other.nnz)


def used_features(X: CsrArray) -> Indices | None:
    """The features that X uses, if it is so wide that an array of its width would be wasteful. Otherwise None."""
    if X.shape[1] <= max(X.nnz, 2**16):
        return None
    return np.unique(X.indices).astype(np.intp)


def feature_positions(X: CsrArray) -> tuple[Indices, Indices]:
    """A set of features that includes all that X uses, and each stored entry's position in that set."""
    used = used_features(X)
    if used is None:
        return np.arange(X.shape[1]), X.indices.astype(np.intp)
    return used, used.searchsorted(X.indices)


def only_features(X: CsrArray, features: Indices) -> CsrArray:
    """A copy of some columns, given in rising order."""
    return CsrRows.of(X).only_columns(features).to_scipy()


def exact_centre(low: Array, high: Array) -> Vector:
    """The midpoint of each range that an offset dominates, and 0 for the others.

    Numbers within a factor of two of each other subtract exactly (Sterbenz's lemma). Such a column has no zeros, so
    sparse rows stay as sparse.
    """
    has_offset = (high / 2 <= low) | (low / 2 >= high)
    return np.where(has_offset, low + (high / 2 - low / 2), 0.0)


def exact_scale(magnitudes: Array | float) -> Vector:
    """The power of two just above each magnitude, or 1 for 0."""
    _, exponents = np.frexp(magnitudes)
    return np.ldexp(1.0, np.clip(exponents, -1021, 1021))


def dense_rows(X: Rows, rows: slice | Indices) -> Matrix:
    """Some rows of any matrix as a C-ordered float64 array, which may be a view."""
    block = X[rows]
    return np.require(as_dense(block), np.float64, ["C", "A"])


@jit
def _extend_ranges(X: ReadOnly[Matrix], low: Vector, high: Vector) -> int:
    """Extend `low` and `high` to cover the rows of X, and return the number of non-zeros."""
    nnz = 0
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            value = X[i, j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            nnz += value != 0
    return nnz
