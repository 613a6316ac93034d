"""The semismooth Newton method, for a piecewise quadratic loss with a continuous slope and a ridge penalty.

Row i has the dual  beta_i = clip(curvature_i excess(t_i), lower_i, upper_i),  where t_i is its residual and `excess` is
the part outside the tube. Only the *active* rows, whose beta is strictly between its bounds, add to the Hessian. The
objective is quadratic while the active set stays the same, so the method ends in finitely many steps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import fill, fma, if_greater, load, maximum, total, width
from riskmin._runtime.types import Mask, Vector
from riskmin._solvers.linear.newton_step import hessian_solver, line_search, max_factor_order
from riskmin._solvers.solution import Limits
from riskmin._spaces.design import Design
from riskmin.losses._dual import DualTerms


class StepReport(NamedTuple):
    #: The squared Newton decrement: twice what the quadratic model predicted that the step would gain.
    decrement: float
    length: float
    #: Whether the step went to the minimum of a quadratic piece, as far as rounding allows, and stayed on that piece.
    is_settled: bool


@dataclass
class SemismoothNewton:
    """The state of the method. Each step updates `w`, `residual`, `duals` and `is_active` together."""

    design: Design
    l2_weights: Vector
    curvature: Vector
    terms: DualTerms
    w: Vector
    residual: Vector

    _max_length = np.inf

    def __post_init__(self) -> None:
        n_rows = len(self.residual)
        self.duals = np.empty(n_rows)
        self.is_active = np.empty(n_rows, np.bool_)
        self._last_decrement = np.inf
        self._row_terms = (self.curvature, self.terms.lower, self.terms.upper, self.terms.epsilon)
        # A step of length 0 fills in the duals.
        _update_rows(self.residual, self.residual, 0.0, *self._row_terms, self.duals, self.is_active)

    def step(self, damping: Vector, forcing: float, limits: Limits) -> StepReport:
        """Take one step, whose direction has the tolerance `forcing`. `damping` keeps the Hessian invertible."""
        self.design.workers.checkpoint()
        neg_gradient = self._neg_gradient()
        direction = self._direction(neg_gradient, damping, forcing, limits)
        return self.step_along(direction, float(neg_gradient @ direction))

    def step_along(self, direction: Vector, decrement: float, known_change: Vector | None = None) -> StepReport:
        """Take a step in a direction whose slope is -`decrement`. The change in the scores along it may be known."""
        if not 0 < decrement < np.inf:
            return StepReport(decrement=0.0, length=1.0, is_settled=True)
        score_change = self.design.times(direction) if known_change is None else known_change
        penalty_curvature = float((self.l2_weights * direction) @ direction)

        def derivatives(length: float) -> tuple[float, float]:
            slope_change, curvature = _along_line(self.residual, score_change, length, *self._row_terms, self.duals)
            return decrement - slope_change - length * penalty_curvature, curvature + penalty_curvature

        if decrement <= 1e-18 * (self.duals @ (self.duals / self.curvature)):
            # A line search would only follow rounding error along any flat direction. Take the whole step or none.
            neg_slope, _ = derivatives(1.0)
            self._move(direction, score_change, 1.0 if neg_slope > -decrement else 0.0)
            return StepReport(decrement, length=1.0, is_settled=True)

        length = line_search(derivatives, decrement, self._max_length)
        was_active = self.is_active.copy()
        self._move(direction, score_change, length)
        # On one quadratic, only rounding error makes Newton's steps overshoot and get nowhere.
        is_noise = length < 1 and decrement > self._last_decrement / 2
        self._last_decrement = decrement
        return StepReport(decrement, length, (length == 1 or is_noise) and np.array_equal(was_active, self.is_active))

    def _neg_gradient(self) -> Vector:
        return self.design.transposed_times(self.duals) - self.l2_weights * self.w

    def _move(self, direction: Vector, score_change: Vector, length: float) -> None:
        self.w = self.w + length * direction
        _update_rows(self.residual, score_change, length, *self._row_terms, self.duals, self.is_active)

    def _diagonal(self, damping: Vector) -> Vector:
        """The diagonal that is added to the loss's Hessian."""
        # Beside a penalty, only the intercept can be undetermined, and one active row settles it.
        if self.l2_weights.any() and self.is_active.any():
            return self.l2_weights
        return self.l2_weights + damping

    def _direction(self, neg_gradient: Vector, damping: Vector, forcing: float, limits: Limits) -> Vector:
        rows = np.flatnonzero(self.is_active)
        active = self.design if len(rows) == len(self.residual) else self.design.take(rows)
        max_order = max_factor_order(self.design, self.l2_weights)
        solve = hessian_solver(active, self.curvature[rows], self._diagonal(damping), max_order, forcing, limits)
        return solve(neg_gradient)


@helper
def _row_dual(residual: float, curvature: float, lower: float, upper: float, epsilon: float) -> tuple[float, bool]:
    """One row's dual, and whether the row is active."""
    unclipped = curvature * (residual - min(max(residual, -epsilon), epsilon))
    is_active = (lower < unclipped) & (unclipped < upper) & (abs(residual) >= epsilon)
    return min(max(unclipped, lower), upper), is_active


@jit
def _update_rows(
    residual: Vector,
    score_change: Vector,
    length: float,
    curvature: Vector,
    lower: Vector,
    upper: Vector,
    epsilon: float,
    duals: Vector,
    is_active: Mask,
) -> None:
    for i in range(len(residual)):
        residual[i] -= length * score_change[i]
        duals[i], is_active[i] = _row_dual(residual[i], curvature[i], lower[i], upper[i], epsilon)


@jit
def _along_line(
    residual: Vector,
    score_change: Vector,
    length: float,
    curvature: Vector,
    lower: Vector,
    upper: Vector,
    epsilon: float,
    duals: Vector,
) -> tuple[float, float]:
    """The rise in the loss's slope over a step of this length, and its second derivative at the end.

    No term of either sum is negative, so neither cancels. The first loop is the second one in SIMD form.
    """
    n_rows = len(residual)
    n_lanes = width(residual, 1)
    n_vectorised = n_rows - n_rows % n_lanes
    slope_lanes = fill(residual, 0.0, 1)
    second_lanes = fill(residual, 0.0, 1)
    for i in range(0, n_vectorised, n_lanes):
        z = load(score_change, i, 1)
        k = load(curvature, i, 1)
        low, high = load(lower, i, 1), load(upper, i, 1)
        t = load(residual, i, 1) - length * z
        unclipped = k * if_greater(t, epsilon, t - epsilon, if_greater(-epsilon, t, t + epsilon, 0.0))
        dual = maximum(if_greater(unclipped, high, high, unclipped), low)
        slope_lanes = fma(load(duals, i, 1) - dual, z, slope_lanes)
        outside_tube = if_greater(epsilon, maximum(t, 0.0 - t), 0.0, k * z * z)
        second_lanes = second_lanes + if_greater(unclipped, low, if_greater(high, unclipped, outside_tube, 0.0), 0.0)

    slope_change = total(slope_lanes)
    second = total(second_lanes)
    for i in range(n_vectorised, n_rows):
        moved = residual[i] - length * score_change[i]
        new_dual, is_active = _row_dual(moved, curvature[i], lower[i], upper[i], epsilon)
        slope_change += (duals[i] - new_dual) * score_change[i]
        second += is_active * curvature[i] * score_change[i] * score_change[i]
    return slope_change, second
