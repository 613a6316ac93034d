"""Fitting a `TableClassifier` or a `TableRegressor` to blocks.

What each column holds is judged from a sample. Its scale, median, categories and words are those of all rows.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from riskmin._runtime.types import Array, Vector
from riskmin._runtime.warnings import muted
from riskmin.distributed._engine.chunk import Chunk
from riskmin.distributed._engine.dataset import Dataset
from riskmin.distributed._estimators import FitFunction
from riskmin.distributed._spaces import MAX_FEATURES
from riskmin.distributed._statistics.raw import as_table, draw_raw_sample, scan_raw_rows
from riskmin.distributed._statistics.row_stats import weights_of
from riskmin.distributed._tables.encoders import fit_encoders
from riskmin.selection._recommend import Task, recommendation
from riskmin.tables._counters import TargetSample
from riskmin.tables._kinds import infer_column_specs
from riskmin.tables._preprocessor import DroppedColumn, TablePreprocessor
from riskmin.tables._table import Table

#: The rows from which the kinds of the columns, and of the model, are judged. A wide table gives fewer.
SAMPLE_ROWS = 20_000
_MIN_SAMPLE_ROWS = 500
_MAX_SAMPLE_CELLS = 2**23


def fit_table(model: Any, dataset: Dataset, fit_estimator: FitFunction) -> None:
    """Fit a table model's preprocessing, and then its estimator to the preprocessed rows."""
    is_regression = is_regressor(model)
    log_target = is_regression and bool(model.log_target)
    row_stats, schema, nbytes = scan_raw_rows(dataset, has_classes=not is_regression)
    weights = row_stats.check()
    if log_target and row_stats.target_ranges is not None and row_stats.target_ranges.low[0] <= 0:
        raise ValueError(f"log_target=True needs a positive y, but it has {row_stats.target_ranges.low[0]:g}.")
    weight_unit = 1.0 if model.weights_are_counts else weights.total / weights.n_rows
    dataset = dataset.map(_drop_weightless).map(as_table).cache_if_small(nbytes)
    dataset = dataset.map(functools.partial(_rescale, weight_unit, is_regression, log_target))

    sample_size = max(min(SAMPLE_ROWS, _MAX_SAMPLE_CELLS / schema.n_features), _MIN_SAMPLE_ROWS)
    sample = draw_raw_sample(dataset, row_stats, sample_size, with_rare_values=True)
    sampled_share = len(sample.y) / weights.n_rows
    table = Table(sample.X)
    model._refuse_target_among(table, dataset.target_name, sample.y, is_logarithm=log_target)
    target = TargetSample(sample.y, not is_regression, sampled_share)
    specs = infer_column_specs(table, sample.weights, target, model.column_types or {})

    encoders, target_moments = fit_encoders(dataset, specs, sample, is_regression=is_regression)
    columns = {name: encoders.get(name) or DroppedColumn(spec.kind, spec.reason) for name, spec in specs.items()}
    preprocessor = TablePreprocessor(columns, has_names=schema.names is not None).check_has_features(weights.n_rows)
    model._set_preprocessor(preprocessor, table, weight_unit)
    model._set_target_name(dataset.target_name)
    transforms = [functools.partial(_preprocess, preprocessor)]
    if target_moments is not None:
        model._set_target_scaling(target_moments.mean, target_moments.deviation)
        transforms.append(functools.partial(_standardise_target, model.target_mean_, model.target_scale_))

    if model.estimator is None:
        for transform in transforms:
            sample = transform(sample)
        task: Task = "regression" if is_regression else "classification"
        estimator, model.reason_ = recommendation(
            sample.X,
            sample.y,
            sample.weights,
            task,
            fraction=sampled_share,
            max_linear_features=MAX_FEATURES,
            may_adapt=False,
        )
    else:
        estimator = clone(model.estimator)
        model.reason_ = None
    for transform in transforms:
        dataset = dataset.map(transform)
    if (labels := row_stats.labels) is not None:
        model._check_classes(labels.classes, labels.totals)
        factors = model._class_factors(estimator, labels.classes, labels.totals)
        if factors is not None:
            dataset = dataset.map(functools.partial(_weigh_classes, labels.classes, factors))
    fit_estimator(estimator, replace(dataset, classes=row_stats.classes))
    model._set_estimator(estimator)


def _drop_weightless(chunk: Chunk) -> Chunk | None:
    weights = weights_of(chunk)
    return chunk._replace(y=chunk.y.ravel(), weights=weights).where(weights > 0)


def _rescale(weight_unit: float, is_regression: bool, log_target: bool, chunk: Chunk) -> Chunk:
    y = chunk.y.astype(np.float64) if is_regression else chunk.y
    return chunk._replace(y=np.log(y) if log_target else y, weights=chunk.weights / weight_unit)


def _weigh_classes(classes: Array, factors: Vector, chunk: Chunk) -> Chunk:
    return chunk._replace(weights=chunk.weights * factors[classes.searchsorted(chunk.y)])


def _preprocess(preprocessor: TablePreprocessor, chunk: Chunk) -> Chunk:
    with muted():
        return chunk._replace(X=preprocessor.transform(Table(chunk.X), is_training=True))


def _standardise_target(mean: float, scale: float, chunk: Chunk) -> Chunk:
    return chunk._replace(y=(chunk.y - mean) / scale)
