"""The first round of a fit, which checks every row and learns the ranges, classes and weights."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import get_tags

from riskmin._base.estimator import traits_of
from riskmin._base.validation import encode_labels, forget_features, refuse_times
from riskmin._fit.statistics import FeatureSpread
from riskmin._runtime.rows import canonical, is_pandas
from riskmin._runtime.types import Array, Indices, Rows
from riskmin._runtime.warnings import advise
from riskmin._spaces.design.columns import Ranges
from riskmin.distributed._engine.chunk import Chunk
from riskmin.distributed._engine.dataset import Dataset
from riskmin.distributed._engine.requests import merge_fields
from riskmin.distributed._statistics.row_stats import (
    ClassStats,
    InputFault,
    RowStats,
    Schema,
    WeightStats,
    targets_of,
    weights_of,
)


class CheckedData(NamedTuple):
    """Training rows that have passed every check, and their statistics.

    The `dataset` has only the rows with weight, as float64, and each label is its index among the classes.
    """

    dataset: Dataset
    row_stats: RowStats
    weights: WeightStats
    feature_ranges: Ranges
    #: It is measured only for an estimator with a kernel.
    feature_spread: FeatureSpread | None
    bytes_per_row: float

    @property
    def n_rows(self) -> int:
        """The number of rows that have weight."""
        return self.weights.n_rows

    @property
    def n_features(self) -> int:
        return len(self.feature_ranges.features)

    @property
    def labels(self) -> ClassStats:
        assert self.row_stats.labels is not None
        return self.row_stats.labels


class _WeightedSpread(NamedTuple):
    spread: FeatureSpread
    weight: float

    def merged(self, other: "_WeightedSpread") -> "_WeightedSpread":
        total = self.weight + other.weight
        return _WeightedSpread(self.spread.pooled(other.spread, other.weight / total), total)


class _ChunkStats(NamedTuple):
    row_stats: RowStats
    schema: Schema
    ranges: Ranges | None = None
    weighted_spread: _WeightedSpread | None = None
    nbytes: int = 0

    def merged(self, other: "_ChunkStats") -> "_ChunkStats":
        return merge_fields(
            self,
            other,
            row_stats=RowStats.merged,
            schema=Schema.merged,
            ranges=Ranges.merged,
            weighted_spread=_WeightedSpread.merged,
            nbytes=operator.add,
        )


def check_dataset(estimator: Any, dataset: Dataset, *, may_cache: bool = True) -> CheckedData:
    """Check a fit's input, and record its features on the estimator."""
    multi_output = get_tags(estimator).target_tags.multi_output
    examine = functools.partial(
        _examine,
        has_classes=is_classifier(estimator),
        multi_output=multi_output,
        with_spread=traits_of(estimator).has_kernel,
    )
    stats = dataset.map_reduce(examine, _ChunkStats.merged)
    if stats is None:
        raise ValueError("X has no rows.")
    row_stats = stats.row_stats
    weights = row_stats.check()

    if row_stats.labels is not None and dataset.classes is not None:
        zeros = np.zeros(len(dataset.classes))
        row_stats = row_stats._replace(labels=row_stats.labels.merged(ClassStats(dataset.classes, zeros, zeros)))
    if not (row_stats.is_vector or multi_output):
        advise("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
        row_stats = row_stats._replace(is_vector=True)
    if row_stats.classes is not None:
        # Check the classes as a whole. Each comes twice, so that they are not taken for a continuous target.
        encode_labels(np.repeat(row_stats.classes, 2))
    _record_features(estimator, stats.schema)

    spread = None
    if stats.weighted_spread is not None:
        spread = stats.weighted_spread.spread._replace(ranges=stats.ranges.high - stats.ranges.low)
    dataset = dataset.map(functools.partial(_encode, row_stats.classes, multi_output))
    if may_cache:
        dataset = dataset.cache_if_small(stats.nbytes)
    return CheckedData(dataset, row_stats, weights, stats.ranges, spread, stats.nbytes / weights.n_rows)


def _record_features(estimator: Any, schema: Schema) -> None:
    forget_features(estimator)
    estimator.n_features_in_ = schema.n_features
    if schema.names and all(isinstance(name, str) for name in schema.names):
        estimator.feature_names_in_ = np.array(schema.names, dtype=object)


def _examine(chunk: Chunk, *, has_classes: bool, multi_output: bool, with_spread: bool) -> _ChunkStats:
    row_stats = RowStats.of(chunk, has_classes=has_classes, multi_output=multi_output)
    schema = Schema.of(chunk)
    try:
        X = _as_floats(chunk.X)
        fault = _first_non_finite(X, schema, chunk.ids)
    except (TypeError, ValueError) as error:
        fault = InputFault(int(chunk.ids[0]), str(error), is_of_block=True)
    if fault is not None:
        return _ChunkStats(row_stats._replace(fault=fault), schema)
    if row_stats.weights is None:
        return _ChunkStats(row_stats, schema)

    weights = weights_of(chunk)
    rows = chunk._replace(X=X, weights=weights).where(weights > 0)
    assert rows is not None
    if sparse.issparse(X):
        ranges = Ranges.of_sparse(rows.X, np.arange(schema.n_features), rows.X.indices)
    else:
        ranges = Ranges.of_dense(rows.X)
    weighted_spread = None
    if with_spread:
        spread = FeatureSpread.of(rows.X, np.arange(len(rows.ids)), rows.weights).of_all_features()
        weighted_spread = _WeightedSpread(spread, row_stats.weights.total)
    return _ChunkStats(row_stats, schema, ranges, weighted_spread, rows.nbytes)


def _first_non_finite(X: Rows, schema: Schema, ids: Indices) -> InputFault | None:
    if np.isfinite(X.data if sparse.issparse(X) else X).all():
        return None
    cells = sparse.coo_array(X)
    bad = int(np.argmax(~np.isfinite(cells.data)))
    column = int(cells.col[bad])
    feature = column if schema.names is None else schema.names[column]
    value = "NaN" if np.isnan(cells.data[bad]) else "infinity"
    return InputFault(int(ids[cells.row[bad]]), f"X contains {value} in feature {feature!r},")


def _encode(classes: Array | None, multi_output: bool, chunk: Chunk) -> Chunk | None:
    y = targets_of(chunk, multi_output=multi_output)
    y = y.astype(np.float64) if classes is None else classes.searchsorted(y)
    weights = weights_of(chunk)
    return Chunk(_as_floats(chunk.X), y, weights, chunk.ids).where(weights > 0)


def _as_floats(X: Rows) -> Rows:
    if X.shape[1] == 0:
        raise ValueError("X has no columns.")
    if sparse.issparse(X):
        return canonical(sparse.csr_array(X, dtype=np.float64))
    refuse_times(X)
    try:
        X = X.to_numpy(np.float64, na_value=np.nan) if _has_nullable_columns(X) else np.asarray(X)
        if X.dtype.kind == "c":
            raise TypeError("it is complex")
        return np.require(X, np.float64, ["C", "A"])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"X must hold numbers, but {error}. For a raw table, use TableClassifier or TableRegressor."
        ) from error


def _has_nullable_columns(X: Rows) -> bool:
    return is_pandas(X) and not all(isinstance(dtype, np.dtype) for dtype in X.dtypes)
