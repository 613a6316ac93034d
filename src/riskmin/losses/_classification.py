"""Losses for classification."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from riskmin._runtime.lazy_scipy import special
from riskmin._runtime.types import Vector
from riskmin.losses._base import MarginLoss, PiecewiseLoss, on_arrays
from riskmin.losses._dual import DualTerms


@dataclass(frozen=True)
class Hinge(MarginLoss, PiecewiseLoss):
    """The loss of a support vector machine, L(y, z) = max(0, 1 - y z), for y in {-1, +1}.

    Examples
    --------
    >>> Hinge().value(np.array([1.0, -1.0]), np.array([2.0, 0.5]))
    array([0. , 1.5])
    """

    @on_arrays
    def value(self, y: Vector, score: Vector) -> Vector:
        return np.maximum(0.0, 1.0 - y * score)

    def _dual_terms(self, y: Vector, cost: Vector) -> DualTerms:
        return DualTerms(lower=np.minimum(0.0, y * cost), upper=np.maximum(0.0, y * cost))


@dataclass(frozen=True)
class SquaredHinge(MarginLoss, PiecewiseLoss):
    """The square of the hinge loss, L(y, z) = max(0, 1 - y z)^2, for y in {-1, +1}."""

    @on_arrays
    def value(self, y: Vector, score: Vector) -> Vector:
        return np.square(np.maximum(0.0, 1.0 - y * score))

    def _dual_terms(self, y: Vector, cost: Vector) -> DualTerms:
        return DualTerms(lower=np.minimum(0.0, y * np.inf), upper=np.maximum(0.0, y * np.inf), smoothing=0.5)


@dataclass(frozen=True)
class Logistic(MarginLoss):
    """The log loss, or cross-entropy, L(y, z) = log(1 + exp(-y z)), for y in {-1, +1}.

    The score z is the log odds of y = +1.

    Examples
    --------
    >>> Logistic().value(np.array([1.0, 1.0]), np.array([800.0, -800.0]))
    array([  0., 800.])
    """

    @on_arrays
    def value(self, y: Vector, score: Vector) -> Vector:
        return np.logaddexp(0.0, -y * score)

    @on_arrays
    def derivative(self, y: Vector, score: Vector) -> Vector:
        """Compute dL/dz for each row."""
        return -y * special.expit(-y * score)

    @on_arrays
    def conjugate(self, y: Vector, slope: Vector) -> Vector:
        """Compute the convex conjugate L*(y, u), the supremum of u z - L(y, z) over z, at u = `slope`."""
        return -special.entr(-y * slope) - special.entr(1 + y * slope)

    def best_constant(self, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the weighted log odds, the constant score of least risk. It is infinite if y has only one class."""
        y, weights = self._weighted_rows(y, sample_weight)
        with np.errstate(divide="ignore"):
            return float(np.log(weights[y > 0].sum()) - np.log(weights[y < 0].sum()))


@dataclass(frozen=True)
class ZeroOne(MarginLoss):
    """The misclassification error: L(y, z) = 1 where the score predicts the wrong class, and 0 elsewhere.

    A score of 0 predicts -1. This loss is not convex, so it can measure a model but not fit one.

    See Also
    --------
    Hinge, SquaredHinge, Logistic : Its convex surrogates.
    """

    @on_arrays
    def value(self, y: Vector, score: Vector) -> Vector:
        return np.not_equal(score > 0, y > 0).astype(np.float64)

    def best_constant(self, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the class of greater weight, as -1 or +1."""
        y, weights = self._weighted_rows(y, sample_weight)
        return 1.0 if weights @ y > 0 else -1.0


@dataclass(frozen=True)
class OneClassHinge(PiecewiseLoss):
    """The one-sided loss L(y, z) = max(0, y - z). With y = 0 it is the loss of a one-class SVM."""

    @on_arrays
    def value(self, y: Vector, score: Vector) -> Vector:
        return np.maximum(0.0, y - score)

    def _dual_terms(self, y: Vector, cost: Vector) -> DualTerms:
        return DualTerms(lower=np.zeros_like(cost), upper=cost)


@dataclass(frozen=True)
class MulticlassHinge(MarginLoss):
    """Crammer and Singer's loss: the hinge of the margin between a row's own class and the best of the others."""

    @on_arrays
    def value(self, y: Vector, score: Vector) -> Vector:
        return Hinge().value(y, score)
