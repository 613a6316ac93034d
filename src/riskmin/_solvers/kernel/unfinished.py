"""The model to return from a solve that did not finish.

The dual objective rises at every step, but the primal one need not fall: an early f can overshoot so far that a
constant is better. So f is scaled down while that lowers the primal objective, which is convex in the factor.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from riskmin._problem import KernelProblem
from riskmin._runtime.jit import helper
from riskmin._runtime.types import Vector
from riskmin._runtime.vectors import dot
from riskmin._solvers.kernel.expansion import BoundExpansion
from riskmin._solvers.kernel.program import Box
from riskmin._spaces.gram import PairGram, scale_coefficients, update_scores
from riskmin.losses import PiecewiseLoss
from riskmin.losses._dual import DualTerms

Offsets = TypeVar("Offsets")

# The factor is halved while that gains this share of the constant's objective.
_MIN_GAIN = 1e-3


def scale_down(expansion: BoundExpansion, scores: Vector, rounding: float) -> BoundExpansion:
    """Return the best of f, its halves and a constant, each with its best intercept. f has these `scores`."""
    problem = expansion.problem
    if not np.isfinite(problem.cost).all():  # no constant satisfies hard constraints
        return expansion
    assert isinstance(problem.loss, PiecewiseLoss)
    terms = problem.terms

    def least_loss(factor: float) -> tuple[float, float]:
        return _least_loss(terms, problem.y - factor * scores)

    hidden_loss = rounding * float(np.hypot.reduce(np.maximum(terms.upper, -terms.lower)))
    factor, intercept = _halve_while_better(least_loss, float(expansion.coefficients @ scores), hidden_loss)
    return replace(expansion, coefficients=rescale(problem, expansion.coefficients, factor), intercept=intercept)


def rescale(problem: KernelProblem, coefficients: Vector, factor: float) -> Vector:
    """Return the coefficients times the factor. The scores that the problem's Gram knows follow them."""
    scaled = factor * coefficients + 0.0  # adding 0 turns -0.0 into 0.0
    problem.space.rescale(factor, coefficients, scaled)
    return scaled


def best_tube(
    y: Vector, cost: Vector, l1_norm: float, coefficients: Vector, scores: Vector, rounding: float
) -> tuple[float, float, float]:
    """The best factor on f, and the tube's top and bottom, for nu-SVR, in which a unit of epsilon costs `l1_norm`."""
    above = DualTerms(np.zeros(len(y)), cost)

    def least_loss(factor: float) -> tuple[float, tuple[float, float]]:
        residual = y - factor * scores
        top = above.best_offset(residual, cost, l1_norm / 2)
        bottom = -above.best_offset(-residual, cost, l1_norm / 2)
        loss = cost @ np.abs(residual - residual.clip(bottom, top)) + l1_norm * (top - bottom) / 2
        return float(loss), (float(top), float(bottom))

    hidden_loss = rounding * float(np.hypot.reduce(cost))
    factor, (top, bottom) = _halve_while_better(least_loss, float(coefficients @ scores), hidden_loss)
    return factor, top, bottom


def _halve_while_better(
    least_loss: Callable[[float], tuple[float, Offsets]], squared_norm: float, hidden_loss: float
) -> tuple[float, Offsets]:
    """The factor on f, and the offsets that `least_loss(factor)` gives with it.

    `hidden_loss` is what rounding may hide, and is charged to f. The rows' errors add like a random walk.
    """
    constant_loss, constant_offsets = least_loss(0.0)
    loss, offsets = least_loss(1.0)
    best = loss + squared_norm / 2 + hidden_loss
    factor = 1.0
    while True:
        loss, trial_offsets = least_loss(factor / 2)
        objective = loss + factor**2 * squared_norm / 8 + factor * hidden_loss / 2
        if not objective < best - _MIN_GAIN * constant_loss:
            return (factor, offsets) if best < constant_loss else (0.0, constant_offsets)
        best = objective
        offsets = trial_offsets
        factor /= 2


def _least_loss(terms: DualTerms, residual: Vector) -> tuple[float, float]:
    """The least loss that an intercept gives, and that intercept: a weighted median of the loss's kinks.

    Where the loss is flat between two kinks, the intercept is their midpoint.
    """
    kinks = np.hstack([residual - terms.epsilon, residual + terms.epsilon]) if terms.epsilon else residual
    jumps = np.hstack([terms.upper, -terms.lower]) if terms.epsilon else terms.upper - terms.lower
    order = np.argsort(kinks)
    slopes = jumps[order].cumsum()[:-1] - terms.upper.sum()
    first = order[np.count_nonzero(slopes < 0)]
    last = order[np.count_nonzero(slopes <= 0)]
    intercept = float(kinks[first] / 2 + kinks[last] / 2)
    return float(terms.value(residual - intercept, terms.upper).sum()), intercept


@helper
def scale_down_pair(gram: PairGram, box: Box, y: Vector, beta: Vector) -> float:
    """`scale_down` for compiled code, on a hinge problem. It scales `beta` in place, and returns the intercept."""
    update_scores(gram, beta)
    scores = gram.scores
    squared_norm = dot(beta, scores, 0, len(beta))
    positive_cost = negative_cost = 0.0
    for i in range(len(y)):
        positive_cost += box.upper[i]
        negative_cost -= box.lower[i]
    constant_loss = 2 * min(positive_cost, negative_cost)

    best = np.inf
    factor = 2.0
    intercept = 0.0
    while True:
        loss, trial_intercept = _least_hinge_loss(box, y, scores, factor / 2)
        objective = loss + factor**2 * squared_norm / 8
        if not objective < best - _MIN_GAIN * constant_loss:
            break
        best = objective
        intercept = trial_intercept
        factor /= 2
    if not best < constant_loss:
        factor = 0.0
        intercept = np.sign(positive_cost - negative_cost)
    scale_coefficients(gram, beta, factor)
    return intercept


@helper
def _least_hinge_loss(box: Box, y: Vector, scores: Vector, factor: float) -> tuple[float, float]:
    """`_least_loss` for a multiple of the scores, by bisection, as compiled code has no room to sort."""
    low = np.inf
    high = -np.inf
    for i in range(len(y)):
        low = min(low, y[i] - factor * scores[i])
        high = max(high, y[i] - factor * scores[i])
    loss = intercept = 0.0
    for _ in range(16):
        intercept = (low + high) / 2
        loss = descent = 0.0
        for i in range(len(y)):
            error = y[i] - factor * scores[i] - intercept
            slope = box.upper[i] if error > 0 else box.lower[i]
            descent += slope
            loss += slope * error
        low = intercept if descent > 0 else low
        high = high if descent > 0 else intercept
    return loss, intercept
