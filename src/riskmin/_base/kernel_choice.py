"""From the `kernel`, `gamma`, `degree` and `coef0` parameters to a kernel."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from riskmin._base import advice
from riskmin._fit.backend import DataSummary
from riskmin._fit.kernel_input import is_precomputed
from riskmin._fit.statistics import FeatureSpread
from riskmin._runtime.warnings import is_muted
from riskmin.kernels import Gaussian, Kernel, Linear, Polynomial, Sigmoid
from riskmin.kernels._radial import has_one_width

# A share of the variance of all entries together. The rest is due to differences between the columns' means.
_LEAST_SHARE_WITHIN_COLUMNS = 0.1


def choose_kernel(estimator: Any, summary: DataSummary) -> Any:
    """The kernel that an estimator's parameters stand for on this data."""
    kernel = estimator._resolve_kernel(summary)
    _advise_on_kernel(estimator, kernel, summary)
    return kernel


def resolve_libsvm_kernel(estimator: Any, summary: DataSummary) -> Any:
    """The `_resolve_kernel` of an estimator that takes LIBSVM's names of kernels."""
    return resolve_kernel(estimator.kernel, estimator.gamma, estimator.degree, estimator.coef0, summary.feature_spread)


def _advise_on_kernel(estimator: Any, kernel: Any, summary: DataSummary) -> None:
    """Warn of parameters that a kernel object overrides, and of features that the kernel cannot see."""
    if is_muted():
        return
    if isinstance(estimator.kernel, Kernel):
        defaults = inspect.signature(type(estimator)).parameters
        for name in ("gamma", "degree", "coef0"):
            value = getattr(estimator, name)
            if value not in (defaults[name].default, "scale"):
                advice.on_unused_setting(name, value)
    if has_one_width(kernel):
        names = getattr(estimator, "feature_names_in_", None)
        advice.on_feature_scales(summary.feature_spread(), names, type(kernel).__name__)


def resolve_kernel(name: Any, gamma: Any, degree: int, coef0: float, spread: Callable[[], FeatureSpread]) -> Any:
    """A `Kernel`, a function, or "precomputed". `spread` is called only if it is needed."""
    if not isinstance(name, str) or is_precomputed(name):
        return name
    if name == "linear":
        return Linear()
    if isinstance(gamma, str):
        gamma = 1 / spread().width if gamma == "auto" else _scaled_gamma(spread())
    if name == "rbf":
        return Gaussian(gamma=gamma)
    if name == "poly":
        return Polynomial(int(degree), float(gamma), float(coef0))
    return Sigmoid(float(gamma), float(coef0))


def _scaled_gamma(spread: FeatureSpread) -> float:
    """scikit-learn's gamma, unless offsets would make the kernel too wide to see any variation within the columns."""
    total = spread.width * spread.overall_variance()
    within_columns = float(spread.variances.sum())
    if 0 < within_columns < _LEAST_SHARE_WITHIN_COLUMNS * total:
        total = within_columns
    if total == 0 and not spread.ranges.any():
        return 1.0
    if not 1e-300 < total < np.inf:
        raise ValueError(
            'The features are too large or too small for gamma="scale": their variance is outside the range '
            "of float64. Scale the features."
        )
    return 1 / total
