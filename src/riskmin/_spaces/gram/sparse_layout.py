"""Putting training rows and queries into the same compact, centred CSR form."""

import threading
from dataclasses import dataclass

import numpy as np

from riskmin._runtime.csr import CsrRows, indptr_of
from riskmin._runtime.jit import jit
from riskmin._runtime.lazy_scipy import CsrArray, sparse
from riskmin._runtime.simd import item, lowest_bit, prefetch, put
from riskmin._runtime.types import Indices, Indices32, Matrix, ReadOnly, Rows, Vector
from riskmin._runtime.workers import in_bands
from riskmin._spaces.design.columns import exact_centre, used_features

_RUN_FEATURES = 64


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
            return compress(X, np.arange(len(X)), self.centre)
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


def compress(X: Matrix, order: Indices, centre: Vector) -> CsrRows:
    """Return `X[order] - centre` as CSR."""
    lengths = np.empty(len(order), np.intp)
    scratch = threading.local()

    def entries_of(band: slice) -> tuple[Indices32, Vector]:
        size = max(len(order[band]) * X.shape[1], 1)
        if len(getattr(scratch, "data", ())) < size:
            scratch.indices, scratch.data = np.empty(size, np.int32), np.empty(size)
        nnz = _compress(X, order[band], centre, lengths[band], scratch.data, scratch.indices)
        return scratch.indices[:nnz].copy(), scratch.data[:nnz].copy()

    bands = in_bands(entries_of, len(order), X.shape[1])
    indices, data = bands[0] if len(bands) == 1 else map(np.concatenate, zip(*bands, strict=True))
    return CsrRows(indptr_of(lengths), indices, data, (len(order), X.shape[1]))


@jit
def _compress(
    X: ReadOnly[Matrix], order: Indices, centre: ReadOnly[Vector], lengths: Indices, data: Vector, indices: Indices32
) -> int:
    """The non-zeros of a run of features are found as bits, by vector instructions and with no branch."""
    n_features = len(centre)
    nnz = 0
    for i in range(len(order)):
        first = item(order, i) * n_features
        upcoming = item(order, min(i + 4, len(order) - 1)) * n_features
        for k in range(0, n_features, 8):
            prefetch(X, upcoming + k)
        before = nnz
        for start in range(0, n_features, _RUN_FEATURES):
            bits = np.int64(0)
            for k in range(min(_RUN_FEATURES, n_features - start)):
                bits |= np.int64(item(X, first + start + k) != item(centre, start + k)) << k
            while bits:
                feature = start + lowest_bit(bits)
                put(indices, nnz, feature)
                put(data, nnz, item(X, first + feature) - item(centre, feature))
                nnz += 1
                bits &= bits - 1
        put(lengths, i, nnz - before)
    return nnz
