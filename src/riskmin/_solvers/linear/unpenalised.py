"""With no penalty, dependent columns leave the coefficients open. This settles them by least norm."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from riskmin._design import Basis, Frame
from riskmin._design import triangle as triangles
from riskmin._linear_problem import Piecewise, Softmax
from riskmin._problem import LinearSolution
from riskmin._solvers.linear.newton_step import most_factorised
from riskmin._typing import Array

AnyProblem = TypeVar("AnyProblem", Piecewise, Softmax)


def solve_on_basis(
    problem: AnyProblem, frame: Frame, solve: Callable[[AnyProblem, Array | None], LinearSolution], guess: Array | None
) -> LinearSolution:
    """Solve on independent columns, which span the same scores, and spread the answer over all."""
    design, side = problem.design, min(problem.design.shape)
    if side > most_factorised(design, problem.penalty) or side * design.shape[1] > triangles.MOST_ENTRIES:
        return solve(problem, guess)
    basis = Basis.of(design, frame, problem.cost / problem.cost.max(), quick=True)
    if not len(basis.others):
        return solve(problem, guess)
    if guess is not None:
        guess = guess[..., basis.chosen] + guess[..., basis.others] @ basis.combinations.T
    solution = solve(replace(problem, design=design.select(basis.chosen), penalty=problem.penalty[basis.chosen]), guess)
    return replace(solution, w=basis.least_norm(solution.w))
