"""Plans in the span of some landmarks, on rows in memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._fit.backend import Result, WarmStart
from riskmin._fit.device import advise_on_device
from riskmin._fit.landmarks import Landmarks
from riskmin._fit.local.data import Points
from riskmin._fit.local.features import DesignProblems
from riskmin._fit.local.path import RegularisationPath
from riskmin._fit.nystroem import NystroemBasis
from riskmin._fit.plan import Exact, Options, Plan
from riskmin._fit.units import score_scale
from riskmin._problem import LinearProblem, has_kinks
from riskmin._runtime.types import Indices, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.solution import Limits, Solution, Stop
from riskmin._solvers.solve import Start, solve
from riskmin._spaces.design import Design, design_of
from riskmin._spaces.gram import product
from riskmin._spaces.nystroem import NystroemDesign
from riskmin.certificate import Certificate, revised
from riskmin.certificate._least_squares import residual_certificate

# Memory for each feature of each point in a fit with no penalty, which factorises them several times over.
_UNPENALISED_BYTES = 96


class NystroemSpace:
    """The span of the landmarks. For an `Exact` plan they are all the points, in order, and span the whole space."""

    def __init__(
        self,
        plan: Plan,
        kernel: Any,
        landmarks: Landmarks,
        points: Points,
        workers: Workers,
        path: RegularisationPath | None,
    ) -> None:
        self._landmarks = landmarks
        self._points = points
        self._workers = workers
        self._is_whole = isinstance(plan.space, Exact)
        self._basis = basis = NystroemBasis(kernel, landmarks, len(points), workers, intercept=plan.intercept)

        evaluator = landmarks.evaluator
        advise_on_device(evaluator, len(points), workers)
        rows = np.arange(len(points))
        matrix = basis.matrix / basis.scale
        streamed = NystroemDesign(evaluator, rows, landmarks.points, matrix, workers, intercept=plan.intercept)
        # The features are stored if that saves work, and leaves room for a solver's copy.
        saves_work = len(points) <= 10 * len(landmarks.points) or basis.rank <= 200 or evaluator.product_ns(1, 1) > 3
        design: Design = streamed.held() if saves_work and 16 * streamed.size <= workers.memory else streamed
        self._problems = DesignProblems(design, basis.scaling, points, is_path=path is not None, is_whitened=True)

    def solve(self, plan: Plan, options: Options, start: WarmStart) -> Result:
        solutions = self._problems.solve(plan, options, start, self._solve_problem, in_threads=False)
        return Result(
            predictor=self._basis.predictor(plan, solutions),
            solutions=solutions,
            solver="landmarks",
            landmarks=None if self._is_whole else self._landmarks.published,
        )

    def _solve_problem(self, problem: LinearProblem, limits: Limits, start: Start, indices: Indices) -> Solution:
        if not problem.penalty.is_zero:
            solution = solve(problem, limits, start)
        elif self._is_whole and self._basis.rank == len(self._points):
            solution = self._interpolant(problem.y)
        else:
            solution = self._least_squares(problem, limits)
        solution.certificate = self._certify_expansion(problem, solution, indices, limits.tolerance.tol)
        return solution

    def _interpolant(self, y: Vector) -> Solution:
        """The basis's transpose is the inverse of the features, and b makes the norm least."""
        basis = self._basis
        of_y = y @ basis.matrix
        of_ones = basis.matrix.sum(axis=0)
        b = float(of_y @ of_ones / (of_ones @ of_ones)) if basis.scaling.intercept else 0.0
        (w,) = basis.scaling.to_design((of_y - b * of_ones)[None, :], np.array([b]))
        return Solution(w, None, 1, Stop.SOLVED, residual_certificate(0.0, 0.0, converged=True))

    def _least_squares(self, problem: LinearProblem, limits: Limits) -> Solution:
        """A factorisation needs a design in which each column has a scale of its own."""
        common = self._basis.scaling
        check_unpenalised_memory(problem.space.size, self._workers.memory)
        self._landmarks.check_resolution(self._basis.rank, self._workers)
        features = problem.space.block(slice(None))[:, common.first_feature :] * common.scale
        design, own = design_of(features, None, self._workers, intercept=common.intercept, copy=False)
        solution = solve(replace(problem, space=design, penalty=problem.penalty.scaled(own), scaling=own), limits)
        w = solution.coef[None, :]
        return replace(solution, coef=common.to_design(own.coefficients(w), own.intercepts(w))[0])

    def _certify_expansion(
        self, problem: LinearProblem, solution: Solution, indices: Indices, tol: float
    ) -> Certificate:
        """The solver saw features. The model is a sum over landmarks, which rounds otherwise, and may lack some."""
        basis = self._basis
        landmarks = self._landmarks
        scale = score_scale(problem.loss, problem.y, self._points.weights[indices])
        if problem.penalty.is_zero or basis.rounding(solution.coef) > 1e-12 * scale:
            coefficients, intercepts = basis.expansion(solution.coef)
            scores = product(landmarks.evaluator, indices, landmarks.points, coefficients, self._workers) + intercepts
            if has_kinks(problem.loss):
                loss_sum = float(problem.cost @ problem.loss.value(problem.y, scores[:, 0]))
            else:
                loss_sum = problem.smooth_risk.value(scores.T)
            objective = problem.objective(loss_sum, solution.coef)
            solution = replace(solution, certificate=revised(solution.certificate, objective, tol))
        total_cost = 0.0 if problem.penalty.is_zero else float(problem.cost.sum())
        certificate = basis.qualified(solution, problem.loss, total_cost, scale)
        return certificate if self._is_whole else replace(certificate, restricted_to=landmarks.description)


def check_unpenalised_memory(n_entries: int, memory: float) -> None:
    needed = _UNPENALISED_BYTES * n_entries
    if needed > memory:
        raise ValueError(f"alpha=0 needs cache_size={-(-needed // 10**6)} or more here. Raise one or the other.")
