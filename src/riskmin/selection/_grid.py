"""The automatic hyperparameter grid of a search.

Every range is in the data's own units: scaling the weights, the features or the target moves it with them. Values are
listed from the most regularised to the least, so that a tie goes to the simpler model.
"""

import math
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from riskmin._base.classes import class_weights, largest_nu
from riskmin._base.estimator import traits_of
from riskmin._base.kernel_choice import choose_kernel
from riskmin._base.l1_threshold import l1_threshold
from riskmin._base.validation import check_matrix, check_numbers, check_target, check_training_rows, encode_labels
from riskmin._fit.kernel_input import KernelInput
from riskmin._fit.local.backend import summarise
from riskmin._fit.local.data import TrainingData
from riskmin._fit.statistics import FeatureSpread, TargetScale, bulk_deviation, kernel_spread, quantiles
from riskmin._runtime.types import Array, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram import Gram, bind_for_training
from riskmin.bayes import GaussianBayesClassifier
from riskmin.erm import ERMClassifier, ERMRegressor, KernelRidge
from riskmin.erm._defaults import loss_in_units
from riskmin.kernels import Matern
from riskmin.kernels._geometry import distances
from riskmin.kernels._radial import has_one_width
from riskmin.linear_model import (
    ElasticNet,
    LinearRegression,
    LogisticRegression,
    QuantileRegressor,
    RecursiveLeastSquares,
    Ridge,
    RidgeClassifier,
)
from riskmin.linear_model._generalised import GeneralisedLinearModel
from riskmin.losses import Deviance, PiecewiseLoss, as_loss
from riskmin.selection._folds import Sample
from riskmin.selection._recommend import Task, recommendation
from riskmin.selection._runs import Candidate, is_kernel_model
from riskmin.selection._stages import final_of, last_step_rows, prepared, wrapped_rows
from riskmin.svm import SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from riskmin.tree import DecisionTreeClassifier, DecisionTreeRegressor, OptimalTreeClassifier, OptimalTreeRegressor

Grid = dict[str, list[Any]]

# The range of C times the total weight, for points a unit apart. Below it the model is nearly constant.
_MIN_COST = 2.0**6
_MAX_COST = 2.0**22
# The most rows whose pairwise distances or kernel values are measured.
_MAX_SAMPLED_ROWS = 400


def automatic_grid(
    estimator: Any, sample: Sample, *, needs_probabilities: bool = False, may_adapt: bool = True
) -> Grid:
    """A grid for the model inside any pipelines, table models and wrappers, chosen from the rows that reach it.

    Unless it `may_adapt`, a table model that would choose the adaptive kernel model gets the next choice.
    """
    sample = sample._replace(arguments=None, score_arguments=None)
    prefix, final = final_of(estimator)
    fixed: Grid = {}
    if prefix:
        stages = prepared(estimator, sample)
        model = stages.model
        sample = stages.sample
        if final is None:  # a table model's own choice could differ from fold to fold
            if traits_of(model).tunes_itself and not may_adapt:
                task: Task = "classification" if is_classifier(model) else "regression"
                model, _ = recommendation(sample.X, sample.y, sample.all_weights, task, may_adapt=False)
            fixed = {prefix.removesuffix("__"): [model]}
    elif isinstance(estimator, Pipeline):
        prefix, model, sample = last_step_rows(estimator, sample)
    elif wrapped := wrapped_rows(estimator, sample):
        prefix, model, sample = wrapped
        needs_probabilities = False  # A calibrator makes its own.
    else:
        if needs_probabilities and hasattr(estimator, "probability") and not hasattr(estimator, "predict_proba"):
            fixed = {"probability": [True]}
        return fixed | _model_grid(clone(estimator), sample.X, sample.y, sample.all_weights)
    inner_grid = automatic_grid(model, sample, needs_probabilities=needs_probabilities, may_adapt=may_adapt)
    return fixed | {prefix + name: values for name, values in inner_grid.items()}


