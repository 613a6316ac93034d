"""The minimum-norm solution, for any loss.

With no penalty, or one that is lost in rounding, dependent columns leave the coefficients undetermined. Of all that
give the same scores, those of least norm are returned.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._solvers.linear.newton_step import max_factor_order
from riskmin._solvers.solution import Solution
from riskmin._spaces.design import Basis, ColumnScaling, qr
from riskmin._spaces.design.basis import r_factor_of

#: With a penalty below this fraction of the loss's curvature, rounding in the gradient reaches w's seventh digit.
WEAK_PENALTY = 1e-9


def solve_on_basis(
    problem: LinearProblem, solve: Callable[[LinearProblem, Array | None], Solution], guess: Array | None
) -> Solution:
    """Solve an unpenalised problem on its independent columns, and spread the answer over all by least norm."""
    if not _can_factorise(problem, problem.space.shape[1]):
        return solve(problem, guess)
    basis = Basis.of(problem.space, problem.scaling, problem.cost / problem.cost.max(), quick=True)
    if not len(basis.dependent):
        return solve(problem, guess)
    solution = solve(problem.select(basis.independent), None if guess is None else basis.coordinates(guess))
    return replace(solution, coef=basis.least_norm(solution.coef))


def least_norm_where_weak(problem: LinearProblem, solution: Solution) -> Solution:
    """Remove the part of w that changes no score, on weakly penalised columns. That only lowers the penalty."""
    scaling = problem.scaling
    columns = weak_columns(problem.penalty.l2_weights, scaling, float(problem.cost.sum()))
    if columns is None or not _can_factorise(problem, len(columns)):
        return solution
    design = problem.space if len(columns) == scaling.n_columns else problem.space.select(columns)
    weights = problem.cost / problem.cost.max()
    r_factor = r_factor_of(design, weights, quick=True)
    w = project_to_least_norm(solution.coef, scaling, columns, r_factor, float(weights.sum()))
    return replace(solution, coef=w)


def weak_columns(l2_weights: Vector, scaling: ColumnScaling, total_cost: float) -> Indices | None:
    """The columns whose penalty is lost in rounding, an intercept's first. None unless two features are among them."""
    columns = np.flatnonzero(l2_weights < WEAK_PENALTY * total_cost)  # no entry of a design is above 1
    return columns if len(columns) > scaling.first_feature + 1 else None


def project_to_least_norm(
    w: Array, scaling: ColumnScaling, columns: Indices, r_factor: Matrix, total_weight: float
) -> Array:
    """Give w the least norm on these columns that keeps the scores.

    `r_factor` is that of these columns, with the rows' weights scaled so that the largest is 1.
    """
    basis = Basis.from_r_factor(r_factor, scaling.select(columns), max(total_weight - 1, 0.0))
    before = w[..., columns]
    after = basis.least_norm(basis.coordinates(before))
    # Columns that are dependent only to within their rounding may have been told apart by the fit.
    if np.linalg.norm((after - before) @ r_factor.T) > 1e-9 * np.linalg.norm(before @ r_factor.T):
        return w
    w = w.copy()
    w[..., columns] = after
    return w


def _can_factorise(problem: LinearProblem, n_columns: int) -> bool:
    """Whether the R factor of so many of the design's columns is affordable."""
    max_rank = min(problem.space.shape[0], n_columns)
    max_order = max_factor_order(problem.space, problem.penalty.l2_weights)
    return max_rank <= max_order and max_rank * n_columns <= qr.MAX_FACTOR_ENTRIES
