"""Classification and regression, in their C and nu forms, as adapters over one quadratic program.

The C form is the program as it stands, with the loss's slopes as its box. A nu form also fixes the sum of
|coefficients|, which splits the variables into two groups. The second multiplier then gives the margin or the tube.
"""

from dataclasses import replace

import numpy as np

from riskmin._problem import KernelProblem
from riskmin._runtime.jit import helper
from riskmin._runtime.types import Vector
from riskmin._solvers.kernel.decomposition import DecompositionSolver
from riskmin._solvers.kernel.expansion import BoundExpansion
from riskmin._solvers.kernel.program import Box, QuadraticProgram, feasible_near, snap_to_bounds
from riskmin._solvers.kernel.unfinished import best_tube, rescale, scale_down
from riskmin._solvers.solution import Limits, Stop
from riskmin.losses import EpsilonInsensitive

_CUT_SHORT = (Stop.STEP_LIMIT, Stop.TIME_LIMIT, Stop.TOO_SLOW)


def solve_c_form(problem: KernelProblem, limits: Limits, guess: Vector | None = None) -> BoundExpansion:
    """Solve C-SVC or epsilon-SVR, from near the coefficients `guess` if there are any."""
    program, y_offset = dual_program(problem)
    start = np.zeros(len(problem.y)) if guess is None else _best_multiple(program, guess)
    solver = DecompositionSolver(program, start, limits)
    stop = solver.run(limits.tolerance.atol)
    if stop is Stop.SOLVED and not solver.rounds.is_small:
        _narrow_wide_gap(solver, problem, limits.tolerance.tol)
    return final_expansion(problem, solver, stop, y_offset)


def solve_nu_classification(problem: KernelProblem, limits: Limits, guess: Vector | None) -> BoundExpansion:
    """Solve nu-SVC: fix the sum of |coefficients| at nu * sum(cost), and find the margin rho.

    Divided by rho, the answer is that of the hinge problem with cost / rho, and is returned as such.
    The rows with y = +1 must come first.
    """
    assert problem.nu is not None
    n_rows = len(problem.y)
    terms = problem.terms
    box = Box(terms.lower, terms.upper, terms.epsilon, split=int(np.count_nonzero(problem.y > 0)))
    program = QuadraticProgram(problem.space, np.arange(n_rows), np.zeros(n_rows), box)
    l1_norm = problem.nu * float(problem.cost.sum())
    solver = DecompositionSolver(program, _start_of_two_groups(guess, box, l1_norm), limits, may_vanish=True)

    # The violation will be divided by rho, which is only known once the violation is small beside it.
    atol = limits.tolerance.atol / 2
    # Rows of zeros can take all the weight. Then rho and its rounding error would shrink together for ever.
    min_rounding = 1e-30 * solver.rounding
    while True:
        stop = solver.run(atol)
        violation = solver.active.violation
        rounding = max(solver.rounding, min_rounding)
        positive, negative = solver.active.multipliers()
        rho = (negative - positive) / 2
        needed_atol = limits.tolerance.atol / 2 * min(1.0, rho)
        if stop is not Stop.SOLVED or violation <= needed_atol or atol <= rounding / 4:
            break
        atol = max(0.9 * needed_atol, min(atol, violation) / 100)

    if rho <= 100 * rounding and stop not in _CUT_SHORT:
        stop = Stop.NO_MARGIN
    rho = max(rho, violation, rounding) or 1.0
    c_form = replace(problem, cost=problem.cost / rho, nu=None)
    beta = solver.beta / rho
    problem.space.rescale(1 / rho, solver.beta, beta)
    expansion = BoundExpansion(c_form, beta, (positive + negative) / 2 / rho, solver.n_iter, stop)
    if stop is not Stop.NO_MARGIN and limits.tolerance.is_met(2 * violation / rho, solver.rounding / rho):
        return expansion
    return scale_down(expansion, solver.scores / rho, solver.rounding / rho)


def solve_nu_regression(problem: KernelProblem, limits: Limits, guess: Vector | None) -> BoundExpansion:
    """Solve nu-SVR: fix the sum of |coefficients| at nu * sum(cost), and find the tube's half-width epsilon.

    The answer is that of the problem with the loss `EpsilonInsensitive(epsilon)`, and is returned as such.
    Each row has two variables: its coefficient's positive part, and its negative part.
    """
    assert problem.nu is not None
    n_rows = len(problem.y)
    cost = problem.cost
    y_offset = _target_offset(problem.y)
    y = problem.y - y_offset
    zeros = np.zeros(n_rows)
    box = Box(np.concatenate([zeros, -cost]), np.concatenate([cost, zeros]), 0.0, split=n_rows)
    program = QuadraticProgram(problem.space, np.tile(np.arange(n_rows), 2), np.tile(y, 2), box)
    split_guess = None if guess is None else np.concatenate([np.maximum(guess, 0.0), np.minimum(guess, 0.0)])
    l1_norm = problem.nu * float(cost.sum())
    solver = DecompositionSolver(program, _start_of_two_groups(split_guess, box, l1_norm), limits)

    # A rough solve comes first, to find out early if the tube closes.
    final_atol = limits.tolerance.atol / 4
    rough_atol = max(final_atol, 0.03 * limits.tolerance.scale)
    n_closed_iter = 0
    for atol in (rough_atol, final_atol):
        stop = solver.run(atol)
        beta = snap_to_bounds(program.coefficients(solver.beta), -cost, cost)
        if stop in _CUT_SHORT:
            break
        if np.abs(beta).sum() < l1_norm * (1 - 1e-9):
            # The tube seems closed. The rest of the norm lies in parts that cancel, which costs time and digits.
            closed = _solve_closed_tube(problem, limits, beta, solver.n_iter + n_closed_iter)
            n_closed_iter += closed.n_iter
            if np.abs(closed.coefficients).sum() <= l1_norm:
                return replace(closed, n_iter=solver.n_iter + n_closed_iter)

    top, bottom = solver.active.multipliers()
    if not solver.is_within_tolerance:
        factor, top, bottom = best_tube(y, cost, l1_norm, beta, solver.scores, solver.rounding)
        beta = rescale(problem, beta, factor)
    c_form = replace(problem, loss=EpsilonInsensitive(max((top - bottom) / 2, 0.0)), nu=None)
    return BoundExpansion(c_form, beta, (top + bottom) / 2 + y_offset, solver.n_iter + n_closed_iter, stop)


