"""svm-scale's min-max scaling of each feature onto one interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from riskmin._runtime.csr import CsrRows
from riskmin._runtime.types import Array, Indices, Vector
from riskmin._spaces.design.columns import Ranges
from riskmin.cli._datafiles.errors import FileReporter
from riskmin.cli._datafiles.libsvm import LibsvmRows
from riskmin.cli._datafiles.libsvm_writer import format_rows

_ENTRIES_PER_BATCH = 2**19


class RangeMap(NamedTuple):
    """The linear map of each column's range [data_min, data_max] onto the interval [lower, upper]."""

    lower: float
    upper: float
    data_min: Vector
    data_max: Vector

    def apply(self, values: Array, columns: Array | int) -> Array:
        """Map values of these columns. The ends of a range map exactly to the ends of the interval."""
        low, high = self.data_min[columns], self.data_max[columns]
        with np.errstate(all="ignore"):
            factor = np.where(np.isinf(high - low), 0.5, 1.0)  # halved, the widest range does not overflow
            shares = (values * factor - low * factor) / (high * factor - low * factor)
            mapped = self.lower + (self.upper - self.lower) * shares
        return np.where(values == low, self.lower, np.where(values == high, self.upper, mapped))


@dataclass(frozen=True)
class MinMaxScaling:
    """A scaling of the features, and perhaps of the labels. Only the features at `indices` vary, and are kept."""

    indices: Indices
    features: RangeMap
    labels: RangeMap | None = None

    @classmethod
    def fit(cls, rows: LibsvmRows, lower: float, upper: float) -> Self:
        indices, entry_columns = np.unique(rows.X.indices, return_inverse=True)
        ranges = Ranges.of_sparse(rows.X, indices, entry_columns)
        return cls.from_ranges(indices, RangeMap(lower, upper, ranges.low, ranges.high))

    @classmethod
    def from_ranges(cls, indices: Array, features: RangeMap, labels: RangeMap | None = None) -> Self:
        """Return the scaling of those features that are not constant."""
        varies = features.data_min < features.data_max
        features = features._replace(data_min=features.data_min[varies], data_max=features.data_max[varies])
        return cls(indices[varies].astype(np.intp), features, labels)

    def format_scaled(self, rows: LibsvmRows, reporter: FileReporter) -> Iterator[bytes]:
        """Yield the scaled file, some lines at a time."""
        n_rows = len(rows.lines)
        n_features = len(self.indices)
        X = rows.X.only_columns(self.indices).to_scipy()
        y = rows.leading if self.labels is None else self.labels.apply(rows.leading, 0)
        # A feature that is absent from a row is 0, which may not scale to 0.
        filled_columns = np.flatnonzero(self.features.apply(np.zeros(n_features), np.arange(n_features)))
        step = max(_ENTRIES_PER_BATCH // (len(filled_columns) + X.nnz // n_rows + 1), 1)
        for start in range(0, n_rows, step):
            batch = slice(start, start + step)
            scaled = _with_explicit_zeros(X[batch], filled_columns)
            scaled.data = self.features.apply(scaled.data, scaled.indices)
            scaled.eliminate_zeros()
            is_bad = ~np.isfinite(y[batch, 0])
            is_bad[scaled.tocoo().row[~np.isfinite(scaled.data)]] = True
            if is_bad.any():
                cause = "a value is so far outside its saved range that it cannot be scaled."
                raise reporter.error(cause, rows.lines[start + np.argmax(is_bad)])
            yield format_rows(y[batch], CsrRows(scaled.indptr, self.indices[scaled.indices], scaled.data, scaled.shape))


def _with_explicit_zeros(X: sparse.csr_array, columns: Indices) -> sparse.csr_array:
    """Return X with an entry stored for every row in these columns."""
    n_rows = X.shape[0]
    indptr = np.arange(n_rows + 1) * len(columns)
    zeros = sparse.csr_array((np.ones(indptr[-1]), np.tile(columns, n_rows), indptr), shape=X.shape)
    # Sparse arithmetic drops zeros, so the two are merged as positions in `values`: 1 for a new zero, 2 on for X's own.
    values = np.concatenate([[0, 0], X.data])
    stored = sparse.csr_array((np.arange(X.nnz) + 2.0, X.indices, X.indptr), shape=X.shape)
    merged = stored.maximum(zeros)
    merged.data = values[merged.data.astype(np.intp)]
    return merged
