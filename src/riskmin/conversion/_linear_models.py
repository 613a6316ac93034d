"""scikit-learn's counterparts of the linear models."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import linear_model, svm
from sklearn.preprocessing import LabelBinarizer

from riskmin.conversion._counterpart import copy_attributes, unfitted
from riskmin.linear_model import (
    ElasticNet,
    ElasticNetCV,
    GammaRegressor,
    Lasso,
    LassoCV,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
    RidgeClassifier,
    RidgeCV,
    TweedieRegressor,
)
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


def _generalised(kind: type, model: Any) -> Any:
    """scikit-learn's model predicts through the link of its own loss object."""
    estimator = _linear(kind, model)
    if kind is linear_model.TweedieRegressor and model._loss() != model._fitted_loss:  # It was changed after the fit.
        estimator.set_params(power=model._fitted_loss.power, link=model._fitted_loss.link)
    estimator._base_loss = estimator._get_loss()
    return estimator


def _ridge_classifier(model: RidgeClassifier) -> Any:
    estimator = _linear(linear_model.RidgeClassifier, model)
    labels = np.eye(len(model.classes_)) if model._is_multilabel else model.classes_
    estimator._label_binarizer = LabelBinarizer(pos_label=1, neg_label=-1).fit(labels)
    return estimator


def _cross_validated(kind: type, model: Any) -> Any:
    estimator = copy_attributes(model, _linear(kind, model), "alpha_", "alphas_", "l1_ratio_", "mse_path_")
    return copy_attributes(model, estimator, "best_score_", "Cs_", "C_", "l1_ratios_", "scores_", "coefs_paths_")


CONVERTERS: dict[type, Callable[[Any], Any]] = {
    LinearRegression: functools.partial(_linear, linear_model.LinearRegression),
    Ridge: functools.partial(_linear, linear_model.Ridge),
    Lasso: functools.partial(_linear, linear_model.Lasso),
    ElasticNet: functools.partial(_linear, linear_model.ElasticNet),
    QuantileRegressor: functools.partial(_linear, linear_model.QuantileRegressor),
    LinearSVC: functools.partial(_linear_svm, svm.LinearSVC),
    LinearSVR: functools.partial(_linear_svm, svm.LinearSVR),
    LogisticRegression: _logistic,
    RidgeClassifier: _ridge_classifier,
    **{
        kind: functools.partial(_generalised, getattr(linear_model, kind.__name__))
        for kind in (PoissonRegressor, GammaRegressor, TweedieRegressor)
    },
    **{
        kind: functools.partial(_cross_validated, getattr(linear_model, kind.__name__))
        for kind in (RidgeCV, LassoCV, ElasticNetCV, LogisticRegressionCV)
    },
}
