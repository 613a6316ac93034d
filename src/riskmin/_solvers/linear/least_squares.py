"""The choice of method for least squares, and the certified solutions of each. A problem may have several targets."""

import functools

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._solvers.linear.iterative import cgls, diagonal_preconditioner, gradient_descent
from riskmin._solvers.linear.normal_equations import ColumnGram, RowGram
from riskmin._solvers.linear.refinement import RefinedFit, solve_directly
from riskmin._solvers.solution import Limits, Method, Solution, Stop
from riskmin._spaces.design import Basis, qr
from riskmin.certificate import Certificate, certify_least_squares
from riskmin.certificate._least_squares import dual_bound


def automatic_methods(shape: tuple[int, int]) -> list[Method]:
    """The methods to try in turn on a design of this shape."""
    n_rows, n_columns = shape
    factor_entries = min(shape) * n_columns
    factor_flops = n_rows * factor_entries
    if n_columns <= 2048 or factor_flops <= 5e9:
        return ["direct"]
    return ["iterative", "direct"] if factor_entries <= qr.MAX_FACTOR_ENTRIES else ["iterative"]


def solve_by_factor(problem: LinearProblem, basis: Basis, tol: float) -> list[Solution]:
    """Solve for each target by the basis's R factor and iterative refinement."""
    fit = solve_directly(problem, basis)
    return solutions_by_target(fit, certify_least_squares(problem, fit.w, fit.lower_bounds, tol))


def solve_by_gram(problem: LinearProblem, gram: RowGram | ColumnGram, tol: float) -> list[Solution]:
    """Solve for each target by the normal equations. Raise `LinAlgError` if they are too ill-conditioned."""
    fit = gram.solve(problem)
    return solutions_by_target(fit, certify_least_squares(problem, fit.w, fit.lower_bounds, tol))


def solutions_by_target(fit: RefinedFit, certificates: list[Certificate]) -> list[Solution]:
    return [
        Solution(
            coef=fit.w[k],
            dual=None,
            n_iter=fit.n_iter,
            stop=Stop.SOLVED,
            certificate=certificate,
            remainder=fit.remainder[k],
            loss_sum=float(fit.loss_sums[k]),
        )
        for k, certificate in enumerate(certificates)
    ]


def solve_iteratively(problem: LinearProblem, limits: list[Limits], *, plain: bool) -> list[Solution]:
    """Solve for each target within its own limits, by `plain` gradient descent or by conjugate gradients."""
    if plain:
        method = gradient_descent
    else:
        method = functools.partial(cgls, preconditioner=diagonal_preconditioner(problem, limits[0]))
    fits = [method(problem, y, target_limits) for y, target_limits in zip(problem.y, limits, strict=True)]

    tol = limits[0].tolerance.tol
    bounds = [dual_bound(problem, y, fit.w, fit.residual, tol) for y, fit in zip(problem.y, fits, strict=True)]
    certificates = certify_least_squares(problem, np.array([fit.w for fit in fits]), np.array(bounds), tol)
    return [
        Solution(fit.w, None, len(fit.objectives) - 1, fit.stop, certificate, objectives=fit.objectives)
        for fit, certificate in zip(fits, certificates, strict=True)
    ]
