"""Putting training rows and queries into the same compact, centred CSR form."""

from dataclasses import dataclass

import numpy as np

from riskmin._runtime.csr import CsrRows, indptr_of
from riskmin._runtime.jit import jit
from riskmin._runtime.lazy_scipy import CsrArray, sparse
from riskmin._runtime.simd import item, prefetch, put
from riskmin._runtime.types import Indices, Indices32, Matrix, ReadOnly, Rows, Vector
from riskmin._spaces.design.columns import exact_centre, used_features


@dataclass(frozen=True)
class SparseLayout:
    """A change of coordinates that keeps only the `used` features, if it has that list, and subtracts `centre`.

    The dropped features of a query become one last feature that holds their norm. That keeps its dot
    products with the training rows, and its distances from them.
    """

    centre: Vector
    used: Indices | None = None

    @classmethod
    def of(cls, X: CsrArray, *, centred: bool) -> "SparseLayout":
        """The layout for sparse training rows. Its size follows their non-zeros, not their width."""
        used = used_features(X)
        if used is not None:
            X = _keep_features(X, used)
        centre = np.zeros(X.shape[1])
        full_columns = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0])
        if centred and len(full_columns):
            columns = X[:, full_columns]
            low = columns.min(axis=0).toarray().ravel()
            high = columns.max(axis=0).toarray().ravel()
            centre[full_columns] = exact_centre(low, high)
        return cls(centre, used)

    def arrange_rows(self, X: Rows) -> CsrArray | CsrRows:
        """Return dense or sparse rows in this layout."""
        if isinstance(X, np.ndarray) and self.used is None:
            return compress(X, np.arange(len(X)), self.centre, (self.centre != X).sum(axis=1))
        return self.arrange(X)

    def arrange(self, X: Rows) -> CsrArray:
        """`arrange_rows`, always as a sparse array."""
        X = X if type(X) is sparse.csr_array else sparse.csr_array(X)
        if self.used is not None:
            X = _keep_features(X, self.used)
        if self.centre.any():
            X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.centre[None, :])
            X.sort_indices()
        return X


def _keep_features(X: CsrArray, used: Indices) -> CsrArray:
    """The `used` columns of X, and a last one with the norm of each row's other entries."""
    return CsrRows.of(X).with_rest_as_norm(used).without_zeros().to_scipy()


def compress(X: Matrix, order: Indices, centre: Vector, n_nonzeros: Indices) -> CsrRows:
    """Return `X[order] - centre` as CSR, given the number of non-zeros in each of its rows."""
    indptr = indptr_of(n_nonzeros)
    nnz = indptr[-1]
    # One spare entry lets the loop write a value before it knows whether to keep it, which saves a branch.
    data = np.empty(nnz + 1)
    indices = np.empty(nnz + 1, np.int32)
    _compress(X, order, centre, data, indices)
    return CsrRows(indptr, indices[:-1], data[:-1], (len(order), X.shape[1]))


@jit
def _compress(X: ReadOnly[Matrix], order: Indices, centre: ReadOnly[Vector], data: Vector, indices: Indices32) -> None:
    n_features = len(centre)
    nnz = 0
    for i in range(len(order)):
        first = item(order, i) * n_features
        upcoming = item(order, min(i + 4, len(order) - 1)) * n_features
        for k in range(0, n_features, 8):
            prefetch(X, upcoming + k)
        for k in range(n_features):
            value = item(X, first + k) - item(centre, k)
            put(data, nnz, value)
            put(indices, nnz, k)
            nnz += value != 0
