"""The fitted parts of the linear models."""

from typing import Any

import numpy as np

from riskmin._solvers.linear.online import OnlineSettings, OnlineState
from riskmin._spaces.design import ColumnScaling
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
    RecursiveLeastSquares,
    Ridge,
    RidgeClassifier,
    RidgeCV,
    TweedieRegressor,
)
from riskmin.linear_model._inference import Inference, StandardErrors
from riskmin.linear_model._least_squares import METHODS
from riskmin.linear_model._logistic_cv import LogisticTrials
from riskmin.losses import Deviance
from riskmin.modelfile._checks import (
    FLAG,
    Part,
    Section,
    Sizes,
    array,
    floats,
    get,
    held_as,
    if_present,
    indices,
    matrix,
    number,
    one_of,
    optional,
    record,
    scalar_or,
    whole,
)
from riskmin.modelfile._common import ANY_NUMBER, CERTIFICATE, CLASSES, FEATURES, STEPS
from riskmin.modelfile._errors import at, require
from riskmin.svm import LinearSVC, LinearSVR


def _coefficients(value: Any, sizes: Sizes) -> Any:
    if "classes" in sizes:
        require(sizes["classes"] > 1, "are for only one class")
        sizes["outputs"] = sizes["classes"] if sizes["classes"] > 2 else 1
    elif np.ndim(value) == 1:
        sizes["outputs"] = 1
        return floats("features").check(value, sizes)
    return matrix("outputs", "features").check(value, sizes)


def _intercept(value: Any, sizes: Sizes) -> Any:
    return np.float64(number().check(value, sizes))


