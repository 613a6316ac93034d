"""The preparation of a sparse matrix, whose columns are all numbers and may be very many."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riskmin._design.columns import Ranges, only_features
from riskmin._estimator.advice import warn
from riskmin._estimator.spread import FeatureSpread
from riskmin._typing import Indices, Rows, Vector
from riskmin.tables._frames import Table
from riskmin.tables._preparation import Column, suits_sparse


@dataclass(frozen=True, eq=False)
class SparsePreparation:
    """(x - centre) / scale for each of the `used` columns. Unless the features are dense, every centre is 0."""

    used: Indices
    centres: Vector
    scales: Vector
    is_dense: bool
    has_names = False

    @classmethod
    def of(cls, table: Table, weights: Vector, *, standardise: bool) -> Self:
        X, weights = table.matrix()[np.flatnonzero(weights)], weights[weights > 0]
        features, places = np.unique(X.indices, return_inverse=True)
        _, low, high, _ = Ranges.of_sparse(X, features, places)
        varies = low < high
        used, low, high = features[varies].astype(np.intp), low[varies], high[varies]
        if not len(used):
            raise ValueError(f"No column of X, with n_samples={len(weights)}, can be learnt from: each is constant.")
        X, reach = only_features(X, used), np.maximum(-low, high)
        if reach.max() > 1e300:
            raise ValueError(f"X has a value of size {reach.max():g}. Each must be below 1e300.")
        is_dense = not suits_sparse(len(used), float(np.average(np.diff(X.indptr), weights=weights)))
        # Features that are small already, as tf-idf values are, were given their sizes on purpose.
        if not standardise or (not is_dense and 0.01 <= reach.max() <= 1):
            return cls(used, np.zeros(len(used)), np.ones(len(used)), is_dense)
        if not is_dense:
            return cls(used, np.zeros(len(used)), reach, is_dense)
        values = X.toarray()
        are_flags = ((values == low) | (values == high)).all(axis=0)
        values /= reach  # so that no square overflows
        spread = FeatureSpread.of(values, np.arange(len(values)), weights)
        deviations = np.sqrt(spread.variances) * reach
        scales = np.where(are_flags | (deviations == 0), high - low, deviations)
        return cls(used, np.where(are_flags, low, spread.means * reach), scales, is_dense)

    @property
    def feature_names(self) -> list[str]:
        return [f"x{place}" for place in self.used]

    def report(self) -> list[Column]:
        if (self.scales == 1).all() and not self.centres.any():
            treatment = "as they are"
        elif self.is_dense:
            treatment = "standardised, or coded as 0 or 1 if of two values"
        else:
            treatment = "each divided by its greatest size"
        return [Column("all", "number", f"{len(self.used):,} that vary; {treatment}", len(self.used))]

    def features(self, table: Table, *, is_training: bool = False) -> Rows:
        X = only_features(table.matrix(), self.used)
        with np.errstate(over="ignore"):
            if self.is_dense:
                X = X.toarray()
                X -= self.centres
                X /= self.scales
            else:
                X.data /= self.scales[X.indices]
        values = X if self.is_dense else X.data
        np.clip(values, -1e100, 1e100, out=values)
        is_scaled = (self.scales != 1).any()
        if is_scaled and not is_training and np.abs(values).max(initial=0) > 1000:
            warn("Some predictions may be unreliable: some values are far outside the training range.")
        return X
