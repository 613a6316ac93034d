"""A kernel's whole Hilbert space, in which a model is a sum over the training points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._estimator import advice
from riskmin._estimator.layout import Layout
from riskmin._estimator.scorer import KernelScorer
from riskmin._estimator.spread import regression_tolerance
from riskmin._gram import Gram, bind_for_training
from riskmin._problem import Limits, Problem
from riskmin._rows import kept
from riskmin._runtime.workers import Workers
from riskmin._solvers.formulations import solve
from riskmin._solvers.smooth.newton import Newton
from riskmin._typing import Indices, Rows
from riskmin.certificate import Tolerance
from riskmin.erm._space import SMOOTH_TOL, Piece, Space, Task, stacked
from riskmin.losses import PiecewiseLoss

#: The default tolerance of the kernel SVMs.
_TOL = 1e-3


class ExactSpace(Space):
    """The points are `X[rows]`. Only a smooth loss can do without an `intercept`."""

    def __init__(self, kernel: Any, X: Rows, rows: Indices, workers: Workers, *, intercept: bool) -> None:
        self._kernel, self._X, self._rows, self._workers, self.intercept = kernel, X, rows, workers, intercept
        self._source = bind_for_training(kernel, X, rows, workers)
        self._last: Newton | None = None
        advice.on_diagonal(self._source, len(rows))

    def solver(self, task: Task) -> str:
        return "decomposition" if task.has_kinks else "newton"

    def _fit(self, task: Task) -> Piece:
        gram = Gram(self._source, task.points, self._workers)
        return self._with_kinks(gram, task) if task.has_kinks else self._smooth(gram, task)

    def _with_kinks(self, gram: Gram, task: Task) -> Piece:
        assert isinstance(task.loss, PiecewiseLoss)
        tol = task.tol or _TOL
        tolerance = regression_tolerance(tol, task.y, task.weights) if task.is_regression else Tolerance(tol)
        solution = solve(Problem(gram, task.loss, task.y, task.cost), Limits(tolerance, watch=task.watch))
        certificate = solution.certify(tolerance)
        if certificate.converged and task.is_regression:
            advice.on_target_scale(solution, task.weights, float(task.cost[0] / task.weights[0]))
        beta, b = solution.coefficients[None, :], np.array([solution.intercept])
        return Piece(task.points, beta, b, solution.steps, solution.stop, certificate)

    def _smooth(self, gram: Gram, task: Task) -> Piece:
        risk = task.smooth_risk()
        limits = Limits(Tolerance(task.tol or SMOOTH_TOL), watch=task.watch)
        with self._workers.reserve(Newton.memory(gram)):
            # Several targets at one cost share their factorisations.
            is_whole = risk.is_quadratic and len(gram) == len(self._rows)
            if not (is_whole and (newton := self._last) and np.array_equal(newton.cost, task.cost)):
                self._last = newton = None  # its memory is needed
                newton = Newton(gram, task.cost, len(risk.best_constant()), intercept=self.intercept)
            self._last = newton if is_whole else None
            beta, b, steps, stop, certificate = newton.solve(risk, limits)
        return Piece(task.points, beta, b, steps, stop, certificate)

    def scorer(self, pieces: Sequence[Piece], labels: Indices | None) -> KernelScorer:
        self._last = None
        if labels is None:
            coefficients, intercepts = stacked(pieces, len(self._rows))
            used = np.flatnonzero(coefficients.any(axis=0))
            layout = Layout(used, np.array([len(used)]), coefficients[:, used])
        else:
            points = np.concatenate([piece.places for piece in pieces])
            values = np.concatenate([piece.coefficients[0] for piece in pieces])
            pairs, used = np.repeat(np.arange(len(pieces)), [len(piece.places) for piece in pieces]), values != 0
            classes = (1 + int(np.sqrt(1 + 8 * len(pieces)))) // 2
            layout = Layout.of(points[used], values[used], pairs[used], labels, classes)
            intercepts = np.concatenate([piece.intercepts for piece in pieces])
        layout = replace(layout, support=self._rows[layout.support])
        vectors = None if self._kernel == "precomputed" else kept(self._X, layout.support)
        return KernelScorer(self._kernel, vectors, layout, intercepts)
