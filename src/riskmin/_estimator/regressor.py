"""Regression with a kernel machine."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from riskmin._estimator import advice
from riskmin._estimator.machine import KernelMachine
from riskmin._estimator.spread import bulk_deviation, deviation
from riskmin._estimator.training import Part, Solver, Training
from riskmin._estimator.validation import check_numbers
from riskmin._typing import Array, Rows, Vector
from riskmin.certificate import Tolerance
from riskmin.losses import PiecewiseLoss


class KernelRegressor(RegressorMixin, KernelMachine):
    """A subclass gives the loss and the solver."""

    C: float

    @abstractmethod
    def _formulation(self) -> tuple[PiecewiseLoss, Solver]: ...

    def _check_targets(self, y: Any, weights: Vector) -> Array:
        return check_numbers(y)

    def _fit_parts(self, training: Training, y: Array) -> list[Part]:
        (loss, solver), weights = self._formulation(), training.distinct.weights
        limits = training.limits(self._tolerance(y, weights), 1.0)
        part, solution = training.fit(solver, loss, y, np.full(len(y), float(self.C)), limits)
        if part.certificate.converged:
            advice.on_target_scale(solution, weights, self.C)
        return [part]

    def _tolerance(self, y: Vector, weights: Vector) -> Tolerance:
        if not (spread := deviation(y, weights)):  # a constant's own size is the only scale
            return Tolerance(self.tol, abs(float(y[0])) or 1.0)
        # Outliers must not loosen it for the other rows; nor must a target that is mostly flat make it 0.
        bulk = min(bulk_deviation(y, weights), 1.0) / min(spread, 1.0)
        return Tolerance(self.tol * max(bulk, 1e-4), spread)

    def predict(self, X: Rows) -> Vector:
        """f(x) + b for each row of X."""
        return self._from_scores(X, np.ravel)
