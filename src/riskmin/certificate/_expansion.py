"""The certificate of a kernel expansion."""

from dataclasses import dataclass

import numpy as np

from riskmin._gram import Gram
from riskmin._typing import Vector
from riskmin.certificate._record import Certificate, relative_gap
from riskmin.losses import PiecewiseLoss


@dataclass(frozen=True)
class Tolerance:
    """The user's `tol`, for a problem whose scores are of size `scale`."""

    tol: float
    scale: float = 1.0

    @property
    def aim(self) -> float:
        return self.tol * min(1.0, self.scale)

    def is_met(self, violation: float, rounding: float) -> bool:
        """Rounding excuses a violation above the aim, as long as it is small beside the scores."""
        small = max(self.aim, 1e-3 * self.scale)
        return violation <= self.aim + min(rounding, small) and rounding <= 10 * small


def certify_expansion(
    space: Gram,
    loss: PiecewiseLoss,
    y: Vector,
    cost: Vector,
    *,
    total: float,
    coefficients: Vector,
    intercept: float,
    tolerance: Tolerance,
) -> Certificate:
    """Certify f = sum coefficients[i] k(., x_i) and b = intercept as a minimiser of

        sum_i cost_i loss(y_i, f(x_i) + b) + |f|^2 / 2 + total * b

    The coefficients must be feasible for the dual: inside the loss's box, and summing to `total`.
    """
    lower, upper, epsilon, _ = loss.dual_terms(y, cost)
    f = space.scores(coefficients)
    residual = (y - intercept) - f

    # An infinite cost is a constraint. Its breach shows in the violation, not in the objective.
    penalties = np.where(np.isfinite(cost), cost, 0.0) * loss.value(y, f + intercept)
    objective = float(penalties.sum() + coefficients @ f / 2 + total * intercept)

    # What the dual would gain by raising or by lowering each coefficient, where its box allows that.
    raising = np.where(coefficients >= 0, residual - epsilon, residual + epsilon)
    lowering = np.where(coefficients > 0, residual - epsilon, residual + epsilon)
    violation = float(
        raising.max(where=coefficients < upper, initial=0.0) - lowering.min(where=coefficients > lower, initial=0.0)
    )
    rounding = space.rounding(coefficients, f, abs(intercept) + epsilon * bool(coefficients.any()))
    feasible = (
        np.all((lower <= coefficients) & (coefficients <= upper))
        and abs(coefficients.sum() - total) <= 1e-9 * np.abs(coefficients).sum()
    )
    converged = bool(feasible and tolerance.is_met(violation, rounding))

    lower_bound = None
    if space.source.positive_definite and feasible:
        # Each row's share of the gap is non-negative, so nothing large is subtracted.
        shares = penalties - coefficients * residual + epsilon * np.abs(coefficients)
        lower_bound = objective - float(np.maximum(shares, 0.0).sum())
    return Certificate(
        kind="duality-gap" if space.source.positive_definite else "stationarity",
        objective=objective,
        lower_bound=lower_bound,
        gap=relative_gap(objective, lower_bound),
        violation=violation,
        converged=converged,
    )
