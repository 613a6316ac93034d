"""Weighted empirical risk minimisation, with certificates of optimality.

Names load on first use, so that importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riskmin import (
        bayes,
        erm,
        kernels,
        linear,
        losses,
        modelfile,
        plot,
        rkhs,
        selection,
        svm,
        tables,
        tree,
    )
    from riskmin import distributed as distributed  # not in __all__, as it needs an extra
    from riskmin.bayes import GaussianBayesClassifier
    from riskmin.certificate import Certificate
    from riskmin.erm import ERMClassifier, ERMRegressor, KernelRidge, LandmarkFeatures
    from riskmin.linear import LinearRegression, LogisticRegression, QuantileRegressor, RecursiveLeastSquares, Ridge
    from riskmin.modelfile import load, save
    from riskmin.selection import SearchCV, diagnose, empirical_risk, importance_weights, recommend, select_hypothesis
    from riskmin.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
    from riskmin.tables import TableClassifier, TableRegressor
    from riskmin.tree import (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        OptimalTreeClassifier,
        OptimalTreeRegressor,
        export_graphviz,
        export_text,
    )

__version__ = "0.2.0"

_MODULES = {
    "bayes": ["GaussianBayesClassifier"],
    "certificate": ["Certificate"],
    "distributed": [],
    "erm": ["ERMClassifier", "ERMRegressor", "KernelRidge", "LandmarkFeatures"],
    "kernels": [],
    "linear": ["LinearRegression", "LogisticRegression", "QuantileRegressor", "RecursiveLeastSquares", "Ridge"],
    "losses": [],
    "modelfile": ["load", "save"],
    "plot": [],
    "rkhs": [],
    "selection": ["SearchCV", "diagnose", "empirical_risk", "importance_weights", "recommend", "select_hypothesis"],
    "svm": ["LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "SVC", "SVR"],
    "tables": ["TableClassifier", "TableRegressor"],
    "tree": [
        "DecisionTreeClassifier",
        "DecisionTreeRegressor",
        "OptimalTreeClassifier",
        "OptimalTreeRegressor",
        "export_graphviz",
        "export_text",
    ],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = [
    "SVC",
    "SVR",
    "Certificate",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ERMClassifier",
    "ERMRegressor",
    "GaussianBayesClassifier",
    "KernelRidge",
    "LandmarkFeatures",
    "LinearRegression",
    "LinearSVC",
    "LinearSVR",
    "LogisticRegression",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "OptimalTreeClassifier",
    "OptimalTreeRegressor",
    "QuantileRegressor",
    "RecursiveLeastSquares",
    "Ridge",
    "SearchCV",
    "TableClassifier",
    "TableRegressor",
    "bayes",
    "diagnose",
    "empirical_risk",
    "erm",
    "export_graphviz",
    "export_text",
    "importance_weights",
    "kernels",
    "linear",
    "load",
    "losses",
    "modelfile",
    "plot",
    "recommend",
    "rkhs",
    "save",
    "select_hypothesis",
    "selection",
    "svm",
    "tables",
    "tree",
]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
