"""Weighted empirical risk minimisation, with certificates of optimality.

Names load on first use, so that importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riskmin import bayes, kernels, linear, losses, selection, svm
    from riskmin.bayes import GaussianBayesClassifier
    from riskmin.certificate import Certificate
    from riskmin.linear import LinearRegression, LogisticRegression, QuantileRegressor, RecursiveLeastSquares, Ridge
    from riskmin.selection import empirical_risk, select_hypothesis
    from riskmin.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

__version__ = "0.1.0"

_MODULES = {
    "bayes": ["GaussianBayesClassifier"],
    "certificate": ["Certificate"],
    "kernels": [],
    "linear": ["LinearRegression", "LogisticRegression", "QuantileRegressor", "RecursiveLeastSquares", "Ridge"],
    "losses": [],
    "selection": ["empirical_risk", "select_hypothesis"],
    "svm": ["LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "SVC", "SVR"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = [
    "SVC",
    "SVR",
    "Certificate",
    "GaussianBayesClassifier",
    "LinearRegression",
    "LinearSVC",
    "LinearSVR",
    "LogisticRegression",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "QuantileRegressor",
    "RecursiveLeastSquares",
    "Ridge",
    "bayes",
    "empirical_risk",
    "kernels",
    "linear",
    "losses",
    "select_hypothesis",
    "selection",
    "svm",
]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
