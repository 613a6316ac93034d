"""From a file's rows, whose indices may run into the billions, to the matrix that a kernel takes."""

import numpy as np

from riskmin._runtime.csr import CsrRows
from riskmin._runtime.types import Indices, Rows

# Filling and reading so many cells takes less time than importing SciPy's sparse matrices.
_MAX_CELLS_IF_SPARSE = 2**22


def training_matrix(X: CsrRows) -> Rows:
    """Return the columns that X uses."""
    used = X.used_columns()
    return _dense_if_quicker(X._replace(indices=_positions(X, used), shape=(X.shape[0], max(len(used), 1))))


def query_matrix(X: CsrRows, used: Indices) -> Rows:
    """Return the `used` columns of X, and a last one with the norm of each row's other values.

    That keeps a row's dot products with the support vectors, and its distances from them.
    """
    n_rows = X.shape[0]
    positions = _positions(X, used)
    is_used = np.append(used, -1)[positions] == X.indices
    norms = np.sqrt(np.bincount(X.entry_rows()[~is_used], X.data[~is_used] ** 2, n_rows))
    kept = X._replace(indices=positions).filter(is_used)
    ends = kept.indptr[1:]
    indices = np.insert(kept.indices, ends, len(used))
    data = np.insert(kept.data, ends, norms)
    return _dense_if_quicker(CsrRows(kept.indptr + np.arange(n_rows + 1), indices, data, (n_rows, len(used) + 1)))


def _positions(X: CsrRows, used: Indices) -> Indices:
    """Return where each of the indices of X is, or would go, among those that are `used`."""
    largest = X.indices.max(initial=0)
    return used.searchsorted(X.indices) if largest > X.nnz else used.searchsorted(np.arange(largest + 1))[X.indices]


def _dense_if_quicker(X: CsrRows) -> Rows:
    if X.shape[0] * X.shape[1] <= max(3 * X.nnz, _MAX_CELLS_IF_SPARSE):
        return X.to_dense()
    return X.filter(X.data != 0).to_scipy()