def _solve_closed_tube(problem: KernelProblem, limits: Limits, guess: Vector, n_spent: int) -> BoundExpansion:
    """Solve a regression problem at epsilon = 0, within the steps that are left."""
    if limits.max_iter is not None:
        limits = replace(limits, max_iter=max(limits.max_iter - n_spent, 0))
    return solve_c_form(replace(problem, loss=EpsilonInsensitive(0.0), nu=None), limits, guess)


def dual_program(problem: KernelProblem) -> tuple[QuadraticProgram, float]:
    """The dual of a problem in the C form, and the offset that was taken off its targets."""
    n_rows = len(problem.y)
    y_offset = _target_offset(problem.y)
    terms = problem.terms
    box = Box(terms.lower, terms.upper, terms.epsilon, split=n_rows)
    return QuadraticProgram(problem.space, np.arange(n_rows), problem.y - y_offset, box), y_offset


def _target_offset(y: Vector) -> float:
    """The median of y, which the intercept takes up so that it costs no digits. Labels are left as they are."""
    if (np.abs(y) == 1).all():
        return 0.0
    median = float(np.partition(y, len(y) // 2)[len(y) // 2])
    return 0.0 if abs(median) == 1 else median


def final_expansion(problem: KernelProblem, solver: DecompositionSolver, stop: Stop, y_offset: float) -> BoundExpansion:
    """The model at the end of a solve of `dual_program(problem)`."""
    (multiplier,) = solver.active.multipliers()
    expansion = BoundExpansion(problem, solver.beta, multiplier + y_offset, solver.n_iter, stop)
    if solver.is_within_tolerance:
        return expansion
    # The solver's estimate of rounding is a little more cautious than the certificate's.
    if stop not in _CUT_SHORT and expansion.certify(solver.limits.tolerance).converged:
        return expansion
    return scale_down(expansion, solver.scores, solver.rounding)


@helper
def is_gap_wide(gap: float, dual: float, tol: float) -> bool:
    """Whether a duality gap is worth more work, although the KKT conditions hold within `tol`.

    On rows that can be fitted exactly, a large cost makes such small violations most of the objective.
    """
    return gap > 50 * tol * dual > 0


def _narrow_wide_gap(solver: DecompositionSolver, problem: KernelProblem, tol: float) -> None:
    if not (problem.space.positive_definite and np.isfinite(problem.cost).all()):
        return
    gap, dual = solver.active.gap_and_dual(solver.program.y)
    if is_gap_wide(gap, dual, tol):
        solver.refine(solver.active.violation * tol * dual / gap)


def start_with_total(guess: Vector | None, lower: Vector, upper: Vector, total: float) -> Vector:
    """A feasible start near `guess`, for variables that sum to `total` and all have its sign."""
    guess = np.zeros(len(lower)) if guess is None else np.where(np.sign(guess) == np.sign(total), guess, 0.0)
    if not guess.any():
        return feasible_near(guess, lower, upper, total)
    # The guess's scale has changed with C or rho. Rows that were at their bounds should stay there, if that
    # comes near the total; if it does not, none were.
    bounds = upper if total > 0 else lower
    start = snap_to_bounds(guess / (guess / bounds).max(), lower, upper)
    if not 0.5 < start.sum() / total < 1.25:
        start = guess * (total / guess.sum())
    return feasible_near(start, lower, upper, total)


def _start_of_two_groups(guess: Vector | None, box: Box, l1_norm: float) -> Vector:
    """A feasible start for a nu form, whose first group is positive and whose second is negative."""
    starts = []
    for group, total in zip(box.groups(), (l1_norm / 2, -l1_norm / 2), strict=True):
        group_guess = None if guess is None else guess[group]
        starts.append(start_with_total(group_guess, box.lower[group], box.upper[group], total))
    return np.concatenate(starts)


def _best_multiple(program: QuadraticProgram, guess: Vector) -> Vector:
    """The best feasible multiple of an earlier solution. It follows C where rows sit at their bounds."""
    box = program.box
    support = np.flatnonzero(guess)
    bounds = np.where(guess > 0, box.upper, box.lower)
    max_factor = float((bounds[support] / guess[support]).min()) if len(support) else 0.0
    if 0 < max_factor <= 1:
        guess = guess * max_factor
    elif max_factor > 1:
        slope = guess @ program.y - box.epsilon * np.abs(guess).sum()
        curvature = guess[support] @ program.gram.product(support, support, guess[support], np.float64)
        if curvature > 0:
            guess = guess * min(max(slope / curvature, 0.0), max_factor)
    return feasible_near(snap_to_bounds(guess, box.lower, box.upper), box.lower, box.upper, 0.0)
