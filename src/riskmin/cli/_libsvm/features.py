"""From a file's rows, whose indices may run into the billions, to the matrix that a kernel takes."""

from riskmin._runtime.csr import CsrRows
from riskmin._runtime.types import Indices, Rows

# Filling and reading so many cells takes less time than importing SciPy's sparse matrices.
_MAX_CELLS_IF_SPARSE = 2**22


def training_matrix(X: CsrRows) -> Rows:
    """Return the columns that X uses."""
    used = X.used_columns()
    return _dense_if_quicker(X._replace(indices=X.positions_among(used), shape=(X.shape[0], max(len(used), 1))))


def query_matrix(X: CsrRows, used: Indices) -> Rows:
    return _dense_if_quicker(X.with_rest_as_norm(used))


def _dense_if_quicker(X: CsrRows) -> Rows:
    if X.shape[0] * X.shape[1] <= max(3 * X.nnz, _MAX_CELLS_IF_SPARSE):
        return X.to_dense()
    return X.without_zeros().to_scipy()