def _model_grid(model: Any, X: Rows, y: Any, weights: Vector) -> Grid:
    if has_l1_term(model):
        return _l1_grid(model, X, y, weights)
    if is_kernel_model(model):
        return _kernel_model_grid(model, X, y, weights)
    if isinstance(model, DecisionTreeClassifier | DecisionTreeRegressor):
        n_rows = np.count_nonzero(weights)
        leaf_fractions = [fraction for fraction in _powers(2.0**-14, 2.0**-4, 2) if fraction * n_rows > 1.5]
        return {"min_samples_leaf": [*reversed(leaf_fractions), None], "max_depth": [2, 4, 8, None]}
    if isinstance(model, OptimalTreeClassifier | OptimalTreeRegressor):
        return {"max_depth": list(range(1, max(model.max_depth, 2) + 1))}
    if isinstance(model, GaussianBayesClassifier):
        unshared = ["diagonal", "full"] if model.n_components is None else []  # They have no discriminants.
        return {"covariance": ["shared-diagonal", "shared", *unshared], "shrinkage": [0.5, 0.1, 0.01, 0.0]}
    if isinstance(model, LinearRegression) or traits_of(model).tunes_itself:
        return {}
    linear_kinds = Ridge, RidgeClassifier, RecursiveLeastSquares, ElasticNet, GeneralisedLinearModel, LogisticRegression
    if isinstance(model, (*linear_kinds, LinearSVC, LinearSVR)):
        return _linear_model_grid(model, X, y, weights)
    raise ValueError(f"SearchCV chooses a grid only for riskmin's models, not {type(model).__name__}. Give param_grid.")


def has_l1_term(model: Any) -> bool:
    """Whether its automatic grid starts at a penalty that makes every coefficient 0."""
    if isinstance(model, LinearSVC):
        return model.penalty == "l1" and model.multi_class == "ovr"
    if isinstance(model, LogisticRegression):
        return model.penalty == "l1" or (model.penalty is not None and bool(model.l1_ratio))
    if isinstance(model, ElasticNet | ERMClassifier | ERMRegressor):
        return bool(model.l1_ratio)
    return isinstance(model, QuantileRegressor)


def _l1_grid(model: Any, X: Rows, y: Any, weights: Vector) -> Grid:
    """A regularisation path, from the least penalty that makes every coefficient 0."""
    name = traits_of(model).regularisation
    assert name is not None
    threshold = l1_threshold(model.set_params(**{name: 1.0}), X, y, weights) or 1.0
    weakest = _weakest_l1_strength(model, threshold, _feature_variances(model, X, weights), weights)
    strengths = np.geomspace(threshold, weakest, 8 if isinstance(model, QuantileRegressor) else 20)
    if name == "C":
        return {"C": (1 / strengths).tolist()}
    return {"alpha": [*strengths.tolist(), 0.0] if isinstance(model, QuantileRegressor) else strengths.tolist()}


def _weakest_l1_strength(model: Any, threshold: float, variances: Vector, weights: Vector) -> float:
    """The alpha, or 1 / C, at which neither term of the penalty holds the features back much."""
    n_rows = np.count_nonzero(weights)
    if len(variances) < n_rows:
        # A feature in small units needs a weaker penalty than the others before it can enter.
        variance = float(np.quantile(variances, 0.1))
        weakest = threshold * 2.0**-11 * math.sqrt(variance / variances.max())
    else:
        # With more features than rows, a regression with a weaker penalty only interpolates, and does that slowly.
        variance = float(variances.sum()) / n_rows
        weakest = threshold * 2.0 ** (-14 if is_classifier(model) else -10)
    l1_ratio = getattr(model, "l1_ratio", None) or 1.0
    if l1_ratio == 1:
        return weakest
    curvature = variance if isinstance(model, ElasticNet) else variance * float(weights.sum())
    return min(weakest, 2.0**-7 * curvature / (1 - l1_ratio))


def _feature_variances(model: Any, X: Rows, weights: Vector) -> Vector:
    """The variances of the features that vary."""
    rows = np.flatnonzero(weights)
    variances = FeatureSpread.of(check_matrix(model, X, reset=True), rows, weights[rows]).variances
    return variances[variances > 0] if variances.any() else np.ones(1)