def _finish_inference(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    if (inference := model._inference) is not None:
        with at("inference"):
            sizes["columns"] = inference.scaling.n_columns
            indices(None, below="columns").check(inference.chosen, sizes)


def _pack_stream(model: Any) -> dict[str, Any]:
    stream = model._stream
    count = min(stream.n_seen, stream.settings.window)
    kept = slice(stream.n_seen - count - stream.first_row, stream.n_seen - stream.first_row) if count else slice(0)
    state = {"settings": _SETTINGS.pack(stream.settings), "factors": stream.ladders}
    return state | {"rows": stream.rows[kept], "weights": stream.weights[kept]}


def _finish_stream(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    settings = get(state, "settings", _SETTINGS, sizes)
    seen = model.n_samples_seen_
    require(settings.window <= 2**60 and seen <= 2**60, "has seen, or keeps, too many rows")
    features = sizes["features"]
    targets = sizes["outputs"]
    count = min(seen, settings.window)
    parts = {
        "factors": floats(*OnlineState.shape(settings, features, targets), finite=False),
        "rows": floats(count, features + targets),
        "weights": floats(count, least=0),
    }
    # They are copied, because learning writes to them.
    model._stream = OnlineState.resumed(
        settings, seen, *(np.array(get(state, *part, sizes), order="C") for part in parts.items())
    )


def _deviance(value: Any, sizes: Sizes) -> Any:
    require(isinstance(value, Deviance), "is not a deviance")
    return value


def _any_floats(value: Any, sizes: Sizes) -> Any:
    return floats(*[None] * np.ndim(value), finite=False).check(value, sizes)


def _finish_ridge_classifier(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    n_classes = sizes["classes"]
    require(sizes["outputs"] == (1 if n_classes == 2 and not model._is_multilabel else n_classes), "has other classes")


def _finish_logistic_trials(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    require(model._trials.coefficients.shape[-1] % sizes["outputs"] == 0, "has trials with other outputs")
    model._set_public_attributes()


_SCORES = Section(
    {
        "coef": Part(_coefficients),
        "intercept": scalar_or(Part(_intercept), floats("outputs")),
        "shifted": held_as("_shifted", indices("shifted features", below="features", rising=True)),
        "origin": held_as("_origin", floats("shifted features")),
        "remainder": held_as("_remainder", floats("outputs")),
    }
)
_START = (FEATURES, CERTIFICATE)
_STEPS = Section({"n_iter": STEPS})
_LEAST_SQUARES = Section(
    {
        "solver": one_of(*sorted(METHODS.keys() - {"auto"}), "active-set"),
        "rank": optional(whole()),
        "singular": optional(floats("features", finite=False)),
        "condition_number": optional(ANY_NUMBER),
        "risk_curve": if_present(floats(None, finite=False)),
    }
)
_SCALING = record(
    ColumnScaling,
    width=held_as("n_features", whole("features")),
    features=indices("used features", below="features", rising=True),
    origin=floats("used features"),
    scale=floats("used features", least=5e-324),
    intercept=FLAG,
    has_constant=FLAG,
)
_INFERENCE = record(
    Inference,
    frame=held_as("scaling", _SCALING),
    chosen=indices("chosen columns"),
    triangle=held_as("r_factor", floats("chosen columns", "chosen columns", finite=False)),
    determined=array("b", "chosen columns"),
    residual_norms=floats("outputs", finite=False),
    total_weight=ANY_NUMBER,
)
_SETTINGS = record(OnlineSettings, alpha=number(0), forgetting=number(5e-324, 1), window=whole(), intercept=FLAG)
_STREAM = Section(
    {"n_samples_seen": whole(), "largest": held_as("_largest", floats("features"))}, _pack_stream, _finish_stream
)
# The records of a cross-validation, whose shapes depend on the parameters. No prediction reads them.
_RECORD = scalar_or(ANY_NUMBER, Part(_any_floats))
_RIDGE_TRIALS = Section({"alpha": _RECORD, "best_score": _RECORD, "cv_results": if_present(_RECORD)})
_ELASTIC_NET_TRIALS = Section(
    {
        "alpha": number(0),
        "l1_ratio": if_present(number(0, 1)),
        "alphas": _RECORD,
        "mse_path": _RECORD,
        "dual_gap": ANY_NUMBER,
    }
)
_GRID = ("folds", "l1_ratios", "Cs")
_TRIALS = record(
    LogisticTrials,
    scores=floats(*_GRID, finite=False),
    n_iter=array("i", *_GRID),
    coefficients=floats(*_GRID, None),
    C=ANY_NUMBER,
    l1_ratio=number(0, 1),
)
_LOGISTIC_TRIALS = Section(
    {"Cs": floats("Cs", finite=False), "l1_ratios": floats("l1_ratios"), "trials": held_as("_trials", _TRIALS)},
    finish=_finish_logistic_trials,
)
_RIDGE_CLASSIFIER = Section(
    {"solver": one_of(*METHODS, "active-set"), "is_multilabel": held_as("_is_multilabel", FLAG)},
    finish=_finish_ridge_classifier,
)
_ERRORS = record(
    StandardErrors, coef=floats("outputs", "features", finite=False), intercept=floats("outputs", finite=False)
)
_STANDARD_ERRORS = Section({"standard_errors": held_as("_standard_errors", if_present(optional(_ERRORS)))})

SECTIONS: dict[type, tuple[Section, ...]] = {
    LinearSVC: (*_START, CLASSES, _SCORES, _STEPS),
    LogisticRegression: (*_START, CLASSES, _SCORES, _STEPS, _STANDARD_ERRORS),
    **dict.fromkeys([LinearSVR, QuantileRegressor, Lasso, ElasticNet], (*_START, _SCORES, _STEPS)),
    **dict.fromkeys(
        [PoissonRegressor, GammaRegressor, TweedieRegressor],
        (*_START, _SCORES, _STEPS, Section({"loss": held_as("_fitted_loss", Part(_deviance))})),
    ),
    **dict.fromkeys([LassoCV, ElasticNetCV], (*_START, _SCORES, _STEPS, _ELASTIC_NET_TRIALS)),
    LogisticRegressionCV: (*_START, CLASSES, _SCORES, _LOGISTIC_TRIALS),
    RidgeCV: (*_START, _SCORES, _RIDGE_TRIALS),
    RidgeClassifier: (*_START, _SCORES, CLASSES, _STEPS, _RIDGE_CLASSIFIER),
    Ridge: (*_START, _SCORES, _STEPS, _LEAST_SQUARES),
    LinearRegression: (
        *_START,
        _SCORES,
        _STEPS,
        _LEAST_SQUARES,
        Section({"inference": held_as("_inference", optional(_INFERENCE))}, finish=_finish_inference),
    ),
    RecursiveLeastSquares: (*_START, _SCORES, _STREAM),
}
