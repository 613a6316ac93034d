"""Least squares through products by A and A' alone: conjugate gradients, and plain gradient descent.

Both start from zero and stay in the span of the rows, so both end at the minimiser of least norm.
"""

from typing import NamedTuple

import numpy as np

from riskmin._design.columns import exact_scale
from riskmin._linear_problem import LeastSquares
from riskmin._problem import Limits, Stop
from riskmin._typing import EPS, Vector


class Iterated(NamedTuple):
    """`objectives` has one value for the start and one for each step."""

    w: Vector
    objectives: list[float]
    stop: Stop


class _Search:
    """One target's iterate. The intercept is kept at its best, which centres the features without changing them."""

    def __init__(self, problem: LeastSquares, y: Vector, limits: Limits) -> None:
        self.problem, self.limits = problem, limits
        design, frame, weights = problem.design, problem.frame, problem.weights
        self.w = np.zeros(frame.size)
        self.means = np.zeros(frame.size)
        if frame.intercept:
            self.means, self.w[0] = design.transposed_times(weights) / weights.sum(), weights @ y / weights.sum()
        #: A step along `metric * gradient` is one along the gradient in the features' own units.
        self.metric = np.append(np.zeros(frame.first), frame.scale / frame.scale.max(initial=0.0)) ** 2
        self.size = float(np.sqrt(weights @ np.square(y))) or 1.0
        self.objectives: list[float] = []
        self.residual = y - self.w[: frame.first].sum()
        self.gradient = self._downhill(self.residual, self.w)

    def _downhill(self, residual: Vector, w: Vector) -> Vector:
        pulls = self.problem.design.transposed_times(self.problem.weights * residual)
        return pulls - self.means * pulls[:1].sum() - self.problem.penalty * w

    def effect(self, direction: Vector) -> tuple[Vector, Vector, float]:
        """A direction with its intercept, its effect on the scores, and the curvature along it."""
        direction = direction.copy()
        direction[: self.problem.frame.first] -= self.means @ direction
        scores = self.problem.design.times(direction)
        return direction, scores, self._quadratic(scores, direction)

    def _quadratic(self, residual: Vector, w: Vector) -> float:
        return float((self.problem.weights * residual) @ residual + (self.problem.penalty * w) @ w)

    def move(self, length: float, direction: Vector, scores: Vector) -> None:
        self.w += length * direction
        self.residual -= length * scores
        self.gradient = self._downhill(self.residual, self.w)

    def largest_curvature(self) -> float:
        """The Hessian's largest eigenvalue in the features' own units, by the power method, from below."""
        roots = np.sqrt(self.metric)
        vector, curvature = np.random.default_rng(0).normal(size=len(roots)) * (roots > 0), 0.0
        for _ in range(20):
            vector /= exact_scale(np.abs(vector).max())
            direction, scores, curvature = self.effect(roots * vector / np.linalg.norm(vector))
            vector = roots * self._downhill(scores, -direction)
        return curvature

    def stop(self) -> Stop | None:
        """Record the objective, and say whether to stop."""
        self.problem.design.workers.checkpoint()
        self.objectives.append(self._quadratic(self.residual, self.w))
        # Half of the tolerance is left for the rounding in the updated residual.
        tol, left = self.limits.tolerance.tol / 2, np.sqrt(self.objectives[-1]) / self.size
        error = float(np.abs(self.gradient / self.problem.lengths).max(initial=0.0)) / self.size
        goal = max(tol if left <= tol else tol * min(1e3 * left, 1.0), 2 * EPS)
        self.limits.watch.report_error(error, goal)
        return Stop.SOLVED if error <= goal else self.limits.reached(len(self.objectives) - 1)


def conjugate_gradients(problem: LeastSquares, y: Vector, limits: Limits) -> Iterated:
    """CGLS. A penalty makes the minimiser unique, and only then may the columns be rescaled to speed it up."""
    search, first = _Search(problem, y, limits), problem.frame.first
    metric = search.metric
    if problem.alpha:
        spreads = np.maximum(problem.lengths**2 - problem.weights.sum() * search.means**2, EPS * problem.lengths**2)
        metric = np.append(np.zeros(first), 1 / (spreads + problem.penalty)[first:])
    direction, previous = np.zeros(len(metric)), np.inf
    while (stop := search.stop()) is None:
        steepest = metric * search.gradient
        size = float(steepest @ search.gradient)
        direction = steepest + size / previous * direction
        step, scores, curvature = search.effect(direction)
        if not (size > 0 and curvature > 0):
            return Iterated(search.w, search.objectives, Stop.ROUNDING)
        search.move(float(search.gradient @ direction) / curvature, step, scores)
        previous = size
    return Iterated(search.w, search.objectives, stop)


def gradient_descent(problem: LeastSquares, y: Vector, limits: Limits) -> Iterated:
    """Steps of 1 / L, for the largest curvature L. Any length below 2 / L lowers the objective."""
    search, largest = _Search(problem, y, limits), 0.0
    while (stop := search.stop()) is None:
        largest = largest or search.largest_curvature()
        direction = search.metric * search.gradient
        size = float(direction @ search.gradient)
        step, scores, curvature = search.effect(direction)
        if not (size > 0 and curvature > 0):
            return Iterated(search.w, search.objectives, Stop.ROUNDING)
        largest = max(largest, curvature / size)  # should the estimate have been low, the step is safe even so
        search.move(1 / largest, step, scores)
    return Iterated(search.w, search.objectives, stop)
