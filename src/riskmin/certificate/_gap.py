"""The part of a duality gap that all linear models share."""

import numpy as np

from riskmin._linear_problem import Piecewise, Softmax
from riskmin._typing import Array
from riskmin.certificate._record import Certificate, relative_gap

# A sum counts as 0 if it is below this share of its terms' sizes.
CANCELLED = 1e-11
# No relative gap smaller than this can be told from rounding.
_LEAST_GAP = 1e-12


def from_gap(objective: float, gap: float, violation: float, tol: float, rounding: float = 0.0) -> Certificate:
    lower_bound = objective - gap if gap < objective else 0.0  # no loss is negative
    return Certificate(
        kind="duality-gap",
        objective=objective,
        lower_bound=lower_bound,
        gap=relative_gap(objective, lower_bound),
        violation=violation,
        converged=objective - lower_bound <= max(tol, _LEAST_GAP) * objective + rounding,
    )


def gaps_of_coefficients(problem: Piecewise | Softmax, w: Array, duals: Array, sizes: Array | None = None) -> Array:
    """The parts of the gap that come from penalty * w differing from A' duals.

    With no penalty it is infinite unless they are equal. So a difference that is only rounding is charged at
    first order, which makes the bound exact for features that differ from the given ones in the 11th digit.
    """
    penalty = problem.penalty
    difference = np.abs(problem.design.transposed_times(duals) - penalty * w)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        shares = np.where(difference > 0, difference / penalty * difference / 2, 0.0)
    linear = difference * np.abs(w)
    if problem.intercept:  # the duals have been balanced
        shares[..., 0] = linear[..., 0]
    if shares.sum() > 2 * linear.sum():
        sizes = problem.design.transposed_magnitudes(duals) if sizes is None else sizes
        cancelled = difference <= CANCELLED * (sizes + 1e-3 * np.abs(duals).sum() * (penalty == 0))
        shares = np.where(cancelled, np.minimum(shares, linear), shares)
    return shares
