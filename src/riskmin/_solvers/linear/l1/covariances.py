"""Least squares with an elastic-net penalty, from the Gram matrix of the columns alone."""

import numpy as np

from riskmin._problem import LinearProblem, Penalty
from riskmin._runtime.jit import helper, jit
from riskmin._runtime.types import Indices, Matrix, Vector
from riskmin._solvers.linear.l1.active_set import minimise_on_support
from riskmin._solvers.linear.l1.coordinate_descent import QuadraticModel, sweep_hessian
from riskmin._solvers.linear.l1.hessian import damped_factor
from riskmin._solvers.solution import Limits

# A round is some sweeps of coordinate descent, of about so many operations, and then an active-set step.
_MAX_ROUNDS = 12
_MIN_SWEEPS = 3
_SWEEPS_WORK = 10**5
# The sweeps aim at this share of the tolerance, as neighbouring penalties differ little in their held-out errors.
_GOAL = 0.1


class Covariances:
    """The loss as  `constant` - `linear` . w + w' `hessian` w / 2,  with the best intercept for each w."""

    def __init__(self, problem: LinearProblem) -> None:
        design = problem.space
        self._workers = design.workers
        curvature = problem.cost / problem.terms.smoothing
        first = self._first = int(problem.intercept)
        gram = design.gram(curvature)
        self._mean_y = float(curvature @ problem.y / curvature.sum()) if first else 0.0
        self._means = gram[0, 1:] / gram[0, 0] if first else np.zeros(len(gram))
        y = problem.y - self._mean_y
        self._hessian = gram[first:, first:] - curvature.sum() * np.outer(self._means, self._means)
        self._linear = design.transposed_times(curvature * y)[first:]
        self._constant = float(curvature @ np.square(y)) / 2
        self._max_sweeps = max(_SWEEPS_WORK // (self._hessian.size + 100), _MIN_SWEEPS)

    def descend(self, start: Vector, penalty: Penalty, limits: Limits) -> tuple[Vector, bool]:
        """Better coefficients, and whether their relative duality gap is within the tolerance."""
        first = self._first
        low, high = penalty.slopes_at_zero
        w = start[first:].copy()
        model = QuadraticModel(np.zeros(len(w)), self._linear, penalty.l2_weights[first:], low[first:], high[first:])
        tol = limits.tolerance.tol
        for _ in range(_MAX_ROUNDS):
            if is_solved := _descend(model, w, self._hessian, self.times(w), self._constant, tol, self._max_sweeps):
                break
            minimise_on_support(model, w, self, self._workers, limits)
        return np.append(self._mean_y - self._means @ w, w) if first else w, is_solved

    def times(self, step: Vector) -> Vector:
        support = step.nonzero()[0]
        return step[support] @ self._hessian[support]

    def factor(self, support: Indices, l2: Vector) -> Matrix:
        return damped_factor(self._hessian, support, l2)


@jit
def _descend(
    model: QuadraticModel, w: Vector, hessian: Matrix, product: Vector, constant: float, tol: float, max_sweeps: int
) -> bool:
    objective, lower_bound = np.inf, -np.inf
    for _ in range(max_sweeps):
        sweep_hessian(model, w, hessian, product)
        objective, lower_bound = _bounds(model, w, product, constant)
        if objective - lower_bound <= _GOAL * tol * objective:
            break
    return objective - lower_bound <= tol * objective


@helper
def _bounds(model: QuadraticModel, w: Vector, product: Vector, constant: float) -> tuple[float, float]:
    """The objective, and that of the dual at the residuals, scaled down until they are feasible.

    The ridge term counts as further rows of the loss.
    """
    fitted = quadratic = l1_term = 0.0
    overshoot = 1.0
    for j in range(len(w)):
        curved = product[j] + model.l2[j] * w[j]
        fitted += model.neg_gradient[j] * w[j]
        quadratic += curved * w[j]
        l1_term += model.high[j] * abs(w[j])
        neg_gradient = model.neg_gradient[j] - curved
        limit = model.high[j] if neg_gradient > 0 else -model.low[j]
        if abs(neg_gradient) > overshoot * limit:
            overshoot = abs(neg_gradient) / limit if limit > 0 else np.inf
    loss = constant - fitted + quadratic / 2
    return loss + l1_term, (2 * constant - fitted - loss / overshoot) / overshoot
