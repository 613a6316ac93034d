"""The only classes that a file can name, and how each is taken apart and put together.

A name is looked up in these tables. Nothing in a file is ever imported, called or unpickled.
"""

import functools
import inspect
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.metrics import pairwise
from sklearn.pipeline import Pipeline

from riskmin import kernels, losses
from riskmin.kernels import Kernel
from riskmin.kernels._algebra import Multiple, Normalized, Power, Product, Sum
from riskmin.kernels._learned import Warped
from riskmin.kernels._mapped import Columns
from riskmin.kernels._radial import MaternMixture
from riskmin.modelfile._checks import Sizes
from riskmin.modelfile._common import is_fitted
from riskmin.modelfile._errors import InvalidPartError, UnknownPartError, at, require, short_repr
from riskmin.modelfile._estimators import ESTIMATORS

_PUBLIC_KERNELS = [
    kernels.Linear,
    kernels.Polynomial,
    kernels.Sigmoid,
    kernels.Gaussian,
    kernels.Laplacian,
    kernels.Matern,
    kernels.Monomials,
    kernels.GaussianSeries,
    kernels.BagOfWords,
    kernels.Spectrum,
    kernels.Constant,
]
# Released files fix these names, whatever the classes come to be called.
_PRIVATE_KERNELS = {
    "Sum": Sum,
    "Product": Product,
    "Multiple": Multiple,
    "Power": Power,
    "Normalized": Normalized,
    "Columns": Columns,
    "Warped": Warped,
    "MaternMixture": MaternMixture,
}
_LOSSES = [getattr(losses, name) for name in losses.__all__ if name != "Loss"]
_SPLITTERS = [
    model_selection.KFold,
    model_selection.StratifiedKFold,
    model_selection.GroupKFold,
    model_selection.StratifiedGroupKFold,
    model_selection.RepeatedKFold,
    model_selection.RepeatedStratifiedKFold,
    model_selection.ShuffleSplit,
    model_selection.StratifiedShuffleSplit,
    model_selection.GroupShuffleSplit,
    model_selection.TimeSeriesSplit,
    model_selection.PredefinedSplit,
    model_selection.LeaveOneOut,
    model_selection.LeaveOneGroupOut,
    model_selection.LeavePOut,
    model_selection.LeavePGroupsOut,
]


def _by_public_name(classes: Iterable[type]) -> dict[str, Any]:
    return {cls.__name__: cls for cls in classes}


_CLASSES = {
    "estimator": _by_public_name(ESTIMATORS),
    "kernel": _by_public_name(_PUBLIC_KERNELS) | _PRIVATE_KERNELS,
    "loss": _by_public_name(_LOSSES),
    "splitter": _by_public_name(_SPLITTERS),
}
_NAMES = {cls: (kind, name) for kind, classes in _CLASSES.items() for name, cls in classes.items()}
# Compiled code multiplies once for each degree, and cannot be interrupted.
_MAX_DEGREE = 10_000
# A long regular expression can take minutes to compile.
_MAX_PATTERN_LENGTH = 500


def pack(value: Any) -> dict[str, Any]:
    """Take an object apart into its `type`, and parts that are values in their turn."""
    if type(value) in _NAMES:
        kind, name = _NAMES[type(value)]
        if kind == "estimator":
            return {"type": kind, "class": name, "parameters": _parameters(value), "fitted": _fitted_state(value)}
        return {"type": kind, "class": name, "parameters": _arguments(value)}
    if isinstance(value, np.random.RandomState):
        state = value.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            return {"type": "random state", **state["state"], "normal": state["gauss"] if state["has_gauss"] else None}
    # What KernelRidge makes of the names of these two kernels.
    if value is pairwise.additive_chi2_kernel:
        return {"type": "chi2", "gamma": None}
    if isinstance(value, functools.partial) and value.func is pairwise.chi2_kernel and not value.args:
        return {"type": "chi2", **value.keywords}
    raise InvalidPartError(_refusal(value))


def _refusal(value: Any) -> str:
    """Why a value cannot be saved, and what to do about it."""
    name = f"{type(value).__module__}.{type(value).__name__}"
    advice = "Use pickle, for files that you trust"
    if hasattr(value, "fit"):
        return (
            f"is a foreign estimator, {name}. A model file holds riskmin's own estimators, Pipeline, and "
            f"scikit-learn's scalers. TableEncoder does most other preparation. {advice}"
        )
    if isinstance(value, Kernel | losses.Loss) and not name.startswith("riskmin."):
        return f"is of your own class, {name}, whose Python code a model file cannot hold. {advice}"
    if isinstance(value, Iterator):
        return "is an iterator, which cannot be stored. Give the folds as a list, or save the search's best_estimator_"
    if hasattr(value, "rvs"):
        return "is a distribution, which cannot be stored. Save the search's best_estimator_"
    if isinstance(value, np.random.RandomState):
        return "is a RandomState whose generator is not the usual MT19937. Use that, or a number"
    if callable(value):
        return f"is or holds a Python function, {value!r:.80}, and a model file holds no code. {advice}"
    return f"is of type {name}, which a model file cannot hold"


