"""Least squares along a path of elastic-net penalties, for cross-validation.

With few columns, coordinate descent and active-set steps on their Gram matrix take microseconds for each penalty, and
never read the rows again. The working-set method takes over wherever they fail, or the columns are many.
"""

from dataclasses import replace

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Matrix, Vector
from riskmin._solvers.linear.l1.covariances import Covariances
from riskmin._solvers.solution import Limits
from riskmin._solvers.solve import Start, solve

_MAX_GRAM_COLUMNS = 2000


def solve_path(problem: LinearProblem, factors: Vector, limits: Limits) -> tuple[Matrix, bool]:
    """The coefficients at each of some falling multiples of the penalty, and whether they all met the tolerance."""
    design = problem.space
    covariances = Covariances(problem) if design.shape[1] <= _MAX_GRAM_COLUMNS else None
    w = np.zeros(design.shape[1])
    path = []
    converged = True
    for factor in factors.tolist():
        design.workers.checkpoint()
        penalty = problem.penalty.times(factor)
        is_solved = False
        if covariances is not None and not limits.monitor.expired:
            w, is_solved = covariances.descend(w, penalty, limits)
        if not is_solved:
            solution = solve(
                replace(problem, penalty=penalty), replace(limits, monitor=limits.monitor.silent()), Start(w)
            )
            w = solution.coef
            converged &= solution.certificate.converged
        path.append(w)
        limits.monitor.report(len(path) / len(factors))
    return np.array(path), converged
