"""What an estimator asks of a hypothesis space."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskmin._estimator.scorer import KernelScorer, LinearScorer
from riskmin._problem import Stop
from riskmin._runtime.watch import Watch
from riskmin._typing import Array, Indices, Matrix, Vector
from riskmin.certificate import Certificate
from riskmin.losses import Loss, PiecewiseLoss

#: The default tolerance for a loss with no kinks, whose last digits cost little.
SMOOTH_TOL = 1e-8


class Task(NamedTuple):
    """Minimise  sum_i cost_i loss(y_i, f(x_i) + b) + |f|^2 / 2  over some of the points.

    For the logistic loss, y numbers the classes from 0, and each is present. `weights` are the points' own.
    """

    loss: Loss
    points: Indices
    y: Array
    cost: Vector
    weights: Vector
    tol: float | None
    watch: Watch

    @property
    def has_kinks(self) -> bool:
        return isinstance(self.loss, PiecewiseLoss) and not self.loss.dual_terms(self.y[:1], self.cost[:1]).softness


class Piece(NamedTuple):
    """A task's answer: a row of coefficients for each intercept. They belong to the space's `places`."""

    places: Indices
    coefficients: Matrix
    intercepts: Vector
    steps: int
    stop: Stop
    certificate: Certificate


class Space(ABC):
    """A hypothesis space on the training points."""

    #: Whether its tasks may run side by side, within the memory budget.
    is_concurrent = True

    @abstractmethod
    def solver(self, task: Task) -> str:
        """The name of the method that `fit` uses."""

    @abstractmethod
    def fit(self, task: Task) -> Piece: ...

    @abstractmethod
    def scorer(self, pieces: Sequence[Piece], labels: Indices | None) -> KernelScorer | LinearScorer:
        """The pieces' scores, side by side. With `labels` for the points, they are those of the class pairs."""


def stacked(pieces: Sequence[Piece], size: int) -> tuple[Matrix, Vector]:
    """All rows of coefficients, over all `size` places, and their intercepts."""
    intercepts = np.concatenate([piece.intercepts for piece in pieces])
    coefficients, top = np.zeros((len(intercepts), size)), 0
    for piece in pieces:
        coefficients[top : top + len(piece.intercepts), piece.places] = piece.coefficients
        top += len(piece.intercepts)
    return coefficients, intercepts
