"""The estimator for a hypothesis space and a loss, as `--model` and `--loss` name them, and its `--param` values."""

import dataclasses
import difflib
from typing import Any

from riskmin import losses
from riskmin.adaptive import AdaptiveKernelClassifier, AdaptiveKernelRegressor
from riskmin.bayes import GaussianBayesClassifier
from riskmin.erm import ERMClassifier, ERMRegressor
from riskmin.linear_model import LogisticRegression, QuantileRegressor, Ridge
from riskmin.selection._recommend import LANDMARKS, Task
from riskmin.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR
from riskmin.tree import DecisionTreeClassifier, DecisionTreeRegressor, OptimalTreeClassifier, OptimalTreeRegressor

_CLASSIFICATION_LOSSES = ["hinge", "squared_hinge", "logistic", "squared"]
_REGRESSION_LOSSES = ["squared", "absolute", "pinball", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]


def _with_default(default: str, names: list[str]) -> list[str]:
    return [default, *(name for name in names if name != default)]


#: The losses that each space can minimise. The first is its default.
LOSSES: dict[Task, dict[str, list[str]]] = {
    "classification": {
        "adaptive": [],
        "linear": _with_default("logistic", _CLASSIFICATION_LOSSES),
        "kernel": _CLASSIFICATION_LOSSES,
        "landmarks": _CLASSIFICATION_LOSSES,
        "tree": ["squared", "logistic", "zero_one"],
        "optimal-tree": ["zero_one"],
        "bayes": [],
    },
    "regression": {
        "adaptive": [],
        "linear": _REGRESSION_LOSSES,
        "kernel": _with_default("epsilon_insensitive", _REGRESSION_LOSSES),
        "landmarks": _REGRESSION_LOSSES,
        "tree": ["squared"],
        "optimal-tree": ["squared"],
    },
}
TASK_HINT = " If the task has been misjudged, give --task."
_TREE_CRITERIA = {"squared": "gini", "logistic": "entropy", "zero_one": "zero_one"}
_KERNELS = ["rbf", "linear", "poly", "sigmoid"]


def make_estimator(task: Task, space: str, loss: str | None = None, *, uses_nu: bool = False) -> Any:
    """Return an estimator with its default hyperparameters. `uses_nu` picks the nu form of an SVM."""
    _check_combination(task, space, loss)
    if space == "adaptive":
        return AdaptiveKernelClassifier() if task == "classification" else AdaptiveKernelRegressor()
    if space == "bayes":
        return GaussianBayesClassifier()
    loss = loss or LOSSES[task][space][0]
    if task == "classification":
        return _make_classifier(space, loss, uses_nu)
    return _make_regressor(space, loss, uses_nu)


def _check_combination(task: Task, space: str, loss: str | None) -> None:
    if space not in LOSSES[task]:
        raise ValueError(f"--model {space} is for classification, and the task is {task}.")
    allowed = LOSSES[task][space]
    if loss is None or loss in allowed:
        return
    if task == "classification":
        suits_other_task = loss in _REGRESSION_LOSSES and loss not in _CLASSIFICATION_LOSSES
    else:
        suits_other_task = loss in _CLASSIFICATION_LOSSES
    takes = f"takes --loss {', '.join(allowed)}" if allowed else "takes no --loss"
    raise ValueError(f"for {task}, --model {space} {takes}, and not {loss!r}.{TASK_HINT if suits_other_task else ''}")


def _make_classifier(space: str, loss: str, uses_nu: bool) -> Any:
    match space, loss:
        case "tree", _:
            return DecisionTreeClassifier(criterion=_TREE_CRITERIA[loss])
        case "optimal-tree", _:
            return OptimalTreeClassifier()
        case "linear", "logistic":
            return LogisticRegression()
        case "linear", "hinge" | "squared_hinge":
            return LinearSVC(loss=loss)
        case "kernel", "hinge":
            return NuSVC() if uses_nu else SVC()
    return ERMClassifier(loss, **_erm_space(space))


def _make_regressor(space: str, loss: str, uses_nu: bool) -> Any:
    match space, loss:
        case "tree", _:
            return DecisionTreeRegressor()
        case "optimal-tree", _:
            return OptimalTreeRegressor()
        case "linear", "squared":
            return Ridge()
        case "linear", "absolute" | "pinball":
            return QuantileRegressor()
        case "linear", "epsilon_insensitive" | "squared_epsilon_insensitive":
            return LinearSVR(loss=loss, epsilon=0.1)
        case "kernel", "epsilon_insensitive":
            return NuSVR() if uses_nu else SVR()
    return ERMRegressor(loss, **_erm_space(space))


def _erm_space(space: str) -> dict[str, Any]:
    return {
        "kernel": "linear" if space == "linear" else "rbf",
        "landmarks": LANDMARKS if space == "landmarks" else None,
    }


def parameter_key(estimator: Any, name: str) -> str:
    """Return the key by which `set_params` takes a parameter, which may be the estimator's or its loss's."""
    estimator_names = list(estimator.get_params(deep=False))
    loss_names = []
    if isinstance(estimator, ERMClassifier | ERMRegressor):
        loss: Any = losses.as_loss(estimator.loss)
        loss_names = [field.name for field in dataclasses.fields(loss)]
    if name in estimator_names:
        return name
    if name in loss_names:
        return f"loss__{name}"
    known = {known_name.lower(): known_name for known_name in estimator_names + loss_names}
    close = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f" Did you mean {known[close[0]]}?" if close else ""
    raise ValueError(f"{type(estimator).__name__} has no parameter {name!r}.{hint} It has {', '.join(known.values())}.")


def set_parameter(estimator: Any, key: str, value: Any) -> None:
    """Set a parameter, and refuse a bad value at once rather than at the first fit."""
    if key.startswith("loss__"):
        estimator.set_params(**{key: value})
        return
    if key == "kernel" and value not in _KERNELS:
        raise ValueError(f"--param kernel must be one of {', '.join(_KERNELS)}, not {value!r}. rbf is the Gaussian.")
    setattr(estimator, key, value)
    estimator._validate_params()
