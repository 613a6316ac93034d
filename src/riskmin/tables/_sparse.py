"""The preprocessor of a sparse matrix, whose columns are all numbers and may be very many."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from riskmin._runtime.types import Indices, Rows, Vector
from riskmin._runtime.warnings import advise
from riskmin._spaces.design.columns import Ranges, only_features
from riskmin.tables._preprocessor import Column, suits_sparse
from riskmin.tables._scaling import MAX_FEATURE, MAX_VALUE, Clipping, LogHistogram, Scaler
from riskmin.tables._table import Table

# In rows that stay sparse, outliers are clipped if they would make a column's scale this many times greater.
_MIN_INFLATION = 10.0


class ClippedColumn(NamedTuple):
    """A column that is clipped, by its position among the used ones."""

    position: int
    clipping: Clipping


@dataclass(frozen=True, eq=False)
class SparsePreprocessor:
    """The map (x - centre) / scale for each of the `used` columns. Unless the features are dense, every centre is 0.

    A column with `outliers` is clipped first, and its excess is a feature after all the others.
    """

    used: Indices
    centres: Vector
    scales: Vector
    is_dense: bool
    outliers: tuple[ClippedColumn, ...] = ()
    has_names = False

    @classmethod
    def fit(cls, table: Table, weights: Vector, *, standardise: bool) -> Self:
        X = table.matrix()[np.flatnonzero(weights)]
        weights = weights[weights > 0]
        features, positions = np.unique(X.indices, return_inverse=True)
        ranges = Ranges.of_sparse(X, features, positions)
        varies = ranges.low < ranges.high
        used = features[varies].astype(np.intp)
        if not len(used):
            raise ValueError(f"No column of X, with n_samples={len(weights)}, can be learnt from: each is constant.")
        X = only_features(X, used)
        max_abs = np.maximum(-ranges.low, ranges.high)[varies]
        if max_abs.max() > MAX_VALUE:
            raise ValueError(f"X has a value of size {max_abs.max():g}. Each must be below 1e300.")

        nonzeros_per_row = float(np.average(np.diff(X.indptr), weights=weights))
        is_dense = not suits_sparse(len(used), nonzeros_per_row)
        # Features that are small already, as tf-idf values are, were given their sizes on purpose.
        if not standardise or (not is_dense and 0.01 <= max_abs.max() <= 1):
            return cls(used, np.zeros(len(used)), np.ones(len(used)), is_dense)
        if not is_dense:
            scales, outliers = _max_abs_scales(sparse.csc_array(X), weights, max_abs)
            return cls(used, np.zeros(len(used)), scales, is_dense, outliers)
        scalers = [Scaler.fit(values, weights, standardise=True) for values in X.toarray(order="F").T]
        centres = np.array([scaler.centre for scaler in scalers])
        scales = np.array([scaler.scale for scaler in scalers])
        outliers = tuple(
            ClippedColumn(position, each.clipping) for position, each in enumerate(scalers) if each.clipping
        )
        return cls(used, centres, scales, is_dense, outliers)

    @property
    def feature_names(self) -> list[str]:
        return self.names_from("x", 0)

    def names_from(self, prefix: str, first_index: int) -> list[str]:
        """The features' names, if the columns are numbered from `first_index`."""
        names = [f"{prefix}{column + first_index}" for column in self.used]
        return names + [f"{names[position]} beyond its limits" for position in self._clipped_positions]

    @property
    def _clipped_positions(self) -> list[int]:
        return [column.position for column in self.outliers]

    @property
    def feature_columns(self) -> Indices:
        """For each feature, the position of the column that it comes from."""
        return np.append(self.used, self.used[self._clipped_positions])

    def typical_row(self) -> Rows:
        """The features of one row at the `centres`."""
        shape = (1, len(self.used) + len(self.outliers))
        return np.zeros(shape) if self.is_dense else sparse.csr_array(shape)

    def report(self) -> list[Column]:
        if (self.scales == 1).all() and not self.centres.any():
            treatment = "as they are"
        elif self.is_dense:
            treatment = "standardised, or coded as 0 or 1 if of two values"
        else:
            treatment = "each divided by its greatest size"
        if self.outliers:
            treatment += f"; outliers clipped in {len(self.outliers):,}, with the excess apart"
        n_features = len(self.used) + len(self.outliers)
        return [Column("all", "number", f"{len(self.used):,} that vary; {treatment}", n_features)]

    def transform(self, table: Table, *, is_training: bool = False, expects_novelty: bool = False) -> Rows:
        X = only_features(table.matrix(), self.used)
        excess = None
        with np.errstate(over="ignore"):
            if self.outliers:
                X, excess = self._clip(X)
            if self.is_dense:
                X = X.toarray()
                X -= self.centres
                X /= self.scales
            else:
                X.data /= self.scales[X.indices]
        if excess is not None:
            X = np.hstack([X, excess.toarray()]) if self.is_dense else sparse.hstack([X, excess], format="csr")
        values = X if self.is_dense else X.data
        np.clip(values, -MAX_FEATURE, MAX_FEATURE, out=values)
        is_scaled = (self.scales != 1).any()
        if is_scaled and not (is_training or expects_novelty) and np.abs(values).max(initial=0) > 1000:
            advise("Some predictions may be unreliable: some values are far outside the training range.")
        return X

    def _clip(self, X: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The rows with their outliers clipped, and the scaled excess of each column that has some."""
        positions = self._clipped_positions
        lows = np.array([column.clipping.low for column in self.outliers])
        highs = np.array([column.clipping.high for column in self.outliers])
        scales = np.array([column.clipping.scale for column in self.outliers])
        if self.is_dense:  # A 0 that is not stored may be an outlier too.
            X = X.toarray()
            values = X[:, positions]
            X[:, positions] = values.clip(lows, highs)
            return sparse.csr_array(X), sparse.csr_array((values - X[:, positions]) / scales)
        excess = X[:, positions]
        excess.data -= excess.data.clip(lows[excess.indices], highs[excess.indices])
        excess.data /= scales[excess.indices]
        limits = np.full((2, X.shape[1]), [[-np.inf], [np.inf]])
        limits[:, positions] = lows, highs
        X.data = X.data.clip(*limits[:, X.indices])
        return X, excess


def _max_abs_scales(X: sparse.csc_array, weights: Vector, max_abs: Vector) -> tuple[Vector, tuple[ClippedColumn, ...]]:
    """The greatest size in each column once any outliers among its nonzeros are clipped, and those columns."""
    X.eliminate_zeros()
    geometric_means = np.exp(np.add.reduceat(np.log(np.abs(X.data)), X.indptr[:-1]) / np.diff(X.indptr))
    scales = max_abs.copy()
    outliers = []
    for position in np.flatnonzero(max_abs > _MIN_INFLATION * geometric_means).tolist():
        entries = slice(X.indptr[position], X.indptr[position + 1])
        values = np.append(X.data[entries], 0.0)  # The limits must include 0, or the rows would not stay sparse.
        value_weights = np.append(weights[X.indices[entries]], 0.0)
        limits = LogHistogram.of(values, value_weights, centre=0.0).limits()
        if limits is None:
            continue
        scale = np.abs(values[values == values.clip(*limits)]).max()
        if _MIN_INFLATION * scale < max_abs[position]:
            scales[position] = scale
            outliers.append(ClippedColumn(position, Clipping(*limits, float(max_abs[position]))))
    return scales, tuple(outliers)
