"""The choice of method for a piecewise linear or quadratic loss.

- Sparse rows with many features start with dual coordinate ascent.
- A tall problem with kinks is screened down to the rows near them.
- The augmented Lagrangian method does the rest, and is the quickest by far when its rounds are short.
- When they are not, as with a large C, the interior-point method takes over. The augmented Lagrangian method then
  finishes from its answer if that has to be exact.
"""

from dataclasses import replace

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Vector
from riskmin._solvers.linear.augmented_lagrangian import AugmentedLagrangian
from riskmin._solvers.linear.constant import no_worse_than_constant
from riskmin._solvers.linear.coordinate_ascent import solve_by_coordinate_ascent
from riskmin._solvers.linear.interior_point import InteriorPoint
from riskmin._solvers.linear.newton_step import max_factor_order
from riskmin._solvers.linear.screening import sample_size, solve_screened
from riskmin._solvers.solution import Limits, Solution, Stop
from riskmin._spaces.design import SparseDesign
from riskmin.certificate import certify_piecewise
from riskmin.losses import Absolute, MarginLoss, PiecewiseLoss

#: A tolerance below this asks for a solve to rounding error.
EXACT_BELOW = 1e-8
# The relative gap of a solve to rounding error, and the least that the interior-point method can be relied on to reach.
_EXACT_TOL = 1e-15
_INTERIOR_POINT_TOL = 1e-10
# About so many rows stand for all, in the choice of a start and of a scale.
_N_SAMPLED_ROWS = 2048


def solve_piecewise(
    problem: LinearProblem, limits: Limits, w: Vector | None = None, duals: Vector | None = None
) -> Solution:
    """Solve the problem, from the coefficients and duals of an earlier answer if there is one."""
    if w is None:
        w = _rough_constant(problem)
    if _suits_coordinate_ascent(problem):
        if duals is None:
            duals = np.zeros(len(problem.y))
        patience = 30 if _can_factorise(problem) else 480
        solution = solve_by_coordinate_ascent(problem, limits, duals, residual_scale(problem, w), patience)
        if solution.stop is Stop.TOO_SLOW:
            solution = _best(solution, _solve_by_newton(problem, limits, w, solution.n_iter))
    elif _suits_screening(problem):
        solution = solve_screened(problem, limits, w, _solve_by_newton)
    else:
        solution = _solve_by_newton(problem, limits, w, 0, duals)
    return no_worse_than_constant(problem, _with_central_intercept(problem, solution, limits))


def _suits_coordinate_ascent(problem: LinearProblem) -> bool:
    is_wide_and_sparse = isinstance(problem.space, SparseDesign) and problem.space.shape[1] > 300
    is_penalised = bool(problem.penalty.l2_weights[int(problem.intercept) :].all())
    return is_wide_and_sparse and is_penalised and not _is_small(problem)


def _suits_screening(problem: LinearProblem) -> bool:
    n_rows, n_columns = problem.space.shape
    if problem.terms.smoothing or problem.space.is_streamed or not n_columns:
        return False
    return n_rows > max(8 * sample_size(n_rows, n_columns), 4000)


def _can_factorise(problem: LinearProblem) -> bool:
    return min(problem.space.shape) <= max_factor_order(problem.space, problem.penalty.l2_weights)


def _is_small(problem: LinearProblem) -> bool:
    """Whether solving to rounding error takes only milliseconds."""
    return len(problem.y) <= 256 and problem.space.size <= 10**5


