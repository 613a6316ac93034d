"""The deviances of the Tweedie family, which suit counts and positive amounts."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from riskmin._runtime.types import Vector
from riskmin.losses._base import Loss, on_arrays

#: The exponential of anything within this of 0 is a normal float64.
MAX_EXPONENT = 700.0


class Deviance(Loss):
    """Half the deviance of a target y from a predicted mean m, where y's variance is in proportion to m^power.

    A model that minimises it has a score f(x) + b, and its `link` says whether that is log(m) or m itself.
    """

    power: float
    link: str = "log"

    @property
    def is_convex(self) -> bool:
        """Whether it is convex in the score, so that every stationary point is a minimum."""
        return 1 <= self.power <= 2 if self.link == "log" else self.power in (0, 1)

    @on_arrays
    def value(self, y: Vector, score: Vector) -> Vector:
        """Compute the loss of each row. The `score` is the predicted mean, which must be positive unless power is 0."""
        power = self.power
        if not power:
            return np.square(y - score) / 2
        if (score <= 0).any():
            raise ValueError(f"{self} needs positive predictions, not {score[score <= 0].flat[0]:g}.")
        with np.errstate(all="ignore"):
            # This form keeps its digits where the mean is near y.
            log_ratio = np.log(score / y)
            of_positive = y ** (2 - power) * (_box_cox(log_ratio, 2 - power) - _box_cox(log_ratio, 1 - power))
            of_others = score ** (2 - power) / (2 - power)
            if power < 0:
                of_others -= y * score ** (1 - power) / (1 - power)
        return np.where(y > 0, of_positive, of_others)

    def best_constant(self, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Find the constant prediction of least weighted loss, which is the mean."""
        y, weights = self._weighted_rows(y, sample_weight)
        return float(np.average(y, weights=weights))

    def mean(self, scores: Vector) -> Vector:
        """The predictions that a model's scores stand for."""
        return np.exp(np.clip(scores, -MAX_EXPONENT, MAX_EXPONENT)) if self.link == "log" else scores

    def _check_target(self, y: ArrayLike) -> Vector:
        y = super()._check_target(y)
        is_invalid = y <= 0 if self.power >= 2 else y < 0
        if self.power >= 1 and is_invalid.any():
            limit = "above 0" if self.power >= 2 else "of at least 0"
            raise ValueError(f"{self} needs y {limit}, but it has {y[is_invalid].flat[0]:g}.")
        return y


def _box_cox(logarithm: Vector, exponent: float) -> Vector:
    """(x^exponent - 1) / exponent, from log(x)."""
    return np.expm1(exponent * logarithm) / exponent if exponent else logarithm


@dataclass(frozen=True)
class Poisson(Deviance):
    """Half the Poisson deviance, L(y, m) = y log(y / m) - y + m, for counts and rates. A model predicts m = exp(score).

    Examples
    --------
    >>> Poisson().value([0, 2], [3, 2])
    array([3., 0.])
    """

    power = 1.0


@dataclass(frozen=True)
class Gamma(Deviance):
    """Half the gamma deviance, L(y, m) = log(m / y) + y / m - 1, for positive amounts. A model predicts m = exp(score).

    It depends only on the ratio of y to m, so it suits errors that grow in proportion to the mean.
    """

    power = 2.0


@dataclass(frozen=True)
class Tweedie(Deviance):
    """Half the deviance of a Tweedie distribution, whose variance is in proportion to a power of its mean m.

    Parameters
    ----------
    power : float, default=1.5
        0 is the normal distribution, 1 Poisson's, 2 the gamma and 3 the inverse Gaussian. Between 1 and 2, y is 0 or a
        positive amount, as insurance claims are. No distribution has a power between 0 and 1.
    link : {"log", "identity"}, default="log"
        Whether a model's score is log(m) or m. The loss is convex in log(m) for powers from 1 to 2.
    """

    power: float = 1.5
    link: str = "log"

    def __post_init__(self) -> None:
        if not (isinstance(self.power, Real) and math.isfinite(self.power)) or 0 < self.power < 1:
            raise ValueError(f"power must be a finite number of at most 0 or at least 1, not {self.power!r}.")
        if self.link not in ("log", "identity"):
            raise ValueError(f"link must be 'log' or 'identity', not {self.link!r}.")
