"""Made-up rows like a model's training rows, from what it keeps of those, on which to try its export."""

from typing import Any

import numpy as np

from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.rows import as_dense, as_matrix, count_rows
from riskmin._runtime.types import Array, Matrix, Rows
from riskmin.bayes import GaussianBayesClassifier
from riskmin.export._inputs import are_texts
from riskmin.export._models import stages_of
from riskmin.tables._dates import SECONDS_PER_DAY
from riskmin.tables._encoders import DateEncoder, NumberEncoder, VectorEncoder
from riskmin.tables._scaling import Scaler
from riskmin.tables._sparse import SparsePreprocessor
from riskmin.tables._text_encoders import CategoryEncoder
from riskmin.tree._base import TreeModel

_MISSING_SHARE = 0.05
_MAX_CELLS = 2 * 10**6


def sample_rows(model: Any, n_rows: int) -> Rows:
    """Those of a table have some missing cells and unseen categories. A very wide model gets fewer."""
    import polars as pl

    stages = stages_of(model)
    first = stages[0]
    n_rows = max(min(n_rows, _MAX_CELLS // first.n_features_in_), 1)
    rows = _rows_for(stages, n_rows, np.random.default_rng(0))
    if hasattr(first, "feature_names_in_"):
        cells = (column.tolist() if column.dtype == object else column for column in rows)
        return pl.DataFrame(dict(zip(first.feature_names_in_, cells, strict=True)))
    return np.column_stack(rows)


def _rows_for(stages: list[Any], n_rows: int, random: np.random.Generator) -> list[Array]:
    """The cells of each column."""
    first, *later = stages
    if hasattr(first, "_preprocessor"):
        if isinstance(first._preprocessor, SparsePreprocessor):
            return list(_sparse_table_rows(first, n_rows, random).T)
        return [_cells(encoder, n_rows, random) for encoder in first._preprocessor.columns.values()]
    if isinstance(first, TreeModel):
        return [_tree_cells(first, feature, n_rows, random) for feature in range(first.n_features_in_)]
    if hasattr(first, "inverse_transform") and later:
        return list(np.asarray(first.inverse_transform(np.column_stack(_rows_for(later, n_rows, random)))).T)
    return list(_numeric_rows(first, n_rows, random).T)


def _numeric_rows(model: Any, n_rows: int, random: np.random.Generator) -> Matrix:
    if isinstance(model, GaussianBayesClassifier):
        return model.sample(n_rows, 0)[0]
    points = getattr(getattr(model, "_predictor", None), "vectors", getattr(model, "landmarks_", None))
    if points is not None and count_rows(points) and (is_sparse(points) or isinstance(points, np.ndarray)):
        first, second = (as_matrix(points)[random.integers(count_rows(points), size=n_rows)] for _ in range(2))
        rows = 0.75 * first + 0.25 * second
        return as_dense(rows)
    rows = random.normal(size=(n_rows, model.n_features_in_))
    if hasattr(model, "_shifted"):
        rows[:, model._shifted] += model._origin
    if hasattr(model, "_ensemble") and hasattr(model.kernel_, "knots"):
        knots = model.kernel_.knots
        rows[:, model.kernel_.columns] = random.uniform(knots[:, 0], knots[:, -1], (n_rows, len(knots)))
    return rows


def _sparse_table_rows(model: Any, n_rows: int, random: np.random.Generator) -> Matrix:
    preprocessor = model._preprocessor
    values = random.normal(preprocessor.centres, preprocessor.scales, (n_rows, len(preprocessor.used)))
    rows = np.zeros((n_rows, model.n_features_in_))
    rows[:, preprocessor.used] = values * (preprocessor.is_dense or random.random(values.shape) < _MISSING_SHARE)
    return rows


def _cells(encoder: Any, n_rows: int, random: np.random.Generator) -> Array:
    if isinstance(encoder, CategoryEncoder):
        known = np.array([*encoder.common, *encoder.rare[:10], *encoder.variants[:10]], object)
        odd = random.choice(np.array(["", "an unseen category"], object), n_rows)
        return (
            np.where(random.random(n_rows) < _MISSING_SHARE, odd, random.choice(known, n_rows)) if len(known) else odd
        )
    if isinstance(encoder, VectorEncoder):
        return np.column_stack([_quantities(scaler, n_rows, random) for scaler in encoder.scalers])
    if isinstance(encoder, DateEncoder):
        seconds = (_quantities(encoder.scaler, n_rows, random) * SECONDS_PER_DAY).round()
        return seconds.astype("m8[s]") + np.datetime64(0, "us")
    return _quantities(encoder.scaler, n_rows, random) if isinstance(encoder, NumberEncoder) else np.zeros(n_rows)


def _quantities(scaler: Scaler, n_rows: int, random: np.random.Generator) -> Array:
    """They lie mostly near the median."""
    values = scaler.fill + (random.uniform(*scaler.clipped_range, n_rows) - scaler.fill) * random.random(n_rows)
    return np.where(random.random(n_rows) < _MISSING_SHARE, np.nan, values)


def _tree_cells(model: TreeModel, feature: int, n_rows: int, random: np.random.Generator) -> Array:
    known = model._categories[feature] if model._categories else None
    if known is not None and len(known):
        return random.choice(known if are_texts(known) else known.astype(np.float64), n_rows)
    thresholds = model.tree_.threshold[(model.tree_.feature == feature) & np.isfinite(model.tree_.threshold)]
    if not len(thresholds):
        return np.zeros(n_rows)
    return random.choice(thresholds, n_rows) + random.normal(size=n_rows) * (np.ptp(thresholds) / 10 or 1.0)
