"""The certificate of a kernel expansion."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmin._problem import KernelProblem
from riskmin._runtime.jit import helper, jit
from riskmin._runtime.types import Array, Vector
from riskmin._spaces.gram import PairGram, error_gain, update_scores
from riskmin.certificate._record import Certificate, relative_gap
from riskmin.losses import PiecewiseLoss

# The coefficients may miss their total by this share of the sum of their sizes.
_SUM_RTOL = 1e-9


@dataclass(frozen=True)
class Tolerance:
    """The user's `tol`, for a problem whose scores are of size `scale`."""

    tol: float
    scale: float = 1.0

    @property
    def atol(self) -> float:
        """The tolerance in the units of the scores."""
        return self.tol * min(1.0, self.scale)

    def is_met(self, violation: float, rounding: float) -> bool:
        """Whether a KKT violation is within `atol`, or above it only by rounding that is small beside the scores."""
        small = max(self.atol, 1e-3 * self.scale)
        return violation <= self.atol + min(rounding, small) and rounding <= 10 * small


class ExpansionSums(NamedTuple):
    """The sums over rows that certify f = sum_i coefficients[i] k(., x_i) and b = intercept, as a minimiser of

        sum_i cost_i loss(y_i, f(x_i) + b) + |f|^2 / 2 + total * b

    To be feasible for the dual, the coefficients must be inside the loss's box, and sum to `total`.
    """

    objective: float
    gap: float
    #: The most that the dual objective gains, for each unit that one coefficient goes up or goes down within its box.
    violation_up: float
    violation_low: float
    #: An estimate of float64's error in the scores.
    rounding: float
    is_feasible: bool
    positive_definite: bool

    @property
    def violation(self) -> float:
        """The largest violation of the KKT conditions by a pair of rows."""
        return self.violation_up + self.violation_low

    @classmethod
    def of(cls, problem: KernelProblem, coefficients: Vector, intercept: float) -> "ExpansionSums":
        """The sums of one model, over all the rows of its problem."""
        gram = problem.space
        loss = problem.loss
        y = problem.y
        lower, upper, epsilon, _ = problem.terms

        def may_have_loss(f: Vector, error_bounds: Vector) -> Array:
            # A row with no coefficient and no loss adds exactly 0 to every sum, whatever its score.
            return ~(loss.value(y, f + intercept - error_bounds) + loss.value(y, f + intercept + error_bounds) <= 0)

        f = gram.screened_scores(coefficients, may_have_loss)
        losses = _finite_cost(problem.cost) * loss.value(y, f + intercept)
        gap, violation_up, violation_low, l1_norm, is_in_box = _kkt_sums(
            coefficients, (y - intercept) - f, losses, lower, upper, float(epsilon)
        )
        return cls(
            objective=float(losses.sum() + coefficients @ f / 2 + problem.total * intercept),
            gap=gap,
            violation_up=violation_up,
            violation_low=violation_low,
            rounding=gram.rounding(coefficients, f, abs(intercept) + (epsilon if l1_norm else 0.0)),
            is_feasible=bool(is_in_box and abs(coefficients.sum() - problem.total) <= _SUM_RTOL * l1_norm),
            positive_definite=gram.positive_definite,
        )

    @classmethod
    def of_unused(cls, loss: PiecewiseLoss, y: Vector, cost: Vector, scores: Vector) -> "ExpansionSums":
        """The sums over further rows, which have these scores and coefficients of 0."""
        lower, upper, epsilon, _ = loss._dual_terms(y, cost)
        loss_sum = float(_finite_cost(cost) @ loss.value(y, scores))
        residual = y - scores
        return cls(
            objective=loss_sum,
            gap=loss_sum,
            violation_up=float((residual - epsilon).max(where=upper > 0, initial=0.0)),
            violation_low=float((-residual - epsilon).max(where=lower < 0, initial=0.0)),
            rounding=0.0,
            is_feasible=True,
            positive_definite=True,
        )

    def merged(self, other: "ExpansionSums") -> "ExpansionSums":
        """The sums over the rows of both."""
        return ExpansionSums(
            objective=self.objective + other.objective,
            gap=self.gap + other.gap,
            violation_up=max(self.violation_up, other.violation_up),
            violation_low=max(self.violation_low, other.violation_low),
            rounding=max(self.rounding, other.rounding),
            is_feasible=self.is_feasible and other.is_feasible,
            positive_definite=self.positive_definite and other.positive_definite,
        )


