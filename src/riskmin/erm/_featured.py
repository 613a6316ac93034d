"""Spaces in which a model is linear in a few features: the rows' own, or their coordinates in a span of landmarks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._design import Basis, Design, Frame, design_of
from riskmin._design.columns import exact_scale
from riskmin._estimator.landmarks import Landmarks
from riskmin._estimator.layout import Layout
from riskmin._estimator.scorer import KernelScorer, LinearScorer
from riskmin._gram.span import SpanDesign
from riskmin._linear_problem import LeastSquares, Piecewise, Softmax
from riskmin._problem import Limits, Stop
from riskmin._runtime.workers import Workers
from riskmin._solvers.linear.least_squares import solve_by_factor
from riskmin._solvers.linear.logistic import solve_logistic
from riskmin._solvers.linear.piecewise import solve_piecewise
from riskmin._typing import Indices, Matrix, Rows, Vector
from riskmin.certificate import Certificate, Tolerance, rescaled
from riskmin.erm._space import SMOOTH_TOL, Piece, Space, Task, stacked
from riskmin.losses import MarginLoss, PiecewiseLoss

#: The default tolerance of the linear SVMs.
_TOL = 1e-4
_MOST_STEPS = 3000


class FeatureSpace(Space):
    """The linear functions of the rows `X[rows]`."""

    def __init__(self, X: Rows, rows: Indices, workers: Workers, *, intercept: bool) -> None:
        self._design, self._frame = design_of(X, rows, workers, intercept=intercept, copy=True)

    def solver(self, task: Task) -> str:
        return "linear"

    def fit(self, task: Task) -> Piece:
        frame, tol = self._frame, task.tol or (_TOL if task.has_kinks else SMOOTH_TOL)
        design = self._design if len(task.points) == self._design.shape[0] else self._design.take(task.points)
        limits, level = Limits(Tolerance(tol), _MOST_STEPS, watch=task.watch), 0.0
        if not isinstance(task.loss, PiecewiseLoss):
            classes = int(task.y.max()) + 1
            found = solve_logistic(
                Softmax(design, task.y, classes, task.cost, frame.penalty(), frame.intercept), limits
            )
        else:
            if frame.intercept and not isinstance(task.loss, MarginLoss):
                level = float(np.median(task.y[:: len(task.y) // 4096 + 1]))
            problem = Piecewise(design, task.loss, task.y - level, task.cost, frame.penalty(), frame.intercept)
            found = solve_piecewise(problem, limits)
        stop = Stop.TOO_SLOW if found.stop is Stop.STEP_LIMIT else found.stop
        return self._piece(frame, np.atleast_2d(found.w), level, found.steps, stop, found.certificate)

    def fit_unpenalised(self, y: Vector, weights: Vector) -> Piece:
        """Of the functions of least squared error, that of least norm."""
        design, frame = self._framed()
        unit = float(exact_scale(np.abs(y).max()))
        problem = LeastSquares(design, frame, y[None, :] / unit, weights, 0.0)
        (found,) = solve_by_factor(problem, Basis.of(design, frame, weights), 1e-10)
        certificate = rescaled(found.certificate, unit, unit)
        return self._piece(frame, found.w[None, :] * unit, 0.0, found.steps, found.stop, certificate)

    def _framed(self) -> tuple[Design, Frame]:
        """A design in which each column has a scale of its own."""
        return self._design, self._frame

    def _piece(self, frame: Frame, w: Matrix, level: float, steps: int, stop: Stop, certificate: Certificate) -> Piece:
        if not np.isfinite(w).all():
            raise ValueError("The coefficients overflow. Scale the features and the target.")
        return Piece(
            frame.features, w[:, frame.first :] / frame.scale, frame.intercepts(w) + level, steps, stop, certificate
        )

    def scorer(self, pieces: Sequence[Piece], labels: Indices | None) -> KernelScorer | LinearScorer:
        return LinearScorer(*stacked(pieces, self._frame.width))


class SpanSpace(FeatureSpace):
    """The span of the landmarks, on the source's first `count` points. It may be known to be the `whole` space."""

    is_concurrent = False

    def __init__(
        self, kernel: Any, landmarks: Landmarks, count: int, workers: Workers, *, intercept: bool, whole: bool = False
    ) -> None:
        self._kernel, self._landmarks, self._is_whole = kernel, landmarks, whole
        source, points, size = landmarks.source, np.arange(count), len(landmarks.points)
        self._basis = landmarks.whitening(workers).matrix
        longest = np.abs(source.diagonal(points)).max()
        if not np.isfinite(longest):
            raise ValueError("The kernel's values overflow. Scale the features, or lower gamma or the degree.")
        rank, scale = self._basis.shape[1], float(exact_scale(np.sqrt(longest) * (1 - 1e-9)))
        self._frame = Frame(rank, np.arange(rank), np.zeros(rank), np.full(rank, scale), intercept)
        design = SpanDesign(source, points, landmarks.points, self._basis / scale, workers, intercept=intercept)
        # Features are held if that leaves room for a solver's copy, and saves work.
        saves_work = count <= 10 * size or rank <= 200 or source.product_cost(1, 1) > 3
        self._design = design.held() if saves_work and 16 * design.size <= workers.memory else design

    def solver(self, task: Task) -> str:
        return "landmarks"

    def _framed(self) -> tuple[Design, Frame]:
        design, frame = self._design, self._frame
        if (needed := 24 * design.size) > design.workers.memory:
            raise ValueError(f"alpha=0 needs cache_size={-(-needed // 10**6)} or more here. Raise one or the other.")
        features = design.block(slice(None))[:, frame.first :] * frame.scale
        return design_of(features, None, design.workers, intercept=frame.intercept, copy=False)

    def _piece(self, frame: Frame, w: Matrix, level: float, steps: int, stop: Stop, certificate: Certificate) -> Piece:
        if not self._is_whole:
            certificate = replace(certificate, restricted_to=f"the span of {len(self._landmarks.points)} landmarks")
        return super()._piece(frame, w, level, steps, stop, certificate)

    def scorer(self, pieces: Sequence[Piece], labels: Indices | None) -> KernelScorer:
        (weights, intercepts), landmarks = stacked(pieces, self._frame.width), self._landmarks
        layout = Layout(landmarks.rows, np.array([len(landmarks.rows)]), weights @ self._basis.T)
        return KernelScorer(self._kernel, landmarks.vectors, layout, intercepts)
