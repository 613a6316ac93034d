"""Dividing weighted rows into folds, and fitting any estimator to one."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.validation import has_fit_parameter

from riskmin._base.estimator import is_instance_of
from riskmin._base.validation import check_lengths, check_weights, refuse_lazy
from riskmin._fit.folds import Fold, stratified_folds
from riskmin._runtime.rows import as_rows, count_rows
from riskmin._runtime.types import Array, Indices, Rows, Vector
from riskmin._runtime.warnings import advise
from riskmin.selection._private_sklearn import BaseSearchCV, _check_method_params, _safe_split


class Sample(NamedTuple):
    """The arguments of one call of `fit`, with X and y in the form that the user gave. All but X may be None."""

    X: Rows
    y: Any
    weights: Vector | None
    groups: Any = None
    #: Any further keyword arguments for the estimator's `fit`.
    arguments: dict[str, Any] | None = None
    #: The scorer's, if scikit-learn's metadata routing has divided them. It then stays enabled.
    score_arguments: dict[str, Any] | None = None

    @classmethod
    def of(cls, X: Rows, y: Any, sample_weight: Any, groups: Any = None) -> "Sample":
        """Check the weights and that the lengths agree. The estimator checks the rest."""
        refuse_lazy(X)
        (X,) = indexable(X)
        (y,) = indexable(y)
        n_rows = count_rows(as_rows(X))
        if y is not None:
            check_lengths(n_rows, count_rows(as_rows(y, "y")))
        if groups is not None and count_rows(as_rows(groups, "groups")) != n_rows:
            raise ValueError(f"groups has {count_rows(groups)} entries, but X has {n_rows} rows.")
        weights = None if sample_weight is None else check_weights(sample_weight, n_rows)
        return cls(X, y, weights, None if groups is None else np.asarray(groups))

    def subset(self, estimator: Any, rows: Indices, train: Indices | None = None) -> "Sample":
        """The sample of these rows. A precomputed kernel keeps the columns of `train`, or by default of `rows`."""
        X, y = _safe_split(estimator, self.X, self.y, rows, train)
        arguments = (
            each and _check_method_params(self.X, each, rows) for each in (self.arguments, self.score_arguments)
        )
        return Sample(X, y, _take(self.weights, rows), _take(self.groups, rows), *arguments)

    @property
    def is_routed(self) -> bool:
        return self.score_arguments is not None

    @property
    def needs_whole_fits(self) -> bool:
        """Whether there are arguments that only the whole estimator's own `fit` can deliver."""
        return bool(self.arguments) or self.is_routed

    @property
    def all_weights(self) -> Vector:
        """The weights, or ones if none were given."""
        return np.ones(count_rows(self.X)) if self.weights is None else self.weights


def _take(values: Any, rows: Indices) -> Any:
    return None if values is None else np.asarray(values)[rows]


def folds_of(cv: Any, estimator: Any, sample: Sample, shuffler: np.random.Generator | None = None) -> list[Fold]:
    """The folds that `cv` stands for, less any that have no weight on one side.

    They are scikit-learn's, except that a number of folds keeps groups whole and divides only the rows that have
    weight. With a `shuffler` and no groups, a number of folds is also shuffled and stratified.
    """
    with np.errstate(invalid="ignore"):  # scikit-learn casts a missing label before it refuses it
        splitter = check_cv(cv, sample.y, classifier=is_classifier(estimator))
    weights = sample.all_weights
    rows = np.arange(len(weights))
    is_number = cv is None or isinstance(cv, int | np.integer)
    if is_number and not weights.all():
        rows = np.flatnonzero(weights)
        # These splitters read only the length of X.
        sample = Sample(rows, _take(sample.y, rows), None, _take(sample.groups, rows))
    if is_number and sample.groups is not None:
        group_splitter = StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold
        splitter = group_splitter(splitter.n_splits)

    if is_number and sample.groups is None and shuffler is not None:
        splits = stratified_folds(strata_of(sample.y, len(rows)), splitter.n_splits, shuffler)
    else:
        splits = splitter.split(sample.X, sample.y, sample.groups)
    return _drop_weightless([Fold(rows[train], rows[test]) for train, test in splits], weights)


def _drop_weightless(folds: list[Fold], weights: Vector) -> list[Fold]:
    kept = [fold for fold in folds if weights[fold.train].any() and weights[fold.test].any()]
    if not kept:
        raise ValueError("cv gave no fold with weight among both its training and its held-out rows.")
    if len(kept) < len(folds):
        advise(f"{len(folds) - len(kept)} of the {len(folds)} folds have no weight on one side, and are left out.")
    return kept


def strata_of(y: Any, n_rows: int) -> Array:
    """The rank of each row's class or first target."""
    if y is None:
        return np.zeros(n_rows)
    first_target = np.reshape(np.asarray(y), (n_rows, -1))[:, 0]
    return np.unique(first_target, return_inverse=True)[1]


def fit_estimator(estimator: Any, sample: Sample) -> Any:
    """Fit any estimator in place, with the sample's weights and groups, and return it."""
    with config_context(enable_metadata_routing=sample.is_routed):
        arguments = {} if sample.is_routed else fit_arguments(estimator, sample)
        return estimator.fit(sample.X, sample.y, **arguments | (sample.arguments or {}))


def fit_arguments(estimator: Any, sample: Sample, *, is_final: bool = True) -> dict[str, Any]:
    """The keyword arguments of `fit` that bring the weights and the groups to every step that takes them.

    It is an error if there are weights and the final model does not take them.
    """
    if isinstance(estimator, Pipeline):
        return _pipeline_arguments(estimator, sample, is_final=is_final)
    if is_instance_of(estimator, "sklearn.compose", "TransformedTargetRegressor") and estimator.regressor is not None:
        return fit_arguments(estimator.regressor, sample)  # it passes its arguments on
    given = {"sample_weight": sample.weights, "groups": sample.groups}
    takes_all = isinstance(estimator, BaseSearchCV)
    arguments = {
        key: value
        for key, value in given.items()
        if value is not None and (takes_all or has_fit_parameter(estimator, key))
    }
    if is_final and sample.weights is not None and "sample_weight" not in arguments:
        raise ValueError(f"{type(estimator).__name__} takes no sample_weight, so it cannot be fitted to weighted rows.")
    return arguments


def _pipeline_arguments(pipeline: Pipeline, sample: Sample, *, is_final: bool) -> dict[str, Any]:
    if type(pipeline) is not Pipeline:  # the steps of a subclass may get other rows than it does
        _refuse_resampled_weights(pipeline, sample)
        sample = sample._replace(groups=None)
    arguments = {}
    for name, step in pipeline.steps:
        if hasattr(step, "fit"):
            is_last = step is pipeline.steps[-1][1]
            for key, value in fit_arguments(step, sample, is_final=is_final and is_last).items():
                arguments[f"{name}__{key}"] = value
    return arguments


def _refuse_resampled_weights(pipeline: Pipeline, sample: Sample) -> None:
    samplers = [name for name, step in pipeline.steps if hasattr(step, "fit_resample")]
    if samplers and sample.weights is not None:
        raise ValueError(
            f"The step {samplers[0]!r} resamples the rows and not their weights, so the pipeline cannot be fitted to "
            "weighted rows. Use class_weight in place of the sampler, or leave out sample_weight."
        )