def _solve_by_newton(
    problem: LinearProblem, limits: Limits, w: Vector, n_iter: int, duals: Vector | None = None
) -> Solution:
    """Solve by the augmented Lagrangian method, with the interior-point method to fall back on."""
    n_rows = len(problem.y)
    spread = residual_scale(problem, w)
    must_be_exact = limits.tolerance.tol < EXACT_BELOW or _is_small(problem)
    tol = _EXACT_TOL if must_be_exact else limits.tolerance.tol / 2
    has_fallback = _can_factorise(problem)
    if duals is None:
        duals = np.zeros(n_rows)
        width = 2 * spread
    else:
        duals = np.clip(duals, problem.terms.lower, problem.terms.upper)
        width = 0.5 * spread
    patience = np.inf
    if has_fallback:
        # A smooth loss has only one round. Long rows make an interior-point step, which reads them all, cost far more.
        patience = (50 if problem.terms.smoothing else 16) + problem.space.size / n_rows / 6

    lagrangian = AugmentedLagrangian(problem, limits, w, duals, spread, n_iter)
    first = lagrangian.solution(lagrangian.run(width, tol, patience))
    if first.stop.is_limit or _is_solved(first):
        return first
    if not has_fallback:
        return _best(first, lagrangian.solution(lagrangian.run(1e-3 * spread, _EXACT_TOL)))

    interior = InteriorPoint(problem, limits, w, spread, lagrangian.n_iter)
    for interior_tol in [_INTERIOR_POINT_TOL] if must_be_exact else [tol, _INTERIOR_POINT_TOL]:
        second = interior.solution(interior.run(interior_tol))
        if second.stop.is_limit or (second.certificate.converged and not must_be_exact):
            return _best(first, second)

    lagrangian = AugmentedLagrangian(problem, limits, interior.w, interior.duals, spread, interior.n_iter)
    third = lagrangian.solution(lagrangian.run(spread / 100, tol, patience=100))
    return _best(first, second, third)


def _is_solved(solution: Solution) -> bool:
    return solution.stop is Stop.SOLVED and solution.certificate.converged


def _best(*attempts: Solution) -> Solution:
    """The attempt of least objective, preferring those that converged, with the `n_iter` and `stop` of the last."""
    last = attempts[-1]
    if _is_solved(last):
        return last
    best = min(attempts, key=lambda solution: (not solution.certificate.converged, solution.certificate.objective))
    return replace(best, n_iter=last.n_iter, stop=Stop.ROUNDING if last.stop is Stop.TOO_SLOW else last.stop)


def _rough_constant(problem: LinearProblem) -> Vector:
    """A cold start: for a regression, the best constant on a sample of the rows, and otherwise 0."""
    assert isinstance(problem.loss, PiecewiseLoss)
    w = np.zeros(problem.space.shape[1])
    if problem.intercept and not isinstance(problem.loss, MarginLoss):
        stride = len(problem.y) // _N_SAMPLED_ROWS + 1
        w[0] = problem.loss.best_constant(problem.y[::stride], problem.cost[::stride])
    return w


def residual_scale(problem: LinearProblem, w: Vector) -> float:
    """The typical size of a residual: the weighted median of those that are not 0, or 1 for a margin loss."""
    if isinstance(problem.loss, MarginLoss):
        return 1.0
    sizes = np.abs(problem.y - problem.space.times(w))
    rows = np.flatnonzero(sizes > 1e-9 * np.abs(problem.y))
    rows = rows[:: len(rows) // _N_SAMPLED_ROWS + 1]
    if not len(rows):
        return float(np.abs(problem.y).max()) or 1.0
    cost = problem.cost[rows]
    capped_cost = np.minimum(cost, 30 * np.median(cost))  # a row that stands for many screened ones must not set it
    return Absolute().best_constant(sizes[rows], capped_cost)


def _with_central_intercept(problem: LinearProblem, solution: Solution, limits: Limits) -> Solution:
    """Move the intercept to the midpoint of its optimal interval, as LIBSVM does.

    There is such an interval when no row is on a kink. A large problem that has converged is not worth the sort.
    """
    assert solution.dual is not None
    if not (problem.intercept and problem.penalty.l2_weights.any()):
        return solution
    if len(problem.y) > 5000 and solution.certificate.converged:
        return solution
    w = solution.coef.copy()
    shift = problem.terms.best_offset(problem.y - problem.space.times(w), problem.cost)
    w[0] += shift
    if abs(shift) <= 1e-12 * np.abs(w).sum():
        return solution
    certificate = certify_piecewise(problem, w, solution.dual, limits.tolerance.tol)
    if solution.certificate.converged and not certificate.converged:
        return solution
    return replace(solution, coef=w, certificate=certificate)
