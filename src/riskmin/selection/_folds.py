"""Dividing weighted rows into folds, and fitting any estimator to one."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import has_fit_parameter

from riskmin._estimator.validation import check_weights
from riskmin._rows import as_rows, count_rows
from riskmin._typing import Indices, Rows, Vector


class Sample(NamedTuple):
    """Rows as the user gave them. `y` and `weights` may be None."""

    X: Rows
    y: Any
    weights: Vector | None

    @classmethod
    def of(cls, X: Rows, y: Any, sample_weight: Any) -> "Sample":
        if hasattr(X, "collect") and not hasattr(X, "shape"):
            raise ValueError("X is a lazy frame. Call its collect() first.")
        X, y = indexable(X, y)
        count = count_rows(as_rows(X))
        return cls(X, y, None if sample_weight is None else check_weights(sample_weight, count))

    def part(self, estimator: Any, rows: Indices, train: Indices | None = None) -> "Sample":
        """A precomputed kernel keeps the columns of the training rows, which are `rows` unless given."""
        X, y = _safe_split(estimator, self.X, self.y, rows, train)
        return Sample(X, y, None if self.weights is None else self.weights[rows])

    @property
    def all_weights(self) -> Vector:
        return np.ones(count_rows(self.X)) if self.weights is None else self.weights


class Fold(NamedTuple):
    train: Indices
    test: Indices


def folds_of(cv: Any, estimator: Any, sample: Sample, groups: Any) -> list[Fold]:
    """scikit-learn's folds, except that a number of them respects `groups`. Any with no weight on a side go."""
    splitter, count = check_cv(cv, sample.y, classifier=is_classifier(estimator)), count_rows(sample.X)
    if groups is not None and count_rows(as_rows(groups, "groups")) != count:
        raise ValueError(f"groups has {count_rows(groups)} entries, but X has {count} rows.")
    if groups is not None and (cv is None or isinstance(cv, int | np.integer)):
        splitter = (StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold)(splitter.n_splits)
    rows = np.arange(count)
    folds = [Fold(rows[train], rows[test]) for train, test in splitter.split(sample.X, sample.y, groups)]
    if not (folds := with_weight(folds, sample.all_weights)):
        raise ValueError("cv gave no fold with weight among both its training and its held-out rows.")
    return folds


def with_weight(folds: list[Fold], weights: Vector) -> list[Fold]:
    return [fold for fold in folds if weights[fold.train].any() and weights[fold.test].any()]


def weight_arguments(estimator: Any, weights: Vector | None, *, is_final: bool = True) -> dict[str, Any]:
    """The arguments of `fit` that bring the weights to every stage that takes them. The final one must."""
    if weights is None:
        return {}
    if isinstance(estimator, Pipeline):
        return {
            f"{name}__{key}": value
            for name, step in estimator.steps
            if hasattr(step, "fit")
            for key, value in weight_arguments(step, weights, is_final=is_final and step is estimator[-1]).items()
        }
    if has_fit_parameter(estimator, "sample_weight"):
        return {"sample_weight": weights}
    if not is_final:
        return {}
    if hasattr(estimator, "regressor"):  # TransformedTargetRegressor passes its arguments on
        return weight_arguments(estimator.regressor, weights)
    raise ValueError(f"{type(estimator).__name__} takes no sample_weight, so it cannot be fitted to weighted rows.")


def fitted(estimator: Any, sample: Sample) -> Any:
    with config_context(enable_metadata_routing=False):
        return estimator.fit(sample.X, sample.y, **weight_arguments(estimator, sample.weights))