def _linear_model_grid(model: Any, X: Rows, y: Any, weights: Vector) -> Grid:
    total_weight = float(weights.sum())
    variances = _feature_variances(model, X, weights)
    # The strongest penalty must hold back all features together, and the weakest must leave the smaller ones free.
    total_variance = float(variances.sum())
    small_variance = float(np.quantile(variances, 0.1))

    has_mean_loss = isinstance(model, ElasticNet | GeneralisedLinearModel)
    if has_mean_loss or isinstance(model, Ridge | RidgeClassifier | RecursiveLeastSquares):
        unit = 1.0 if has_mean_loss else total_weight
        if isinstance(model, GeneralisedLinearModel):
            loss = model._loss()
            mean = float(np.average(np.abs(check_numbers(check_target(model, y, len(weights)))), weights=weights))
            unit = (mean or 1.0) ** ((2 if loss.link == "log" else 0) - loss.power)  # This is the loss's curvature.
        alphas = _powers(unit * small_variance * 2.0**-16, unit * total_variance * 16, max_values=24)
        return {"alpha": alphas[::-1]}

    low = _MIN_COST / 16 / total_variance
    high = max(_MAX_COST / total_variance, 2.0**12 / small_variance)
    if not isinstance(model, LinearSVR):
        costs = _powers(low / total_weight, high / total_weight, max_values=12)
        if traits_of(model).regularisation == "alpha":
            return {"alpha": [1 / cost for cost in costs]}
        return {"C": costs}

    scale = _target_scale(model, y, weights)
    unit = _unit_of_cost(model.loss, scale) / total_weight
    grid = {"C": _powers(low * unit, high * unit, max_values=12)}
    if isinstance(model.loss, str):
        grid["epsilon"] = _epsilons(scale)
    return grid


def _kernel_model_grid(model: Any, X: Rows, y: Any, weights: Vector) -> Grid:
    grid, spread = _kernel_grid(model, X, weights)
    if isinstance(model, NuSVC):
        largest = _largest_nu(model, y, weights)
        return {"nu": [largest * fraction for fraction in (0.8, 0.4, 0.2, 0.1, 0.05)], **grid}
    if isinstance(model, OneClassSVM):
        return {"nu": [0.4, 0.2, 0.1, 0.05, 0.01], **grid}

    unit = 1 / spread / float(weights.sum())
    if isinstance(model, KernelRidge):  # alpha = 1 / 2C
        alphas = _powers(0.5 / _MAX_COST / unit / 4, 0.5 / _MIN_COST / unit * 16)
        return {"alpha": alphas[::-1], **grid}
    if not is_classifier(model):
        scale = _target_scale(model, y, weights)
        loss = loss_in_units(getattr(model, "loss", "absolute"), lambda: TargetScale(scale, scale))
        unit *= _unit_of_cost(loss, scale)
        unit /= 4  # a regression's rows all stay near the fit, which makes a large C far slower
        if isinstance(model, SVR):
            grid["epsilon"] = _epsilons(scale)
        elif isinstance(model, NuSVR):
            grid["nu"] = [0.8, 0.5, 0.2]
        elif hasattr(loss, "epsilon"):
            grid["loss__epsilon"] = _epsilons(scale)
    return {"C": _powers(_MIN_COST * unit, _MAX_COST * unit), **grid}


def _kernel_grid(model: Any, X: Rows, weights: Vector) -> tuple[Grid, float]:
    """The grid of the kernel's bandwidth, and the squared scale of the rows in the kernel's feature space.

    A radial kernel's scale is 1 at any bandwidth. Other kernels keep their parameters, and their scale is measured.
    """
    X = check_training_rows(model, X)
    data = TrainingData(X=X, y=np.zeros(len(weights)), weights=weights, kernel_input=KernelInput.of(model.kernel))
    unique = data.unique
    kernel = choose_kernel(model, summarise(data))
    stride = math.ceil(len(unique.weights) / _MAX_SAMPLED_ROWS)
    rows = unique.first_rows[::stride].copy()
    row_weights = unique.weights[::stride]

    if not has_one_width(kernel):
        workers = Workers()
        gram = Gram(bind_for_training(kernel, X, rows, workers, store_matrix=False), np.arange(len(rows)), workers)
        return {}, kernel_spread(gram, row_weights) or 1.0
    gammas = _gammas(X[rows], row_weights, kernel._power)
    if isinstance(kernel, Matern):
        return {"kernel__length_scale": [math.sqrt(0.5 / gamma) for gamma in gammas]}, 1.0
    key = "gamma" if isinstance(model.kernel, str) else "kernel__gamma"
    return {key: gammas}, 1.0


