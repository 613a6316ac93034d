"""A model and some raw rows, as a function of numeric features that each belong to one of the rows' own columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils import check_array, get_tags

from riskmin._fit.predictors import KernelPredictor
from riskmin._runtime.rows import as_dense, canonical, column_names, is_data_frame, is_pandas
from riskmin._runtime.types import Array, Indices, Rows
from riskmin._runtime.warnings import muted
from riskmin.adaptive._base import AdaptiveModel
from riskmin.bayes import GaussianBayesClassifier
from riskmin.selection._stages import unwrap
from riskmin.tables import TableEncoder
from riskmin.tables._base import PreparedRows, TableModel
from riskmin.tables._input import TableInput
from riskmin.tables._preprocessor import TablePreprocessor
from riskmin.tables._records import is_empty
from riskmin.tables._table import Table
from riskmin.tree._base import TreeModel
from riskmin.tree._input import encode_features

_SCALERS = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)
_MAX_BACKGROUND_ROWS = 100


class OwnColumns(NamedTuple):
    names: list[str]
    #: The rows' cells, or None for a sparse matrix.
    cells: Array | None


class FeatureView(NamedTuple):
    """`model` takes `as_input(features)`, and passes the features on to `final` as they are."""

    model: Any
    final: Any
    as_input: Callable[[Rows], Rows]
    features: Rows
    #: The features of the user's background, and those of a typical row if a table's preparation knows one.
    background: Rows | None
    typical: Rows | None
    #: The position of each feature's column among the `own`.
    columns: Indices
    own: OwnColumns


def view_of(model: Any, X: Rows, background: Rows | None) -> FeatureView:
    """Take off a table model's preparation, or a pipeline's leading `TableEncoder` and scalers."""
    if isinstance(model, TableModel):
        return FeatureView(
            model=model,
            final=unwrap(model.estimator_),
            as_input=PreparedRows,
            features=model.prepare(X),
            background=_sample_of(background, model.prepare),
            typical=model._typical_features(),
            columns=model._preprocessor.feature_columns,
            own=table_columns(model, X),
        )

    steps, model = _leading_steps(model)
    if get_tags(model).input_tags.pairwise:
        raise ValueError("A precomputed kernel has no columns to explain. Give the model the kernel and the features.")
    encoder = steps[0] if steps and isinstance(steps[0], TableEncoder) else None
    scalers = steps if encoder is None else steps[1:]
    encoded = X if encoder is None else encoder.transform(X)
    scaled = _through(scalers, encoded)
    features = _as_numbers(model, scaled)
    typical = None
    if encoder is not None:
        row = _as_like(encoded)(encoder._as_output(encoder._preprocessor.typical_row()))
        typical = _as_numbers(model, _through(scalers, row))
    return FeatureView(
        model=model,
        final=model,
        as_input=_as_like(scaled),
        features=features,
        background=_sample_of(background, lambda rows: _as_numbers(model, _through(steps, rows), like=scaled)),
        typical=typical,
        columns=np.arange(features.shape[1]) if encoder is None else encoder._preprocessor.feature_columns,
        own=_array_columns(X) if encoder is None else table_columns(encoder, X),
    )


def _leading_steps(model: Any) -> tuple[list[Any], Any]:
    """The first steps of a pipeline that keep each feature to one column, and the rest of it."""
    steps: list[Any] = []
    while isinstance(model := unwrap(model), Pipeline):
        _, step = model.steps[0]
        if len(model.steps) == 1:
            model = step
            continue
        if isinstance(step, _SCALERS) or (isinstance(step, TableEncoder) and not steps):
            steps.append(step)
        elif hasattr(step, "fit"):
            break
        model = model[1:]
    return steps, model


def _through(steps: list[Any], X: Rows) -> Rows:
    for step in steps:
        X = step.transform(X.copy() if getattr(step, "copy", True) is False and hasattr(X, "copy") else X)
    return X


def _as_like(frame: Rows) -> Callable[[Rows], Rows]:
    """A function that gives features the names of a data frame, which a model that was fitted to one expects."""
    if not is_data_frame(frame):
        return lambda features: features
    names = column_names(frame)
    if is_pandas(frame):
        return lambda features: type(frame)(features, columns=names)
    import polars as pl

    return lambda features: pl.DataFrame(features, schema=names, orient="row")


def _as_numbers(model: Any, X: Rows, like: Rows = None) -> Rows:
    if is_data_frame(X) and is_data_frame(like) and column_names(X) != column_names(like):
        raise ValueError(f"background has the columns {column_names(X)}, but X has {column_names(like)}.")
    if isinstance(model, TreeModel):
        return encode_features(model, X, model._categories, reset=False)
    try:
        X = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")
    except (TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            "explain needs rows of numbers, unless a table model or a pipeline's first TableEncoder reads them, and "
            f"these are not ({cause:.200})."
        ) from error
    return canonical(sparse.csr_array(X)) if sparse.issparse(X) else X


def _sample_of(background: Rows | None, to_features: Callable[[Rows], Rows]) -> Rows | None:
    if background is None:
        return None
    with muted():
        features = to_features(background)
    if not features.shape[0]:
        raise ValueError("background has no rows.")
    return features[np.sort(np.random.default_rng(0).permutation(features.shape[0])[:_MAX_BACKGROUND_ROWS])]


def references_of(view: FeatureView) -> Rows:
    """The rows that others are compared with, stored as the features are."""
    rows = next((own for own in (view.background, view.typical) if own is not None), None)
    if rows is None:
        rows = _typical_row(view.final, view.features)
    if rows.shape[1] != view.features.shape[1]:
        raise ValueError(f"background has {rows.shape[1]} columns, but X has {view.features.shape[1]}.")
    if sparse.issparse(view.features):
        return sparse.csr_array(rows)
    return as_dense(rows)


def _typical_row(model: Any, X: Rows) -> Rows:
    """What a model knows of the middle of its training rows. One that knows nothing gets the median of X."""
    model = getattr(model, "regressor_", model)
    predictor = getattr(model, "_predictor", None)
    row = np.zeros((1, X.shape[1]))
    if isinstance(model, AdaptiveModel) and hasattr(model, "_medians"):
        row[0, model._ensemble.dense_columns] = model._medians
    elif isinstance(model, GaussianBayesClassifier):
        row[0] = model.xbar_
    elif isinstance(predictor, KernelPredictor):
        if not sparse.issparse(predictor.vectors) and len(predictor.vectors):
            row[0] = _median_row(np.asarray(predictor.vectors, np.float64))
    elif predictor is not None:
        row[0, predictor.shifted] = predictor.origin
    elif hasattr(model, "coef_"):
        row[0, getattr(model, "_shifted", [])] = getattr(model, "_origin", [])
    elif not sparse.issparse(X):
        if len(X) < 2:
            raise ValueError(f"{type(model).__name__} keeps no typical row to compare this one with. Give background.")
        row[0] = _median_row(X)
    return row


def _median_row(X: Array) -> Array:
    """Each column's median is one of its values, so that a flag or a code stays one."""
    return np.sort(X, axis=0)[(np.count_nonzero(~np.isnan(X), axis=0) - 1) // 2, np.arange(X.shape[1])]


def table_columns(model: TableInput, X: Rows) -> OwnColumns:
    """The training table's columns. One that is set aside has no cells, as X need not have it."""
    names = model._column_names
    preprocessor = model._preprocessor
    if not isinstance(preprocessor, TablePreprocessor):
        return OwnColumns(names, None)
    if is_empty(X):
        return OwnColumns(names, np.empty((0, len(names))))
    table = X if isinstance(X, Table) else Table(X)
    cells = np.full((table.n_rows, len(names)), np.nan, object)
    positions = {name: position for position, name in enumerate(names)}
    for name, column in preprocessor.columns_of(table).items():
        if column.dtype in ("number", "boolean"):
            cells[:, positions[name]] = column.values
        elif column.dtype not in ("vector", "other"):
            texts = [text.removesuffix(" 00:00:00.000000") or np.nan for text in column.as_text.texts()]
            cells[:, positions[name]] = np.array(texts, object)
    is_numeric = all(isinstance(cell, float) for cell in cells.ravel())
    return OwnColumns(names, cells.astype(np.float64) if is_numeric else cells)


def _array_columns(X: Rows) -> OwnColumns:
    cells = None if sparse.issparse(X) else np.array(X)
    names = column_names(X) or [f"x{position}" for position in range((X if cells is None else cells).shape[1])]
    return OwnColumns(list(map(str, names)), cells)
