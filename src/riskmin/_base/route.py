"""The one route of a convex fit, which `fit`, a search, a fit on Dask and LIBSVM's programs all take."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from riskmin._base import advice
from riskmin._base.flatness import check_flatness
from riskmin._base.traits import Traits
from riskmin._fit.backend import Backend, DataSummary, Result, WarmStart
from riskmin._fit.plan import Options, Plan
from riskmin._runtime.monitor import Monitor, progress_bar


class ConvexEstimator(Protocol):
    """An estimator that states its problems as a plan. It reads no rows, and calls no solver."""

    verbose: bool | int
    time_limit: float | None

    @property
    def _name(self) -> str: ...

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


def fit_with(
    estimator: ConvexEstimator,
    backend: Backend,
    deadline: float,
    *,
    may_warm_start: bool = True,
    on_iteration: Callable[[int], bool] | None = None,
) -> Outcome:
    """Have the back end solve the estimator's plan, and give the estimator the result."""
    summary = backend.summary()
    plan = estimator._plan(summary)
    start = estimator._warm_start(summary, plan) if may_warm_start else None
    with progress_bar(estimator._name, show=bool(estimator.verbose)) as advance:
        monitor = Monitor(deadline, advance)
        result = backend.solve(plan, replace(estimator._options(), monitor=monitor, on_iteration=on_iteration), start)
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
