"""scikit-learn's counterparts of the linear models."""

import functools
from collections.abc import Callable
from typing import Any

from sklearn import linear_model, svm

from riskmin.conversion._counterpart import copy_attributes, unfitted
from riskmin.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, QuantileRegressor, Ridge
from riskmin.losses import EpsilonInsensitive, Hinge, SquaredEpsilonInsensitive, SquaredHinge
from riskmin.svm import LinearSVC, LinearSVR

_LOSS_NAMES: dict[type, str] = {
    Hinge: "hinge",
    SquaredHinge: "squared_hinge",
    EpsilonInsensitive: "epsilon_insensitive",
    SquaredEpsilonInsensitive: "squared_epsilon_insensitive",
}


def _linear(kind: type, model: Any, **overrides: Any) -> Any:
    estimator = unfitted(kind, model, **overrides)
    return copy_attributes(model, estimator, "coef_", "intercept_", "n_iter_", "rank_", "singular_", "dual_gap_")


def _linear_svm(kind: type, model: Any) -> Any:
    loss = model.loss
    if isinstance(loss, str):
        return _linear(kind, model)
    tube = {"epsilon": loss.epsilon} if kind is svm.LinearSVR else {}
    return _linear(kind, model, loss=_LOSS_NAMES[type(loss)], **tube)


def _logistic(model: LogisticRegression) -> Any:
    """scikit-learn's releases state the penalty in different ways, and only one of its solvers takes any L1 term."""
    defaults = linear_model.LogisticRegression().get_params()
    C = float("inf") if model.penalty is None else model._resolve_C()
    l1_ratio = model._resolve_l1_ratio()
    settings = {name: defaults[name] for name in ("penalty", "C", "intercept_scaling") if name in defaults}
    settings |= {"alpha": 1 / C} if "alpha" in defaults else {"C": C}
    solver = "saga" if l1_ratio else defaults["solver"]
    return _linear(linear_model.LogisticRegression, model, **settings, l1_ratio=l1_ratio, solver=solver)


CONVERTERS: dict[type, Callable[[Any], Any]] = {
    LinearRegression: functools.partial(_linear, linear_model.LinearRegression),
    Ridge: functools.partial(_linear, linear_model.Ridge),
    Lasso: functools.partial(_linear, linear_model.Lasso),
    ElasticNet: functools.partial(_linear, linear_model.ElasticNet),
    QuantileRegressor: functools.partial(_linear, linear_model.QuantileRegressor),
    LinearSVC: functools.partial(_linear_svm, svm.LinearSVC),
    LinearSVR: functools.partial(_linear_svm, svm.LinearSVR),
    LogisticRegression: _logistic,
}
