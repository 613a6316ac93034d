"""Weighted nonconformity scores, and the limit that a new row's score stays within."""

import math
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from riskmin._runtime.types import Vector
from riskmin._runtime.warnings import advise

# 0.9 * 10 must count as 9.
_ROUNDING = 1 - 1e-12


class NonconformityScores(NamedTuple):
    """Held-out rows' scores in rising order, with the running sum of their weights."""

    values: Vector
    cumulative_weights: Vector
    #: The weight of a new row whose own is not known.
    new_weight: float

    @classmethod
    def of(cls, values: Vector, weights: Vector, new_weight: float) -> Self:
        order = np.argsort(values, kind="stable")
        return cls(values[order], np.cumsum(weights[order]), new_weight)

    def limits(self, level: float, new_weights: Vector | None, outcome: str) -> Vector:
        """The weighted quantile of the scores and of a new row's, which is put at infinity.

        With equal weights it is the ceil((n + 1) level)-th smallest of n. There is one for each of the `new_weights`,
        or else one for all rows. If any is infinite, a warning names the `outcome`.
        """
        own = np.array([self.new_weight]) if new_weights is None else new_weights
        total = float(self.cumulative_weights[-1]) if len(self.values) else 0.0
        ranks = self.cumulative_weights.searchsorted(_ROUNDING * level * (total + own))
        is_beyond = ranks == len(self.values)
        if is_beyond.any():
            self._advise_of_too_few(level, total / own[is_beyond].min(), outcome)
        limits = np.full(len(own), np.inf)
        limits[~is_beyond] = self.values[ranks[~is_beyond]]
        return limits

    def _advise_of_too_few(self, level: float, n_effective: float, outcome: str) -> None:
        n_needed = math.ceil(_ROUNDING * level / (1 - level))
        found = f"the model has {len(self.values):,}"
        if not math.isclose(n_effective, len(self.values)):
            found += f", which by their weights are worth {n_effective:.3g} new rows"
        advice = "Fit to more rows"
        if n_effective >= 1:
            advice += f", or lower confidence_level to {math.floor(1000 * n_effective / (n_effective + 1)) / 1000:g}"
        advise(f"{outcome}: a level of {level:g} needs at least {n_needed:,} held-out rows, and {found}. {advice}.")


def typical_weight(weights: Vector) -> float:
    """The expected weight of a row that is drawn from the weighted distribution.

    The total weight over this is Kish's effective sample size.
    """
    return float(weights / weights.sum() @ weights)


def check_level(level: Any) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"confidence_level must be a number between 0 and 1, such as 0.9, not {level!r}.")
    return float(level)
