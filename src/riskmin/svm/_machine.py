"""What the five kernel machines share: their parameters, their warm start, and scikit-learn's attributes."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._base.compressed import forget_compression
from riskmin._base.estimator import KERNEL_CONSTRAINTS, N_JOBS, TIME_LIMIT, as_configured
from riskmin._base.kernel_model import public_sign
from riskmin._base.private_sklearn import Interval
from riskmin._fit.backend import DataSummary, Result, WarmStart
from riskmin._fit.plan import Exact, Plan
from riskmin._fit.predictors import KernelPredictor, LinearPredictor
from riskmin._fit.support_vectors import SupportVectors
from riskmin._runtime.types import Rows
from riskmin.kernels import Kernel
from riskmin.kernels._geometry import squared_norms

CONSTRAINTS: dict[str, list[Any]] = {
    **KERNEL_CONSTRAINTS,
    "tol": [Interval(Real, 0, None, closed="neither")],
    "shrinking": ["boolean"],
    "cache_size": [Interval(Real, 0, None, closed="neither")],
    "verbose": ["verbose"],
    "max_iter": [Interval(Integral, -1, None, closed="left")],
    "n_jobs": N_JOBS,
    "time_limit": TIME_LIMIT,
    "warm_start": ["boolean"],
}


def warm_start(machine: Any, summary: DataSummary, plan: Plan) -> WarmStart | None:
    """The last fit, if it had as many rows and classes. Other data would only make a poor start."""
    if not (machine.warm_start and hasattr(machine, "_support")):
        return None
    is_alike = machine.shape_fit_[0] == summary.shape[0] and len(machine._support.counts) == plan.n_classes
    return WarmStart(support=machine._support) if is_alike else None


def set_fitted(machine: Any, summary: DataSummary, plan: Plan, result: Result) -> None:
    assert isinstance(plan.space, Exact)
    forget_compression(machine)
    machine.kernel_ = plan.space.kernel
    machine.certificate_ = result.certificate()
    machine._predictor = result.predictor
    if result.support is None:  # A search will only ask for predictions.
        return

    machine.shape_fit_ = summary.shape
    assert not isinstance(result.solutions, tuple)
    table = result.solutions.table
    n_iter = np.minimum(table.n_iter, 2**31 - 1).astype(np.int32)
    machine.n_iter_ = n_iter if plan.n_classes > 1 else int(n_iter[0])
    norms = table.squared_norms
    if isinstance(result.predictor, LinearPredictor):  # The dual's sum loses the digits of a small norm.
        norms = squared_norms(result.predictor.coef)
    elif machine.certificate_.kind != "stationarity":  # Only rounding takes a positive definite kernel's below 0.
        norms = np.maximum(norms, 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        machine.margin_ = 2 / np.sqrt(norms + 0.0)
    set_expansion(machine, result.predictor, result.support, result.rows)


def set_expansion(
    machine: Any, predictor: KernelPredictor | LinearPredictor, support: SupportVectors, vectors: Rows
) -> None:
    """Set the attributes that describe the support vectors, signed as in scikit-learn."""
    sign = public_sign(machine)
    machine._predictor = predictor
    machine._support = support
    machine._gamma = getattr(machine.kernel_, "gamma", 0.0)  # Programs written for scikit-learn read this.
    machine.support_ = support.support.astype(np.int32)
    machine.n_support_ = support.counts.astype(np.int32)
    machine.support_vectors_ = vectors if isinstance(machine.kernel_, Kernel) else np.empty((0, 0))
    machine.dual_coef_ = support.coefficients if len(support.counts) > 2 else sign * support.coefficients + 0.0
    if sparse.issparse(machine.support_vectors_):
        machine.support_vectors_ = as_configured(machine.support_vectors_)
        machine.dual_coef_ = as_configured(machine.dual_coef_)
    machine.intercept_ = sign * predictor.intercepts + 0.0
    machine.fit_status_ = 0 if machine.certificate_.converged else 1
