"""The base class of the adaptive models, which checks the input and runs the fit."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from riskmin._base import advice
from riskmin._base.estimator import N_JOBS, TIME_LIMIT, Estimator, generator
from riskmin._base.traits import Traits
from riskmin._base.validation import all_or_nothing, check_groups, check_matrix, check_target, check_weights
from riskmin._fit.adaptive.ensemble import Ensemble
from riskmin._fit.adaptive.points import DistinctPoints
from riskmin._fit.adaptive.training import AdaptiveFit, AdaptiveTrainer, constant_fit
from riskmin._fit.adaptive.validation import cross_validation
from riskmin._fit.predictors import check_scores
from riskmin._runtime.monitor import Monitor, deadline_after, progress_bar
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers

# So few rows are scored with no threads, whose setting up would take longer.
_FEW_ROWS = 16
# Differences of values up to this size are finite.
_MAX_VALUE = 1e300
# A positive weight counts as at least this share of the greatest, which keeps the metric's arithmetic within float32.
_MIN_RELATIVE_WEIGHT = 1e-12


class AdaptiveModel(Estimator, ABC):
    """A subclass says how y is encoded for the fit, and what the ensemble's scores stand for."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "time_limit": TIME_LIMIT,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }
    # With metadata routing, groups are for the splitter unless `set_fit_request` asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _traits = Traits(tunes_itself=True)
    time_limit: float | None
    verbose: bool | int
    random_state: Any
    _ensemble: Ensemble
    _medians: Vector

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    @abstractmethod
    def _encode_target(self, y: Array, weights: Vector) -> tuple[Array, int]:
        """Check y, and record its encoding. Return it for the rows that have weight, and its number of classes."""

    @abstractmethod
    def _predictions(self, scores: Matrix) -> Array:
        """The probabilities or the numbers that the ensemble's scores stand for."""

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the kernels and fit the model. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            Finite numbers, in any units.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            A weight of 3 acts as three copies of the row.
        groups : array of shape (n_samples,), optional
            A label for each row, such as its patient or customer. The folds then keep each group whole, so that the
            members are weighted and calibrated for new groups.

        Returns
        -------
        self
        """
        self._validate_params()
        deadline = deadline_after(self.time_limit)
        with all_or_nothing(self), self._workers() as workers:
            X = check_matrix(self, X, reset=True)
            y = check_target(self, y, X.shape[0])
            weights = check_weights(sample_weight, X.shape[0])
            check_groups(groups, X.shape[0])
            has_weight = weights > 0
            weights = np.where(has_weight, weights.clip(min=_MIN_RELATIVE_WEIGHT * weights.max()), 0.0)
            targets, n_classes = self._encode_target(y, weights)
            with progress_bar(self._name, show=bool(self.verbose)) as advance:
                monitor = Monitor(deadline, advance)
                rows = X if has_weight.all() else X[has_weight]
                numbers = _group_numbers(groups, has_weight)
                fit = self._train(rows, targets, weights[has_weight], numbers, n_classes, workers, monitor)
                monitor.report(1.0)
            self._set_fitted(fit, X, has_weight, workers)
        if not fit.certificate.converged:
            advice.on_adaptive_failure(self, is_unfinished=fit.is_unfinished)
        return self

    def _train(
        self,
        X: Rows,
        y: Array,
        weights: Vector,
        groups: Indices | None,
        n_classes: int,
        workers: Workers,
        monitor: Monitor,
    ) -> AdaptiveFit:
        check_magnitude(X, "X")
        random = generator(self.random_state)
        points = DistinctPoints.of(X, weights, random, workers)
        validation = cross_validation(points, y, weights, groups, n_classes)
        are_classes = n_classes > 0
        if not (len(points.dense_columns) and y.any() and validation.folds):
            return constant_fit(points, validation, are_classes=are_classes)
        return AdaptiveTrainer(points, validation, workers, monitor, are_classes=are_classes).run(random)

    def _set_fitted(self, fit: AdaptiveFit, X: Rows, has_weight: Array, workers: Workers) -> None:
        self._ensemble = fit.ensemble
        self._medians = fit.medians
        self.kernel_ = fit.kernel
        self.member_weights_ = fit.weights
        self.feature_importances_ = fit.importances
        scores = np.empty((len(has_weight), fit.held_out.shape[1]))
        scores[has_weight] = fit.held_out
        if not has_weight.all():
            with np.errstate(over="ignore", invalid="ignore"):
                scores[~has_weight] = np.concatenate(list(fit.ensemble.batches(X[~has_weight], workers)))
        self.oof_predictions_ = self._predictions(scores)
        self.certificate_ = fit.certificate

    def _scores(self, X: Rows) -> Matrix:
        self._check_fitted()
        X = check_matrix(self, X, reset=False)
        if X.shape[0] <= _FEW_ROWS:
            return check_scores(self._ensemble.scores(X, Workers()))
        with self._workers() as workers:
            return check_scores(np.concatenate(list(self._ensemble.batches(X, workers))))


def _group_numbers(groups: Any, has_weight: Array) -> Indices | None:
    """A single group cannot be held out, and is as good as none. A fold of an outer validation may have only one."""
    if groups is None:
        return None
    labels, numbers = np.unique(np.asarray(groups)[has_weight], return_inverse=True)
    return numbers if len(labels) > 1 else None


def check_magnitude(values: Rows, name: str) -> None:
    if max(values.max(), -values.min()) > _MAX_VALUE:
        raise ValueError(f"{name} has a value beyond {_MAX_VALUE:g}, whose differences could overflow. Scale it.")
