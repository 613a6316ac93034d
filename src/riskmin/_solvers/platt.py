"""Platt scaling: the rising sigmoid that best turns scores into probabilities, by Newton's method."""

import math
from typing import NamedTuple

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.types import Vector

# The slope of a sigmoid, for scores of unit spread, when held-out scores say nothing or point the wrong way.
_LEAST_SLOPE = 1e-2
# The margin is at 1, so scores that differ by less than this do so by rounding.
_LEAST_SPREAD = 1e-13


class _StandardisedScores(NamedTuple):
    """Scores that are standardised as (score - centre) * scale, and each class's smoothed target."""

    scores: Vector
    y: Vector
    weights: Vector
    total_weight: float
    centre: float
    scale: float
    positive_target: float
    negative_target: float


class _Quadratic(NamedTuple):
    """The cross-entropy at a slope and an offset, with its gradient and its Hessian."""

    loss: float
    grad_slope: float
    grad_offset: float
    hess_slope: float
    hess_mixed: float
    hess_offset: float


@jit
def fit_sigmoid(scores: Vector, y: Vector, weights: Vector) -> tuple[float, float]:
    """Return the slope and offset of P(y = +1) = expit(slope * score + offset), for Platt's smoothed targets."""
    positive_weight = negative_weight = 0.0
    n_positive = 0
    for i in range(len(y)):
        positive_weight += weights[i] if y[i] > 0 else 0.0
        negative_weight += 0.0 if y[i] > 0 else weights[i]
        n_positive += y[i] > 0
    total_weight = positive_weight + negative_weight
    # Each point is at least one observation, so weights that sum to 1 do not drown in the smoothing.
    positive_target = 1 - 1 / (max(positive_weight, n_positive) + 2)
    negative_target = 1 / (max(negative_weight, len(y) - n_positive) + 2)

    centre = variance = 0.0
    for i in range(len(y)):
        centre += weights[i] / total_weight * scores[i]
    for i in range(len(y)):
        variance += weights[i] / total_weight * (scores[i] - centre) * (scores[i] - centre)
    has_spread = math.sqrt(variance) > _LEAST_SPREAD
    spread = math.sqrt(variance) if has_spread else 1.0
    scale = 1 / spread if has_spread else 0.0
    sample = _StandardisedScores(scores, y, weights, total_weight, centre, scale, positive_target, negative_target)

    slope, offset = _minimise(sample, 0.0, True)
    if slope < _LEAST_SLOPE:
        slope, offset = _minimise(sample, _LEAST_SLOPE, False)
    return slope / spread, offset - slope * centre / spread


@helper
def _minimise(sample: _StandardisedScores, slope: float, is_slope_free: bool) -> tuple[float, float]:
    offset = 0.0
    current = _evaluate(sample, slope, offset)
    for _ in range(100):
        mixed = current.hess_mixed if is_slope_free else 0.0
        grad_slope = current.grad_slope if is_slope_free else 0.0
        determinant = current.hess_slope * current.hess_offset - mixed * mixed
        slope_step = (current.hess_offset * grad_slope - mixed * current.grad_offset) / determinant
        offset_step = (current.hess_slope * current.grad_offset - mixed * grad_slope) / determinant
        # The loss is too flat to judge a step this short.
        if not grad_slope * slope_step + current.grad_offset * offset_step >= 1e-13 * current.loss:
            return slope - slope_step, offset - offset_step
        trial = _evaluate(sample, slope - slope_step, offset - offset_step)
        while trial.loss > current.loss and max(abs(slope_step), abs(offset_step)) > 1e-12:
            slope_step /= 2
            offset_step /= 2
            trial = _evaluate(sample, slope - slope_step, offset - offset_step)
        slope -= slope_step
        offset -= offset_step
        current = trial
    return slope, offset


@helper
def _evaluate(sample: _StandardisedScores, slope: float, offset: float) -> _Quadratic:
    loss = grad_slope = grad_offset = hess_mixed = 0.0
    hess_slope = hess_offset = 1e-14
    for i in range(len(sample.y)):
        share = sample.weights[i] / sample.total_weight
        target = sample.positive_target if sample.y[i] > 0 else sample.negative_target
        score = (sample.scores[i] - sample.centre) * sample.scale
        logit = slope * score + offset
        odds = math.exp(-abs(logit))
        larger_proba = 1 / (1 + odds)
        error = share * ((larger_proba if logit > 0 else odds * larger_proba) - target)
        curvature = share * odds * larger_proba * larger_proba
        loss += share * (max(logit, 0.0) - target * logit + math.log1p(odds))
        grad_slope += error * score
        grad_offset += error
        hess_slope += curvature * score * score
        hess_mixed += curvature * score
        hess_offset += curvature
    return _Quadratic(loss, grad_slope, grad_offset, hess_slope, hess_mixed, hess_offset)
