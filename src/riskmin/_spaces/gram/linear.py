"""The linear kernel, whose products need no kernel values."""

from typing import Any

import numpy as np

from riskmin._runtime.lazy_scipy import is_sparse, sparse
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._spaces.design.columns import dense_rows
from riskmin._spaces.gram.evaluator import KernelEvaluator
from riskmin._spaces.gram.packing import median_row
from riskmin._spaces.gram.row_cache import PointSet
from riskmin._spaces.gram.sparse_layout import SparseLayout


class LinearEvaluator(KernelEvaluator):
    """An evaluator of K = X X', whose products are K c = X (X' c). Its blocks come from another evaluator."""

    positive_definite = True

    def __init__(self, X: Rows, blocks: KernelEvaluator) -> None:
        self._X = X
        self._blocks = blocks
        self.ns_per_value = blocks.ns_per_value

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        self._blocks.fill(rows, columns, out)

    def diagonal(self, points: Indices) -> Vector:
        return self._blocks.diagonal(points)

    def row_cache_limit(self) -> int:
        return self._blocks.row_cache_limit()

    def point_set(self, points: Indices, dtype: type) -> PointSet:
        return self._blocks.point_set(points, dtype)

    def against(self, queries: Rows) -> KernelEvaluator:
        return self._blocks.against(queries)

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        X = self._X
        n_points = X.shape[0]
        # Gathering rows costs several times more than reading them in place, and takes memory.
        if len(columns) < n_points / 8:
            weights = X[columns].T @ coefficients.T
        else:
            weights = X.T @ np.column_stack([np.bincount(columns, row, n_points) for row in coefficients])
        out += X[rows] @ weights if len(rows) < n_points / 8 else (X @ weights)[rows]

    def product_ns(self, n_rows: int, n_columns: int) -> float:
        # Tasks would each repeat the work on the columns, so this also keeps a product in one piece.
        return 0.0


def centred(X: Rows, order: Indices) -> tuple[Rows, Any]:
    """Return `X[order] - centre`, and the centre as a matrix of one row.

    Where the coefficients sum to 0, moving the origin changes only a linear model's intercept, and it
    keeps the digits that a large offset would take.
    """
    points = X[order]
    if not is_sparse(X):
        centre = median_row(X, order)
        points -= centre
        return points, centre[None, :]
    layout = SparseLayout.of(points, centred=True)
    nonzero = np.flatnonzero(layout.centre)
    features = nonzero if layout.used is None else layout.used[nonzero]
    row = sparse.csr_array((layout.centre[nonzero], features, [0, len(nonzero)]), shape=(1, X.shape[1]))
    return subtract_centre(points, row), row


def subtract_centre(X: Rows, centre: Rows) -> Rows:
    """Return `X - centre`, for a centre from `centred`. It is sparse if both are."""
    if not (is_sparse(X) and is_sparse(centre)):
        return dense_rows(X, slice(None)) - dense_rows(centre, slice(None))
    if centre.nnz:
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ centre
        X.sort_indices()
    return X