def _parameters(estimator: Any) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    return (
        {"steps": parameters["steps"]}
        if isinstance(estimator, Pipeline)
        else _portable_parameters(estimator, parameters)
    )


def _portable_parameters(value: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters to store. scikit-learn's defaults are left out, as another of its releases may lack one."""
    if type(value).__module__.startswith("riskmin."):
        return parameters
    defaults = {name: each.default for name, each in inspect.signature(type(value)).parameters.items()}
    return {name: own for name, own in parameters.items() if repr(own) != repr(defaults[name])}


def _fitted_state(estimator: Any) -> dict[str, Any] | None:
    if not is_fitted(estimator):
        return None
    return {key: value for section in ESTIMATORS[type(estimator)] for key, value in section.pack(estimator).items()}


def _arguments(value: Any) -> dict[str, Any]:
    """The arguments that build a kernel, a loss or a splitter again."""
    if isinstance(value, kernels.Gaussian | kernels.Laplacian):
        return {"gamma": value.gamma}
    if isinstance(value, Sum | Product):  # a kernel with a term for each feature would nest too deeply
        operation = type(value)
        terms = []
        while type(value) is operation:
            terms.append(value.right)
            value = value.left
        return {"terms": [value, *reversed(terms)]}
    attributes = vars(value) | getattr(value, "cvargs", {})  # A repeated splitter keeps some in `cvargs`.
    return _portable_parameters(value, {name: attributes[name] for name in inspect.signature(type(value)).parameters})


def unpack(kind: str, parts: dict[str, Any]) -> Any:
    """Put an object together from its `type` and its decoded parts."""
    if kind == "random state":
        return _random_state(**parts)
    if kind == "chi2":
        return _chi2_kernel(parts["gamma"])
    if kind not in _CLASSES:
        raise UnknownPartError(f"is of an unknown type, {short_repr(kind)}")
    name = parts.get("class")
    if not (isinstance(name, str) and name in _CLASSES[kind]):
        raise UnknownPartError(f"is of an unknown class, {short_repr(name)}")
    state = parts["fitted"] if kind == "estimator" else None
    with at("parameters"):
        parameters = parts.get("parameters")
        if not isinstance(parameters, dict):
            raise InvalidPartError("are missing")
        value = _construct(kind, _CLASSES[kind][name], parameters)
        if state is not None:  # An estimator that has yet to be fitted will check its own.
            value._validate_params()
    if state is not None:
        with at("fitted"):
            _set_fitted_state(value, state)
    return value


def _set_fitted_state(estimator: Any, state: Any) -> None:
    require(isinstance(state, dict), "should name its parts")
    sections = ESTIMATORS[type(estimator)]
    sizes = Sizes()
    for section in sections:
        section.unpack(estimator, state, sizes)
    # A part that was passed over might have changed the predictions.
    known = {key for section in sections for key in section.pack(estimator)}
    if unknown := state.keys() - known:
        raise UnknownPartError(f"has an unknown part, {short_repr(min(unknown))}")


def _construct(kind: str, cls: Any, parameters: dict[str, Any]) -> Any:
    if cls in (Sum, Product):
        require(len(parameters["terms"]) > 1, "should have two or more terms")
        return functools.reduce(cls, parameters["terms"])
    if unknown := parameters.keys() - inspect.signature(cls).parameters.keys():
        raise UnknownPartError(f"include an unknown one, {short_repr(min(unknown))}")
    if kind == "kernel":
        _check_kernel_parameters(parameters)
    if cls is Pipeline:
        _check_pipeline_parameters(parameters)
    return cls(**parameters)


def _check_kernel_parameters(parameters: dict[str, Any]) -> None:
    pattern = parameters.get("pattern", "")
    require(len(pattern) <= _MAX_PATTERN_LENGTH, f"have a pattern of over {_MAX_PATTERN_LENGTH} letters")
    if "kernel" in parameters:
        require(isinstance(parameters["kernel"], Kernel), "should include a kernel")
    degree = max(parameters.get("degree", 0), parameters.get("exponent", 0))
    require(degree <= _MAX_DEGREE, f"have a degree above {_MAX_DEGREE:,}")


def _check_pipeline_parameters(parameters: dict[str, Any]) -> None:
    """Allow only steps. A pipeline's `memory` would name a folder of pickles."""
    require(list(parameters) == ["steps"] and len(parameters["steps"]), "should be some steps and no more")
    for name, step in parameters["steps"]:
        is_known = type(step) in ESTIMATORS or step in (None, "passthrough")
        require(isinstance(name, str) and is_known, "have a bad step")


def _chi2_kernel(gamma: Any) -> Any:
    if gamma is None:
        return pairwise.additive_chi2_kernel
    return functools.partial(pairwise.chi2_kernel, gamma=float(gamma))


def _random_state(key: Any, pos: Any, normal: Any) -> np.random.RandomState:
    is_valid = isinstance(key, np.ndarray) and (key.dtype, key.shape) == (np.uint32, (624,)) and 0 <= pos <= 624
    require(is_valid, "is not the state of a Mersenne Twister")
    random = np.random.RandomState()
    random.set_state(("MT19937", key, pos, int(normal is not None), float(normal or 0.0)))
    return random
