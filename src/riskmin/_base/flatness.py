"""Noticing a fit that is nearly constant only because of the units of y, the weights or the features.

A fit with a ridge penalty is f = sum beta_i k(., x_i), where |beta_i| is C times the row's weight times the loss's
slope. So one row moves the scores by about |beta_i| times the rows' variance in the kernel's space. Where that
influence is small beside the targets, and the rows are too few to make up for it, a sample of them is scored. A flat
fit whose scores still follow y was held back by its penalty. Any other is the right answer to noise.

A small C alone draws no warning: it is the user's own wish for a flatter model, or one end of a search.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from riskmin._fit.backend import Backend, RowSample
from riskmin._fit.plan import Features, Plan
from riskmin._fit.predictors import KernelPredictor, LinearPredictor
from riskmin._fit.statistics import (
    DRAWS_FOR_VARIANCE,
    FeatureSpread,
    bulk_deviation,
    deviation,
    kernel_variance,
    quantiles,
    weighted_sample,
)
from riskmin._runtime.rows import take
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._runtime.warnings import advise, is_muted
from riskmin._spaces.gram import bind
from riskmin.kernels import Linear
from riskmin.losses import Deviance, Logistic, PiecewiseLoss

# The draws of rows that are scored.
_DRAWS = 1000
# A row may have a score for each pair of classes.
_MOST_SCORES = 2 * 10**7
# A small influence, share of y's variation, or share of a class that is found.
_SMALL = 0.1
# Where the rows' influences sum to this much, it is not the penalty that keeps a fit flat.
_AMPLE_FOR_REGRESSION = 100
_AMPLE_FOR_CLASSES = 20
# The F statistic above which scores follow y by more than chance.
_SIGNIFICANT = 12
_STANDARDISE = "Standardise y, for example with TransformedTargetRegressor"


class _FittedRows(NamedTuple):
    """Rows that stand for the `n_rows` of the fit. Their weights include those of the classes."""

    y: Array
    weights: Vector
    n_rows: int
    #: The rows' variance in the kernel's space.
    variance: float
    #: Gives the model's scores of some of the rows.
    scores: Callable[[Indices], Matrix]

    @property
    def mean_weight(self) -> float:
        return float(self.weights.sum() / self.n_rows)


def check_flatness(model: Any, plan: Plan, predictor: LinearPredictor | KernelPredictor, backend: Backend) -> None:
    """Warn if a converged fit is flat because its C is too small for the units of the data."""
    if is_muted() or not plan.penalty.is_smooth or plan.penalty.is_zero or isinstance(plan.loss, Deviance):
        return
    sample = backend.sample()
    if sample is None:
        return
    weights = sample.weights
    n_rows = backend.summary().n_rows
    if plan.class_weights is not None:
        weights = weights * plan.class_weights.factors[sample.y]
        n_rows = round(n_rows * np.count_nonzero(weights) / np.count_nonzero(sample.weights))

    def scores(rows: Indices) -> Matrix:
        with model._workers() as workers:
            return np.concatenate([*predictor.batches(take(sample.X, rows), workers)])

    data = _FittedRows(sample.y, weights, n_rows, _variance(plan, sample, weights), scores)
    if plan.class_weights is None:
        _check_regressor(model, plan, data)
    else:
        _check_classifier(model, plan, data)


def _variance(plan: Plan, sample: RowSample, weights: Vector) -> float:
    if sample.variance is not None:
        return sample.variance
    rows, shares = weighted_sample(weights, DRAWS_FOR_VARIANCE)
    if isinstance(plan.space, Features) or type(plan.space.kernel) is Linear:
        return float(FeatureSpread.of(sample.X, rows, shares).variances.sum())
    return kernel_variance(bind(plan.space.kernel, sample.X, rows), shares)


def _check_regressor(model: Any, plan: Plan, data: _FittedRows) -> None:
    """Warn if the fitted values hardly vary. The cause may also be an epsilon that is too large."""
    assert isinstance(plan.loss, PiecewiseLoss)
    rows, shares = weighted_sample(data.weights, _DRAWS)
    residuals = _clipped_residuals(data.y[rows], shares)
    spread = deviation(residuals, shares)
    if not spread:
        return
    ones = np.ones(len(rows))
    terms = plan.loss._dual_terms(residuals, ones)
    slope = float(shares @ np.abs(terms._replace(epsilon=0.0).maximiser(residuals, ones)))
    relative_cost = max(plan.C, min(spread, 1.0)) * slope / spread
    influence = relative_cost * data.mean_weight * data.variance
    total_influence = influence * data.n_rows
    is_within_tube = terms.epsilon > spread
    if not (is_within_tube or (0 < influence < _SMALL and total_influence < _AMPLE_FOR_REGRESSION)):
        return

    scores = data.scores(rows)[:, 0]
    fitted_spread = bulk_deviation(scores, shares)
    if fitted_spread >= _SMALL * spread:
        return
    symptom = f"y varies by about {spread:.3g}, and the fitted values by only {fitted_spread:.3g}"
    if is_within_tube:
        cause = f"epsilon={terms.epsilon:g} is far too large for the scale of y"
        _warn(model, symptom, f"{cause}. {_STANDARDISE}, or lower epsilon.")
    elif total_influence < _SMALL or _is_significant(_correlation(scores, residuals, shares) ** 2, len(rows), 1):
        remedy = _remedy(model, plan.C, data)
        if relative_cost < min(data.mean_weight, data.variance):
            remedy = f"C={plan.C:g} is far too small for the scale of y. {_STANDARDISE}, or raise C."
        _warn(model, symptom, remedy)


def _check_classifier(model: Any, plan: Plan, data: _FittedRows) -> None:
    """Warn if half of the classes are missed, or if all rows look alike."""
    n_classes = int(np.count_nonzero(np.bincount(data.y, data.weights)))
    influence = max(plan.C, 1.0) * data.mean_weight * data.variance
    total_influence = influence * data.n_rows * 2 / n_classes  # that of the rows of two classes
    if n_classes < 2 or not (0 < influence < _SMALL and total_influence < _AMPLE_FOR_CLASSES):
        return

    rows, shares = weighted_sample(data.weights, min(_DRAWS, _MOST_SCORES // n_classes**2 + 2))
    scores = data.scores(rows)
    labels = data.y[rows]
    class_shares = np.bincount(labels, shares)
    found_shares = np.bincount(labels, np.where(model._winners(scores) == labels, shares, 0.0))
    n_missed = np.count_nonzero(found_shares < _SMALL * class_shares)
    if 2 * n_missed >= np.count_nonzero(class_shares):
        missed = "one of the classes" if n_classes == 2 else "half of the classes or more"
        symptom = f"it hardly ever predicts {missed}"
    elif type(plan.loss) is Logistic and np.ptp(scores, axis=0).max() < _SMALL:
        symptom = "it gives every row nearly the same probabilities"
    else:
        return
    explained = _share_between_classes(scores, labels, shares)
    if total_influence < _SMALL or _is_significant(explained, len(rows), n_classes - 1):
        _warn(model, symptom, _remedy(model, plan.C, data))


def _clipped_residuals(y: Vector, shares: Vector) -> Vector:
    """y less its median, with outliers moved inwards: a robust fit is right to ignore them."""
    residuals = y - quantiles(y, shares, [0.5])
    differs = residuals != 0
    if not differs.any():
        return residuals
    limit = 3 * quantiles(np.abs(residuals[differs]), shares[differs], [0.75])[0]
    return residuals.clip(-limit, limit)


def _correlation(scores: Vector, y: Vector, shares: Vector) -> float:
    first, second = ((values - shares @ values) / (deviation(values, shares) or 1.0) for values in (scores, y))
    return float(shares @ (first * second))


def _share_between_classes(scores: Matrix, labels: Indices, shares: Vector) -> float:
    """The share of the scores' variance that lies between the classes' means."""
    centred = scores - shares @ scores
    between = 0.0
    for label in np.unique(labels):
        own = labels == label
        between += float(((shares[own] @ centred[own]) ** 2).sum() / shares[own].sum())
    return between / (float((shares @ centred**2).sum()) or 1.0)


def _is_significant(explained: float, n_rows: int, n_parameters: int) -> bool:
    """Whether so many parameters explain this share of the variance by more than chance, by an F test."""
    return explained * (n_rows - n_parameters - 1) > _SIGNIFICANT * n_parameters * (1 - explained)


def _remedy(model: Any, C: float, data: _FittedRows) -> str:
    """The advice for the smaller of the weights and the features."""
    if data.mean_weight < data.variance:
        return (
            f"The weights multiply C, and their mean is only {data.mean_weight:.3g}. Rescale sample_weight and "
            "class_weight to a mean of 1, or raise C."
        )
    gamma = " or gamma" if hasattr(getattr(model, "kernel_", None), "gamma") else ""
    return f"The rows differ too little for C={C:g}. Scale the features, as with StandardScaler, or raise C{gamma}."


def _warn(model: Any, symptom: str, remedy: str) -> None:
    advise(f"The fit of {model._name} is flat, or nearly constant: {symptom}. {remedy}")
