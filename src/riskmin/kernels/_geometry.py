"""Dot products and distances between two sets of dense or sparse rows."""

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.lazy_scipy import CsrArray, distance, is_sparse, sparse
from riskmin._runtime.rows import as_dense, as_matrix, canonical
from riskmin._runtime.types import Indices, Matrix, ReadOnly, Rows, Vector


def as_matrices(X: Rows, Y: Rows | None) -> tuple[Rows, Rows]:
    """X and Y as matrices with the same number of features. Y defaults to X."""
    X = as_matrix(X)
    Y = X if Y is None else as_matrix(Y)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but Y has {Y.shape[1]}.")
    return X, Y


def dots(X: Rows, Y: Rows) -> Matrix:
    """The matrix X Y' of dot products, as a dense array."""
    if is_sparse(X) and is_sparse(Y) and X.shape[1] > 16 * (X.nnz + Y.nnz):
        # Transposing costs time for every feature, so keep only those in use.
        both = sparse.vstack([X, Y], format="csr")
        used, new_indices = np.unique(both.indices, return_inverse=True)
        both = sparse.csr_array((both.data, new_indices, both.indptr), shape=(both.shape[0], len(used)))
        X, Y = both[: X.shape[0]], both[X.shape[0] :]
    product = X @ Y.T
    return as_dense(product)


def squared_norms(X: Rows) -> Vector:
    return X.multiply(X).sum(axis=1) if is_sparse(X) else np.einsum("ij,ij->i", X, X)


def distances(X: Rows, Y: Rows, power: int, weights: Vector | None = None) -> Matrix:
    """The matrix of sum_k weights_k |x_k - y_k|^power, for a power of 1 or 2.

    An offset that the rows share costs no digits.
    """
    if not (is_sparse(X) or is_sparse(Y)):
        return distance.cdist(X, Y, "cityblock" if power == 1 else "sqeuclidean", w=weights)
    X, Y = sparse.csr_array(X), sparse.csr_array(Y)
    if power == 2 and weights is None:
        return _squared_distances(X, Y)
    result = np.empty((X.shape[0], Y.shape[0]))
    _sparse_distances(*_csr_arrays(X), *_csr_arrays(Y), np.empty(0) if weights is None else weights, power, result)
    return result


def _squared_distances(X: CsrArray, Y: CsrArray) -> Matrix:
    """Squared distances as |x|^2 + |y|^2 - 2 x . y, which sparse products compute quickly."""
    norms = squared_norms(X)[:, None] + squared_norms(Y)
    result = norms - 2 * dots(X, Y)
    # Where that subtraction cancelled most digits, take the differences themselves.
    i, j = np.nonzero(result < norms / 16)
    for start in range(0, len(i), 4096):
        rows = i[start : start + 4096]
        columns = j[start : start + 4096]
        result[rows, columns] = squared_norms(X[rows] - Y[columns])
    return result


def _csr_arrays(X: CsrArray) -> tuple[Indices, Indices, Vector]:
    X = canonical(X)
    return X.indptr.astype(np.intp), X.indices.astype(np.intp), X.data


@jit
def _sparse_distances(
    x_indptr: Indices,
    x_indices: Indices,
    x: ReadOnly[Vector],
    y_indptr: Indices,
    y_indices: Indices,
    y: ReadOnly[Vector],
    weights: ReadOnly[Vector],
    power: int,
    out: Matrix,
) -> None:
    """Write `distances` to `out`, by merging the sorted entries of each pair of rows. Empty `weights` are all 1."""
    exhausted = np.iinfo(np.intp).max
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            i, i_stop = x_indptr[row], x_indptr[row + 1]
            j, j_stop = y_indptr[column], y_indptr[column + 1]
            total = 0.0
            while i < i_stop or j < j_stop:
                x_feature = x_indices[i] if i < i_stop else exhausted
                y_feature = y_indices[j] if j < j_stop else exhausted
                takes_x = x_feature <= y_feature
                takes_y = y_feature <= x_feature
                difference = abs((x[i] if takes_x else 0.0) - (y[j] if takes_y else 0.0))
                weight = weights[min(x_feature, y_feature)] if len(weights) else 1.0
                total += (difference * difference if power == 2 else difference) * weight
                i += takes_x  # a branch here could not be predicted
                j += takes_y
            out[row, column] = total