def _gammas(points: Rows, weights: Vector, power: int) -> list[float]:
    """Values of gamma, from a kernel nearly linear over all rows to one that reaches a row's nearest hundredth."""
    pairwise = distances(points, points, power)
    np.fill_diagonal(pairwise, 0.0)
    is_distinct = pairwise > 0
    if not is_distinct.any():
        return [1.0]
    relative_weights = weights / weights.max()
    pair_weights = np.outer(relative_weights, relative_weights)
    near, median = quantiles(pairwise[is_distinct], pair_weights[is_distinct], [0.01, 0.5])
    if not 1e-300 < near <= median < 1e300:
        raise ValueError("The distances between rows are outside the range of float64. Scale the features.")
    return _powers(1 / 64 / median, max(2 / near, 8 / median), max_values=8)


def _powers(low: float, high: float, factor: int = 4, *, max_values: int = 16) -> list[float]:
    """Powers of 2 from about `low` to about `high`, `factor` apart, or further if there would be too many."""
    if not 0 < low <= high < math.inf:
        raise ValueError("The features, the target or the weights are too large or small to choose a grid. Scale them.")
    first_exponent = round(math.log2(low))
    n_octaves = math.log2(high) - math.log2(low)
    step = max(int(math.log2(factor)), math.ceil(n_octaves / (max_values - 1)))
    return [2.0 ** (first_exponent + step * index) for index in range(round(n_octaves / step) + 1)]


def _epsilons(scale: float) -> list[float]:
    """Half-widths of the insensitive tube, for a target of this scale."""
    return _powers(scale / 32, scale / 2)[::-1]


def _target_scale(model: Any, y: Any, weights: Vector) -> float:
    values = check_numbers(check_target(model, y, len(weights)))
    return bulk_deviation(values[weights > 0], weights[weights > 0]) or 1.0


def _unit_of_cost(loss: Any, scale: float) -> float:
    """The natural unit of C: a residual of size `scale`, divided by the loss's slope there.

    That is 1 for a squared loss, and in proportion to `scale` for a loss with kinks.
    """
    loss = as_loss(loss)
    if isinstance(loss, Deviance):
        return float(scale ** (loss.power - 2))
    if not isinstance(loss, PiecewiseLoss):
        return 1.0
    terms = loss._dual_terms(np.ones(1), np.ones(1))
    slope_range = float(terms.upper[0] - terms.lower[0])
    return max(2 * scale / slope_range, 1.0 if terms.smoothing else 0.0)


def _largest_nu(model: NuSVC, y: Any, weights: Vector) -> float:
    """The largest nu that is feasible for every pair of classes."""
    classes, labels = encode_labels(check_target(model, y, len(weights)))
    totals: Array = np.bincount(labels, weights)
    return largest_nu(totals * class_weights(model.class_weight, classes, totals))[0]


def grid_edges(
    grid: list[Candidate], candidates: list[Candidate], scores: Vector, best_index: int, margin: float = 0.0
) -> list[str]:
    """A clause for each parameter whose best value suggests that the grid ends too soon.

    Such a value is an end of three or more numbers in the `grid`, and beats every other value by more than `margin`.
    `scores` are those of the `candidates`, which may be only some of the grid.
    """
    clauses = []
    for key, best_value in candidates[best_index].items():
        values = [point[key] for point in grid if key in point]
        numbers = sorted({value for value in values if _is_number(value)})
        if not _is_number(best_value) or len(numbers) < 3 or best_value not in (numbers[0], numbers[-1]):
            continue
        is_least = best_value == numbers[0]
        is_matched = any(
            candidate.get(key) != best_value and score >= scores[best_index] - margin
            for candidate, score in zip(candidates, scores, strict=True)
        )
        if is_matched or _is_natural_limit(key.rpartition("__")[2], best_value, values, is_least=is_least):
            continue
        clauses.append(f"{key}={best_value:g} is the {'least' if is_least else 'greatest'} value tried")
    return clauses


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | np.bool_)


def _is_natural_limit(name: str, value: Any, values: list[Any], *, is_least: bool) -> bool:
    """Whether a parameter has no value beyond this end, or the grid has that already as None."""
    if value in (0, math.inf) or name == "random_state":
        return True
    has_none = any(other is None for other in values)
    none_is_least = name.startswith("min_")
    if is_least:
        return (value == 1 and name in ("max_depth", "degree", "min_samples_leaf")) or (has_none and none_is_least)
    return (value == 1 and name in ("nu", "shrinkage", "forgetting")) or (has_none and not none_is_least)
