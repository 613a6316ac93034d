"""The one route of a convex fit, which `fit`, a search and a fit on Dask all take."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import ClassifierMixin

from riskmin._base import advice
from riskmin._base.classes import encode_labels
from riskmin._base.estimator import Traits
from riskmin._base.flatness import check_flatness
from riskmin._base.validation import (
    all_or_nothing,
    check_numbers,
    check_target,
    check_training_rows,
    check_weights,
)
from riskmin._fit.backend import Backend, DataSummary, Result, WarmStart
from riskmin._fit.kernel_input import KernelInput
from riskmin._fit.local.backend import LocalBackend
from riskmin._fit.local.data import TrainingData
from riskmin._fit.plan import Options, Plan
from riskmin._runtime.monitor import Monitor, deadline_after, progress_bar
from riskmin._runtime.rows import count_rows
from riskmin._runtime.types import Rows


class ConvexEstimator(Protocol):
    """An `Estimator` that states its problems as a plan. It reads no rows, and calls no solver."""

    verbose: bool | int
    time_limit: float | None

    @property
    def _traits(self) -> Traits: ...

    def _plan(self, summary: DataSummary) -> Plan:
        """The problems that its parameters pose on such data."""

    def _options(self) -> Options:
        """Its settings of the solvers."""

    def _warm_start(self, summary: DataSummary, plan: Plan) -> WarmStart | None:
        """Its last fit, if it is to start from that and the fit suits the new data."""

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        """Set its fitted attributes."""


class Outcome(NamedTuple):
    plan: Plan
    result: Result


def fit(estimator: Any, X: Rows, y: Any, sample_weight: Any, groups: Any = None) -> None:
    """Fit a convex estimator to rows in memory. If this fails or is interrupted, the estimator stays as it was."""
    estimator._validate_params()
    deadline = deadline_after(estimator.time_limit)
    with all_or_nothing(estimator), estimator._workers() as workers:
        backend = LocalBackend(check_training_data(estimator, X, y, sample_weight, groups), workers)
        outcome = fit_with(estimator, backend, deadline)
    report(estimator, backend, outcome)


def fit_with(estimator: ConvexEstimator, backend: Backend, deadline: float, *, may_warm_start: bool = True) -> Outcome:
    """Have the back end solve the estimator's plan, and give the estimator the result."""
    summary = backend.summary()
    plan = estimator._plan(summary)
    start = estimator._warm_start(summary, plan) if may_warm_start else None
    with progress_bar(type(estimator).__name__, show=bool(estimator.verbose)) as advance:
        monitor = Monitor(deadline, advance)
        result = backend.solve(plan, replace(estimator._options(), monitor=monitor), start)
        monitor.report(1.0)
    estimator._set_fitted(summary, plan, result)
    return Outcome(plan, result)


def report(estimator: Any, backend: Backend, outcome: Outcome) -> None:
    """Warn of a fit that did not converge, or that converged to a model of no use."""
    plan, result = outcome
    if not estimator.certificate_.converged:
        advice.on_failure(estimator, next(each for each in result.solutions if not each.certificate.converged))
        return
    if not result.calibration.converged:
        advice.on_short_calibration(estimator)
    if estimator._traits.checks_flatness:
        check_flatness(estimator, plan, result.predictor, backend)


def check_training_data(estimator: Any, X: Rows, y: Any, sample_weight: Any, groups: Any = None) -> TrainingData:
    """Check a fit's input, and record its features on the estimator."""
    traits: Traits = estimator._traits
    X = check_training_rows(estimator, X)
    n_rows = count_rows(X)
    if traits.requires_y:
        y = check_target(estimator, y, n_rows, multi_output=traits.multi_output)
    weights = check_weights(sample_weight, n_rows)
    if groups is not None and np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {n_rows} rows.")
    classes = None
    if isinstance(estimator, ClassifierMixin):
        classes, y = encode_labels(y)
    else:
        y = check_numbers(y, copy=False) if traits.requires_y else np.zeros(n_rows)
    return TrainingData(
        X=X,
        y=y,
        weights=weights,
        classes=classes,
        kernel_input=KernelInput.of(estimator.kernel) if traits.has_kernel else KernelInput.VECTORS,
        feature_names=getattr(estimator, "feature_names_in_", None),
        groups=groups,
    )
