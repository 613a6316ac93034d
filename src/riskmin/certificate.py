"""Evidence of how close a model is to optimal, computed from the model alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riskmin._gram import Gram
from riskmin._typing import Vector
from riskmin.losses import Loss

__all__ = ["Certificate"]


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """How well the optimisation went. It says nothing about how well the model predicts.

    Attributes
    ----------
    kind : str
        "duality-gap", or "stationarity" for a kernel that is not positive definite.
    objective : float
        The minimised objective at the returned model.
    lower_bound : float or None
        A value that no hypothesis in the space can beat.
    gap : float or None
        `(objective - lower_bound) / abs(objective)`, or 0 when both are 0.
    violation : float or None
        The largest breach of the optimality conditions, in the units of the scores.
    converged : bool
        Whether the tolerance was met.
    parts : tuple of Certificate
        One for each pair of classes, where there are several. The objective and the bound are then
        their sums, and the violation is their largest.
    """

    kind: Literal["duality-gap", "search-bound", "residual", "gradient", "stationarity", "none"]
    objective: float
    lower_bound: float | None
    gap: float | None
    violation: float | None
    converged: bool
    parts: tuple["Certificate", ...] = ()

    def __repr__(self) -> str:
        numbers = {"objective": 10, "lower_bound": 10, "gap": 3, "violation": 3}
        fields = [f"kind={self.kind!r}"]
        for name, digits in numbers.items():
            value = getattr(self, name)
            fields.append(f"{name}={value if value is None else format(value, f'.{digits}g')}")
        fields.append(f"converged={self.converged}")
        if self.parts:
            fields.append(f"parts=<{len(self.parts)} certificates>")
        return f"Certificate({', '.join(fields)})"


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
    loss: Loss,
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
    lower, upper, epsilon = loss.dual_terms(y, cost)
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
        gap=_relative_gap(objective, lower_bound),
        violation=violation,
        converged=converged,
    )


def combine(parts: Sequence[Certificate]) -> Certificate:
    """The certificate of several independent problems taken together."""
    if len(parts) == 1:
        return parts[0]
    objective = math.fsum(part.objective for part in parts)
    bounds = [part.lower_bound for part in parts if part.lower_bound is not None]
    lower_bound = math.fsum(bounds) if len(bounds) == len(parts) else None
    return Certificate(
        kind=parts[0].kind,
        objective=objective,
        lower_bound=lower_bound,
        gap=_relative_gap(objective, lower_bound),
        violation=max((part.violation for part in parts if part.violation is not None), default=None),
        converged=all(part.converged for part in parts),
        parts=tuple(parts),
    )


def _relative_gap(objective: float, lower_bound: float | None) -> float | None:
    if lower_bound is None:
        return None
    if objective == lower_bound:
        return 0.0
    return (objective - lower_bound) / abs(objective) if objective else math.inf
