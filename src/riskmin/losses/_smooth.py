"""A weighted sum of differentiable losses, as a function of the scores.

Scores, duals and coefficients have a row for each output and a column for each point.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskmin._runtime.types import EPS, Indices, Matrix, Vector
from riskmin.losses._deviance import Deviance
from riskmin.losses._dual import DualTerms


class HessianFactor(NamedTuple):
    """A matrix S such that S S' is the Hessian of the risk in the scores.

    It has a block for each point, diag(d) (I - u u'), where d is that point's `diagonal` and u its `null_direction`.
    Only the softmax has such a direction, since adding a constant to every score changes no probability.
    """

    diagonal: Matrix
    null_direction: Matrix | None = None

    def project(self, values: Matrix) -> Matrix:
        """(I - u u') values."""
        if self.null_direction is None:
            return values
        return values - self.null_direction * (self.null_direction * values).sum(axis=0)

    def times(self, values: Matrix) -> Matrix:
        """S values."""
        return self.diagonal * self.project(values)

    def transposed_times(self, values: Matrix) -> Matrix:
        """S' values."""
        return self.project(self.diagonal * values)

    def take(self, points: Indices | slice) -> "HessianFactor":
        if self.null_direction is None:
            return HessianFactor(self.diagonal[:, points])
        return HessianFactor(self.diagonal[:, points], self.null_direction[:, points])


class SmoothRisk(ABC):
    """The sum of  cost_i loss(y_i, scores_i),  for a loss with a continuous slope."""

    cost: Vector
    #: Whether the Hessian is the same at all scores.
    is_quadratic = False

    @abstractmethod
    def value(self, scores: Matrix) -> float: ...

    @abstractmethod
    def derivatives(self, scores: Matrix) -> tuple[Matrix, HessianFactor]:
        """The duals, which are minus the gradient, and a factor of the Hessian."""

    @abstractmethod
    def times(self, factor: float) -> "SmoothRisk":
        """The same risk with every cost multiplied by `factor`."""

    @abstractmethod
    def best_constant(self) -> Vector:
        """The constant score of least risk, for each output."""

    @abstractmethod
    def coef_per_score(self, factor: HessianFactor, kernel_diagonal: Vector) -> Matrix:
        """The error in each dual coefficient that counts as an error of 1 in its score."""


@dataclass(frozen=True)
class PiecewiseQuadraticRisk(SmoothRisk):
    """The risk of a piecewise loss whose `terms` have some smoothing. It has one output."""

    terms: DualTerms
    y: Vector
    cost: Vector

    @cached_property
    def is_quadratic(self) -> bool:  # type: ignore[override]
        is_unbounded = bool(np.isinf(self.terms.lower).all() and np.isinf(self.terms.upper).all())
        return is_unbounded and not self.terms.epsilon

    def value(self, scores: Matrix) -> float:
        return float(self.terms.value(self.y - scores, self.cost).sum())

    def derivatives(self, scores: Matrix) -> tuple[Matrix, HessianFactor]:
        terms = self.terms
        residual = self.y - scores
        duals = terms.maximiser(residual, self.cost)
        is_curved = (terms.lower < duals) & (duals < terms.upper) & (np.abs(residual) >= terms.epsilon)
        return duals, HessianFactor(np.sqrt(self.cost / terms.smoothing) * is_curved)

    def times(self, factor: float) -> "PiecewiseQuadraticRisk":
        terms = self.terms._replace(lower=factor * self.terms.lower, upper=factor * self.terms.upper)
        return PiecewiseQuadraticRisk(terms, self.y, factor * self.cost)

    def best_constant(self) -> Vector:
        return np.array([self.terms.best_offset(self.y, self.cost)])

    def coef_per_score(self, factor: HessianFactor, kernel_diagonal: Vector) -> Matrix:
        return self.cost[None, :] / self.terms.smoothing


@dataclass(frozen=True)
class MultinomialLoss(SmoothRisk):
    """The summed cross-entropy of the softmax, with an output for each class.

    With two classes the first one's score is fixed at 0, which leaves one output and gives the logistic loss.
    """

    labels: Indices
    n_classes: int
    cost: Vector

    @cached_property
    def one_hot(self) -> Matrix:
        """The indicators of the labels, with a row for each class."""
        return (self.labels == np.arange(self.n_classes)[:, None]).astype(np.float64)

    def log_proba(self, scores: Matrix) -> Matrix:
        """The log-probabilities, with a row for each class, even if there are only two."""
        if self.n_classes == 2:
            scores = np.vstack([np.zeros_like(scores), scores])
        scores = scores - scores.max(axis=0)
        # The largest term of the normaliser is 1. Leaving it to log1p keeps the digits of a tiny loss.
        is_top = scores == 0
        n_ties = is_top.sum(axis=0) - 1
        return scores - np.log1p((np.exp(scores) - is_top).sum(axis=0) + n_ties)

    def wrong_proba(self, proba: Matrix) -> Matrix:
        """The probabilities with that of each point's true class set to 0."""
        return proba * (1 - self.one_hot)

    def duals(self, wrong_proba: Matrix) -> Matrix:
        """Return cost * (one_hot - p), given p with the true class zeroed."""
        error = wrong_proba.sum(axis=0)  # 1 - p[true] would cancel when the error is tiny
        duals = self.cost * (self.one_hot * error - wrong_proba)
        return duals[1:] if self.n_classes == 2 else duals

    def cross_entropy(self, log_proba: Matrix) -> float:
        """The risk, given the log-probabilities."""
        return float(-(log_proba * self.one_hot).sum(axis=0) @ self.cost)

    def value(self, scores: Matrix) -> float:
        return self.cross_entropy(self.log_proba(scores))

    def derivatives(self, scores: Matrix) -> tuple[Matrix, HessianFactor]:
        proba = np.exp(np.maximum(self.log_proba(scores), -600.0))
        duals = self.duals(self.wrong_proba(proba))
        if self.n_classes == 2:
            return duals, HessianFactor(np.sqrt(self.cost * proba[:1] * proba[1:]))
        return duals, HessianFactor(np.sqrt(self.cost * proba), np.sqrt(proba))

    def times(self, factor: float) -> "MultinomialLoss":
        return MultinomialLoss(self.labels, self.n_classes, factor * self.cost)

    def best_constant(self) -> Vector:
        log_totals = np.log(self.one_hot @ self.cost)
        if self.n_classes == 2:
            return log_totals[1:] - log_totals[0]
        return log_totals - log_totals.mean()

    def coef_per_score(self, factor: HessianFactor, kernel_diagonal: Vector) -> Matrix:
        curvature = np.square(factor.diagonal)
        if factor.null_direction is not None:
            curvature = curvature * np.abs(1 - np.square(factor.null_direction))
        return np.minimum(self.cost, curvature + 1 / np.maximum(np.abs(kernel_diagonal), 1e-300))


@dataclass(frozen=True)
class DevianceRisk(SmoothRisk):
    """The risk of a `Deviance`. It has one output.

    A row's loss has the slope  `predicted` - `observed`  in its score. Those are the two `slope_terms`.
    """

    loss: Deviance
    y: Vector
    cost: Vector

    def __post_init__(self) -> None:
        self.loss._check_target(self.y)
        if not (self.y > 0).any():
            raise ValueError(f"y has no positive value, so {self.loss} has no minimum: a mean must be above 0.")

    def value(self, scores: Matrix) -> float:
        return float(self.cost @ self.loss.value(self.y, self.loss.mean(scores[0])))

    def slope_terms(self, scores: Matrix) -> tuple[Matrix, Matrix]:
        """The terms of the risk's slope that come from the predictions, and from y."""
        power = self.loss.power
        if self.loss.link == "log":
            factors = self.cost if power == 1 else self.cost * self.loss.mean((1 - power) * scores)
        else:
            factors = self.cost * scores**-power
        with np.errstate(over="ignore"):
            return factors * self.loss.mean(scores), factors * self.y

    def derivatives(self, scores: Matrix) -> tuple[Matrix, HessianFactor]:
        """Where the loss is not convex, the Hessian is that at y = m: Fisher's information."""
        predicted, observed = self.slope_terms(scores)
        power = self.loss.power
        if self.loss.link != "log":
            curvature = predicted / scores
        elif self.loss.is_convex:
            curvature = (2 - power) * predicted + (power - 1) * observed
        else:
            curvature = predicted
        return observed - predicted, HessianFactor(np.sqrt(curvature))

    def times(self, factor: float) -> "DevianceRisk":
        return DevianceRisk(self.loss, self.y, factor * self.cost)

    def best_constant(self) -> Vector:
        shares = self.cost / self.cost.sum()
        mean = shares @ self.y
        if not mean > 0:  # No constant is best, so this is only a start.
            mean = shares @ np.abs(self.y)
        return np.array([np.log(mean) if self.loss.link == "log" else mean])

    def coef_per_score(self, factor: HessianFactor, kernel_diagonal: Vector) -> Matrix:
        return np.square(factor.diagonal) + 1 / np.maximum(np.abs(kernel_diagonal), 1e-300)

    def dual_point(self, scores: Matrix, *, intercept: bool) -> tuple[Matrix, float]:
        """Feasible duals for a convex loss with the log link, and a bound on the losses' share of their gap.

        They are those of the scores plus the shift that makes them sum to 0. The share is then the fall in the risk
        over that shift, along which the curvature changes by at most a factor of exp(|shift|).
        """
        predicted, observed = self.slope_terms(scores)
        if not intercept:
            return observed - predicted, 0.0
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            shift = float(np.log(observed.sum() / predicted.sum()))
            predicted, observed = self.slope_terms(scores + shift)
            return observed - predicted, float(observed.sum() * np.exp(abs(shift)) * shift * shift / 2)

    def rounding(self, scores: Matrix) -> float:
        """The risk that an exact fit would show, once its scores are rounded."""
        _, factor = self.derivatives(scores)
        return float(np.square(8 * EPS * (1 + np.abs(scores)) * factor.diagonal).sum())
