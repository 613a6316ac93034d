"""The distinct rows of the training data, in an order that depends on neither their own order nor their units."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from riskmin._fit.unique_rows import UniqueRows, hashes
from riskmin._runtime.lazy_scipy import CsrArray, is_sparse, sparse
from riskmin._runtime.types import Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin.kernels._learned import dense_columns

#: A column is dense if this share of the weight is on values other than 0.
MIN_DENSE_SHARE = 0.2
#: So are the fullest others, up to a total of so many.
MIN_DENSE_COLUMNS = 256
# A threshold lies this far from one value to the next. New values on a finer grid would fall on a midpoint.
_THRESHOLD_SHARE = 0.499


class ColumnDistribution(NamedTuple):
    """The distinct values of a column, in order, and each one's share of the weight."""

    values: Vector
    shares: Vector

    @property
    def median_position(self) -> int:
        return int(np.cumsum(self.shares).searchsorted(0.5 - 1e-9))

    def spread_positions(self, levels: Vector) -> Indices:
        """The positions of some quantiles, with half of the weight dealt equally among the distinct values.

        So the few other values of a column that is mostly 0 still get half of the quantiles.
        """
        cumulative = np.cumsum(self.shares + 1 / len(self.shares)) / 2
        return np.unique(cumulative.searchsorted(levels - 1e-9))

    def thresholds(self, n_bins: int) -> Vector:
        """Thresholds between the values that make about so many bins."""
        values = self.values
        below = np.arange(len(values) - 1)
        if len(values) > n_bins:
            below = np.unique(self.spread_positions(np.arange(1, n_bins) / n_bins).clip(max=len(values) - 2))
        return values[below] + (_THRESHOLD_SHARE * values[below + 1] - _THRESHOLD_SHARE * values[below])


@dataclass(frozen=True)
class DistinctPoints:
    """The distinct rows of X that have weight, shuffled, as a dense and a sparse set of columns.

    Every member of the model reads the dense columns. Only the linear one reads the sparse ones, which are mostly 0, as
    words and rare categories are. A constant column is in neither set.
    """

    n_features: int
    dense_columns: Indices
    dense: Matrix
    distributions: list[ColumnDistribution]
    sparse_columns: Indices
    sparse: CsrArray
    #: The point of each row that has weight.
    point_of_row: Indices

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def medians(self) -> Vector:
        """That of each dense column, which is one of its values."""
        return np.array([column.values[column.median_position] for column in self.distributions])

    @classmethod
    def of(cls, X: Rows, weights: Vector, random: np.random.Generator, workers: Workers) -> Self:
        """Merge the rows of X, whose weights are all positive."""
        dense_indices, sparse_indices = split_columns(X, weights)
        dense = dense_columns(X, dense_indices)
        sparse_part = sparse.csr_array(X[:, sparse_indices] if len(sparse_indices) else (len(weights), 0))

        # Rows are compared and ordered by their ranks, which rounding in a change of units leaves as they are.
        ranks = np.empty((dense.shape[1] + 1, len(weights)), np.float32)
        found: dict[int, ColumnDistribution] = {}

        def rank_column(column: int) -> None:
            values, positions = np.unique(dense[:, column], return_inverse=True)
            ranks[column + 1] = positions
            found[column] = ColumnDistribution(values, np.bincount(positions, weights) / weights.sum())

        (workers if len(weights) > 5000 else Workers()).share(rank_column, range(dense.shape[1]))
        varying = np.flatnonzero([len(found[column].values) > 1 for column in range(dense.shape[1])])
        no_target = np.zeros(len(weights))
        ranks[0] = np.unique(hashes(sparse_part, no_target, np.arange(len(weights))), return_inverse=True)[1]
        unique = UniqueRows.of(ranks[np.append(0, varying + 1)].T, no_target, weights, by_class=False)

        order = random.permutation(len(unique.first_rows))
        rows = unique.first_rows[order]
        return cls(
            n_features=X.shape[1],
            dense_columns=dense_indices[varying],
            dense=dense[np.ix_(rows, varying)],
            distributions=[found[column] for column in varying.tolist()],
            sparse_columns=sparse_indices,
            sparse=sparse_part[rows],
            point_of_row=np.argsort(order)[unique.point_of_row(len(weights))],
        )


def split_columns(X: Rows, weights: Vector) -> tuple[Indices, Indices]:
    """The dense columns and the sparse ones."""
    if X.shape[1] <= MIN_DENSE_COLUMNS:
        return np.arange(X.shape[1]), np.empty(0, np.intp)
    if is_sparse(X):
        filled = weights @ (X != 0)
    else:
        filled = sum(weights[top : top + 1024] @ (X[top : top + 1024] != 0) for top in range(0, len(X), 1024))
    shares = np.round(filled / weights.sum(), 12)  # The order of a sum must not break a tie.
    is_dense = shares >= MIN_DENSE_SHARE
    is_dense[np.argsort(-shares, kind="stable")[:MIN_DENSE_COLUMNS]] = True
    return np.flatnonzero(is_dense), np.flatnonzero(~is_dense & (filled > 0))
