"""Generalised linear models by Newton's method. Where the loss is not convex, that is Fisher scoring."""

import math

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Matrix
from riskmin._solvers.linear.newton_step import hessian_solver, line_search, max_factor_order
from riskmin._solvers.solution import Limits, Solution, Stop
from riskmin.certificate._deviance import certify_deviance
from riskmin.losses._smooth import DevianceRisk

# No step raises a logarithm of a mean by more than this, or lowers a mean by more than this share.
_MAX_RISE = 10.0
_MAX_FALL = 0.9
# With the identity link, a mean has reached 0 at this share of the largest.
_ZERO_MEAN = 1e-11
# A Hessian serves until some mean has changed by about this share.
_MAX_STALE_CHANGE = 0.1
# A design with fewer entries is solved to rounding error.
_SMALL_SIZE = 1e5
# The steps that may fail to halve a tiny Newton decrement, before rounding is taken to be the limit.
_MAX_STALLS = 3


def solve_deviance(problem: LinearProblem, limits: Limits, guess: Matrix | None = None) -> Solution:
    """Solve from the best constant, or from `guess` if that is better."""
    design = problem.space
    risk = problem.smooth_risk
    assert isinstance(risk, DevianceRisk)
    l2_weights = problem.penalty.l2_weights
    max_order = max_factor_order(design, l2_weights)
    tol = limits.tolerance.tol
    w = _start(problem, risk, guess)
    scores = design.times(w)

    # The error is the relative Newton decrement. The step that meets the tolerance is still taken, and gains digits.
    error = 1.0
    decrement_tol = 1e-20 if design.size < _SMALL_SIZE else max(tol / 10, 1e-20)
    moved = math.inf
    n_iter = n_stalls = 0
    while (stop := limits.reached(n_iter)) is None:
        design.workers.checkpoint()
        duals, factor = risk.derivatives(scores)
        curvature = np.square(factor.diagonal[0])
        neg_gradient = design.transposed_times(duals) - l2_weights * w
        # The mean of a group whose y is all 0 may vanish, and its curvature with it.
        floored = np.maximum(curvature, 1e-14 * problem.cost * (curvature.sum() / problem.cost.sum()))
        if moved > _MAX_STALE_CHANGE or design.size < _SMALL_SIZE:
            solve_system = hessian_solver(design, floored, l2_weights, max_order, min(error**0.25, 0.1), limits)
            moved = 0.0
        direction = solve_system(neg_gradient)
        decrement = float(np.vdot(neg_gradient, direction))
        if not 0 < decrement < math.inf:
            stop = Stop.ROUNDING
            break

        objective = problem.objective(risk.value(scores), w)
        previous_error = error
        error = decrement / max(objective, 1e-300)
        score_change = design.times(direction)
        length = _step_length(problem, risk, w, scores, direction, score_change, decrement) if error > 1e-12 else 1.0
        length = min(length, _longest_step(risk, scores, score_change))
        w = w + length * direction
        scores = scores + length * score_change
        moved += length * float(np.abs(score_change if risk.loss.link == "log" else score_change / scores).max())
        n_iter += 1
        limits.monitor.report_error(error, decrement_tol)

        if risk.loss.link != "log" and scores.min() < _ZERO_MEAN * scores.max():
            stop = Stop.ZERO_MEAN
            break
        is_exact_fit = objective <= risk.rounding(scores)
        n_stalls += is_exact_fit or previous_error / 2 < error < 1e-12
        if error <= decrement_tol or n_stalls:
            certificate = certify_deviance(problem, w, tol)
            if certificate.converged or n_stalls > _MAX_STALLS:
                return Solution(w, None, n_iter, Stop.SOLVED, certificate)
    return Solution(w, None, n_iter, stop, certify_deviance(problem, w, tol))


def _start(problem: LinearProblem, risk: DevianceRisk, guess: Matrix | None) -> Matrix:
    w = np.zeros((1, problem.space.shape[1]))
    if problem.intercept:
        w[:, 0] = risk.best_constant()
    elif risk.loss.link != "log":
        raise ValueError(f"{risk.loss} needs an intercept, to start from positive means. Fit one, or use the log link.")

    def objective(start: Matrix) -> float:
        scores = problem.space.times(start)
        return problem.objective(risk.value(scores), start) if (risk.loss.mean(scores) > 0).all() else math.inf

    return w if guess is None else min(w, guess.reshape(w.shape), key=objective)


def _longest_step(risk: DevianceRisk, scores: Matrix, score_change: Matrix) -> float:
    if risk.loss.link == "log":
        return _MAX_RISE / max(float(score_change.max()), 1e-300)
    return _MAX_FALL / max(float((-score_change / scores).max()), 1e-300)


def _step_length(
    problem: LinearProblem,
    risk: DevianceRisk,
    w: Matrix,
    scores: Matrix,
    direction: Matrix,
    score_change: Matrix,
    decrement: float,
) -> float:
    penalised_direction = problem.penalty.l2_weights * direction

    def derivatives(length: float) -> tuple[float, float]:
        duals, factor = risk.derivatives(scores + length * score_change)
        neg_slope = np.vdot(duals, score_change) - np.vdot(penalised_direction, w + length * direction)
        curvature = np.square(factor.diagonal * score_change).sum() + np.vdot(penalised_direction, direction)
        return float(neg_slope), float(curvature)

    def objective(length: float) -> float:
        return problem.objective(risk.value(scores + length * score_change), w + length * direction)

    with np.errstate(over="ignore", invalid="ignore"):
        length = line_search(derivatives, decrement, _longest_step(risk, scores, score_change))
        if not risk.loss.is_convex:  # The slope may be 0 again beyond a hill.
            ceiling = objective(0.0) * (1 + 1e-13)
            while length > 1e-12 and not objective(length) <= ceiling:
                length /= 2
    return length