def certify_expansion(sums: ExpansionSums, tolerance: Tolerance) -> Certificate:
    """Conclude from a model's sums. Only feasible coefficients and a positive definite kernel give a lower bound."""
    lower_bound = sums.objective - sums.gap if sums.positive_definite and sums.is_feasible else None
    return Certificate(
        kind="duality-gap" if sums.positive_definite else "stationarity",
        objective=sums.objective,
        lower_bound=lower_bound,
        gap=relative_gap(sums.objective, lower_bound),
        violation=sums.violation,
        converged=bool(sums.is_feasible and tolerance.is_met(sums.violation, sums.rounding)),
    )


class HingeSums(NamedTuple):
    """The `ExpansionSums` of a class pair, as compiled code takes them."""

    objective: float
    gap: float
    violation: float
    rounding: float
    is_feasible: bool
    squared_norm: float


@helper
def hinge_sums(
    gram: PairGram,
    y: Vector,
    lower: Vector,
    upper: Vector,
    coefficients: Vector,
    intercept: float,
    residuals: Vector,
    losses: Vector,
) -> HingeSums:
    """The sums of a model for the hinge loss with this box. It writes the rows' `residuals` y - f - b, and `losses`."""
    update_scores(gram, coefficients)
    f = gram.scores
    loss_sum = squared_norm = total = largest_score = 0.0
    for i in range(len(y)):
        residuals[i] = (y[i] - intercept) - f[i]
        losses[i] = (upper[i] - lower[i]) * max(y[i] * residuals[i], 0.0)
        loss_sum += losses[i]
        squared_norm += coefficients[i] * f[i]
        total += coefficients[i]
        largest_score = max(largest_score, abs(f[i]))
    gap, violation_up, violation_low, l1_norm, is_in_box = _kkt_sums(coefficients, residuals, losses, lower, upper, 0.0)
    rounding = 2.0**-50 * (error_gain(gram, coefficients) + largest_score + abs(intercept))
    is_feasible = is_in_box and abs(total) <= _SUM_RTOL * l1_norm
    return HingeSums(
        loss_sum + squared_norm / 2, gap, violation_up + violation_low, rounding, is_feasible, squared_norm
    )


@jit(nogil=False)
def _kkt_sums(
    coefficients: Vector, residuals: Vector, losses: Vector, lower: Vector, upper: Vector, epsilon: float
) -> tuple[float, float, float, float, bool]:
    """Return the gap, the violations up and down, the sum of |coefficients|, and whether those are in their box."""
    gap = violation_up = violation_low = l1_norm = 0.0
    is_in_box = True
    for i in range(len(coefficients)):
        beta = coefficients[i]
        residual = residuals[i]
        # Each row's Fenchel gap is non-negative, so nothing large is subtracted.
        row_gap = losses[i] - beta * residual + epsilon * abs(beta)
        gap += 0.0 if row_gap < 0 else row_gap
        gain_up = residual - (epsilon if beta >= 0 else -epsilon)
        gain_low = (epsilon if beta > 0 else -epsilon) - residual
        violation_up = max(violation_up, gain_up if beta < upper[i] else 0.0)
        violation_low = max(violation_low, gain_low if beta > lower[i] else 0.0)
        l1_norm += abs(beta)
        is_in_box &= (lower[i] <= beta) & (beta <= upper[i]) & (residual == residual)  # a NaN score is refused too
    return gap, violation_up, violation_low, l1_norm, is_in_box


def _finite_cost(cost: Vector) -> Vector:
    """The costs, with 0 for an infinite one. That is a constraint, which shows in the violation, not the objective."""
    return np.where(np.isfinite(cost), cost, 0.0)
